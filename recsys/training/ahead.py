"""Keeps a second core busy with the next batch."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any


def ahead[Batch: tuple[Any, ...]](batches: Iterator[Batch]) -> Iterator[Batch]:
    """Gathers each on another thread, while the one before it is learned from."""
    with ThreadPoolExecutor(1, "batches") as beside:
        coming = beside.submit(next, batches, None)
        while batch := coming.result():
            coming = beside.submit(next, batches, None)
            yield batch
