"""Every call, as steps. `Client` and `AsyncClient` each make methods of these."""

import time
import warnings
from collections.abc import Iterable, Mapping
from typing import Any, TypedDict, Unpack

from freshrec.clients.bodies import Record, Records, bodies, with_ids
from freshrec.clients.connection import Connection, Steps, given
from freshrec.clients.results import ListReply, Ranking, Receipt, Rejection, ServiceError, WriteReply
from freshrec.encoding import to_json
from recsys.errors import FreshrecError
from recsys.records.entries import Kind
from recsys.records.lists import REPEATABLE, Explanation
from recsys.records.mapping import Source

LONG_CALL_SECONDS = 3600.0
Id = str | int
Json = dict[str, Any]


class ListOptions(TypedDict, total=False):
    category: str | Iterable[str]
    exclude: Id | Iterable[Id]
    where: str | Iterable[str]
    placement: str | None
    variant: str | None
    cursor: str | None
    repeats: bool
    details: bool
    after: str | None  # a receipt that the answer must reflect
    timeout: float | None  # the seconds for which the service may wait to catch up with it


def send(self: Connection, events: Records) -> Steps[Receipt]:
    """Store one event or many. Warns when some are rejected, and raises when all are."""
    return (yield from _send(self, "events", events))


def send_items(self: Connection, items: Records) -> Steps[Receipt]:
    """Create items, or update the attributes given."""
    return (yield from _send(self, "items", items))


def send_users(self: Connection, users: Records) -> Steps[Receipt]:
    """Create users, or update the attributes given."""
    return (yield from _send(self, "users", users))


def write(
    self: Connection,
    kind: Kind,
    records: Iterable[Record | bytes],
    imported: bool = False,
    repeatable: bool = False,
) -> Steps[Receipt]:
    """Send records or lines of JSON as they are. Rejections are left in the receipt, unannounced."""
    token, accepted, rejected, notes = "", 0, list[Rejection](), list[str]()
    for indexes, body in bodies(records, rejected):
        request = self._request("POST", f"/v1/{kind}", body=body, imported=imported)
        reply = yield from self._call(request, WriteReply, repeatable or imported, also=422)
        token, accepted = reply.receipt, accepted + reply.accepted
        rejected += (Rejection(indexes[each["index"]], each["reason"]) for each in reply.rejected)
        notes += reply.warnings
    return Receipt(token, accepted, sorted(rejected), dict.fromkeys(notes))


def erase(self: Connection, user: Id) -> Steps[Receipt]:
    """Erase a user, with their aliases."""
    reply = yield from self._call(self._request("DELETE", "/v1/users", user=user), WriteReply)
    return Receipt(reply.receipt, 1)


def merge(self: Connection, guest: Id, into: Id) -> Steps[Receipt]:
    """Give a guest's history, and their later events, to an account."""
    request = self._request("POST", "/v1/users/merge", body=to_json({"user": guest, "into": into}))
    return Receipt((yield from self._call(request, WriteReply)).receipt, 1)


def recommend(
    self: Connection,
    user: Id | None = None,
    n: int = 10,
    *,
    items: Id | Iterable[Id] = (),
    by: str | None = None,
    segment: str | None = None,
    **options: Unpack[ListOptions],
) -> Steps[Ranking]:
    """The ranking for a user, for a basket of `items` (oldest first), or for both together."""
    return (
        yield from _list(
            self, "recommendations", user=user, n=n, item=items, by=by, segment=segment, **options
        )
    )


def candidates(self: Connection, user: Id, n: int = 10, **options: Unpack[ListOptions]) -> Steps[Ranking]:
    """What retrieval found for a user, with the sources of each."""
    return (yield from _list(self, "candidates", user=user, n=n, **options))


def similar(
    self: Connection,
    item: Id,
    by: str = "related",
    n: int = 10,
    *,
    user: Id | None = None,
    **options: Unpack[ListOptions],
) -> Steps[Ranking]:
    """An item's neighbours under the measure `by`."""
    return (yield from _list(self, "similar", item=item, by=by, n=n, user=user, **options))


def trending(
    self: Connection,
    segment: str | None = None,
    n: int = 10,
    *,
    user: Id | None = None,
    **options: Unpack[ListOptions],
) -> Steps[Ranking]:
    """What is popular now, with everyone or with a segment of users."""
    return (yield from _list(self, "trending", segment=segment, n=n, user=user, **options))


def rank(
    self: Connection,
    user: Id | None,
    items: Iterable[Id],
    n: int | None = None,
    **options: Unpack[ListOptions],
) -> Steps[Ranking]:
    """Those items, best first."""
    return (yield from _list(self, "rank", user=user, item=items, n=n, **options))


