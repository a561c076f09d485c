"""The contract of a store, on both."""

import asyncio
import threading

import pytest

from ops.services import Redis
from recsys.errors import Unavailable
from serving.layout import record_key
from serving.stores.redis import RedisStore
from serving.stores.sqlite import SqliteStore
from serving.stores.store import Chunk


@pytest.fixture(params=["sqlite", "redis_server", "redis_cluster"])
def open_store(request, tmp_path, namespace):
    if request.param == "sqlite":
        return lambda: SqliteStore(tmp_path)
    return lambda: RedisStore(request.getfixturevalue(request.param).url, namespace)


def test_what_is_written_is_read_by_another_process_in_either_way(open_store):
    values = {b"a": b"\x00\xff", b"{odd} key\r\n": b"x" * 300_000}
    assert open_store().write([Chunk(3, None, b"r1", values), Chunk(4, None, b"r2", {})])() == [True, True]
    keys = [(3, b"a"), (4, b"a"), (3, b"{odd} key\r\n"), record_key(4)]
    expected = [b"\x00\xff", None, b"x" * 300_000, b"r2"]
    assert open_store().get(keys) == asyncio.run(open_store().get_async(keys)) == expected


def test_a_lookup_gives_up_on_a_redis_that_does_not_answer(redis_server, tmp_path, namespace, monkeypatch):
    with Redis(tmp_path) as server:  # its own, since other tests share the fixture's
        store = RedisStore(server.url, namespace)
        monkeypatch.setattr("serving.stores.redis._TIMEOUT_SECONDS", 0.1)
        store.client.client_pause(2_000)
        with pytest.raises(Unavailable, match="no answer came"):
            asyncio.run(store.get_async([record_key(1)]))


def test_a_zombie_publisher_writes_nothing(open_store):
    store = open_store()
    store.write([Chunk(1, None, b"old", {b"a": b"1"}), Chunk(1, b"old", b"new", {b"a": b"2"})])()
    stale = [Chunk(1, b"old", b"zombie", {b"a": b"3"}, clear=True), Chunk(1, None, b"late", {b"a": b"4"})]
    assert store.write([*stale, Chunk(2, b"old", b"flushed", {})])() == [False, False, False]
    assert store.get([(1, b"a"), record_key(1), record_key(2)]) == [b"2", b"new", None]


def test_a_retried_write_is_a_success(open_store):
    chunk = Chunk(1, None, b"r", {b"a": b"1"})
    assert open_store().write([chunk, chunk])() == [True, True]


@pytest.mark.parametrize("lands", [True, False])
def test_a_write_outlasts_its_connection(redis_server, namespace, lands):
    store = RedisStore(redis_server.url, namespace)
    connection = store.client.connection_pool.get_connection()
    store.client.connection_pool.release(connection)
    if not lands:
        connection.send_packed_command = lambda *_, **__: delattr(connection, "send_packed_command")
    outcome = store.write([Chunk(1, None, b"r", {b"a": b"1"}), Chunk(2, b"other", b"r", {})])
    connection.disconnect()
    assert outcome() == [True, False] and store.get([(1, b"a")]) == [b"1"]


def test_clearing_empties_one_share(open_store):
    store = open_store()
    store.write([Chunk(share, None, b"r", {b"a": b"1"}) for share in (1, 2)])()
    store.write([Chunk(1, b"r", b"s", {b"b": b"2"}, clear=True)])()
    assert store.get([(1, b"a"), (1, b"b"), (2, b"a")]) == [None, b"2", b"1"]


def test_an_empty_value_deletes_its_field(open_store):
    store = open_store()
    store.write(
        [Chunk(1, None, b"r", {b"a": b"1", b"b": b"2"}), Chunk(1, b"r", b"s", {b"a": b"", b"c": b""})]
    )()
    assert sorted(store.fields(1)) == [b"b", b"record"]


def test_each_message_is_collected_once_and_in_order(open_store):
    store, other = open_store(), open_store()
    store.post("elsewhere", b"0")
    store.post("box", b"1")
    store.post("box", b"2")
    assert [other.collect("box", 1), store.collect("box", 1), store.collect("box", 0.01)] == [
        b"1",
        b"2",
        None,
    ]
    threading.Timer(0.05, other.post, ["box", b"3"]).start()
    assert store.collect("box", 2) == b"3"
