"""The learned ranker, run with NumPy: a small network that scores each candidate from its features."""

from collections.abc import Mapping

import numpy as np

from recsys.kernel import Array, vector_kernel
from recsys.pipeline.features import Features
from recsys.pipeline.retrieval import Candidates

_LISTS_AT_ONCE = 4  # so that the inputs stay in the processor's cache
# A unit gives x · clip(slope · x + ½, 0, 1). This slope is hard swish, and a steep one is ReLU.
SMOOTH_SLOPE, _STEEP_SLOPE = 1 / 6, 1e30


class Ranker:
    def __init__(self, arrays: Mapping[str, Array]) -> None:
        self._opinions, self._context = arrays["opinions"].tolist(), arrays["context"].tolist()
        self._scaling = arrays["scaling"]
        self._slope = float(arrays.get("slope", _STEEP_SLOPE))  # which formats 1 and 2 do not state
        self._layers = [(arrays[f"weights{k}"].T.copy(), arrays[f"biases{k}"]) for k in range(3)]

    def score(self, features: Features, found: Candidates) -> Array:
        """Each candidate's estimated probability of being chosen next, among those of its query."""
        unknown = np.full(found.items.shape, np.nan, np.float32)
        planes = [features.opinions.get(name, unknown) for name in self._opinions]
        raw = np.array(planes + [features.context.get(name, unknown) for name in self._context])
        best = best_opinions(raw[: len(planes)], found.items, found.own)
        is_held = found.items >= 0  # the padding is at each row's end
        sizes, logits = is_held.sum(axis=1), np.full(found.items.shape, -1e30, np.float32)
        for first in range(0, len(logits), _LISTS_AT_ONCE):
            some = slice(first, first + _LISTS_AT_ONCE)
            values = inputs(raw, best, self._scaling, first, sizes[some])
            for weights, biases in self._layers[:-1]:
                _activate(values := weights @ values, biases, self._slope)
            logits[some][is_held[some]] = (self._layers[-1][0] @ values)[0]
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)


@vector_kernel
def best_opinions(opinions: Array, items: Array, own: Array) -> Array:
    """(opinions, queries): the largest value that each gives to a candidate that is new to the user."""
    best = np.zeros(opinions.shape[:2], np.float32)
    bits, most = (
        opinions.view(np.int32),
        best.view(np.int32),
    )  # positive floats sort as their bits, which vectorise
    for b in range(len(items)):
        mask = -((items[b] >= 0) & ~own[b]).astype(np.int32)
        for signal in range(len(opinions)):
            largest = np.int32(0)
            for place in range(len(mask)):
                largest = max(largest, np.int32(bits[signal, b, place] & mask[place]))
            most[signal, b] = largest
    return best


@vector_kernel
def inputs(raw: Array, best: Array, scaling: Array, first: int, sizes: Array) -> Array:
    """The inputs for the queries from `first` on, with a column for each of their `sizes` candidates.

    Every feature is squashed by about sign(x)·log₂(1 + |x| / unit) and standardised, with what is unknown
    at the mean; `scaling` holds the unit, mean and deviation. Then comes each opinion over its best.
    """
    count, ends = len(raw), sizes.cumsum()
    out = np.empty((count + len(best), ends[-1]), np.float32)
    zero, one = np.float32(0), np.float32(1)
    for signal in range(count):
        per_unit, mean, per_deviation = one / scaling[signal, 0], scaling[signal, 1], one / scaling[signal, 2]
        for b in range(first, first + len(sizes)):
            source, width = raw[signal, b], sizes[b - first]
            start = ends[b - first] - width
            target = out[signal, start : start + width]
            for place in range(width):
                value = source[place]
                # A float's bits, read as an integer, are a piecewise linear logarithm.
                bits = np.float32(one + abs(value) * per_unit).view(np.int32)
                squashed = np.float32(np.int32(bits - 0x3F800000)) * np.float32(2.0**-23)
                scaled = ((squashed if value >= 0 else -squashed) - mean) * per_deviation
                target[place] = min(max(scaled, np.float32(-8)), np.float32(8)) if value == value else zero
            if signal < len(best):
                per_best = one / best[signal, b] if best[signal, b] > 1e-30 else zero
                target = out[count + signal, start : start + width]
                for place in range(width):
                    share = source[place] * per_best
                    target[place] = (
                        np.float32(3) * min(max(share, -one), np.float32(2)) if share == share else zero
                    )
    return out


@vector_kernel
def _activate(values: Array, biases: Array, slope: float) -> None:
    zero, half, one = np.float32(0), np.float32(0.5), np.float32(1)
    for row in range(len(values)):
        for column in range(values.shape[1]):
            total = values[row, column] + biases[row]
            values[row, column] = total * min(max(total * np.float32(slope) + half, zero), one)
