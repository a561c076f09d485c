"""Events in other shapes, and messages that are not JSON."""

import json

import pytest

from recsys.records.mapping import Mapper, Source
from recsys.records.parsing import BatchBuilder
from recsys.records.values import SECOND
from tests.support import ARRIVAL, T0, state_of

WHEN = T0 * SECOND


def read(record, **mapping):
    builder = BatchBuilder(
        "events", ARRIVAL, "topic/0", ("theirs", Mapper(Source(**mapping))) if mapping else None
    )
    builder.add_message(record if isinstance(record, bytes) else json.dumps(record).encode(), ARRIVAL, 7)
    return builder.batch


def rows(batch):
    events = batch.events
    return list(zip(events.users, events.types, events.items, events.times, strict=True))


@pytest.mark.parametrize(
    "record",
    [
        {"user_id": 1, "item_id": "x", "event": "Click", "timestamp": T0},
        {"userId": 1, "movieId": "x", "eventType": "click", "time": T0, "device": "phone"},
        {"user": 1, "item": "x", "type": "click", "event": {"a": 1}, "Timestamp": T0, "user_id": 2},
    ],
)
def test_common_names_need_no_mapping(record):
    assert rows(read(record)) == [("1", "click", "x", WHEN)]


def test_paths_nest_have_alternatives_and_run_over_arrays():
    mapping = {
        "user": ["who.id", "cookie"],
        "item": "order.lines[].sku",
        "rating": "order.lines[].stars",
        "type": "a.b",
        "types": {"PAID": "purchase", "ping": "skip"},
    }
    order = {
        "who": {"id": None},
        "cookie": "c",
        "a.b": "paid",
        "time": T0,
        "order": {"lines": [{"sku": 1}, {"sku": 2, "stars": 4}]},
    }
    batch = read([order, {"a": {"b": "Ping"}}], **mapping)
    assert (rows(batch), batch.events.ratings) == (
        [("c", "purchase", "1", WHEN), ("c", "purchase", "2", WHEN)],
        {1: 4},
    )
    assert (batch.skipped, batch.rejects) == ([7], [])
    order["order"]["lines"].append({})
    assert (rows(batch := read(order, **mapping)), [each.reason for each in batch.rejects]) == (
        [],
        ["item is missing"],
    )


@pytest.mark.parametrize("merge", [True, False])
def test_both_ids_merge_only_where_the_mapping_says_so(merge):
    records = [{"cookie": "g", "item": "x"}, {"cookie": "g", "user": "a", "item": "y"}]
    (state := state_of()).apply([read(records, guest="cookie", merge=merge)])
    assert list(filter(None, state.users.names())) == (["a"] if merge else ["g", "a"])


def test_the_ga4_preset_reads_the_measurement_protocol_and_the_export():
    purchase = {
        "name": "purchase",
        "params": {"transaction_id": "T1", "items": [{"item_id": "x"}, {"item_id": "y"}]},
    }
    request = {
        "client_id": "1.2",
        "timestamp_micros": WHEN,
        "events": [{"name": "page_view", "params": {}}, purchase],
    }
    row = {
        "event_name": "view_item",
        "event_timestamp": str(WHEN),
        "user_pseudo_id": "1.2",
        "user_id": "a",
        "ecommerce": {"transaction_id": "(not set)"},
        "items": [{"item_id": "z"}],
    }
    batch = read([request, row, row | {"event_name": "session_start", "items": []}], preset="ga4")
    assert rows(batch) == [
        ("1.2", "purchase", "x", WHEN),
        ("1.2", "purchase", "y", WHEN),
        ("a", "view", "z", WHEN),
    ]
    assert (batch.events.ids, len(batch.skipped), [(each.id, each.into) for each in batch.changes]) == (
        {0: "T1", 1: "T1"},
        2,
        [("1.2", "a")],
    )


def test_the_personalize_preset_reads_put_events():
    event = {"eventType": "click", "itemId": "x", "sentAt": T0, "eventId": "e", "recommendationId": "r"}
    batch = read(
        {"trackingId": "t", "sessionId": "s", "eventList": [event, event | {"eventType": "Watch"}]},
        preset="personalize",
        types={"watch": "play"},
    )
    assert (rows(batch), batch.events.requests[0]) == (
        [("s", "click", "x", WHEN), ("s", "play", "x", WHEN)],
        "r",
    )


@pytest.mark.parametrize(
    ("message", "what"),
    [
        (b"\x00\x00\x00\x00\x2a\x02a\x02x\n\n", "Avro or Protobuf from a schema registry (schema 42)"),
        (b"Obj\x01\x04\x14avro.codec\n", "an Avro file"),
        (b"\n\x01a\x12\x01x\n", "such as Avro or Protobuf"),
    ],
)
def test_a_binary_message_is_one_reject_that_says_what_it_is(message, what):
    (reject,) = read(message).rejects
    assert what in reject.reason


def test_json_from_a_schema_registry_is_read():
    assert len(rows(read(b'\x00\x00\x00\x00\x07{"user": 1, "item": 2}'))) == 1
