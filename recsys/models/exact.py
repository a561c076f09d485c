"""Exact search for the largest dot products."""

import numpy as np

from recsys.kernel import Array
from recsys.models.queries import Queries
from recsys.models.selection import RUN, Top, top_of_blocks


class ExactIndex:
    """Holds the vectors in small transposed blocks. BLAS multiplies those as they lie, and would repack
    one large matrix for every batch, which for a few queries takes longer than the product."""

    def __init__(self, vectors: Array) -> None:
        self.size, width = vectors.shape
        padded = np.pad(vectors, ((0, -self.size % RUN), (0, 0)))
        self._blocks = np.ascontiguousarray(padded.reshape(-1, RUN, width).transpose(0, 2, 1))

    def update(self, items: Array, vectors: Array) -> None:
        self._blocks[items // RUN, :, items % RUN] = vectors

    def search(self, vectors: Array, queries: Queries, n: int) -> Top:
        top = top_of_blocks(vectors @ self._blocks, self.size, queries, n)
        top.items[top.scores == 0] = -1
        return top
