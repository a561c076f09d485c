"""Decides what to publish next. Each call does a bounded piece of work, so nothing starves the worker."""

import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from itertools import islice

import numpy as np

from recsys.engine import Engine
from recsys.kernel import Array
from recsys.models.queries import LIVE_TOLERANCE
from recsys.records.values import now
from recsys.state.applying import Touched
from recsys.state.arrays import grown
from recsys.state.ids import Ids
from recsys.state.users import Users
from serving import layout
from serving.layout import COMMON_SHARE, PAGE_SIZE, SHARES
from serving.stores.store import Store
from streams.publishing.backlog import Backlog
from streams.publishing.duty import Duty, Headroom
from streams.publishing.quality import Quality
from streams.publishing.shares import Shares
from streams.publishing.values import GRACE, Lister, Values

_MOVED = 1.1  # a row that grew by this factor is published ahead of the others
_QUIET_SECONDS = 0.03  # without an entry, after which background work may take its time
_ACTIVE = 10_000  # users and items that get a new model at once; the sweep reaches the rest
_AFFECTED = (
    1_000  # users who lately chose an item that was unlearned or is back, and those of as many latest events
)
_HEAVY_EVENTS = 10_000  # a user with more, such as a bot, is ranked in spare time only
# While a bulk load goes on, its lists would only be touched again. Live events keep their fast lane.
_BULK_EVENTS, _BULK_PAUSE_SECONDS = 5_000, 0.25
_PRESSED = 8  # users whose events came during one step
_OVERRUN, _OVERRUN_SHARE = 24, 0.25  # with more such users, background work gets this much of its usual time
_NAMES_AT_ONCE = 512
_SWEEP_PAUSE_SECONDS = 1.0
_NEVER = 2**62


