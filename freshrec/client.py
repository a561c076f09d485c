"""The Python client of a running service. It imports neither NumPy nor Numba."""

import os
import time
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any, NamedTuple, Self, TypeVar

import httpx
import msgspec

from freshrec.encoding import to_json
from recsys.errors import FreshrecError
from recsys.records.entries import Kind
from recsys.records.mapping import Source
from recsys.records.splitting import MAX_MESSAGE_BYTES, MAX_MESSAGE_RECORDS
from serving.hosts import is_loopback

DEFAULT_URL = "http://127.0.0.1:8080"
LONG_CALL_SECONDS = 3600.0

Id = str | int
Records = Mapping[str, Any] | Iterable[Mapping[str, Any]]
T = TypeVar("T")


class ServiceError(FreshrecError):
    """A call failed. `status` is the HTTP status, or None when no answer came."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class Rejection(NamedTuple):
    """A record that was set aside, by its position among those sent."""

    index: int  # type: ignore[assignment]  # hides tuple.index
    reason: str


class Receipt(str):
    """What became of a write. Pass it as `after=` for an answer that reflects that write."""

    accepted: int
    rejected: list[Rejection]
    warnings: list[str]

    def __new__(
        cls, token: str, accepted: int = 0, rejected: Iterable[Rejection] = (), warnings: Iterable[str] = ()
    ) -> Self:
        receipt = super().__new__(cls, token)
        receipt.accepted, receipt.rejected, receipt.warnings = accepted, list(rejected), list(warnings)
        return receipt


class Entry(msgspec.Struct, frozen=True, repr_omit_defaults=True):
    """One item of a list. `attributes` is filled when the call asked for `details`."""

    item: str
    score: float
    source: str
    attributes: dict[str, Any] = {}
    sources: list[str] = []  # of a candidate: every source that proposed it


class Ranking(list[Entry]):
    """Entries, best first, with the response's `request` id, `model` version and `as_of` time."""

    request: str | None = None
    model: str | None = None
    as_of: datetime | None = None


class _ListReply(msgspec.Struct):
    items: list[Entry]
    request: str | None = None
    model: str | None = None
    as_of: datetime | None = None


class _WriteReply(msgspec.Struct):
    accepted: int
    receipt: str
    rejected: list[dict[str, Any]] = []
    warnings: list[str] = []