def explain(
    self: Connection, user: Id, item: Id, n: int = 10, **options: Unpack[ListOptions]
) -> Steps[Explanation]:
    """Why the item is, or is not, in the user's top n."""
    return (yield from _ask(self, "explain", Explanation, {"user": user, "item": item, "n": n, **options}))


def user(self: Connection, user: Id, after: str | None = None) -> Steps[Json]:
    """Everything stored about a user. An unknown one raises a ServiceError of status 404."""
    return self._call(self._request("GET", "/v1/users", user=user, after=after), dict)


def status(self: Connection, after: str | None = None) -> Steps[Json]:
    """Counts and health. With `after`, `published` says whether plain calls reflect that receipt."""
    return self._call(self._request("GET", "/v1/status", after=after), dict)


def wait(self: Connection, receipt: str, timeout: float = 60.0) -> Steps[None]:
    """Return once plain calls reflect the receipt, or raise a ServiceError of status 504."""
    deadline, pause = time.monotonic() + timeout, 0.005
    while not (yield from status(self, receipt)).get("published"):
        if (left := deadline - time.monotonic()) <= 0:
            raise ServiceError(f"The records are stored, but not yet published after {timeout:g} s.", 504)
        yield min(pause, left)
        pause = min(2 * pause, 0.1)


def train(self: Connection) -> Steps[Json]:
    """Retrain now, and return the report once that is done."""
    return self._call(self._request("POST", "/v1/train", LONG_CALL_SECONDS), dict, repeatable=False)


def models(self: Connection) -> Steps[Json]:
    """The `serving` model's name, and the reports of the training `runs`, oldest first."""
    return self._call(self._request("GET", "/v1/models"), dict, repeatable=False)


def rollback(self: Connection, to: str | None = None) -> Steps[Json]:
    """Serve a stored model, or "blend" for none. By default, the one that the active model replaced."""
    return self._call(self._request("POST", "/v1/models/rollback", 60, to=to), dict, repeatable=False)


def experiments(self: Connection) -> Steps[Json]:
    return self._call(self._request("GET", "/v1/experiments"), dict, repeatable=False)


def rejects(self: Connection) -> Steps[Json]:
    """The bad records that are held, in groups by reason."""
    return self._call(self._request("GET", "/v1/rejects", 30), dict)


def retry_rejects(self: Connection) -> Steps[Json]:
    """Read them again with today's mappings."""
    return self._call(self._request("POST", "/v1/rejects/retry", LONG_CALL_SECONDS), dict)


def sources(self: Connection) -> Steps[list[Source]]:
    return self._call(self._request("GET", "/v1/sources"), list[Source])


def available_items(self: Connection) -> Steps[list[str]]:
    """The ids of all items that are not withdrawn."""
    return self._call(self._request("GET", "/v1/items", LONG_CALL_SECONDS), list[str])


def verify(self: Connection) -> Steps[Json]:
    """Compare the live state with a recomputation, and return the report."""
    return self._call(self._request("POST", "/v1/verify", LONG_CALL_SECONDS), dict, repeatable=False)


def _send(self: Connection, kind: Kind, records: Records) -> Steps[Receipt]:
    if isinstance(records, str | bytes):
        raise FreshrecError(f"Send a dict or several; read_{kind}(path) reads them from a file.")
    several = [records] if isinstance(records, Mapping) else records
    receipt = yield from write(
        self, kind, with_ids(several) if kind == "events" else several, repeatable=True
    )
    if receipt.rejected:
        index, reason = receipt.rejected[0]
        count, first = len(receipt.rejected), f"the first, at index {index}: {reason}"
        if not receipt.accepted:
            raise ServiceError(f"No {kind} were accepted ({count:,} rejected); {first}", 422)
        warnings.warn(
            f"{count:,} of {count + receipt.accepted:,} {kind} were rejected; {first}", stacklevel=4
        )
    elif not receipt.accepted:
        raise FreshrecError(f"There were no {kind} to send.")
    for note in receipt.warnings:
        warnings.warn(note, stacklevel=4)
    return receipt


def _list(self: Connection, name: str, **parameters: Any) -> Steps[Ranking]:
    return (yield from _ask(self, name, ListReply, parameters)).ranking()


def _ask(self: Connection, name: str, shape: Any, parameters: Json) -> Steps[Any]:
    for each in REPEATABLE.keys() & parameters.keys():  # a lone id is a list of one, not of its characters
        values = parameters[each]
        is_lone = isinstance(values, str) or not isinstance(values, Iterable)
        parameters[each] = None if values is None else [values] if is_lone else list(values) or None
    request = self._request(
        "POST", f"/v1/{name}", parameters.get("timeout") or 0.0, to_json(given(parameters))
    )
    return self._call(request, shape)
