"""The memory that a worker needs for the history, before other benchmarks add their events to it."""

import time
from pathlib import Path

from benchmarks.report import Figure
from benchmarks.rig import PATIENCE, Rig, child

SECONDS = 30


def measure(rig: Rig) -> list[Figure]:
    """The mean of the resident size, with every list published and the sweep going on."""
    rig.trained.settle(timeout=PATIENCE)
    worker, sizes = child(rig.trained, "worker"), []
    for _ in range(SECONDS):
        time.sleep(1)
        sizes.append(worker.memory_info().rss)
    figures = [Figure("A worker's memory", sum(sizes) / len(sizes) / 1e6, "MB")]
    if (status := Path(f"/proc/{worker.pid}/status")).exists():  # Linux alone keeps the peak
        peak = int(status.read_text().partition("VmHWM:")[2].split()[0]) * 1024
        figures.append(Figure("A worker's memory at its peak", peak / 1e6, "MB"))
    return figures
