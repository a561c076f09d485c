"""Gives spare memory back to the system."""

import ctypes
import time

from recsys.state.state import State

_PAUSE_SECONDS = 1.0
# A list is tightened once it takes this many times what it holds. Live events would wait for the copy.
_LOOSE_WHEN_SILENT, _LOOSE_WHEN_LIVE = 1.2, 1.6
_trim = getattr(ctypes.CDLL(None), "malloc_trim", None)  # glibc's; other allocators need no telling


class Tidier:
    """A bulk load leaves the state's lists loose, and it, a snapshot or an old model holes in the heap."""

    def __init__(self) -> None:
        self._turn, self._due_at = 0, 0.0

    def step(self, state: State, is_silent: bool) -> None:
        """One list at a time, since tightening a large one holds up the worker."""
        if time.monotonic() < self._due_at:
            return
        lists = state.lists()
        self._turn = (self._turn + 1) % len(lists)
        lists[self._turn].tighten(_LOOSE_WHEN_SILENT if is_silent else _LOOSE_WHEN_LIVE)
        if _trim and not self._turn:
            _trim(0)
        self._due_at = time.monotonic() + _PAUSE_SECONDS
