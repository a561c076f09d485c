"""The Numba settings that all kernels share.

Numba's cache sees a change only in a kernel's own file, so a kernel calls no kernel of another file,
but for the few here, in `lanes` and in `tiles`, whose results never change.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.cpython.unsafe import numbers
from numba.extending import intrinsic

from recsys.lanes import filled, larger, largest_of, load_before, smaller, smallest_of, sum_of, where

Array = np.ndarray[Any, Any]
_OPTIONS: dict[str, Any] = {"cache": True, "nogil": True, "error_model": "numpy"}
_REORDER = {"reassoc", "contract", "nsz", "arcp"}  # all of fastmath that leaves NaN and infinity alone


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    return numba.njit(**_OPTIONS)(function)


def vector_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A kernel whose floating-point sums may be reordered, so that they vectorise."""
    return numba.njit(fastmath=_REORDER, **_OPTIONS)(function)


@kernel
def lengths(items: Array) -> Array:
    """Of each row, less its padding of -1."""
    return np.array([np.count_nonzero(row >= 0) for row in items])


@kernel
def nth_largest(values: Array, n: int) -> np.float32:
    """By bisection, since counting vectorises and a partition does not. There must be n values."""
    low, high = _split(values, np.float32(-np.inf))[1], _split(values, np.float32(np.nan))[2]
    while low < high:
        middle = np.float32(0.5) * low + np.float32(0.5) * high
        count, least, below = _split(values, middle if middle > low else high)
        low, high = (least, high if count > n else least) if count >= n else (low, below)
    return low


@kernel
def _split(values: Array, floor: np.float32) -> tuple[np.float32, np.float32, np.float32]:
    """How many reach the floor, the least of those, and the largest of the rest."""
    nothing, one = filled(np.nan, 16), filled(1, 16)
    counts, least, below = filled(0, 16), filled(np.inf, 16), filled(-np.inf, 16)
    for place in range(0, len(values), 16):
        some = load_before(values, place, len(values), nothing)
        reach = some >= floor
        counts = counts + where(reach, one, 0)
        least, below = smaller(where(reach, some, nothing), least), larger(where(reach, nothing, some), below)
    return sum_of(counts), smallest_of(least), largest_of(below)


def _prefetch(_typing: Any, array: Any, cell: Any) -> Any:
    """Asks for the cache line of a contiguous array's n-th cell. One out of range does no harm."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.gep(data, [context.cast(builder, arguments[1], cell, numba.intp)])
        shape = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        for_reading_data = map(cgutils.int32_t, (0, 3, 1))
        builder.call(function, [builder.bitcast(address, cgutils.voidptr_t), *for_reading_data])

    return numba.void(array, cell), generate


# For kernels alone.
prefetch: Any = intrinsic(_prefetch)
trailing_zeros: Any = numbers.trailing_zeros
