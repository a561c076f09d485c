"""Gives freed memory back to the system."""

import ctypes

_trim = getattr(ctypes.CDLL(None), "malloc_trim", None)  # glibc's; other allocators need no telling


def release_freed() -> None:
    """A bulk load, a snapshot or an old model leaves hundreds of megabytes of holes in the heap."""
    if _trim:
        _trim(0)
