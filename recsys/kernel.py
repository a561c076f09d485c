"""The Numba settings that all kernels share.

Numba's cache sees a change only in a kernel's own file, so a kernel calls no kernel of another file,
but for the few here and in `tiles`, whose results never change.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.cpython.unsafe import numbers
from numba.extending import intrinsic

Array = np.ndarray[Any, Any]
_OPTIONS: dict[str, Any] = {"cache": True, "nogil": True, "error_model": "numpy"}
_REORDER = {"reassoc", "contract", "nsz", "arcp"}  # all of fastmath that leaves NaN and infinity alone


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    return numba.njit(**_OPTIONS)(function)


def vector_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A kernel whose floating-point sums may be reordered, so that they vectorise."""
    return numba.njit(fastmath=_REORDER, **_OPTIONS)(function)


@kernel
def nth_largest(values: Array, n: int) -> np.float32:
    """By bisection on its bits: counting vectorises, and a partition does not. There must be n values."""
    bits, positive = values.view(np.int32), 0
    for k in range(len(bits)):
        positive += bits[k] >= 0
    # Among negative floats, larger bits mean less.
    flip = np.int32(0 if positive >= n else 0x7FFFFFFF)
    low = np.int32(0 if positive >= n else -(2**31))
    for bit in range(30, -1, -1):
        trial, count = np.int32(low | (1 << bit)), np.int32(0)
        for k in range(len(bits)):
            count = np.int32(count + (np.int32(bits[k] ^ flip) >= trial))
        if count >= n:
            low = trial
    return np.int32(low ^ flip).view(np.float32)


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
