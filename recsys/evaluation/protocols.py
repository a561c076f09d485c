"""Protocols: each says which rows are questions, what is known at each, and when to train."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from recsys.errors import FreshrecError
from recsys.evaluation.log import Log
from recsys.kernel import Array

TRAINING_PERCENTS = (80, 85, 90, 95)
REPLAY_QUESTIONS = 5_000
FEWEST_CHOICES = 10
HELD_SHARE = 0.2
RATINGS = "ratings"  # a protocol too, though it asks for no lists


@dataclass(frozen=True)
class Rules:
    seed: int = 0
    keep_order: bool = False  # of rows with equal times
    repeats: bool = False  # whether choosing an item again is a question too
    questions: int | None = None  # at most; by default the protocol decides


@dataclass(frozen=True)
class Split:
    """A log in the order of feeding. Question k is row `questions[k]`, asked once `known[k]` rows are in."""

    log: Log
    rules: Rules
    questions: Array
    known: Array
    times: Array  # by question: when it is asked
    trainings: tuple[int, ...]  # how many rows are in at each
    held_out: Array | None = None  # rows that all answer their user's one question

    @property
    def users(self) -> Array:
        return self.log.rows["user"][self.questions]

    @property
    def targets(self) -> Array:
        return self.log.rows["item"][self.questions]

    def judge(self, items: Array) -> tuple[Array, Array]:
        """Which listed items are right, and how many right ones each question has."""
        if self.held_out is None:
            return items == self.targets[:, None], np.ones(len(items), np.int64)
        right = np.unique(self.log.pairs[self.held_out])
        listed = self.users.astype(np.int64)[:, None] << 32 | items
        return np.isin(listed, right), np.bincount(right >> 32)[self.users]


def replay(log: Log, rules: Rules) -> Split:
    """Each first contact in the last 20% of the rows is a question, asked with every earlier row known."""
    log = log.reordered(_time_order(log, rules))
    trainings = tuple(sorted({len(log) * percent // 100 for percent in TRAINING_PERCENTS}))
    _need_choices(int((log.choices < trainings[0]).sum()), "in the first 80% of the rows")
    asked = log.choices if rules.repeats else log.first_contacts()
    questions = _thinned(asked[asked >= trainings[0]], rules.questions or REPLAY_QUESTIONS)
    if not len(questions):
        hint = "" if rules.repeats else " that is new to them (--repeats counts the others)"
        raise FreshrecError(
            f"there is nothing to ask: in the last 20% of the rows nobody chose an item{hint}"
        )
    return Split(log, rules, questions, questions, log.rows["time"][questions], trainings)


def leave_one_out(log: Log, rules: Rules) -> Split:
    """Each user's last item is a question, asked after one training on everything else."""
    log = log.reordered(_time_order(log, rules))
    users, numbers = log.rows["user"], np.arange(len(log))
    asked = log.choices if rules.repeats else log.first_contacts()
    last = np.full(len(log.users), -1)
    np.maximum.at(last, users[asked], asked)
    # What a user did after that item goes too: buying it would give away that they viewed it.
    kept = numbers[(last[users] < 0) | (numbers < last[users])]
    _need_choices(int(np.isin(kept, log.choices).sum()), "once each user's last item is held out")
    if not log.timed.any():
        kept = kept[_interleaved(users[kept], rules.seed)]
    held = np.sort(last[last >= 0])
    held = _thinned(held, rules.questions or len(held))
    log = log.reordered(np.concatenate([kept, held]))
    known, times = np.full(len(held), len(kept)), np.full(len(held), log.rows["time"][len(kept) - 1])
    return Split(log, rules, len(kept) + np.arange(len(held)), known, times, (len(kept),))


def holdout(log: Log, rules: Rules) -> Split:
    """One list for each user, after one training, which should hold all their held-out items.

    Those are the rows of a test file, or else a seeded fifth of the pairs of user and item.
    """
    rng = np.random.default_rng(rules.seed)
    if log.test_rows:
        is_test = np.arange(len(log)) >= len(log) - log.test_rows
    else:
        pairs, pair_of = np.unique(log.pairs, return_inverse=True)
        is_test = (rng.permutation(len(pairs)) < HELD_SHARE * len(pairs))[pair_of]
    order = _time_order(log, rules)
    kept = order[~is_test[order]]
    if not log.timed.any():
        kept = kept[_interleaved(log.rows["user"][kept], rules.seed)]
    log = log.reordered(np.concatenate([kept, rng.permutation(np.flatnonzero(is_test))]))
    _need_choices(int((log.choices < len(kept)).sum()), "to learn from")
    chosen = log.choices if rules.repeats else log.first_contacts()
    if not len(held := chosen[chosen >= len(kept)]):
        raise FreshrecError(
            "there is nothing to ask: in the held-out rows nobody chose an item that is new to them"
        )
    firsts = np.sort(held[np.unique(log.rows["user"][held], return_index=True)[1]])
    asked = np.sort(rng.permutation(firsts)[: rules.questions])
    known, times = np.full(len(asked), len(kept)), np.full(len(asked), log.rows["time"][: len(kept)].max())
    return Split(log, rules, asked, known, times, (len(kept),), held)


PROTOCOLS: dict[str, Callable[[Log, Rules], Split]] = {
    "replay": replay,
    "leave-one-out": leave_one_out,
    "holdout": holdout,
}


def protocol_named(name: str) -> Callable[[Log, Rules], Split]:
    if name not in PROTOCOLS:
        raise FreshrecError(f"there is no protocol {name!r}: choose from {', '.join(PROTOCOLS)}, {RATINGS}")
    return PROTOCOLS[name]


def _time_order(log: Log, rules: Rules) -> Array:
    """Equal times are shuffled, since an export sorted by item within an order gives the next item away."""
    ties = np.arange(len(log))
    if not rules.keep_order:
        ties[log.timed] = np.random.default_rng(rules.seed).permutation(ties[log.timed])
    return np.lexsort((ties, ~log.timed, log.rows["time"]))


def _interleaved(users: Array, seed: int) -> Array:
    """An order that keeps each user's own and ends in everyone's latest rows, where a ranker learns."""
    by_user = np.argsort(users, kind="stable")
    from_end = np.empty(len(users), np.int64)
    from_end[by_user] = np.cumsum(np.bincount(users))[users[by_user]] - np.arange(len(users))
    return np.lexsort((np.random.default_rng(seed).random(len(users)), -from_end))


def _thinned(rows: Array, most: int) -> Array:
    return rows if len(rows) <= most else rows[np.arange(most) * len(rows) // most]


def _need_choices(count: int, where: str) -> None:
    if count < FEWEST_CHOICES:
        raise FreshrecError(
            f"the log is too small to evaluate: it takes {FEWEST_CHOICES} events with a weight above 0 "
            f"{where}, and has {count}"
        )
