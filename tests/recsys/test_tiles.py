import numba
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from recsys.tiles import COLUMNS, ROWS, multiply


@numba.njit
def multiplied(left, right, out):
    multiply(left, right, out)


@given(st.integers(0, 3), st.integers(1, 9), st.integers(0, 3), st.integers(0, 5), st.integers(0, 99))
def test_a_product_of_paired_integers_is_exact(down, pairs, across, spare, seed):
    rng, width = np.random.default_rng(seed), across * COLUMNS
    left = rng.integers(-32_000, 32_000, (down * ROWS, 2 * pairs), np.int16)
    right = rng.integers(-3_000, 3_000, (width + spare, 2 * pairs), np.int16)
    out = np.full((len(left), width), -1, np.int32)
    multiplied(left.view(np.int32), right.view(np.int32).T.copy(), out)
    assert (out == left.astype(int) @ right[:width].T).all()
