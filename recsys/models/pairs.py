"""Any scorer's opinion of many (user, item) pairs."""

import numpy as np

from recsys.kernel import Array
from recsys.models.queries import user_queries
from recsys.models.scorer import Scorer
from recsys.state.state import State

_USERS_AT_ONCE = 64


def score_pairs(scorer: Scorer, state: State, users: Array, items: Array) -> Array:
    if predict := getattr(scorer, "predict", None):
        return predict(state, users, items)
    items = np.where((items < 0) | (items >= len(state.items)), -1, items)
    distinct, owners, counts = np.unique(
        np.where(users < len(state.users), users, -1), return_inverse=True, return_counts=True
    )
    order, starts = np.argsort(owners, kind="stable"), np.append(0, counts.cumsum())
    scores, allowed = np.empty(len(users), np.float32), np.ones(len(state.items), np.bool_)
    for first in range(0, len(distinct), _USERS_AT_ONCE):
        last = min(first + _USERS_AT_ONCE, len(distinct))
        pairs = order[starts[first] : starts[last]]
        cells = owners[pairs] - first, np.arange(starts[first], starts[last]) - starts[owners[pairs]]
        wanted = np.full((last - first, counts[first:last].max()), -1, np.int32)
        wanted[cells] = items[pairs]
        scores[pairs] = scorer.score(state, user_queries(state, distinct[first:last], allowed), wanted)[cells]
    return scores
