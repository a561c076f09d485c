"""The one feature function, for training and for serving. A model finds its features by name."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from recsys.kernel import Array
from recsys.models.queries import Queries
from recsys.models.scorer import FACT, Scorer, Signals
from recsys.pipeline.context import context_signals, trend_signals
from recsys.state.state import State


class Features(NamedTuple):
    opinions: Signals  # higher is better, so each is also given relative to the best candidate's
    context: Signals

    def without(self, source: str) -> Features:
        return Features(
            *(
                {name: each for name, each in part.items() if re.split("[: ]", name)[0] != source}
                for part in self
            )
        )


def features(state: State, queries: Queries, items: Array, scorers: Mapping[str, Scorer]) -> Features:
    opinions = trend_signals(state, queries, items)
    context = context_signals(state, queries, items)
    for name, scorer in scorers.items():
        if detailed := getattr(scorer, "signals", None):
            for label, signal in detailed(state, queries, items).items():
                (context if label.startswith(FACT) else opinions)[f"{name}: {label}"] = signal
        else:
            opinions[name] = scorer.score(state, queries, items)
    return Features(opinions, context)
