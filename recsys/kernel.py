"""The Numba settings that all kernels share.

Numba's cache sees a change only in a kernel's own file, so a kernel calls no kernel of another file.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numba
import numpy as np

Array = np.ndarray[Any, Any]
_Function = TypeVar("_Function", bound=Callable[..., Any])
_OPTIONS: dict[str, Any] = {"cache": True, "nogil": True, "error_model": "numpy"}
_REORDER = {"reassoc", "contract", "nsz", "arcp"}  # all of fastmath that leaves NaN and infinity alone


def kernel(function: _Function) -> _Function:
    return numba.njit(**_OPTIONS)(function)


def vector_kernel(function: _Function) -> _Function:
    """A kernel whose floating-point sums may be reordered, so that they vectorise."""
    return numba.njit(fastmath=_REORDER, **_OPTIONS)(function)
