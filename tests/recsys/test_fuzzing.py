"""Seeded fuzzing of the record parser and the journal's codec, by damaging good input."""

from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st

from recsys.audit import Audit
from recsys.errors import FreshrecError
from recsys.records.entries import Activation, Expiry, decode_entries, encode_entries
from recsys.records.parsing import BatchBuilder
from recsys.state.retention import advance
from tests.support import ARRIVAL, batch, random_events, state_of

MESSAGES = [
    b'{"user":"a","item":1.0,"type":"Buy","time":"2026-03-01T12:00:00+01:00","rating":4.5,"id":7,"request":"r"}',
    b'[{"user":1,"item":"x","time":1772366400000},\n{"user":"\\ud83d\\ude00","item":"y"}]',
    b'{"item":"x","title":"T","categories":["a",1],"available":true,"expires":2e9,"group":3,"n":{"a":[1]}}',
    b'{"user":"a","country":"SE"}\n{"merge":"b","into":"a"}\n{"erase":"a"}\n{"erased":"'
    + b"0" * 32
    + b'","time":9}',
]
PAYLOAD = encode_entries(
    [
        batch([*random_events(0, 3), {"user": 1, "item": 2, "rating": 3, "id": 4}, {}]),
        batch([{"item": 1}, {"erase": 1}], "catalog"),
        Activation("m", None, {}),
        Expiry(1, 1, 9),
    ]
)
PIECES = [
    b'"',
    b"\\",
    b"[" * 3000,
    b"{",
    b"}",
    b",",
    b"null",
    b"-1e999",
    b"9" * 5000,
    b"\xff",
    b"\x00",
    b"\\ud800",
    b"\n",
]


@st.composite
def damaged(draw, sources):
    content = draw(st.sampled_from(sources))
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.integers(0, len(content)))
        piece = draw(st.sampled_from(PIECES) | st.binary(max_size=3))
        content = content[:at] + piece + content[at + draw(st.integers(0, 4)) :]
    return content


@settings(max_examples=1500)
@given(damaged(MESSAGES), st.sampled_from(["events", "catalog"]))
def test_any_message_is_journaled_and_applied(message, kind):
    builder = BatchBuilder(kind, ARRIVAL, "topic/0")
    builder.add_message(message, ARRIVAL, 0)
    assert decode_entries(encode_entries([builder.batch])) == [builder.batch]
    state = advance(state_of(), [builder.batch])
    assert state.log.held <= builder.batch.accepted and (not state.log.held or Audit(state).run()["equal"])


@settings(max_examples=1500)
@given(damaged([PAYLOAD]))
def test_a_damaged_payload_is_refused_by_name_or_keeps_its_columns_aligned(payload):
    with suppress(FreshrecError):
        for events in (entry.events for entry in decode_entries(payload) if hasattr(entry, "events")):
            assert len(events.users) == len(events.items) == len(events.types) == len(events.times)
            assert all(
                0 <= row < len(events.users) for row in (*events.unstated, *events.ratings, *events.ids)
            )
