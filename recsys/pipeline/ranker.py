"""The learned ranker, run in kernels: a small network that scores each candidate from its features."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from recsys.kernel import Array, lengths, prefetch, vector_kernel
from recsys.lanes import (
    as_bits,
    filled,
    floated,
    from_bits,
    larger,
    load,
    load_before,
    rounded,
    smaller,
    store,
    where,
)
from recsys.pipeline.features import Features
from recsys.pipeline.retrieval import Candidates
from recsys.tiles import COLUMNS, ROWS, multiply

# A unit gives x · clip(slope · x + ½, 0, 1). This slope is hard swish, and a steep one is ReLU.
SMOOTH_SLOPE, _STEEP_SLOPE = 1 / 6, 1e30
# Layers multiply 16-bit integers, which moves a score by about 0.1%. These keep every sum within 32 bits:
_LARGEST_WHOLE, _WEIGHTS_OF_UNIT, _LARGEST_SUM = 32_000, 250_000, 2e9
_LARGEST_INPUT = 8
_DEEPEST_DIP = 0.375  # no unit gives less than minus this
_LANES = 16


class Layer(NamedTuple):
    weights: Array  # by unit, as pairs of integers
    steps: Array  # by unit: what 1 stands for in them
    biases: Array
    largest: np.float32  # of the integers that it may be given


class Ranker:
    def __init__(self, arrays: Mapping[str, Array]) -> None:
        self._opinions, self._context = arrays["opinions"].tolist(), arrays["context"].tolist()
        self._scaling = arrays["scaling"]
        self._slope = float(arrays.get("slope", _STEEP_SLOPE))  # which formats 1 and 2 do not state
        weights = [arrays[f"weights{k}"] for k in range(3)]
        # In the order of `_pair_inputs`.
        opinions, count = np.arange(len(self._opinions)), len(self._scaling)
        weights[0] = weights[0][[*np.c_[opinions, count + opinions].flat, *range(len(opinions), count)]]
        self._layers = tuple(_layer(weights[k].T, arrays[f"biases{k}"], ROWS if k else 2) for k in range(3))

    def score(self, features: Features, found: Candidates) -> Array:
        """Each candidate's estimated probability of being chosen next, among those of its query."""
        unknown = np.full(found.items.shape, np.nan, np.float32)
        planes = [features.opinions.get(name, unknown) for name in self._opinions]
        raw = np.array(planes + [features.context.get(name, unknown) for name in self._context])
        best = best_opinions(raw[: len(planes)], found.items, found.own)
        return _chances(raw, best, self._scaling, found.items, self._layers, self._slope)


def _layer(weights: Array, biases: Array, inputs_multiple: int) -> Layer:
    spare = (0, -len(weights) % ROWS)
    weights = np.pad(weights, (spare, (0, -weights.shape[1] % inputs_multiple)))
    steps = np.maximum(abs(weights).max(axis=1) / _LARGEST_WHOLE, abs(weights).sum(axis=1) / _WEIGHTS_OF_UNIT)
    whole = np.rint(weights / steps.clip(1e-30)[:, None]).astype("<i2", order="C")
    largest = np.float32(min(_LARGEST_WHOLE, _LARGEST_SUM / abs(whole).sum(axis=1).max(initial=1)))
    return Layer(
        whole.view(np.int32), steps.astype(np.float32), np.pad(biases, spare).astype(np.float32), largest
    )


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
def inputs(raw: Array, best: Array, scaling: Array) -> Array:
    """For one query's (features, candidates): each feature standardised, then each opinion over its best."""
    count, width = raw.shape
    out = np.empty((count + len(best), width + -width % _LANES), np.float32)
    for signal in range(count):
        for place in range(0, width, _LANES):
            values = load_before(raw, signal * width + place, (signal + 1) * width, filled(0, _LANES))
            store(out, signal * out.shape[1] + place, _standardised(values, _scale(scaling, signal)))
            if signal < len(best):
                store(out, (count + signal) * out.shape[1] + place, _share(values, _per(best[signal])))
    return out if out.shape[1] == width else out[:, :width].copy()


@vector_kernel
def _scale(scaling: Array, signal: int) -> tuple[np.float32, np.float32, np.float32]:
    """From the feature's unit, mean and deviation."""
    return np.float32(1) / scaling[signal, 0], scaling[signal, 1], np.float32(1) / scaling[signal, 2]


@vector_kernel
def _standardised(values: Any, scale: tuple[np.float32, np.float32, np.float32]) -> Any:
    """Squashed by about sign(x)·log₂(1 + |x| / unit) first. What is unknown is at the mean."""
    per_unit, mean, per_deviation = scale
    bits = as_bits(values)
    # A float's bits, read as an integer, are a piecewise linear logarithm.
    squashed = floated(as_bits(from_bits(bits & 0x7FFFFFFF) * per_unit + 1) - 0x3F800000)
    signed = from_bits(as_bits(squashed) | bits & -0x80000000)
    scaled = signed * (per_deviation * np.float32(2.0**-23)) - mean * per_deviation
    return where(values == values, smaller(larger(scaled, -_LARGEST_INPUT), _LARGEST_INPUT), 0)


