"""Binary labels, for the models that learn the probability of a choice."""

import numpy as np

from recsys.kernel import Array
from recsys.state.state import State


def pair_labels(state: State) -> tuple[Array, Array, Array]:
    """By event, of its pair: chosen; refused, by a dislike or as only shown; and chosen by a user who has
    refused nothing.

    The last need sampled negatives, since positives alone drive every score up without bound.
    """
    events, confidences = state.log.events, state.confidences
    pairs = state.log.pair_of(np.arange(len(events), dtype=np.int32))
    standing = confidences.of(pairs)
    chosen, refused = standing.counts > 0, standing.disliked
    refused[pairs[confidences.are_impressions(events)]] = True
    refused = refused[pairs] & ~chosen
    refusals = np.bincount(events["user"][refused], minlength=len(state.users))
    return chosen, refused, chosen & (refusals[events["user"]] == 0)
