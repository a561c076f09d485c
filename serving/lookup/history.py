"""The last ten minutes of traffic, freshness, latency and quality, for the console, without Prometheus."""

import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from msgspec import Struct

from recsys.errors import FreshrecError
from serving import layout
from serving.layout import SECONDS_BUCKETS, SHARES, Pulse
from serving.lookup import metrics
from serving.lookup.writer import JournalEnd
from serving.meters import measure_memory
from serving.progress import PROGRESS_KEYS, Progress
from serving.stores.store import Store

STEP_SECONDS, _KEPT = 2, 300
_QUANTILE_STEPS, _QUALITY_STEPS = 5, 30
_PULSE_KEYS = [layout.pulse_key(share) for share in range(SHARES)]


class Point(Struct):
    time: float
    events: float  # a second, as is the next
    lookups: float
    freshness: list[float] | None  # the median and the 99th percentile, in seconds
    latency: list[float] | None  # of this process's list calls
    hit_rate: float | None
    coverage: float | None
    best_sellers: float | None


class _Step(NamedTuple):
    freshness: list[int]
    latency: list[int]
    hits: int
    judged: int


class History:
    def __init__(self, store: Store, journal: JournalEnd, source_lag: Callable[[], int]) -> None:
        self._store, self._journal, self._source_lag = store, journal, source_lag
        self.points: deque[Point] = deque(maxlen=_KEPT)
        self.latencies = [0] * (len(SECONDS_BUCKETS) + 1)  # counted by the list calls, by bucket
        self._steps: deque[_Step] = deque(maxlen=_QUALITY_STEPS)
        self._pulses: dict[str, Pulse] = {}
        self._before = time.time(), self.latencies.copy()

    def start(self) -> None:
        """Kafka has a thread of its own, since an outage holds it up for long."""
        for service, look in (("store", self._look_at_store), ("journal", self._look_at_journal)):
            threading.Thread(
                target=_repeat, args=(service, look), name=f"watching the {service}", daemon=True
            ).start()

    def _look_at_journal(self) -> None:
        metrics.SOURCE_LAG.set(self._source_lag())
        end = self._journal.end()
        with suppress(FreshrecError):
            metrics.JOURNAL_LAG.set(
                max(end - Progress.read(self._store.get(PROGRESS_KEYS), self._journal.id).completed, 0)
            )

    def _look_at_store(self) -> None:
        measure_memory("lookup")
        values = self._store.get(_PULSE_KEYS + PROGRESS_KEYS)
        alive = {each["worker"] for each in Progress.read(values[SHARES:], self._journal.id).workers}
        metrics.WORKERS.set(len(alive))
        found = sorted(
            filter(None, (layout.decode(value, Pulse) for value in values[:SHARES])),
            key=lambda each: each.time,
        )
        self._add_point({pulse.worker: pulse for pulse in found if pulse.worker in alive})

    def _add_point(self, pulses: dict[str, Pulse]) -> None:
        pairs = [(pulse, self._pulses[worker]) for worker, pulse in pulses.items() if worker in self._pulses]
        (then, latencies), self._before, self._pulses = (
            self._before,
            (time.time(), self.latencies.copy()),
            pulses,
        )
        step = _Step(
            _total([_less(new.freshness, old.freshness) for new, old in pairs]),
            _less(self._before[1], latencies),
            sum(new.hits - old.hits for new, old in pairs),
            sum(new.judged - old.judged for new, old in pairs),
        )
        self._steps.append(step)
        recent, judged = list(self._steps)[-_QUANTILE_STEPS:], sum(each.judged for each in self._steps)
        if then < self._before[0] - STEP_SECONDS / 2:
            point = Point(
                self._before[0],
                max(
                    ((new.events - old.events) * 1e6 / max(new.time - old.time, 1) for new, old in pairs),
                    default=0,
                ),
                sum(step.latency) / (self._before[0] - then),
                _quantiles(_total([each.freshness for each in recent])),
                _quantiles(_total([each.latency for each in recent])),
                sum(each.hits for each in self._steps) / judged if judged else None,
                max((pulse.coverage for pulse in pulses.values()), default=None),
                max((pulse.best_sellers for pulse in pulses.values()), default=None),
            )
            self.points.append(point)


def _repeat(service: str, look: Callable[[], None]) -> None:
    while True:
        try:
            look()
            metrics.REACHABLE[service].set(1)
        except FreshrecError:
            metrics.REACHABLE[service].set(0)
        time.sleep(STEP_SECONDS)


def _less(new: list[int], old: list[int]) -> list[int]:
    return [a - b for a, b in zip(new, old, strict=True)]


def _total(rows: list[list[int]]) -> list[int]:
    return list(map(sum, zip([0] * (len(SECONDS_BUCKETS) + 1), *rows, strict=True)))


def _quantiles(counts: list[int]) -> list[float] | None:
    """Interpolated within buckets, as Prometheus does."""
    found, edges = [], (0, *SECONDS_BUCKETS, SECONDS_BUCKETS[-1])
    for share in (0.5, 0.99):
        left = share * sum(counts)
        for bucket, count in enumerate(counts):
            if count and left <= count:
                found.append(edges[bucket] + (edges[bucket + 1] - edges[bucket]) * left / count)
                break
            left -= count
    return found or None
