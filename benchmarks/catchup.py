"""Catching up on a Kafka backlog of one JSON event a message."""

import re

from benchmarks.report import Figure
from benchmarks.rig import Program, Rig

BASELINE_EVENTS = 150_000  # its rate is steady, and the whole backlog would take it minutes
AGAINST = "a Faust take() agent that does nothing"


def baseline(rig: Rig) -> float:
    args = (rig.kafka.address, rig.backlog, BASELINE_EVENTS, rig.directory / "faust")
    with Program(rig.directory, "benchmarks.baselines.faust_take", *args, marker="events/s") as agent:
        return float(re.findall(r"([\d.]+) events/s", agent.log())[0])


def measure(rig: Rig, baseline: float) -> list[Figure]:
    counts = rig.loaded.counts
    finished, total = counts[-1]
    # A backlog that was counted between two looks can only be timed from the process's start.
    began, already = counts[1] if len(counts) > 2 else counts[0]
    rate = (total - already) / (finished - began)
    return [
        Figure("Catch-up, from the first event counted", rate, "events/s", baseline, AGAINST),
        Figure("Catch-up, from process start", total / finished, "events/s"),
        Figure("Catch-up, from process start until published", rig.loaded.published, "s"),
    ]
