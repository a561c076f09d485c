"""A run's answers as figures, in plain dicts that are ready for JSON."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from recsys.evaluation.metrics import SHOWN, accuracy, coverage, ratio_intervals
from recsys.evaluation.protocols import Split
from recsys.evaluation.run import Answers
from recsys.kernel import Array
from recsys.records.values import SECOND

VISIT_GAP = 30 * 60 * SECOND
NO_EVENTS = "items with no events"
Figures = dict[str, Any]


def summarise(split: Split, results: Mapping[str, Answers], references: Sequence[str]) -> dict[str, Figures]:
    """The figures of each model, with its paired difference from each of `references`."""
    groups, best = slices(split), best_sellers(split)
    scores = {name: accuracy(*split.judge(answers.items)) for name, answers in results.items()}
    summary = {}
    for name, answers in results.items():
        shown, means = answers.items[:, :SHOWN], _Means(len(split.questions))
        figures: Figures = {}
        means.add(figures, scores[name])
        figures["coverage"], spread = coverage(shown, len(split.log.items), split.users, split.rules.seed)
        figures["intervals"]["coverage"] = spread.tolist()
        means.add(figures, {"best_seller_share": np.isin(shown, best).sum(axis=1)}, (shown >= 0).sum(axis=1))
        figures |= {"questions": len(shown), "versus": {}, "slices": {}}
        for other in references:
            if other != name and other in scores:
                differences = {key: values - scores[other][key] for key, values in scores[name].items()}
                means.add(figures["versus"].setdefault(other, {}), differences)
        for label, member in groups.items():
            figures["slices"][label] = part = {"questions": int(member.sum())}
            means.add(part, {key: values * member for key, values in scores[name].items()}, member)
        means.fill_intervals(split.users, split.rules.seed)
        # The median, since the first lists also pay for compiling kernels.
        cost = {"ms_per_list": 1000 * float(np.median(answers.seconds)), "trainings": answers.trainings}
        summary[name] = figures | _retrieval(answers) | cost
    return summary


def slices(split: Split) -> dict[str, Array]:
    """Which questions belong to each slice that has any."""
    log = split.log
    chosen = log.rows[log.choices]
    first_of_item = np.full(len(log.items), len(log))
    np.minimum.at(first_of_item, chosen["item"], log.choices)
    # Each user's latest known choice, by bisecting (user, row number) keys.
    keys = np.sort(chosen["user"].astype(np.int64) * len(log) + log.choices)
    place = np.searchsorted(keys, split.users.astype(np.int64) * len(log) + split.known) - 1
    known = (place >= 0) & (keys[place] // len(log) == split.users)
    groups = {"new users": ~known, "known users": known}
    if split.held_out is not None:  # the rest describe one event
        return {label: member for label, member in groups.items() if member.any()}
    if log.timed.any():
        gaps = log.rows["time"][split.questions] - log.rows["time"][keys[place] % len(log)]
        later = known & (gaps < VISIT_GAP)
        groups |= {"first of a visit": ~later, "later in a visit": later}
    groups[NO_EVENTS] = first_of_item[split.targets] >= split.known
    return {label: member for label, member in groups.items() if member.any()}


def best_sellers(split: Split) -> Array:
    """The top 1% of the items chosen before the first training, by users, and at least a list's worth."""
    contacts = split.log.first_contacts()
    users = np.bincount(split.log.rows["item"][contacts[contacts < split.trainings[0]]])
    chosen = np.count_nonzero(users)
    return np.argsort(-users, kind="stable")[: min(max(chosen // 100, SHOWN), chosen)]


def _retrieval(answers: Answers) -> Figures:
    if not answers.retrieved:
        return {}
    finders = np.sum(list(answers.retrieved.values()), axis=0)
    return {
        "candidates_per_list": answers.candidates / len(answers.items),
        "candidate_recall": float((finders > 0).mean()),
        "sources": {
            source: {"retrieved": float(found.mean()), "alone": float((found & (finders == 1)).mean())}
            for source, found in answers.retrieved.items()
        },
    }


class _Means:
    """Writes means into dicts, and later all their intervals from one bootstrap."""

    def __init__(self, questions: int) -> None:
        self._ones = np.ones(questions)
        self._columns: list[tuple[Figures, str, Array, Array]] = []

    def add(self, figures: Figures, sums: Mapping[str, Array], counts: Array | None = None) -> None:
        counts = self._ones if counts is None else counts
        for key, values in sums.items():
            figures[key] = float(values.sum() / max(counts.sum(), 1))
            self._columns.append((figures, key, values, counts))
        figures.setdefault("intervals", {})

    def fill_intervals(self, users: Array, seed: int) -> None:
        homes, keys, sums, counts = zip(*self._columns, strict=True)
        intervals = ratio_intervals(np.column_stack(sums), np.column_stack(counts), users, seed)
        for figures, key, interval in zip(homes, keys, intervals.tolist(), strict=True):
            figures["intervals"][key] = interval
