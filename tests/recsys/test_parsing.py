import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from recsys.errors import NewerFormat
from recsys.records.entries import decode_entries, encode_entries
from recsys.records.parsing import BatchBuilder
from recsys.records.splitting import MAX_MESSAGE_RECORDS
from recsys.records.types import type_weights
from recsys.records.values import SECOND, iso, parse_id, parse_time
from tests.support import ARRIVAL, T0, batch

GOOD = b'{"user": "a", "item": "x"}'


def message(content, kind="events"):
    builder = BatchBuilder(kind, ARRIVAL, "topic/0")
    builder.add_message(content, 5, 7)
    return builder.batch


@pytest.mark.parametrize(
    "spelling",
    [
        *(
            "2026-03-01T12:00:00Z",
            "2026-03-01T07:00:00-05:00",
            " 2026-03-01 12:00 ",
            "20260301T120000",
            "20260301120000",
        ),
        *(T0, T0 * 1000, T0 * SECOND, float(T0), str(T0), f"{T0}.0", "1.7723664e9"),
    ],
)
def test_every_spelling_of_an_instant_is_the_same_time(spelling):
    assert parse_time(spelling) == T0 * SECOND


@given(st.integers(0, 4_000_000_000 * SECOND))
def test_a_printed_time_reads_back(time):
    assert parse_time(iso(time)) == time


def test_a_number_and_its_text_are_one_id_but_leading_zeros_count():
    assert {parse_id(value, "item") for value in (42, 42.0, "42")} == {"42"}
    assert parse_id("007", "item") == "007"
    assert batch([{"user": "a", "item": 2**70 + 1}]).events.items == [str(2**70 + 1)]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"user": None}, "user is missing"),
        ({"item": ""}, "item is empty"),
        ({"item": True}, "item must be text"),
        ({"item": 1e17}, "lost digits"),
        ({"user": "é" * 129}, "longer than 256 bytes"),
        ({"time": "tomorrow"}, "time 'tomorrow'"),
        ({"time": -1}, "time -1"),
        ({"time": "nan"}, "time 'nan'"),
        ({"rating": "fine"}, "rating 'fine'"),
        ({"rating": "inf"}, "rating 'inf'"),
        ({"type": ["view"]}, "type must be text"),
    ],
)
def test_a_bad_record_is_set_aside_with_its_cause_and_spares_its_batch(fields, cause):
    good = {"user": "a", "item": "x"}
    result = batch([good, good | fields, good])
    assert result.events.users == ["a", "a"]
    ((index, reason),) = [(reject.index, reject.reason) for reject in result.rejects]
    assert index == 1 and cause in reason


@pytest.mark.parametrize(
    "content",
    [b"[%s,%s]" % (GOOD, GOOD), b"%s\r\n\r\n%s\n" % (GOOD, GOOD), b"\xef\xbb\xbf [%s,\n%s]" % (GOOD, GOOD)],
)
def test_a_message_may_hold_an_array_or_lines(content):
    result = message(content)
    assert (result.events.times, result.events.offsets, result.rejects) == ([5, 5], [7, 7], [])


@pytest.mark.parametrize(
    "content", [b"\xff\xfe", b"{", b"null", b"[" * 100_000, b'{"user": "\xff", "item": 1}']
)
def test_an_unreadable_message_is_one_reject(content):
    assert (len(message(content).rejects), message(content).accepted) == (1, 0)


@pytest.mark.parametrize("value", [b"NaN", b'"\\ud83d"', b'"\xff"'])
def test_a_record_that_is_not_strict_json_spares_its_array(value):
    result = message(b'[%s, {"user": "a", "item": %s}, %s]' % (GOOD, value, GOOD))
    assert (result.accepted, [reject.index for reject in result.rejects]) == (2, [1])


def test_a_cut_array_is_called_invalid_json():
    assert "not valid JSON" in message(b"[%s, {" % GOOD).rejects[0].reason


def test_a_message_with_too_many_records_is_refused_whole():
    (reject,) = message(json.dumps([1] * (MAX_MESSAGE_RECORDS + 1)).encode()).rejects
    assert "smaller batches" in reject.reason


def test_the_type_defaults_by_rating_and_ignores_case():
    records = [{}, {"rating": 4}, {"type": " Add_To_Cart"}]
    assert batch([{"user": 1, "item": 1} | each for each in records]).events.types == [
        "view",
        "rate",
        "add_to_cart",
    ]


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
    max_leaves=4,
)
FIELDS = "user item type time rating id request title categories available expires group".split()  # noqa: SIM905


@given(
    st.lists(st.dictionaries(st.sampled_from(FIELDS), JSON), max_size=5),
    st.sampled_from(["events", "catalog"]),
)
def test_every_record_is_accepted_or_rejected_and_survives_the_journal(records, kind):
    result = batch(records, kind)
    assert result.accepted + len(result.rejects) == len(records)
    assert decode_entries(encode_entries([result])) == [result]


def test_a_journal_from_a_later_release_is_refused():
    with pytest.raises(NewerFormat, match="upgrade"):
        decode_entries(b"\x7f" + encode_entries([])[1:])


def test_a_catalogue_record_names_an_item_or_a_user():
    result = batch(
        [{"item": "x", "categories": "a"}, {"user": 3}, {"title": "?"}, {"item": "x", "available": "no"}],
        "catalog",
    )
    assert [(each.subject, each.id) for each in result.changes] == [("item", "x"), ("user", "3")]
    assert json.loads(result.changes[0].attributes) == {"categories": ["a"]}
    assert [reject.index for reject in result.rejects] == [2, 3]


def test_a_synonym_follows_its_familys_weight():
    weights = type_weights({"Purchase": 9, "listen": 7, "poke": 1})
    assert [weights[name] for name in ("transaction", "listen", "play", "poke")] == [9, 7, 2, 1]
    with pytest.raises(ValueError, match="another name for 'purchase'"):
        type_weights({"transaction": 1})
