"""Binary labels, for the models that learn the probability of a choice."""

import numpy as np

from recsys.kernel import Array
from recsys.state.state import State


def pair_labels(state: State) -> tuple[Array, Array, Array]:
    """By pair: chosen; refused, by a dislike or as only shown; and chosen by a user who has refused nothing.

    The last need sampled negatives, since positives alone drive every score up without bound.
    """
    events, pairs = state.log.events, state.log.pairs
    chosen = state.confidences.of(np.arange(len(pairs), dtype=np.int32))[0] > 0
    refused = pairs["disliked"].copy()
    refused[events["pair"][state.confidences.are_impressions(events)]] = True
    refused &= ~chosen
    refusals = np.bincount(pairs["user"][refused], minlength=len(state.users))
    return chosen, refused, chosen & (refusals[pairs["user"]] == 0)
