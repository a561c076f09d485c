"""Keeps a second core busy with the next batch."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

_Batch = TypeVar("_Batch", bound=tuple[Any, ...])


def ahead(batches: Iterator[_Batch]) -> Iterator[_Batch]:
    """Gathers each on another thread, while the one before it is learned from."""
    with ThreadPoolExecutor(1, "batches") as beside:
        coming = beside.submit(next, batches, None)
        while batch := coming.result():
            coming = beside.submit(next, batches, None)
            yield batch
