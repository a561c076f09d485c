"""One pass over a split, in which every system meets the same state and the same questions."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from recsys.evaluation.protocols import Split
from recsys.evaluation.systems import DEPTH, Asked, Reply, System
from recsys.kernel import Array
from recsys.state.state import State

_AT_ONCE = 128
Progress = Callable[[str, int], None]  # what is under way, and how many questions are answered


@dataclass
class Answers:
    """What one model did over a run."""

    items: Array  # (questions, DEPTH)
    retrieved: dict[str, Array] = field(default_factory=dict)  # by source and question: it had the target
    candidates: int = 0  # over all questions
    seconds: list[float] = field(default_factory=list)  # for a list, in each batch
    trainings: list[dict[str, Any]] = field(default_factory=list)


def run(
    split: Split, state: State, systems: Sequence[System], progress: Progress = lambda *_: None
) -> dict[str, Answers]:
    """`state` comes from `split.log.start()`, and is the one that the systems read."""
    users, targets, fed = split.users, split.targets, 0
    due = list(split.trainings)
    results: defaultdict[str, Answers] = defaultdict(
        lambda: Answers(np.full((len(users), DEPTH), -1, np.int32))
    )
    trainings: list[list[dict[str, Any]]] = [[] for _ in systems]
    blas = ThreadpoolController().select(user_api="blas")
    for batch in _batches(split.known):
        known = int(split.known[batch.start])
        while due and due[0] <= known:
            progress(f"training {len(split.trainings) - len(due) + 1} of {len(split.trainings)}", batch.start)
            split.log.feed(state, fed, due[0])
            fed = due.pop(0)
            for system, reports in zip(systems, trainings, strict=True):
                started = perf_counter()
                if (report := system.train()) is not None:
                    reports.append({"rows": fed, "seconds": perf_counter() - started} | report)
        split.log.feed(state, fed, known)
        fed = known
        met = np.where(users[batch] < len(state.users), users[batch], -1).astype(np.int32)
        asked = Asked(range(batch.start, batch.stop), met, int(split.times[batch.start]), split.rules.repeats)
        for system, reports in zip(systems, trainings, strict=True):
            with blas.limit(limits=1):  # threads only slow products this small, by far on a busy machine
                started = perf_counter()
                replies = system.answer(asked)
                seconds = (perf_counter() - started) / len(met) / len(replies)
            for name, reply in replies.items():
                _record(results[name], batch, reply, targets)
                results[name].seconds.append(seconds)
                results[name].trainings = reports
        progress("asking", batch.stop)
    return dict(results)


def _batches(known: Array) -> Iterator[slice]:
    """Runs of questions that are asked with the same rows known."""
    starts = [0, *(np.diff(known).nonzero()[0] + 1).tolist()]
    for start, stop in zip(starts, [*starts[1:], len(known)], strict=True):
        for first in range(start, stop, _AT_ONCE):
            yield slice(first, min(first + _AT_ONCE, stop))


def _record(answers: Answers, batch: slice, reply: Reply, targets: Array) -> None:
    answers.items[batch] = reply.items
    if (lists := reply.candidates) is None:
        return
    answers.candidates += int((lists.items >= 0).sum())
    proposers = np.where(lists.items == targets[batch, None], lists.proposers, 0).max(axis=1, initial=0)
    # By name, since the sources change when the first model is promoted.
    for bit, source in enumerate(lists.sources):
        if source not in answers.retrieved:
            answers.retrieved[source] = np.zeros(len(targets), np.bool_)
        answers.retrieved[source][batch] = proposers >> bit & 1