class Client:
    """Sends records to a service and asks it for lists. Threads may share one client.

    List calls take `after`, a receipt that the answer must reflect, and `timeout`,
    the seconds for which the service may wait to catch up with it.
    """

    def __init__(
        self,
        url: str = DEFAULT_URL,
        timeout: float = 30.0,
        *,
        key: str | None = None,
        transport: httpx.BaseTransport | None = None,
    ) -> None:
        self.url = (url if "://" in url else f"http://{url}").rstrip("/")
        self.timeout = timeout
        key = (key or os.environ.get("FRESHREC_KEY", "")).strip()
        if not (key.isascii() and key.isprintable()):
            raise FreshrecError("the key holds characters that no key has")
        try:
            self._http = httpx.Client(
                headers={"authorization": f"Bearer {key}"} if key else {},
                base_url=self.url,
                transport=transport,
                trust_env=not is_loopback(host := httpx.URL(self.url).host) and host not in ("0.0.0.0", "::"),
                # Drop idle connections before the server does, or a write could land on a closing one.
                limits=httpx.Limits(keepalive_expiry=2.0),
            )
        except httpx.InvalidURL as error:
            raise FreshrecError(f"{url!r} is not an address like {DEFAULT_URL}: {error}") from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def send(self, events: Records) -> Receipt:
        """Store one event or many. Warns when some are rejected, and raises when all are."""
        return self._send("events", events)

    def send_items(self, items: Records) -> Receipt:
        """Create items, or update the attributes given."""
        return self._send("items", items)

    def send_users(self, users: Records) -> Receipt:
        """Create users, or update the attributes given."""
        return self._send("users", users)

    def write(
        self, kind: Kind, records: Iterable[Mapping[str, Any] | bytes], imported: bool = False
    ) -> Receipt:
        """Send records or lines of JSON, in order. Rejections are left in the receipt, unannounced."""
        token, accepted = "", 0
        rejected: list[Rejection] = []
        notes: list[str] = []
        for indexes, body in _bodies(records, rejected):
            headers = {"content-type": "application/x-ndjson"}
            response = self._request(
                "POST", f"/v1/{kind}", content=body, headers=headers, params=_given(imported=imported)
            )
            reply = self._read(response, _WriteReply, also=422)
            token, accepted = reply.receipt, accepted + reply.accepted
            rejected += (Rejection(indexes[each["index"]], each["reason"]) for each in reply.rejected)
            notes += reply.warnings
        return Receipt(token, accepted, sorted(rejected), dict.fromkeys(notes))

    def erase(self, user: Id) -> Receipt:
        """Erase a user, with their aliases."""
        return Receipt(
            self._read(self._request("DELETE", "/v1/users", params={"user": user}), _WriteReply).receipt, 1
        )

    def merge(self, guest: Id, into: Id) -> Receipt:
        """Give a guest's history, and their later events, to an account."""
        response = self._request("POST", "/v1/users/merge", content=to_json({"user": guest, "into": into}))
        return Receipt(self._read(response, _WriteReply).receipt, 1)

    def export(self) -> Iterator[bytes]:
        """The lines of `GET /v1/export`."""
        with (
            self._reaching(LONG_CALL_SECONDS) as timeout,
            self._http.stream("GET", "/v1/export", timeout=timeout) as response,
        ):
            if not response.is_success:
                response.read()
                self._read(response, dict)
            rest = b""
            for chunk in response.iter_bytes():
                *lines, rest = (rest + chunk).split(b"\n")
                yield from lines

    def recommend(
        self,
        user: Id | None = None,
        *,
        items: Id | Iterable[Id] = (),
        n: int = 10,
        category: str | Iterable[str] = (),
        exclude: Id | Iterable[Id] = (),
        repeats: bool = False,
        after: str | None = None,
        timeout: float | None = None,
        details: bool = False,
    ) -> Ranking:
        """The ranking for a user, for a basket of `items` (oldest first), or for both together."""
        query = {"user": user, "item": _several(items), "repeats": repeats}
        return self._list("recommendations", query, n, category, exclude, after, timeout, details)

    def candidates(
        self,
        user: Id,
        *,
        n: int = 10,
        category: str | Iterable[str] = (),
        exclude: Id | Iterable[Id] = (),
        repeats: bool = False,
        after: str | None = None,
        timeout: float | None = None,
        details: bool = False,
    ) -> Ranking:
        """What retrieval found for a user, before ranking."""
        query = {"user": user, "repeats": repeats}
        return self._list("candidates", query, n, category, exclude, after, timeout, details)

    def similar(
        self,
        item: Id,
        by: str = "related",
        *,
        n: int = 10,
        category: str | Iterable[str] = (),
        exclude: Id | Iterable[Id] = (),
        after: str | None = None,
        timeout: float | None = None,
        details: bool = False,
    ) -> Ranking:
        """An item's neighbours under the measure `by`."""
        return self._list("similar", {"item": item, "by": by}, n, category, exclude, after, timeout, details)

    def trending(
        self,
        segment: str | None = None,
        *,
        n: int = 10,
        category: str | Iterable[str] = (),
        exclude: Id | Iterable[Id] = (),
        after: str | None = None,
        timeout: float | None = None,
        details: bool = False,
    ) -> Ranking:
        """What is popular now, with everyone or with a segment of users."""
        return self._list("trending", {"segment": segment}, n, category, exclude, after, timeout, details)

    def user(self, user: Id, after: str | None = None) -> dict[str, Any]:
        """Everything stored about a user. An unknown one raises a ServiceError of status 404."""
        return self._read(self._request("GET", "/v1/users", params=_given(user=user, after=after)), dict)

    def status(self, after: str | None = None) -> dict[str, Any]:
        """Counts and health. With `after`, `published` says whether plain calls reflect that receipt."""
        return self._read(self._request("GET", "/v1/status", params=_given(after=after)), dict)

    def wait(self, receipt: str, timeout: float = 60.0) -> None:
        """Block until plain calls reflect the receipt, or raise a ServiceError of status 504."""
        deadline, pause = time.monotonic() + timeout, 0.005
        while not self.status(after=receipt).get("published"):
            left = deadline - time.monotonic()
            if left <= 0:
                raise ServiceError(f"The records are stored, but not yet published after {timeout:g} s.", 504)
            time.sleep(min(pause, left))
            pause = min(2 * pause, 0.1)

    def train(self) -> dict[str, Any]:
        """Retrain now, and return the report once that is done."""
        return self._read(self._request("POST", "/v1/train", patience=LONG_CALL_SECONDS), dict)

    def models(self) -> dict[str, Any]:
        """The `serving` model's name, and the reports of the training `runs`, oldest first."""
        return self._read(self._request("GET", "/v1/models"), dict)

    def rollback(self, to: str | None = None) -> dict[str, Any]:
        """Serve a stored model, or "blend" for none. By default, the one that the active model replaced."""
        return self._read(self._request("POST", "/v1/models/rollback", 60, params=_given(to=to)), dict)

    def rejects(self) -> dict[str, Any]:
        """The bad records that are held, in groups by reason."""
        return self._read(self._request("GET", "/v1/rejects", 30), dict)

    def retry_rejects(self) -> dict[str, Any]:
        """Read them again with today's mappings."""
        return self._read(self._request("POST", "/v1/rejects/retry", LONG_CALL_SECONDS), dict)

    def sources(self) -> list[Source]:
        return self._read(self._request("GET", "/v1/sources"), list[Source])

    def available_items(self) -> list[str]:
        """The ids of all items that are not withdrawn."""
        return self._read(self._request("GET", "/v1/items", LONG_CALL_SECONDS), list[str])

    def verify(self) -> dict[str, Any]:
        """Compare the live state with a recomputation, and return the report."""
        return self._read(self._request("POST", "/v1/verify", patience=LONG_CALL_SECONDS), dict)

    def _send(self, kind: Kind, records: Records) -> Receipt:
        if isinstance(records, str | bytes):
            raise FreshrecError(f"Send a dict or several; read_{kind}(path) reads them from a file.")
        receipt = self.write(kind, [records] if isinstance(records, Mapping) else records)
        if receipt.rejected:
            index, reason = receipt.rejected[0]
            count, first = len(receipt.rejected), f"the first, at index {index}: {reason}"
            if not receipt.accepted:
                raise ServiceError(f"No {kind} were accepted ({count:,} rejected); {first}", 422)
            total = count + receipt.accepted
            warnings.warn(f"{count:,} of {total:,} {kind} were rejected; {first}", stacklevel=3)
        elif not receipt.accepted:
            raise FreshrecError(f"There were no {kind} to send.")
        for note in receipt.warnings:
            warnings.warn(note, stacklevel=3)
        return receipt

    def _list(
        self,
        name: str,
        query: dict[str, Any],
        n: int,
        category: str | Iterable[str],
        exclude: Id | Iterable[Id],
        after: str | None,
        timeout: float | None,
        details: bool,
    ) -> Ranking:
        filters = {"category": _several(category), "exclude": _several(exclude)}
        body = to_json(_given(**query, **filters, n=n, after=after, timeout=timeout, details=details))
        headers = {"content-type": "application/json"}
        response = self._request("POST", f"/v1/{name}", timeout or 0.0, content=body, headers=headers)
        reply = self._read(response, _ListReply)
        ranking = Ranking(reply.items)
        ranking.request, ranking.model, ranking.as_of = reply.request, reply.model, reply.as_of
        return ranking

    def _request(self, method: str, path: str, patience: float = 0.0, **options: Any) -> httpx.Response:
        """`patience` is how long the service is expected to work, on top of the usual timeout."""
        with self._reaching(patience) as timeout:
            return self._http.request(method, path, timeout=timeout, **options)

    @contextmanager
    def _reaching(self, patience: float) -> Iterator[httpx.Timeout]:
        timeout = httpx.Timeout(self.timeout, read=self.timeout + patience)
        try:
            yield timeout
            return
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            message = f"Cannot reach freshrec at {self.url} ({error}). Is `freshrec serve` running?"
        except httpx.TimeoutException:
            message = f"freshrec at {self.url} did not answer within {timeout.read:g} s."
        except httpx.HTTPError as error:
            message = f"The call to freshrec at {self.url} failed: {str(error) or type(error).__name__}"
        raise ServiceError(message)

    def _read(self, response: httpx.Response, shape: type[T], also: int | None = None) -> T:
        """The body of a successful response, or of one with the status `also`."""
        status = response.status_code
        if response.is_success or status == also:
            try:
                return msgspec.json.decode(response.content, type=shape)
            except ValueError:
                pass
        try:
            message = " ".join(str(response.json()["detail"]).split())
        except (ValueError, KeyError, TypeError):
            message = f"{response.url} answered {status} {response.reason_phrase}, but not as freshrec does."
        raise ServiceError(message, status)


