import numba
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from recsys import lanes

FLOATS = arrays(np.float32, 16, elements=st.floats(-1e6, 1e6, width=32))


@numba.njit
def worked(left, right):
    a, b = lanes.load(left, 0, 16), lanes.load(right, 0, 16)
    floats, wholes = np.empty((4, 16), np.float32), np.empty(16, np.int32)
    lanes.store(floats, 0, 2 * a - b + 1)
    lanes.store(floats, 16, lanes.smaller(lanes.larger(a, b), 7))
    lanes.store(floats, 32, lanes.where(a > b, 0, a))
    lanes.store(floats, 48, lanes.from_bits(lanes.as_bits(a) & 0x7FFFFFFF))
    lanes.store(wholes, 0, lanes.rounded(a) << 1 | 1)
    return floats, wholes, lanes.as_mask(a >= b), lanes.smallest_of(a), lanes.largest_of(a)


@numba.njit
def summed(values, start, end):
    return lanes.sum_of(lanes.load_before(values, start, end, lanes.filled(0.5, 16)))


@given(FLOATS, FLOATS)
def test_lanes_give_what_numpy_does(a, b):
    floats, wholes, mask, *ends = worked(a, b)
    assert (floats == [2 * a - b + 1, np.maximum(a, b).clip(max=7), np.where(a > b, 0, a), abs(a)]).all()
    assert (wholes == 2 * np.rint(a).astype(int) + 1).all()
    assert mask == sum(1 << k for k in range(16) if a[k] >= b[k])
    assert ends == [a.min(), a.max()]


@given(st.integers(0, 40), st.integers(0, 40))
def test_a_load_stops_at_its_end(start, end):
    read = range(start, min(end, start + 16))
    assert summed(np.arange(40, dtype=np.float32), start, end) == sum(read) + 0.5 * (16 - len(read))
