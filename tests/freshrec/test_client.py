import asyncio
import json
import pickle
import socket
import subprocess
import sys
import threading
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import numpy as np
import pandas as pd
import pytest

from freshrec import AsyncClient
from freshrec.clients import bodies as client_module
from freshrec.clients.blocking import Client
from freshrec.clients.results import Receipt, ServiceError
from recsys.errors import FreshrecError

LIST = {
    "items": [{"item": "b", "score": 0.5, "source": "related", "attributes": {"title": "Bee"}}],
    "request": "q1",
    "model": None,
    "as_of": "2027-01-02T10:00:00.012Z",
}


def client_of(handler):
    return Client(retries=0, transport=httpx.MockTransport(handler))


def writer(notes=()):
    """A client of a service that rejects records without an item, and the bodies that it got."""
    bodies = []

    def handle(request):
        bodies.append(request.content)
        records = [json.loads(line) for line in request.content.splitlines()]
        rejected = [{"index": i, "reason": "no item"} for i, each in enumerate(records) if "item" not in each]
        accepted = len(records) - len(rejected)
        reply = {"accepted": accepted, "rejected": rejected, "receipt": f"r{len(bodies)}", "warnings": notes}
        return httpx.Response(202 if accepted else 422, json=reply)

    return client_of(handle), bodies


def test_the_client_imports_no_numerical_library():
    code = "import sys; from freshrec import AsyncClient, Client;"
    code += "print(sorted({'numpy', 'numba', 'scipy'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_one_dict_is_one_event_and_its_receipt_is_a_string():
    client, _ = writer()
    receipt = pickle.loads(pickle.dumps(client.send({"user": "u", "item": "a"})))
    assert (receipt, receipt.accepted, receipt.rejected) == ("r1", 1, [])


def test_datetimes_and_data_frame_values_are_sent_as_plain_json():
    client, bodies = writer()
    times = [datetime(2026, 3, 1, 12), pd.Timestamp("2026-03-01 12:00"), np.datetime64("2026-03-01T12:00:00")]
    client.send({"user": np.int64(7), "item": np.str_("a"), "time": time, "rating": pd.NA} for time in times)
    expected = {"user": 7, "item": "a", "time": "2026-03-01T12:00:00", "rating": None}
    assert [json.loads(line) for line in bodies[0].splitlines()] == [expected] * 3


def test_rejections_keep_their_index_across_requests(monkeypatch):
    monkeypatch.setattr(client_module, "MAX_MESSAGE_RECORDS", 2)
    client, bodies = writer()
    with pytest.warns(UserWarning, match="3 of 6 events were rejected"):
        receipt = client.send([{"item": "a"}, {"item": object()}, {"item": "b"}, {}, {}, {"item": "c"}])
    assert (receipt, receipt.accepted, len(bodies)) == ("r3", 3, 3)
    assert [each.index for each in receipt.rejected] == [1, 3, 4]


def test_bodies_stay_within_the_byte_limit(monkeypatch):
    monkeypatch.setattr(client_module, "MAX_MESSAGE_BYTES", 40)
    client, bodies = writer()
    receipt = client.write("events", [{"item": "a"}] * 7 + [{"item": "x" * 40}])
    assert [len(body) for body in bodies] == [39, 39, 13]
    assert receipt.rejected == [(7, "is larger than a request's 40 bytes")]


def test_an_array_is_one_bad_record():
    client, bodies = writer()
    assert client.write("events", [b"[1, 2]"]).rejected == [(0, "is an array, not an object")]
    assert bodies == []


def test_sending_raises_when_nothing_was_accepted():
    client, _ = writer()
    with pytest.raises(ServiceError, match="index 0: no item") as caught:
        client.send({"user": "u"})
    assert caught.value.status == 422
    with pytest.raises(FreshrecError, match="no events"):
        client.send([])
    with pytest.raises(FreshrecError, match="read_items"):
        client.send_items("items.csv")


def test_the_services_warnings_are_raised_at_the_callers_line():
    client, _ = writer(notes=["unknown type 'wave'"])
    with pytest.warns(UserWarning, match="wave") as caught:
        client.send({"item": "a"})
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("call", "path", "body"),
    [
        (lambda c: c.recommend(0, after=Receipt("r1")), "recommendations", {"user": 0, "after": "r1"}),
        (
            lambda c: c.recommend(items="ab", repeats=True),
            "recommendations",
            {"item": ["ab"], "repeats": True},
        ),
        (lambda c: c.candidates("u", exclude=iter("ab")), "candidates", {"user": "u", "exclude": ["a", "b"]}),
        (
            lambda c: c.similar("a", "next", details=True),
            "similar",
            {"item": ["a"], "by": "next", "details": True},
        ),
        (lambda c: c.trending("DE", category="toys"), "trending", {"segment": "DE", "category": ["toys"]}),
    ],
)
def test_list_calls(call, path, body):
    seen = []

    def handle(request):
        seen.append((request.method, request.url.path, json.loads(request.content)))
        return httpx.Response(200, json=LIST)

    ranking = call(client_of(handle))
    assert seen == [("POST", f"/v1/{path}", body | {"n": 10})]
    assert [(e.item, e.score, e.source, e.attributes) for e in ranking] == [
        ("b", 0.5, "related", {"title": "Bee"})
    ]
    assert (ranking.request, ranking.as_of) == ("q1", datetime(2027, 1, 2, 10, 0, 0, 12000, UTC))


