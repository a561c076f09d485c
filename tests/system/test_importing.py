"""Small awkward files, through `freshrec import` into one running service."""

import json
import subprocess
import sys

import httpx
import pytest
from typer.testing import CliRunner

from freshrec import Client, FreshrecError
from freshrec.cli import app
from ops.product import Product
from tests.support import names
from tests.system.conftest import MANUAL

NOON = "2027-01-01T12:00:00Z"


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Product("--data", tmp_path_factory.mktemp("data"), env=MANUAL) as product:
        yield Client(product.url)


@pytest.fixture
def load(service, tmp_path):
    def load(content, *options, flag=()):
        text = content if isinstance(content, str) else "\n".join(map(json.dumps, content))
        (tmp_path / "file").write_text(text)
        return CliRunner().invoke(
            app,
            ["import", *flag, str(tmp_path / "file"), "--url", service.url, *options],
            catch_exceptions=False,
        )

    return load


def history(service, user, *fields):
    return [tuple(event.get(field) for field in fields) for event in service.user(user)["events"]]


def test_eight_spellings_of_an_instant_are_one_event(service, load):
    seconds = 1_798_804_800
    spellings = [
        NOON,
        "2027-01-01T14:00:00+02:00",
        "2027-01-01 12:00:00",
        seconds,
        seconds * 1000,
        seconds * 10**6,
        str(seconds),
        float(seconds),
    ]
    assert (
        "8 events accepted"
        in load([{"user": "once", "item": "x", "time": each} for each in spellings]).stdout
    )
    assert history(service, "once", "time") == [(NOON,)]


def test_odd_ids_stay_as_they_were_sent(service, load):
    ids = [
        "hat/blue 7",
        "k:{v}",
        "ñ🙂",
        "0042",
        "42",
        "NA",
        "null",
        "?a=b&c#d",
        "=A1",
        2**53 + 1,
        str(2**53),
        " x ",
        "5.0",
    ]
    load(
        [{"user": "odd", "item": each} for each in ids]
        + [{"user": "even", "item": 9}, {"user": "even", "item": "9", "type": "like"}]
    )
    assert history(service, "odd", "item") == [(str(each),) for each in ids]
    assert all(len(service.similar(each, n=20)) == len(ids) - 1 for each in ids)
    assert len(service.user("even")["items"]) == 1


def test_an_orders_lines_share_an_id_and_count_once(service, load):
    lines = [("o1", "p"), ("o1", "q"), ("o1", "r")] * 2 + [("o2", "p")]
    load([{"user": "buyer", "item": item, "type": "purchase", "id": order} for order, item in lines])
    assert history(service, "buyer", "id", "item") == lines[3:]


def test_each_bad_line_is_named_with_its_cause(service, load):
    good = {"user": "mixed", "item": "p"}
    bad = [good | {"item": None}, good | {"user": ""}, good | {"time": "later"}, good | {"rating": "fine"}]
    lines = [
        json.dumps(good),
        '{"user": "mixed", "it',
        *map(json.dumps, bad),
        "",
        json.dumps(good | {"item": "q"}),
    ]
    result = load("\n".join(lines))
    assert result.exit_code == 1 and "2 events accepted, 5 rejected" in result.stdout
    causes = ["not valid JSON", "item is missing", "user is empty", "time 'later'", "rating 'fine'"]
    assert all(f"line {line}: {cause}" in result.stdout for line, cause in enumerate(causes, 2))
    assert service.rejects()["held"] == 5


def test_the_segment_preset_skips_a_page_and_joins_the_guest(service, load):
    common = {"anonymousId": "cookie", "type": "track"}
    calls = [
        common | {"type": "page", "messageId": "1", "timestamp": NOON},
        common
        | {
            "event": "Product Viewed",
            "userId": None,
            "messageId": "2",
            "timestamp": NOON,
            "properties": {"product_id": "p"},
        },
        common
        | {
            "event": "Order Completed",
            "userId": "member",
            "messageId": "3",
            "properties": {"products": [{"product_id": "q"}, {"product_id": "r"}]},
        },
    ]
    assert "left out 1 row of types that the mapping skips" in load(calls, "--source", "segment").stdout
    assert history(service, "member", "type", "item") == [("view", "p"), ("purchase", "q"), ("purchase", "r")]


