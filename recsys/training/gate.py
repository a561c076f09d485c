"""Whether a new model may replace what is serving, judged on events that neither has seen."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from recsys.engine import Engine
from recsys.models.queries import LIVE_TOLERANCE
from recsys.training.replay import Question

Answers = list[tuple[int, float]]  # each question's user, and the place at which its item is listed


def answers(engine: Engine, questions: Iterable[Question]) -> Answers:
    return [(int(question.users[0]), _place(engine, question)) for question in questions]


def compare(new: Answers, serving: Answers) -> dict[str, Any]:
    """The new model is no worse unless it trails by more than the standard error of the difference.

    The measure is NDCG over the whole list, which is far steadier than over the top ten.
    """
    if not new:
        return {"questions": 0, "no_worse": True}
    users, places = [user for user, _ in new], np.array([new, serving])[:, :, 1].T
    gains = 1 / np.log2(places + 2)
    differences = gains[:, 0] - gains[:, 1]
    by_user = np.bincount(np.unique(users, return_inverse=True)[1], differences - differences.mean())
    error = np.sqrt(max((by_user**2).sum(), differences.var() * len(places))) / len(places)
    top = (gains * (places < 10)).mean(axis=0)
    return {
        "questions": len(places),
        "ndcg": {"new": round(float(gains[:, 0].mean()), 4), "serving": round(float(gains[:, 1].mean()), 4)},
        "ndcg@10": {"new": round(float(top[0]), 4), "serving": round(float(top[1]), 4)},
        "standard_error": round(float(error), 4),
        "no_worse": bool(differences.mean() >= -error),
    }


def _place(engine: Engine, question: Question) -> float:
    lists = engine.rank(question.users, question.allowed, LIVE_TOLERANCE)
    shown = lists.items[0][question.is_repeat | ~lists.own[0]]
    places = np.flatnonzero(shown == question.item)
    return float(places[0]) if len(places) else np.inf
