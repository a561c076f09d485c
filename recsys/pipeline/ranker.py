"""The learned ranker, run in kernels: a small network that scores each candidate from its features."""

from collections.abc import Mapping

import numpy as np

from recsys.kernel import Array, vector_kernel
from recsys.pipeline.features import Features
from recsys.pipeline.retrieval import Candidates
from recsys.tiles import COLUMNS, ROWS, multiply

# A unit gives x · clip(slope · x + ½, 0, 1). This slope is hard swish, and a steep one is ReLU.
SMOOTH_SLOPE, _STEEP_SLOPE = 1 / 6, 1e30
# Layers multiply 16-bit integers, which moves a score by about 0.1%. These keep every sum within 32 bits:
_LARGEST_VALUE, _LARGEST_WEIGHT, _WEIGHTS_OF_UNIT = 8_000, 32_000, 250_000
_SKEW = 16  # spare cells in a row, or a column's would compete for the same few lines of the cache


class Ranker:
    def __init__(self, arrays: Mapping[str, Array]) -> None:
        self._opinions, self._context = arrays["opinions"].tolist(), arrays["context"].tolist()
        self._scaling = arrays["scaling"]
        self._slope = float(arrays.get("slope", _STEEP_SLOPE))  # which formats 1 and 2 do not state
        self._layers = tuple(_layer(arrays[f"weights{k}"].T, arrays[f"biases{k}"]) for k in range(3))

    def score(self, features: Features, found: Candidates) -> Array:
        """Each candidate's estimated probability of being chosen next, among those of its query."""
        unknown = np.full(found.items.shape, np.nan, np.float32)
        planes = [features.opinions.get(name, unknown) for name in self._opinions]
        raw = np.array(planes + [features.context.get(name, unknown) for name in self._context])
        best = best_opinions(raw[: len(planes)], found.items, found.own)
        return _chances(raw, best, self._scaling, found.items, self._layers, self._slope)


def _layer(weights: Array, biases: Array) -> tuple[Array, Array, Array]:
    """Each unit's weights as pairs of integers, what 1 stands for in them, and its bias."""
    spare = (0, -len(weights) % ROWS)
    weights = np.pad(weights, (spare, (0, -weights.shape[1] % ROWS)))
    steps = np.maximum(
        abs(weights).max(axis=1) / _LARGEST_WEIGHT, abs(weights).sum(axis=1) / _WEIGHTS_OF_UNIT
    )
    whole = np.rint(weights / steps.clip(1e-30)[:, None]).astype("<i2", order="C")
    return whole.view(np.int32), steps.astype(np.float32), np.pad(biases, spare).astype(np.float32)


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
def _chances(
    raw: Array,
    best: Array,
    scaling: Array,
    items: Array,
    layers: tuple[tuple[Array, Array, Array], ...],
    slope: float,
) -> Array:
    """One query at a time, so that its values stay in the processor's cache."""
    chances, sizes = (
        np.zeros(items.shape, np.float32),
        np.array([np.count_nonzero(row >= 0) for row in items]),
    )  # the padding is at each row's end
    zero, half, one = np.float32(0), np.float32(0.5), np.float32(1)
    for b in range(len(sizes)):
        if not sizes[b]:
            continue
        values = inputs(raw, best, scaling, b, sizes[b : b + 1])
        for depth in range(len(layers)):
            weights, steps, biases = layers[depth]
            pairs, step = _paired(values)
            sums = np.empty((len(weights), pairs.shape[1] - _SKEW), np.int32)
            multiply(weights, pairs, sums)
            values = np.empty(sums.shape, np.float32)
            # The output is a unit whose gate is always open.
            rise, base = (np.float32(slope), half) if depth < len(layers) - 1 else (zero, one)
            for unit in range(len(weights)):
                scale, bias = steps[unit] * step, biases[unit]
                source, target = sums[unit], values[unit]
                for place in range(len(target)):
                    total = np.float32(source[place]) * scale + bias
                    target[place] = total * min(max(total * rise + base, zero), one)
        logits = values[0, : sizes[b]]
        odds = np.exp(logits - logits.max())
        chances[b, : sizes[b]] = odds / odds.sum()
    return chances


@vector_kernel
def _paired(values: Array) -> tuple[Array, np.float32]:
    """Each two rows as one row of pairs of integers, and what 1 stands for in them."""
    bits, largest = values.reshape(-1).view(np.int32), np.int32(0)
    for k in range(len(bits)):
        largest = max(largest, np.int32(bits[k] & 0x7FFFFFFF))
    step = np.float32(np.int32(largest).view(np.float32) / _LARGEST_VALUE + 1e-24)
    count, width = values.shape
    pairs = np.zeros(((count + 1) // 2, width + -width % COLUMNS + _SKEW), np.int32)
    per_step = np.float32(1) / step
    for row in range(len(pairs)):
        low, high = values[2 * row], values[min(2 * row + 1, count - 1)]  # a spare half has no weight
        for place in range(width):
            pairs[row, place] = _whole(low[place] * per_step) & 0xFFFF | _whole(high[place] * per_step) << 16
    return pairs, step


@vector_kernel
def _whole(value: np.float32) -> np.int32:
    return np.int32(np.rint(value))