def test_any_id_survives_the_query_string():
    client = client_of(lambda request: httpx.Response(200, json=dict(request.url.params)))
    assert client.user("?x=1&y#z ü", after=Receipt("r+1")) == {"user": "?x=1&y#z ü", "after": "r+1"}


def test_wait_polls_until_published_or_gives_up():
    answers = [False, True, False, False]
    client = client_of(lambda _: httpx.Response(200, json={"published": answers.pop()}))
    client.wait("r1")
    assert answers == [False]
    with pytest.raises(ServiceError, match="not yet published"):
        client.wait("r1", timeout=0)


def test_training_and_verifying_may_take_an_hour():
    client = client_of(lambda request: httpx.Response(200, json=request.extensions["timeout"]))
    assert min(client.train()["read"], client.verify()["read"]) >= 3600 > client.status()["read"]


@pytest.mark.parametrize(
    ("status", "text", "message"),
    [
        (504, '{"detail": "No worker\\nanswered."}', "^No worker answered.$"),
        (422, '{"detail": "Not JSON."}', "^Not JSON.$"),
        (502, "<html>", "502 Bad Gateway"),
        (200, "<html>", "not as freshrec does"),
    ],
)
def test_errors_are_one_line_with_their_status(status, text, message):
    with pytest.raises(ServiceError, match=message) as caught:
        client_of(lambda _: httpx.Response(status, text=text)).send({"item": "a"})
    assert caught.value.status == status


@pytest.fixture
def closed_port():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


def test_an_unreachable_service_is_named(closed_port):
    message = f"Cannot reach freshrec at http://127.0.0.1:{closed_port}"
    with Client(f"127.0.0.1:{closed_port}") as client, pytest.raises(ServiceError, match=message):
        client.status()


def test_loopback_ignores_the_environments_proxy(monkeypatch, closed_port):
    class Status(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'{"events": 3}')

    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{closed_port}")
    monkeypatch.delenv("no_proxy", raising=False)
    monkeypatch.delenv("NO_PROXY", raising=False)
    with HTTPServer(("127.0.0.1", 0), Status) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        with Client(f"http://127.0.0.1:{server.server_port}") as client:
            assert client.status() == {"events": 3}


def flaky(failures):
    """A transport that fails in those ways and then accepts, and the bodies that it got."""
    got, failures = [], list(failures)

    def handle(request):
        got.append(request.content)
        if not failures:
            return httpx.Response(202, json={"accepted": len(request.content.splitlines()), "receipt": "r"})
        if isinstance(failure := failures.pop(0), Exception):
            raise failure
        return httpx.Response(failure, json={"detail": "busy"}, headers={"retry-after": "0"})

    return httpx.MockTransport(handle), got


@pytest.mark.parametrize("awaited", [False, True])
def test_a_retry_sends_the_same_ids_again(awaited):
    transport, got = flaky([503, httpx.ReadTimeout("slow"), 429])
    events = [{"user": 1, "item": 1}, {"user": 1, "item": 1}, {"user": 1, "item": 1, "timestamp": 5}]
    receipt = (
        asyncio.run(AsyncClient(transport=transport).send(events))
        if awaited
        else Client(transport=transport).send(events)
    )
    first, second, timed = (json.loads(line).get("id") for line in got[0].splitlines())
    assert receipt.accepted == 3 and got == [got[0]] * 4
    assert None not in (first, second) and first != second and timed is None and "id" not in events[0]


def test_what_could_count_twice_is_not_sent_again():
    for call in (lambda client: client.write("events", [{"user": 1, "item": 1}]), Client.rollback):
        transport, got = flaky([503])
        with pytest.raises(ServiceError, match="busy"):
            call(Client(transport=transport))
        assert len(got) == 1


def test_a_batch_keeps_its_events_through_an_outage():
    transport, got = flaky([503, 503])
    with Client(transport=transport, retries=0).batch(seconds=0.001) as batch:
        batch.add({"user": 1, "item": 1})
        while not batch.receipt:
            threading.Event().wait(0.001)
        batch.add({"user": 1, "item": 2})
    assert [json.loads(body)["item"] for body in got] == [1, 1, 1, 2]