def test_a_european_spreadsheet(service, load):
    out = load(
        "\ufeffOur export\r\n\r\nUser ID;Item ID;Rating;Date\r\n"
        "501.0;0077;2,5;28.02.2026 08:30\r\n;;;\r\n501.0;0088;4;02.03.2026 07:00\r\n"
    ).stdout
    assert "semicolons" in out and "header on line 3" in out and "day-first" in out
    assert history(service, "501", "item", "rating", "time") == [
        ("0077", 2.5, "2026-02-28T08:30:00Z"),
        ("0088", 4, "2026-03-02T07:00:00Z"),
    ]


def test_day_or_month_is_never_guessed(service, load):
    content = "user,item,time\nwhen,p,02/06/2026\nwhen,q,07/06/2026\n"
    with pytest.raises(FreshrecError, match=r"ambiguous.*--dates month-first"):
        load(content)
    load(content, "--dates", "month-first")
    assert history(service, "when", "time") == [("2026-02-06T00:00:00Z",), ("2026-07-06T00:00:00Z",)]


def test_a_clickstream_needs_no_options(service, load):
    rows = [
        "1700000060000,71,addtocart,3,",
        "1700000000000,71,view,3,",
        "1700000090000,71,transaction,3,12",
        "1700000099000,72,view,4,",
    ]
    assert load("\n".join(["timestamp,visitorid,event,itemid,transactionid", *rows])).exit_code == 0
    assert history(service, "71", "type") == [("view",), ("addtocart",), ("transaction",)]
    assert history(service, "72", "item") == [("4",)]


def test_a_file_without_times_counts_once_however_it_comes_again(service, load):
    content = "user,item\ntwice,p\ntwice,p\ntwice,q\n"
    load(content, "--where", "item=q")  # as if it had been cut short
    load(content)
    command = [sys.executable, "-m", "freshrec", "import", "-", "--url", service.url]
    subprocess.run(command, input=content.replace(",", "\t").encode(), check=True, timeout=100)
    assert sorted(history(service, "twice", "item")) == [("p",), ("p",), ("q",)]
    load("user,item\ntwice,p\n")
    assert len(history(service, "twice", "item")) == 4


def test_replace_withdraws_absent_items_and_brings_them_back(service, load):
    load([{"user": "shelf", "item": item} for item in ("s1", "s2", "s3")])
    for listed in (["s1", "s2"], ["s1", "s3"]):
        load("\n".join(["item", *listed]), "--replace", flag=["--items"])
        assert names(service.similar("s1")) == listed[1:]
    with pytest.raises(FreshrecError, match="withdrawn nothing"):
        load("item,available\ns1,yes\ns3,perhaps\n", "--replace", flag=["--items"])
    assert names(service.similar("s1")) == ["s3"]


def test_rejects_are_grouped_and_count_once_after_the_mapping_is_fixed(tmp_path):
    def serving(item):
        (tmp_path / "settings.toml").write_text(f'[[source]]\nname = "app"\nuser = "who"\nitem = "{item}"\n')
        return Product("--data", tmp_path, "--config", tmp_path / "settings.toml", env=MANUAL)

    def run(*arguments):
        return CliRunner().invoke(app, [*arguments, "--url", product.url], catch_exceptions=False).stdout

    with serving("wat") as product:
        records = [{"who": "a", "what": k} for k in range(7)] + [
            {"who": "a", "wat": 1, "time": f"day {k}"} for k in range(2)
        ]
        assert (
            httpx.post(f"{product.url}/v1/events?source=app", json=records, trust_env=False).status_code
            == 422
        )
        listing = run("rejects")
        assert (
            "7 in app: item is missing" in listing
            and "2 in app: time is not ISO" in listing
            and '"what":6' in listing.replace(" ", "")
        )
    with serving("what") as product:
        assert [json.loads(run("rejects", "--retry", "--json"))["accepted"] for _ in range(2)] == [7, 0]
        (tmp_path / "more.jsonl").write_text('{"who": "b", "what": 1}')
        run("import", str(tmp_path / "more.jsonl"), "--source", "app")
        assert (product.settle()["events"], Client(product.url).rejects()["held"]) == (8, 2)
