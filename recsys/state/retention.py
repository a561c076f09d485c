"""Expiry. What is left is counted afresh in a new state, so nothing expired lingers and memory comes back."""

import numpy as np

from recsys.kernel import Array
from recsys.records.entries import Entry, Expiry
from recsys.records.types import EFFECTS, Effect
from recsys.records.values import SECOND
from recsys.state.snapshot import Snapshot
from recsys.state.state import State


def advance(state: State, entries: list[Entry]) -> State:
    """`state` with the entries applied, or its successor if one of them is an expiry."""
    while (place := first_expiry(entries)) is not None:
        state.apply(entries[:place])
        expiry, entries = entries[place], entries[place + 1 :]
        assert isinstance(expiry, Expiry)
        state = expired(Snapshot.of(state), expiry).restore(state.config)
    state.apply(entries)
    return state


def first_expiry(entries: list[Entry]) -> int | None:
    return next((place for place, entry in enumerate(entries) if isinstance(entry, Expiry)), None)


def kept(snapshot: Snapshot, expiry: Expiry) -> tuple[Array, Array]:
    """Whether each event stays, and each user. An arrival of 0 is one that an older format did not record."""
    events, facts, cutoff = snapshot.events, snapshot.facts, expiry.arrived_before // SECOND
    users, live = events["user"], ~snapshot.dead
    stays = live & (((arrived := events["arrived"]) >= cutoff) | (arrived == 0))
    # A dislike is for good, so it stays for as long as its user does.
    dislikes = (
        live
        & np.array([EFFECTS.get(name) == Effect.DISLIKE for name in facts.types], np.bool_)[events["type"]]
    )
    counts = np.bincount(users[stays], minlength=len(snapshot.users))
    for user in np.flatnonzero(counts > expiry.events_per_user):
        own = np.flatnonzero((users == user) & stays)
        own = own[np.lexsort((events["time"][own], dislikes[own]))]
        stays[own[: -expiry.events_per_user]] = False
    present = counts > 0
    present[[user for user in facts.user_attributes if not 0 < facts.described_at.get(user, 0) < cutoff]] = (
        True
    )
    return stays | (dislikes & (present & (counts < expiry.events_per_user))[users]), present


def expired(snapshot: Snapshot, expiry: Expiry) -> Snapshot:
    events, users = kept(snapshot, expiry)
    left, second = snapshot.only(events, users), expiry.time // SECOND
    arrived = left.events.arrivals["second"]
    arrived[arrived == 0] = second
    facts = left.facts
    facts.described_at = {user: facts.described_at.get(user) or second for user in facts.user_attributes}
    cutoff = expiry.arrived_before // SECOND
    facts.served = {
        user: arms for user, arms in facts.served.items() if max(each[1] for each in arms.values()) >= cutoff
    }
    facts.expired += int((~events & ~snapshot.dead).sum())
    facts.expired_at = expiry.time
    return left
