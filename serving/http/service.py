"""Puts the lookup service together."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from recsys.records.mapping import Source
from recsys.records.placements import Placement, Placements
from serving.http.app import App
from serving.http.console import console_routes
from serving.http.health import Health
from serving.http.operating import Operating
from serving.http.reading import Reading
from serving.http.rejects import Rejects
from serving.http.routes import routes
from serving.http.writing import Writing
from serving.keys import Keys
from serving.lookup.asker import Asker
from serving.lookup.history import History
from serving.lookup.lists import Lists
from serving.lookup.reader import Reader
from serving.lookup.served import ServedLog
from serving.lookup.writer import JournalEnd
from serving.stores.store import Store


class LookupConfig(NamedTuple):
    known_types: Collection[str] = ()
    keys: Keys = Keys()
    sources: Sequence[Source] = ()
    placements: Mapping[str, Placement] = {}
    is_demo: bool = False


def lookup_app(store: Store, journal: JournalEnd, source_lag: Callable[[], int], config: LookupConfig) -> App:
    asker, writing = Asker(store), Writing(journal, config.known_types, config.sources)
    (history := History(store, journal, source_lag)).start()
    calls = routes(
        Reading(
            Lists(Reader(store), asker),
            asker,
            journal,
            Placements(config.placements),
            ServedLog(writing.writer),
            history.latencies,
        ),
        writing,
        Operating(asker, journal),
        Rejects(asker, journal, writing),
        Health(store, journal, source_lag, history, config.is_demo),
    )
    return App(calls, config.keys, console_routes())
