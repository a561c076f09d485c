"""Approximate search for the largest dot products, by faiss: an inverted file of 8-bit vectors.

The file groups vectors by direction, which says little of a vector far longer than the rest, as a
best-seller's factors are. So the longest stay out of it, and are always scored exactly.
"""

from collections.abc import Mapping

import numpy as np

from recsys.kernel import Array

_RECALL, _AT = 0.95, 100  # what the number of groups to probe is chosen for
_LONGEST = 2_048
_PROBES = (8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256)
_NARROW = 0.25  # with a smaller share of the items allowed, exact search is the surer way
_SPARE = 32  # results beyond those needed, since 8-bit scores may be slightly out of order


class Index:
    def __init__(self, arrays: Mapping[str, Array], name: str) -> None:
        import faiss

        self._index = faiss.deserialize_index(arrays[name])
        self._longest, self._size = arrays[f"{name}.longest"], int(arrays[f"{name}.size"])
        self._probes = int(arrays[f"{name}.probes"])

    def search(
        self, queries: Array, wanted: Array, allowed: Array, moved: Array
    ) -> tuple[Array, Array] | None:
        """Finds at least `wanted[b]` allowed items for query b, or returns None to ask for exact search.

        Returns them as (queries, k) padded with -1, and the items that every query must score besides:
        the longest, those `moved` since the index was built, and those newer than it.
        """
        import faiss

        open_ = allowed[: self._size].copy()
        if len(open_) < self._size:
            return None
        open_[moved] = False
        if (share := np.count_nonzero(open_) / self._size) < _NARROW:
            return None
        always = np.union1d(self._longest, moved) if len(moved) else self._longest
        always = np.append(always, np.arange(self._size, len(allowed), dtype=np.int32))

        faiss.omp_set_num_threads(1)  # holds for the calling thread alone, so it is set each time
        bitmap = np.packbits(open_, bitorder="little")
        selector = faiss.IDSelectorBitmap(len(bitmap), faiss.swig_ptr(bitmap))
        options = faiss.SearchParametersIVF()
        if share < 1:
            options.sel = selector  # a bare pointer: the two names above keep it alive
        # Queries go in groups by size, so that one user who owns thousands of items slows nobody else.
        sizes = (wanted // _SPARE + 2) * _SPARE
        found = np.full((len(queries), sizes.max(initial=0)), -1, np.int32)
        for size in np.unique(sizes).tolist():
            options.nprobe = round(self._probes / share * max(size / (2 * _AT), 1))
            found[sizes == size, :size] = self._index.search(queries[sizes == size], size, params=options)[1]
        return found, always


def build_index(name: str, vectors: Array, queries: Array) -> dict[str, Array]:
    """Arrays for `Index`, tuned on these typical queries. Empty if too few items have a vector."""
    import faiss

    lengths = np.sqrt(np.vecdot(vectors, vectors))
    present = lengths.nonzero()[0]
    if len(present) < 2 * _AT:
        return {}
    longest = np.argsort(-lengths, kind="stable")[: min(_LONGEST, len(present) // 20)]
    longest = np.sort(longest[lengths[longest] > 1.5 * np.median(lengths[present])]).astype(np.int32)
    members = np.setdiff1d(present, longest)
    width, groups = vectors.shape[1], int(2 * np.sqrt(len(members)))
    sample = np.random.default_rng(0).permutation(members)[: 64 * groups]

    means = faiss.Kmeans(width, groups, niter=8, spherical=True, min_points_per_centroid=1)
    means.train(vectors[sample] / lengths[sample, None])
    centres = faiss.IndexFlatIP(width)
    centres.add(means.centroids)
    # Not by residual: the centres are of unit length, and the vectors may be far shorter.
    index = faiss.IndexIVFScalarQuantizer(
        centres, width, groups, faiss.ScalarQuantizer.QT_8bit, faiss.METRIC_INNER_PRODUCT, False
    )
    index.train(vectors[sample])
    index.add_with_ids(vectors[members], members)

    queries = queries[queries.any(axis=1)]
    blocks = np.array_split(queries, 8)
    best = [np.argpartition(row, -_AT)[-_AT:].copy() for block in blocks for row in block @ vectors.T]
    for probes in _PROBES:
        index.nprobe = probes
        found = index.search(queries, _AT + _SPARE)[1]
        hits = sum(
            np.isin(true, np.append(row, longest)).sum() for true, row in zip(best, found, strict=True)
        )
        if hits >= _RECALL * _AT * len(queries):
            break
    return {
        name: faiss.serialize_index(index),
        f"{name}.longest": longest,
        f"{name}.size": np.array(len(vectors)),
        f"{name}.probes": np.array(index.nprobe),
    }