class Publisher:
    def __init__(self, engine: Engine, store: Store, journal: str, position: int) -> None:
        self.shares = Shares(store, journal, layout.digest(layout.encode(engine.state.config)).hex())
        self._journal = journal
        self.pulse = layout.Pulse(self.shares.worker[0])
        self._headroom = Headroom()
        self.start_again(engine, position)

    def start_again(self, engine: Engine, position: int) -> None:
        """With another state, whose numbers may differ. Taking the shares again republishes their lists."""
        self.shares.lose_all()
        self._state = engine.state
        self.quality = Quality(engine.state, self.pulse)
        self._lister = Lister(engine, self._journal, self.quality)
        self._position = position
        self._noted_at = self._loading_until = 0.0
        self._users, self._items = Backlog(position), Backlog(position)
        self._heavy_users = Backlog(position)
        self._renamed: dict[str, int] = {}  # ids whose keys must go or point elsewhere, with since when
        self._published_changes = np.zeros(0, np.int64)
        self._pages: set[int] | None = None  # to publish; None when even the index is current
        self._paged_items = 0
        self._gone_at = engine.state.catalog.gone_at.copy()
        self._trending: Iterator[Values] | None = None
        self._trending_from = self._trending_done = -1
        self._sweep: Iterator[Values] | None = None
        self._is_swept, self._swept_at = False, 0.0
        self._rows_duty, self._trending_duty, self._sweep_duty, self._heavy_duty = (
            Duty(),
            Duty(),
            Duty(),
            Duty(),
        )
        self._users_duty = Duty()
        self._reserve()

    @property
    def unpublished(self) -> int:
        return len(self._users) + len(self._heavy_users) + len(self._items) + len(self._renamed)

    @property
    def is_loading(self) -> bool:
        return time.monotonic() < self._loading_until

    @property
    def is_silent(self) -> bool:
        return time.monotonic() > self._noted_at + _SWEEP_PAUSE_SECONDS

    @property
    def rest_seconds(self) -> float:
        """How long to wait before looking again for background work. An event ends the wait."""
        if not self.is_silent:
            return 0.005
        return 0.02 if self._headroom.is_ample() else 0.1

    def completed(self) -> int:
        """Every list that the journal touched directly, up to this position, is published."""
        waiting = [backlog.oldest() for backlog in (self._users, self._heavy_users, self._items)]
        waiting.append(min(self._renamed.values(), default=None))
        done = [position - 1 for position in waiting if position is not None]
        if self.shares.held[COMMON_SHARE]:
            done.append(self._trending_done)
        return min([self._position, *done])

    def note(self, touched: Touched, position: int) -> None:
        """Takes in what the entries that follow the last noted one, up to `position`, have touched."""
        first, self._position, self._noted_at = self._position + 1, position, time.monotonic()
        self._is_swept = False
        self._reserve()
        if len(touched.users) >= _BULK_EVENTS:
            self._loading_until = self._noted_at + _BULK_PAUSE_SECONDS
        is_live = bool(touched.sent) and len(touched.users) < _BULK_EVENTS
        ours = self.shares.held[self._state.users.hashes()[self.quality.new_users()] % SHARES]
        self.quality.judge(ours, min(touched.sent, default=0), is_live)
        for name in touched.renamed:
            self._renamed.setdefault(name, first)
        heavy = self._state.histories.sizes(touched.users) > _HEAVY_EVENTS
        if heavy.any():
            self._users.touch(touched.users[heavy], position)
            self._queue(self._heavy_users, self._state.users, touched.users[heavy], first)
        self._users.hurry(self._queue(self._users, self._state.users, touched.users[~heavy], first))
        if len(touched.unlearned):
            self._queue(self._users, self._state.users, self._affected(touched.unlearned), first)
        rows = np.append(touched.rows, touched.described)
        if len(touched.described) and len(returned := self._returned(touched.described)):
            users = self._affected(returned)
            self._queue(self._users, self._state.users, users, first)
            rows = np.concatenate(
                [rows, *(self._state.graph.items_of[user][-_AFFECTED:] for user in np.unique(users))]
            )
        rows = self._queue(self._items, self._state.items, rows, first)
        self._items.hurry(rows[self._state.graph.changes[rows] > _MOVED * self._published_changes[rows]])
        if len(touched.described) or len(self._state.items) > self._paged_items:
            self._change_pages(self._paged_items, touched.described)

    def note_model(self) -> None:
        self._queue(self._users, self._state.users, self._by_activity()[:_ACTIVE], self._position)
        items = np.argsort(-self._state.graph.diagonal[: len(self._state.items)])[:_ACTIVE]
        self._queue(self._items, self._state.items, items, self._position)
        self._trending_done = min(self._trending_done, self._position - 1)
        self._sweep, self._is_swept = None, False

    def take_shares(self, journal_end: Callable[[], int]) -> None:
        if not (taken := self.shares.take_missing(self._position, journal_end)):
            return
        self._reconcile(taken)
        since = np.full(SHARES, _NEVER)
        since[list(taken)] = list(taken.values())
        self._users.redo(since[self._state.users.hashes() % SHARES])
        self._items.redo(since[self._state.items.hashes() % SHARES])
        self._sweep, self._is_swept = None, False
        if COMMON_SHARE in taken:
            self._change_pages(0, np.zeros(0, np.int32))
            self._trending, self._trending_done = None, min(taken[COMMON_SHARE], self._position - 1)

    def step(self) -> bool:
        """Returns whether there was anything to do."""
        loading = self.is_loading
        silence = 0 if loading else (time.monotonic() - self._noted_at) / _QUIET_SECONDS
        # A short pause may only be a hiccup, so pieces of background work grow with the silence.
        quiet, piece = silence > 1, int(min(max(2 * silence, 3), 64))
        if self._pages is not None and self.shares.held[COMMON_SHARE]:
            for values in self._lister.catalog(self._pages):
                self.shares.write(values)
        self._pages = None
        if self._renamed:
            names = list(islice(self._renamed, _NAMES_AT_ONCE))
            self.shares.write(self._lister.pointers(names))
            for name in names:
                del self._renamed[name]
        resting = loading and not self._users_duty.is_due(0.1)
        hurried = self._users.take_hurried(64)
        users = np.append(hurried, self._users.take(0 if resting else 2 * piece + 2))
        with nullcontext() if resting else self._users_duty.running():
            worked = self._write(self._lister.rankings(users, LIVE_TOLERANCE))
        if worked:
            self.quality.published(users)
        behind = len(hurried) > _PRESSED  # rankings come first while live events wait for theirs
        share = _OVERRUN_SHARE if len(hurried) > _OVERRUN else 1.0
        if quiet or self._heavy_duty.is_due(0.02 * share):
            with self._heavy_duty.running():
                worked |= self._write(self._lister.rankings(self._heavy_users.take(1), LIVE_TOLERANCE))
        if quiet or self._rows_duty.is_due((0.02 if behind else 0.05) * share):
            with self._rows_duty.running():
                worked |= self._publish_rows(piece)
        if quiet or self._trending_duty.is_due(0.01 * share):
            with self._trending_duty.running():
                worked |= self._publish_trending()
        sweep_share = 0.25 if quiet and self._headroom.is_ample() else 0.01 * share
        if not (quiet and worked) and self._sweep_duty.is_due(sweep_share):
            with self._sweep_duty.running():
                self._continue_sweep()
        return worked

    def _reserve(self) -> None:
        self._users.reserve(len(self._state.users))
        self._heavy_users.reserve(len(self._state.users))
        self._items.reserve(len(self._state.items))
        self._published_changes = grown(self._published_changes, len(self._state.items))

    def _reconcile(self, taken: dict[int, int]) -> None:
        """An erased id is not kept, so what should be deleted is found by reading what is there."""
        state, names = self._state, []
        for share in taken:
            published = self.shares.user_names(share)
            names += [published[k] for k in np.flatnonzero(state.users.numbers(published) < 0)]
        names += [name for name in state.identities.aliases if layout.user_key(name)[0] in taken]
        for name in names:
            since = taken[layout.user_key(name)[0]]
            if since < self._position or name not in state.identities.aliases:
                self._renamed[name] = min(since + 1, self._position)

    def _returned(self, described: Array) -> Array:
        """Those that are back after so long that lists may have dropped them."""
        gone_at, time = self._state.catalog.gone_at, now()
        self._gone_at = grown(self._gone_at, len(gone_at), _NEVER)
        returned = described[(self._gone_at[described] < time - GRACE) & (gone_at[described] > time)]
        self._gone_at[described] = gone_at[described]
        return returned

    def _affected(self, items: Array) -> Array:
        """The users whose lists are likeliest to change with those items. The sweep reaches the rest."""
        each = max(_AFFECTED // len(items), 1)
        users, (_, choices) = (
            self._state.log.events["user"],
            self._state.histories.of_item.latest(items, each),
        )
        return np.append(users[choices], users[-_AFFECTED:])

    def _ours(self, ids: Ids | Users, numbers: Array) -> Array:
        return numbers[self.shares.held[ids.hashes()[numbers] % SHARES]]

    def _queue(self, backlog: Backlog, ids: Ids | Users, numbers: Array, first: int) -> Array:
        backlog.touch(numbers, self._position)
        ours = self._ours(ids, numbers)
        backlog.add(ours, first)
        return ours

    def _change_pages(self, from_item: int, described: Array) -> None:
        size = len(self._state.items)
        new = range(from_item // PAGE_SIZE, (size - 1) // PAGE_SIZE + 1) if size > from_item else ()
        self._pages = {*(self._pages or ()), *new, *(described // PAGE_SIZE).tolist()}
        self._paged_items = size

    def _write(self, values: Values) -> bool:
        self.shares.write(values)
        return bool(values)

    def _publish_rows(self, most: int) -> bool:
        items = np.append(self._items.take_hurried(most), self._items.take(most))
        self._published_changes[items] = self._state.graph.changes[items]
        return self._write(self._lister.neighbours(items))

    def _publish_trending(self) -> bool:
        if not self.shares.held[COMMON_SHARE]:
            return False
        if self._trending is None:
            if self._trending_done == self._position:
                return False
            self._trending, self._trending_from = self._lister.trending(), self._position
        if not self._write(next(self._trending, {})):
            self._trending, self._trending_done = None, self._trending_from
        return True

    def _continue_sweep(self) -> None:
        """Republishes everything in turn, since trends and neighbours move lists that no event touches."""
        if self._sweep is None:
            if self._is_swept or time.monotonic() < self._swept_at + _SWEEP_PAUSE_SECONDS:
                return
            self._sweep, self._swept_at = self._everything(), time.monotonic()
        if (values := next(self._sweep, None)) is None:
            self._sweep = None
        else:
            self.shares.write(values)

    def _everything(self) -> Iterator[Values]:
        # A sweep over a stream that stays silent is exact, and so is the last until something happens.
        self._is_swept = self.is_silent
        users = self._ours(self._state.users, self._by_activity())
        items = self._ours(self._state.items, np.arange(len(self._state.items)))
        for k in range(max((len(users) + 7) // 8, len(items))):
            rankings = self._lister.rankings(
                users[8 * k : 8 * k + 8], None if self._is_swept else LIVE_TOLERANCE
            )
            yield rankings | self._lister.neighbours(items[k : k + 1])

    def _by_activity(self) -> Array:
        return np.argsort(-self._state.last_choice_times())