def _bodies(
    records: Iterable[Mapping[str, Any] | bytes], rejected: list[Rejection]
) -> Iterator[tuple[Sequence[int], bytes]]:
    """JSON Lines bodies within the service's limits, each with the indexes of its records.

    A record that cannot be sent at all goes to `rejected`, so that it does not spoil the others.
    """
    if (
        isinstance(records, list)
        and 0 < len(records) <= MAX_MESSAGE_RECORDS
        and set(map(type, records)) == {bytes}
    ):
        body = b"\n".join([*records, b""])
        if len(body) <= MAX_MESSAGE_BYTES and not body.startswith(b"["):
            yield range(len(records)), body
            return
    indexes: list[int] = []
    lines: list[bytes] = []
    size = 0
    for index, record in enumerate(records):
        try:
            line = record if isinstance(record, bytes) else to_json(record)
        except (TypeError, ValueError) as error:
            rejected.append(Rejection(index, f"cannot be written as JSON: {error}"))
            continue
        if line.startswith(b"["):  # alone in a body, it would count as several records
            rejected.append(Rejection(index, "is an array, not an object"))
            continue
        length = len(line) + 1
        if length > MAX_MESSAGE_BYTES:
            rejected.append(Rejection(index, f"is larger than a request's {MAX_MESSAGE_BYTES:,} bytes"))
            continue
        if size + length > MAX_MESSAGE_BYTES or len(lines) == MAX_MESSAGE_RECORDS:
            yield indexes, b"\n".join(lines) + b"\n"
            indexes, lines, size = [], [], 0
        indexes.append(index)
        lines.append(line)
        size += length
    if lines:
        yield indexes, b"\n".join(lines) + b"\n"


def _several(values: Id | Iterable[Id]) -> list[Id] | None:
    """A lone id stands for a list of one, not for its characters."""
    if isinstance(values, str) or not isinstance(values, Iterable):
        return [values]
    return list(values) or None


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None and value is not False}