@vector_kernel
def _per(best: np.float32) -> np.float32:
    return np.float32(3) / best if best > 1e-30 else np.float32(0)


@vector_kernel
def _share(values: Any, per_best: np.float32) -> Any:
    shares = values * per_best
    return where(shares == shares, smaller(larger(shares, -3), 6), 0)


@vector_kernel
def _chances(
    raw: Array, best: Array, scaling: Array, items: Array, layers: tuple[Layer, ...], slope: float
) -> Array:
    """A strip of one query's candidates at a time, so that its values stay in the nearest cache."""
    chances, strips = np.zeros(items.shape, np.float32), -(-items.shape[1] // COLUMNS)
    first, second, last = layers
    pairs = np.empty((strips, first.weights.shape[1], COLUMNS), np.int32)
    units, whole = max(len(first.weights), len(second.weights)), first.largest / _LARGEST_INPUT
    sums, hidden = np.empty((units, COLUMNS), np.int32), np.empty((units // 2, COLUMNS), np.int32)
    steps, values = np.empty(COLUMNS, np.float32), np.empty((units, _LANES), np.float32)
    logits = np.empty(strips * COLUMNS, np.float32)
    for b, size in enumerate(lengths(items)):
        if not size:
            continue
        _pair_inputs(raw, best, scaling, b, size, whole, pairs)
        for strip in range(-(-size // COLUMNS)):
            steps[:] = 1 / whole
            multiply(first.weights, pairs[strip], sums)
            _activate(sums, first, slope, second.largest, values, steps, hidden)
            multiply(second.weights, hidden, sums)
            _activate(sums, second, slope, last.largest, values, steps, hidden)
            multiply(last.weights, hidden, sums)
            for place in range(0, COLUMNS, _LANES):
                logit = floated(load(sums, place, _LANES)) * load(steps, place, _LANES) * last.steps[0]
                store(logits, strip * COLUMNS + place, logit)
        odds = np.exp(logits[:size] - logits[:size].max())
        chances[b, :size] = odds / odds.sum()
    return chances


@vector_kernel
def _pair_inputs(
    raw: Array, best: Array, scaling: Array, b: int, size: int, whole: np.float32, pairs: Array
) -> None:
    """Query b's inputs, by strip. An opinion is paired with its share, and the others with each other."""
    count, queries, width = raw.shape
    rows, unknown = pairs.shape[1], filled(0, _LANES)
    for row in range(rows):
        is_opinion = row < len(best)
        signal = row if is_opinion else 2 * row - len(best)
        other = min(signal + 1, count - 1)  # a spare half has no weight
        start, other_start = (signal * queries + b) * width, (other * queries + b) * width
        scale, other_scale = _scale(scaling, signal), _scale(scaling, other)
        per_best = _per(best[row, b] if is_opinion else np.float32(0))
        for place in range(0, size + -size % COLUMNS, _LANES):
            prefetch(raw, start + place + (1 if is_opinion else 2) * queries * width)
            values = load_before(raw, start + place, start + size, unknown)
            if is_opinion:
                high = _share(values, per_best)
            else:
                high = _standardised(
                    load_before(raw, other_start + place, other_start + size, unknown), other_scale
                )
            cell = (place // COLUMNS * rows + row) * COLUMNS + place % COLUMNS
            store(pairs, cell, _paired(_standardised(values, scale) * whole, high * whole))


@vector_kernel
def _activate(
    sums: Array, layer: Layer, slope: float, top: np.float32, values: Array, steps: Array, pairs: Array
) -> None:
    """Turns a layer's sums into pairs of integers up to `top`. `steps` is what 1 stands for, by candidate."""
    _, unit_steps, biases, _ = layer
    for place in range(0, COLUMNS, _LANES):
        step, largest = load(steps, place, _LANES), filled(_DEEPEST_DIP, _LANES)
        for unit in range(len(biases)):
            total = (
                floated(load(sums, unit * COLUMNS + place, _LANES)) * step * unit_steps[unit] + biases[unit]
            )
            value = total * smaller(larger(total * slope + 0.5, 0), 1)
            store(values, unit * _LANES, value)
            largest = larger(value, largest)
        store(steps, place, largest / top)
        whole = top / largest
        for row in range(len(biases) // 2):
            low, high = load(values, 2 * row * _LANES, _LANES), load(values, (2 * row + 1) * _LANES, _LANES)
            store(pairs, row * COLUMNS + place, _paired(low * whole, high * whole))


@vector_kernel
def _paired(low: Any, high: Any) -> Any:
    return rounded(low) & 0xFFFF | rounded(high) << 16
