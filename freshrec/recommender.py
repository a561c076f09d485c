"""The workers' own engine, in this process, with no service."""

import warnings
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any, Literal

import msgspec
import numpy as np
from threadpoolctl import ThreadpoolController

from freshrec.encoding import to_json
from freshrec.matrices import matrix_events
from recsys.answering.explain import explain
from recsys.config import EngineConfig
from recsys.engine import Engine
from recsys.errors import FreshrecError
from recsys.kernel import Array
from recsys.records.entries import Batch, Kind
from recsys.records.lists import Explanation, ListQuery, Recommendation, list_query, short_score
from recsys.records.parsing import BatchBuilder
from recsys.records.types import unknown_type_warning
from recsys.records.values import now, parse_id
from recsys.state.ids import Ids
from recsys.state.state import State
from recsys.state.users import Users
from recsys.training.model import Model
from recsys.training.run import train

Id = str | int
_BATCH = 50_000


class Recommender:
    """Takes the options of the settings' [engine] table. Not for several threads at once.

    >>> model = Recommender()
    >>> model.add_events([{"user": "ann", "item": "tea"}, {"user": "ann", "item": "milk"}])
    2
    >>> [each.item for each in model.similar("tea")]
    ['milk']
    """

    def __init__(self, **options: Any) -> None:
        try:
            config = msgspec.convert(options, EngineConfig)
        except msgspec.ValidationError as error:
            raise FreshrecError(f"bad option: {error}") from None
        self._engine = Engine(State(config))
        self._model: Model | None = None
        self._threads = ThreadpoolController()

    def add_events(self, events: Any) -> int:
        """Learns from a dict, dicts or a data frame. Returns how many it accepted, and warns of the rest."""
        if hasattr(events, "tocoo"):
            return self.add_matrix(events)
        confidences = self._engine.state.confidences
        before = confidences.unknown_types()
        accepted = self._add("events", events)
        for name in confidences.unknown_types().keys() - before.keys():
            warnings.warn(unknown_type_warning(name), stacklevel=2)
        return accepted

    def add_matrix(self, matrix: Any, values: Literal["ratings", "counts"] = "ratings") -> int:
        """Learns from a users × items SciPy matrix, whose row and column numbers become the ids.

        Each stored cell is a rating, even a stored 0. Or else it is a number of views, rounded up.
        """
        events = matrix_events(matrix, values, arrival := now())
        self._engine.state.apply([Batch(arrival, events=events)])
        return len(events.users)

    def add_items(self, items: Any) -> int:
        return self._add("items", items)

    def add_users(self, users: Any) -> int:
        return self._add("users", users)

    def train(self) -> dict[str, Any]:
        """Fits the models that need it, uses them if they prove no worse, and returns the report."""
        outcome = train(self._engine.state, self._model)
        if outcome.promoted:
            self._model = outcome.model
            self._engine.use(outcome.model.encode()[0], outcome.model)
        return {"model": self._engine.model} | outcome.report

    def recommend(
        self, user: Id | None = None, n: int = 10, *, items: Iterable[Id] = (), **filters: Any
    ) -> list[Recommendation]:
        """For a user, a basket (oldest first) or both. Takes the filters of the HTTP call."""
        return self._list("recommendations", user=user, item=items, n=n, **filters)

    def predict(self, users: Any, items: Any) -> Any:
        """The chosen model's score, such as its predicted rating, for one pair or for two lists of ids."""
        state = self._engine.state
        try:
            rows, columns = np.broadcast_arrays(
                _numbers(state.users, users, "user"), _numbers(state.items, items, "item")
            )
        except ValueError as error:
            raise FreshrecError(f"cannot predict: {error}") from None
        scores = self._engine.predict(rows.ravel(), columns.ravel())
        return scores if rows.ndim else short_score(scores[0])

    def similar(self, item: Id, by: str = "related", n: int = 10, **filters: Any) -> list[Recommendation]:
        return self._list("similar", item=item, by=by, n=n, **filters)

    def rank(self, user: Id, items: Iterable[Id], **filters: Any) -> list[Recommendation]:
        return self._list("rank", user=user, item=items, **filters)

    def explain(self, user: Id, item: Id, **filters: Any) -> Explanation:
        return explain(self._engine, self._query("explain", {"user": user, "item": item} | filters), now())

    def trending(self, n: int = 10, *, segment: str | None = None, **filters: Any) -> list[Recommendation]:
        return self._list("trending", segment=segment, n=n, **filters)

    def _query(self, kind: str, parameters: dict[str, Any]) -> ListQuery:
        given = {name: value for name, value in parameters.items() if value is not None}
        try:
            query = list_query(kind, msgspec.json.decode(to_json(given)))
            self._engine.placements.resolve(query)
        except (TypeError, ValueError) as error:
            raise FreshrecError(str(error)) from None
        return query

    def _list(self, kind: str, **parameters: Any) -> list[Recommendation]:
        query = self._query(kind, parameters)
        with self._threads.limit(limits=1, user_api="blas"):  # on one query, its threads only wait
            return self._engine.answer(query, now()).items

    def _add(self, kind: Kind, records: Any) -> int:
        rows, accepted, rejected, first = iter(_rows(kind, records)), 0, 0, ""
        while chunk := list(islice(rows, _BATCH)):
            builder = BatchBuilder(kind, arrival := now())
            builder.add_records(chunk, arrival, encode=to_json)
            batch = builder.batch
            if batch.rejects and not first:
                first = f"the first, at index {accepted + batch.rejects[0].index}: {batch.rejects[0].reason}"
            accepted, rejected = accepted + batch.accepted, rejected + len(batch.rejects)
            self._engine.state.apply([batch])
        if rejected and not accepted:
            raise FreshrecError(f"no {kind} were accepted ({rejected:,} rejected); {first}")
        if rejected:
            warnings.warn(
                f"{rejected:,} of {accepted + rejected:,} {kind} were rejected; {first}", stacklevel=3
            )
        return accepted


def _numbers(known: Ids | Users, ids: Any, field: str) -> Array:
    ids = ids.tolist() if hasattr(ids, "tolist") else ids
    if isinstance(ids, str) or not isinstance(ids, Iterable):
        return np.array(known.find(parse_id(ids, field)), np.int32)
    ids = list(ids)
    distinct = list(set(ids))
    names = [parse_id(each.item() if isinstance(each, np.generic) else each, field) for each in distinct]
    numbers = dict(zip(distinct, known.numbers(names).tolist(), strict=True))
    return np.fromiter(map(numbers.__getitem__, ids), np.int32, len(ids))


def _rows(kind: Kind, records: Any) -> Iterable[Any]:
    if isinstance(records, str | bytes) or hasattr(records, "__fspath__"):
        raise FreshrecError(f"give dicts or a data frame; read_{kind}(path) reads them from a file")
    if hasattr(records, "iter_rows"):  # Polars
        return records.iter_rows(named=True)
    if hasattr(records, "itertuples"):  # pandas
        return records.to_dict("records")
    return [records] if isinstance(records, Mapping) else records
