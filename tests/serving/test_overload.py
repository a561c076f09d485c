"""Queues stay bounded, and say when to come back."""

import asyncio
import threading

import httpx

from serving.http.service import LookupConfig, lookup_app
from serving.stores.sqlite import SqliteStore


class StuckJournal:
    id = "ab"

    def __init__(self):
        self.released, self.appends = threading.Event(), 0

    def end(self):
        return self.appends

    def append(self, _payload):
        assert self.released.wait(60)
        self.appends += 1
        return self.appends


def flood(tmp_path, method, target, count, **options):
    """Releases the journal at the first refusal."""
    journal = StuckJournal()
    transport = httpx.ASGITransport(lookup_app(SqliteStore(tmp_path), journal, lambda: 0, LookupConfig()))

    async def main():
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as http:
            calls = [asyncio.ensure_future(http.request(method, target, **options)) for _ in range(count)]
            await asyncio.wait(calls, return_when=asyncio.FIRST_COMPLETED)
            journal.released.set()
            return await asyncio.gather(*calls)

    responses = asyncio.run(main())
    assert all(each.headers["retry-after"] == "1" for each in responses if each.status_code in (429, 503))
    return [each.status_code for each in responses]


def test_writes_that_outrun_the_journal_are_refused(tmp_path):
    body = b'{"user": "a", "item": "x"}' + b" " * 4_000_000
    assert flood(tmp_path, "POST", "/v1/events", 20, content=body) == [202] * 17 + [503] * 3


def test_too_many_calls_at_once_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("serving.http.app.MAX_CALLS", 5)
    assert flood(tmp_path, "POST", "/v1/events", 8, json={"user": "a", "item": "x"}) == [202] * 5 + [429] * 3


def test_too_many_questions_for_the_workers_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("serving.lookup.asker._MAX_WAITING", 5)
    assert flood(tmp_path, "GET", "/v1/trending?after=ab-1&timeout=0.5", 8) == [504] * 5 + [503] * 3


def test_an_empty_store_with_no_worker_is_an_error_and_not_an_empty_list(tmp_path):
    assert flood(tmp_path, "GET", "/v1/recommendations?user=a", 1) == [503]
