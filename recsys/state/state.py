"""All exact state, and the one path by which journal entries change it."""

from concurrent.futures import Future, ThreadPoolExecutor, wait
from hashlib import blake2b

import numpy as np

from recsys.config import EngineConfig
from recsys.kernel import Array
from recsys.records.entries import Activation, Batch, Entry, Events
from recsys.records.placements import Placements
from recsys.records.values import SECOND
from recsys.state.applying import Applying, Touched
from recsys.state.arrays import Ragged, grown
from recsys.state.catalog import Catalog
from recsys.state.confidences import Confidences
from recsys.state.events import EVENT, EVENT_ID, STATED_TIME, UNIQUE, EventTable
from recsys.state.experiments import Experiments
from recsys.state.graph import Graph
from recsys.state.histories import Histories
from recsys.state.identities import Identities
from recsys.state.ids import Ids
from recsys.state.log import EventLog
from recsys.state.notes import Notes
from recsys.state.rejects import Rejects
from recsys.state.texts import Texts
from recsys.state.trends import Trends
from recsys.state.users import Users

_LOAD_CHUNK = 500_000


class State:
    def __init__(self, config: EngineConfig) -> None:
        self.config = config
        self.users, self.items = Users(Texts(), np.zeros(1, np.int64)), Ids()
        self.log = EventLog()
        self.notes = Notes(Texts())
        self.confidences = Confidences(config, self.log)
        self.histories = Histories()
        self.graph = Graph(self.log, config.max_items_per_user, self._by_recency)
        self.purchases = Graph(self.log, config.max_items_per_user, self._by_recency)
        self.trends = Trends(config.trending_half_life_hours)
        self.catalog = Catalog(config.segment)
        self.experiments = Experiments(Placements(config.placements).arms)
        self.identities = Identities({}, {})
        self.erasures = self.expired = self.expired_at = 0
        self.clock = 0  # the time of the latest choice
        self.watermarks: dict[str, int] = {}  # by origin: the last Kafka offset applied
        self.rejects = Rejects()
        self.skipped = 0
        self.activation: Activation | None = None
        self._reserved = (0, 0)
        self._marked = np.zeros(0, np.bool_)

    @property
    def model(self) -> str | None:
        return self.activation.model if self.activation else None

    def apply(self, entries: list[Entry]) -> Touched:
        """An Expiry makes a new state, which is `retention.advance`'s to do."""
        applying = Applying(self)
        for entry in entries:
            if isinstance(entry, Batch):
                applying.take(entry)
            elif isinstance(entry, Activation) and entry.predecessor == self.model:
                self.activation = entry
        return applying.finish()

    def take_marks(self) -> Array:
        marked = self._marked.nonzero()[0]
        self._marked[marked] = False
        return marked

    def add_rows(self, rows: Array) -> Array:
        """Adds numbered events, less the retries. Returns the user of each that was new."""
        self.reserve()
        first = len(self.log.events)
        if len(kept := self.log.add(rows)) < len(rows):
            rows = rows[kept]
        if len(rows):
            self.confidences.add(first)
            numbers = np.arange(first, first + len(rows), dtype=np.int32)
            self._add_to_histories(numbers, self._add_to_tallies(rows, numbers))
            self._update_graphs(self.log.pair_of(numbers))
        return rows["user"].copy()

    def load(self, events: EventTable) -> None:
        """Does what `add_rows` would to a state with no events. Knowing all ahead saves time and memory."""
        log, chose = self.log, list[Future[Array]]()
        log.reserve(len(events))
        with ThreadPoolExecutor(1, "loading") as beside:
            for chunk in _chunks(len(events)):
                first, rows = len(log.events), events[chunk]
                rows = rows[log.add(rows)]
                self.confidences.add(first)
                wait(chose[-1:])
                numbers = np.arange(first, len(log.events), dtype=np.int32)
                chose.append(beside.submit(self._add_to_tallies, rows, numbers))
            is_choice = np.concatenate([np.zeros(0, np.bool_), *(each.result() for each in chose)])
            histories, pairs = beside.submit(self._load_histories, is_choice), log.pairs()
            self.graph.items_of.expect(log.events["user"][pairs[is_choice[pairs]]])
            self.graph.users_of.expect(log.events["item"][pairs[is_choice[pairs]]])
            for chunk in _chunks(len(pairs)):
                self._update_graphs(pairs[chunk])
            histories.result()
        self._marked[:] = False

    def _load_histories(self, is_choice: Array) -> None:
        self.histories.of_user.expect(self.log.events["user"][is_choice])
        self.histories.of_item.expect(self.log.events["item"][is_choice])
        for chunk in _chunks(len(is_choice)):
            self._add_to_histories(np.arange(chunk.start, chunk.stop, dtype=np.int32), is_choice[chunk])

    def _add_to_tallies(self, new: Array, numbers: Array) -> Array:
        """Returns whether each is a choice."""
        weights = self.confidences.weights_of(new)
        self.trends.add(new, numbers, weights, self.catalog.segment_of)
        is_choice = weights > 0
        self.clock = int(new["time"][is_choice].max(initial=self.clock))
        if self.experiments.arms:
            noted = new[is_choice & (new["note"] >= 0)]
            bought = self.confidences.are_purchases(noted).tolist()
            for user, note, is_bought in zip(
                noted["user"].tolist(), noted["note"].tolist(), bought, strict=True
            ):
                self.experiments.attribute(self.users.name(user), self.notes[note][1], is_bought)
        return is_choice

    def _add_to_histories(self, numbers: Array, is_choice: Array) -> None:
        self.histories.add(self.log.events.core, numbers[is_choice], numbers[~is_choice], self._marked)

    def _update_graphs(self, pairs: Array) -> None:
        standing = self.confidences.of(pairs)
        held = standing.counts > 0
        self.graph.update(pairs, held, self._marked)
        self.purchases.update(pairs, held & standing.bought, self._marked)

    def remove_user(self, user: int) -> Array:
        """Subtracts all that the user did, and returns those events. Their id would get a new number."""
        log, pairs = self.log, self.pairs_of(user)
        numbers = self.histories.all_of_user(log.events.core, user)
        events, confidences, segment_of = log.events[numbers], self.confidences, self.catalog.segment_of
        for graph in (self.graph, self.purchases):
            graph.update(pairs, np.zeros(len(pairs), np.bool_), self._marked)
        log.remove(numbers)
        confidences.remove(events)
        self.histories.remove_user(log.events.core, user, self._marked)
        if len(cleared := self.trends.remove(events, numbers, confidences.weights_of(events), segment_of)):
            others = np.concatenate([self.histories.of_item[item] for item in cleared])
            left = log.events[others]
            self.trends.add(left, others, confidences.weights_of(left), segment_of)
        self.catalog.remove_user(user)
        self.users.forget(user)
        return events

    def reserve(self) -> None:
        """Makes room for every user and item that has a number."""
        users, items = len(self.users), len(self.items)
        if users > self._reserved[0] or items > self._reserved[1]:
            self._reserved = users, items = users + 256, items + 256
            for part in (self.histories, self.graph, self.purchases, self.catalog):
                part.reserve(users, items)
            self.confidences.reserve(items)
            self.trends.reserve(len(self.catalog.segments), items)
            self._marked = grown(self._marked, items)

    def lists(self) -> list[Ragged]:
        histories, graphs = self.histories, (self.graph, self.purchases)
        by_side = (each for graph in graphs for each in (graph.items_of, graph.users_of))
        return [histories.of_user, histories.of_item, histories.others_of_user, *by_side]

    def pairs_of(self, user: int) -> Array:
        """The oldest first."""
        return np.sort(self.log.pair_of(self.histories.contacts(np.array([user], np.int32))[1]))

    def last_choice_times(self) -> Array:
        """By user, and 0 for one who has made none."""
        history = self.histories.of_user
        rows, times = history.rows[: len(self.users)], np.zeros(len(self.users), np.int64)
        active = rows["size"] > 0
        times[active] = self.log.events["time"][
            history.values["event"][(rows["start"] + rows["size"] - 1)[active]]
        ]
        return times

    def describe_user(self, user: int, change: bytes, second: int) -> None:
        old = int(self.catalog.segment_of[user])
        self.catalog.update_user(user, change)
        self.catalog.described_at[user] = second
        if (new := int(self.catalog.segment_of[user])) != old:
            self.trends.reserve(len(self.catalog.segments), len(self.items))
            if len(history := self.histories.of_user[user]):
                events = self.log.events[history["event"]]
                self.trends.move(events, self.confidences.weights_of(events), old, new)

    def number(self, events: Events, arrival: int | Array) -> Array:
        rows = np.zeros(len(events.users), EVENT)
        rows["user"] = self.users.add(events.users)
        rows["item"] = self.items.add(events.items)
        rows["type"] = self.confidences.type_ids.add(events.types)
        rows["stamp"] = events.times
        rows["time"] = np.minimum(rows["stamp"], arrival)
        rows["arrived"] = arrival // SECOND
        rows["basis"], rows["rating"], rows["note"] = STATED_TIME, np.nan, -1
        if events.unstated:
            rows["basis"][events.unstated] = UNIQUE
        if events.ratings:
            rows["rating"][list(events.ratings)] = list(events.ratings.values())
        if events.ids:
            rows["basis"][list(events.ids)] = EVENT_ID
            rows["stamp"][list(events.ids)] = _digests(list(events.ids.values()))
        if noted := sorted(events.ids.keys() | events.requests.keys()):
            rows["note"][noted] = self.notes.add(
                zip(map(events.ids.get, noted), map(events.requests.get, noted), strict=True)
            )
        return rows

    def _by_recency(self, user: int, pairs: Array | None) -> Array:
        numbers = self.pairs_of(user) if pairs is None else pairs
        times = self.log.events["time"][self.confidences.sums(numbers)["latest"]]
        # Ids settle ties, since item numbers depend on the order of arrival.
        return numbers[np.lexsort((self.items.hashes()[self.log.events["item"][numbers]], -times))]


def _chunks(size: int) -> list[slice]:
    return [slice(first, min(first + _LOAD_CHUNK, size)) for first in range(0, size, _LOAD_CHUNK)]


def _digests(texts: list[str]) -> Array:
    return np.frombuffer(b"".join([blake2b(text.encode(), digest_size=8).digest() for text in texts]), "<i8")
