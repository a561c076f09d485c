"""What each part of a batch does to the state."""

from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
import numpy as np

from recsys.kernel import Array
from recsys.records.attributes import TooManyAttributes
from recsys.records.entries import Batch, Change, Events, Reject, joined
from recsys.records.values import SECOND
from recsys.state.admission import CLOCK_SLACK, admitted
from recsys.state.events import EVENT, EVENT_ID

if TYPE_CHECKING:
    from recsys.state.state import State

_SERVED_DELAY = 60 * SECOND  # by which the count of a list may trail its serving


class Touched(NamedTuple):
    users: Array
    rows: Array  # items whose neighbours moved
    described: Array  # items whose attributes changed
    renamed: list[str]  # user ids that were erased, or that now lead to another account
    unlearned: Array  # items that lost an erased user
    sent: list[int]  # when each batch of live events was

    def joined(self, later: Touched) -> Touched:
        both: Any = zip(self, later, strict=True)
        return Touched._make(a + b if isinstance(a, list) else np.append(a, b) for a, b in both)


class Applying:
    """One call of `State.apply`. Events are added together, at the end or before a user is removed."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._unnumbered: list[tuple[Events, int]] = []  # with their arrivals
        self._rows: list[Array] = []
        self._users: list[Any] = []
        self._described: list[int] = []
        self._renamed: list[str] = []
        self._unlearned: list[int] = []
        self._sent: list[int] = []

    def take(self, batch: Batch) -> None:
        state = self._state
        if batch.retried and not state.rejects.remove(batch.retried):
            return
        passed = state.watermarks.get(batch.origin, -1) if batch.origin else -1
        if batch.changes:
            self._number()  # so that an id's number does not depend on how entries fall into calls
        for change in batch.changes:
            if change.offset > passed:
                try:
                    self._change(change, batch)
                except TooManyAttributes as error:
                    record = msgspec.json.encode({change.subject: change.id})
                    self._reject([Reject(str(error), record, 0, change.offset)])
        if batch.rejects:
            self._reject([reject for reject in batch.rejects if reject.offset > passed])
        for user, arm, lists in batch.served:
            if batch.arrival > (state.identities.erased_at(user) or 0) + _SERVED_DELAY:
                state.experiments.serve(state.identities.account(user), arm, lists, batch.arrival // SECOND)
        if batch.events.users and not batch.imported:
            self._sent.append(batch.sent or batch.arrival)
        state.skipped += sum(offset > passed for offset in batch.skipped)
        self._unnumbered.append((admitted(batch, passed, state.identities), batch.arrival))
        if batch.origin:
            last: list[Any] = batch.changes[-1:] + batch.rejects[-1:]
            offsets = [passed, *batch.events.offsets[-1:], *batch.skipped[-1:], *(row.offset for row in last)]
            state.watermarks[batch.origin] = max(offsets)

    def finish(self) -> Touched:
        self._add_rows()
        users = self._users[0] if len(self._users) == 1 else np.concatenate(self._users)
        described, unlearned = np.array(self._described, np.int32), np.array(self._unlearned, np.int32)
        return Touched(users, self._state.take_marks(), described, self._renamed, unlearned, self._sent)

    def _number(self) -> None:
        """All at once, since live batches hold an event or two, and each call has a fixed cost."""
        if self._unnumbered:
            parts, arrivals = zip(*self._unnumbered, strict=True)
            sizes, self._unnumbered = [len(part.users) for part in parts], []
            self._rows.append(self._state.number(joined(parts), np.repeat(arrivals, sizes)))

    def _add_rows(self) -> None:
        self._number()
        rows = self._rows[0] if len(self._rows) == 1 else np.concatenate([np.zeros(0, EVENT), *self._rows])
        self._users.append(self._state.add_rows(rows))
        self._rows = []

    def _reject(self, rejects: list[Reject]) -> None:
        identities = self._state.identities
        self._state.rejects.add(rejects, identities.mentions_erased if identities.erased else None)

    def _change(self, change: Change, batch: Batch) -> None:
        state, time = self._state, change.time or batch.arrival
        if change.subject == "item":
            item = int(state.items.add([change.id])[0])
            state.reserve()
            state.catalog.update_item(item, change.attributes, batch.arrival)
            self._described.append(item)
        elif change.subject == "erase":
            self._erase(state.identities.account(change.id), time)
        elif change.subject == "tombstone":
            state.identities.bury(bytes.fromhex(change.id), time)
        elif any(self._is_erased(name, time, batch) for name in (change.id, change.into) if name):
            return
        elif change.subject == "merge":
            self._merge(change.id, change.into, batch.arrival)
        else:
            self._describe(state.identities.account(change.id), change.attributes, batch.arrival)

    def _is_erased(self, name: str, time: int, batch: Batch) -> bool:
        erased_at = self._state.identities.erased_at(name)
        return erased_at is not None and (batch.imported or time <= erased_at)

    def _describe(self, name: str, attributes: bytes, arrival: int) -> None:
        users = self._state.users.add([name])
        self._state.reserve()
        self._state.describe_user(int(users[0]), attributes, arrival // SECOND)
        self._users.append(users)

    def _remove(self, name: str) -> tuple[Array, dict[str, Any]]:
        """The events and attributes that the user had."""
        if (user := self._state.users.find(name)) < 0:
            return np.zeros(0, EVENT), {}
        self._add_rows()
        attributes = self._state.catalog.users[user]
        return self._state.remove_user(user), attributes

    def _merge(self, guest: str, into: str, arrival: int) -> None:
        state = self._state
        if not (moved := state.identities.merge(guest, into)):
            return
        self._renamed += moved
        account, (events, attributes) = state.identities.account(into), self._remove(guest)
        for arm, served in state.experiments.remove(guest).items():
            state.experiments.serve(account, arm, *served)
        if len(events):
            events["user"] = state.users.add([account])[0]
            self._rows.append(events)
        if attributes:
            own = state.catalog.users[state.users.find(account)]
            self._describe(account, msgspec.json.encode(attributes | own), arrival)

    def _erase(self, account: str, time: int) -> None:
        state, (events, _) = self._state, self._remove(account)
        stated = events["stamp"][events["basis"] != EVENT_ID]  # a fast clock dates them after the erasure
        names = state.identities.erase(account, int(stated[stated <= time + CLOCK_SLACK].max(initial=time)))
        state.erasures += 1
        state.experiments.remove(account)
        # Only an escaped or a plainly spelled id can be a mention, which spares reading most rejects closely.
        spellings = [b"\\", *(name.encode() for name in names)]
        for reject in [each for each in state.rejects if any(name in each.record for name in spellings)]:
            if state.identities.mentions_erased(reject.record):
                state.rejects.remove(reject.number)
        self._renamed += names
        self._unlearned += np.unique(events["item"]).tolist()
