"""Files as people really save them give a clean file's result, or a message that names the cause."""

import bz2
import csv
import gzip
import io
import json
import lzma
import warnings
import zipfile
from compression import zstd
from datetime import UTC, datetime, timedelta, timezone

import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from freshrec import read_events, read_items, read_users
from freshrec.files.file import RecordFile
from freshrec.files.times import Times
from recsys.errors import FreshrecError
from recsys.records.values import parse_time

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
FIRST, SECOND = "2026-03-25T10:15:00Z", "2026-04-01T21:00:00Z"
EVENTS = [
    {"user": "17850", "item": "00123", "type": "rate", "time": FIRST, "rating": 4.5},
    {"user": "NA", "item": "9007199254740993", "time": SECOND},
    {"user": "zoë", "item": "1.5", "type": "view"},
]
CSV = f"user,item,type,time,rating\n17850,00123,rate,{FIRST},4.5\n"
CSV += f"NA,9007199254740993,,{SECOND},\nzoë,1.5,view,,\n"
LINES = "\n".join(map(json.dumps, EVENTS))
SEMICOLONS = CSV.replace(",", ";")


def dated(first, second, text=SEMICOLONS):
    return text.replace(FIRST, first).replace(SECOND, second)


def zipped(content):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("folder/events.csv", content)
    return file.getvalue()


def workbook(**sheets):
    with xlsxwriter.Workbook(file := io.BytesIO(), {"default_date_format": "dd/mm/yy hh:mm"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for line, row in enumerate(rows):
                sheet.write_row(line + 1, 1, row)
    return file.getvalue()


def parquet(frame):
    frame.write_parquet(file := io.BytesIO())
    return file.getvalue()


ROWS = [
    ["User", "Item", "Type", "Time", "Rating"],
    [17850, "00123", "rate", datetime(2026, 3, 25, 10, 15), 4.5],
    ["NA", "9007199254740993", None, datetime(2026, 4, 1, 21)],
    ["zoë", 1.5, "view"],
]
FRAME = pl.DataFrame(EVENTS).with_columns(
    pl.col("time").str.to_datetime(time_zone="UTC").dt.convert_time_zone("Asia/Tokyo")
)
VARIANTS = {
    "clean": CSV,
    **{f"separator {each!r}": CSV.replace(",", each) for each in ("\t", ";", "|", "::", " , ")},
    **{each.__name__: each.compress(CSV.encode()) for each in (gzip, bz2, lzma, zstd)},
    "zip": zipped(CSV),
    "excel's utf-8": "\ufeff" + CSV.replace("\n", "\r\n"),
    "excel's unicode text": CSV.replace(",", "\t").encode("utf-16"),
    "old mac": CSV.replace("\n", "\r"),
    "blank rows": "\n,,,\n" + CSV.replace("\n", "\n\n,,,\n  \n"),
    "title": "Ratings, by user and item\nsep=;\n\n" + SEMICOLONS,
    "padded title": "Export,,,,\n" + CSV,
    "quoted": "\n".join(",".join(f'"{cell}"' for cell in line.split(",")) for line in CSV.splitlines()),
    "trailing commas": CSV.replace("4.5\n", "4.5,,\n"),
    "float ids": CSV.replace("17850", "17850.0"),
    "letter case": CSV.replace("user,item,type,time", " User ID ,movieId,EVENT_TYPE,Timestamp").replace(
        "rate,", "Rate,"
    ),
    "joined": CSV.replace("NA", "\ufeffuser,item,type,time,rating\nNA"),
    "null cells": CSV.replace("view,,", "view,NULL,N/A"),
    "decimal comma": SEMICOLONS.replace("4.5", "4,50"),
    "day first": dated("25.03.2026 10:15", "1.4.2026 21:00:00"),
    "month first": dated("3/25/26 10:15 AM", "04/01/2026 9:00:00 pm"),
    "year first": dated("2026/3/25 10:15", "2026-04-01 21:00:00 UTC"),
    "zones": dated("2026-03-25 11:15:00+01", "2026-04-01T16:00:00.000-0500"),
    "month names": dated("25-Mar-2026 10:15", "Wed, April 1, 2026 23:00:00 GMT+0200"),
    "unix": dated("1774433700.0", "1775077200000"),
    "compact": dated("20260325101500", "20260401T210000Z"),
    "json lines": "\ufeff" + LINES.replace("\n", "\r\n\r\n"),
    "json lines, other names": LINES.replace('"user"', '"userId"')
    .replace('"time"', '"timestamp"')
    .replace('"17850"', "17850.0")
    .replace('"9007199254740993"', "9007199254740993"),
    "json array": json.dumps(EVENTS, indent=2),
    "json array, gzip": gzip.compress(
        json.dumps(EVENTS).replace('"9007199254740993"', "9007199254740993").encode()
    ),
    "json objects": "".join(json.dumps(each, indent=1) for each in EVENTS),
    "json wrapper": json.dumps({"count": 3, "events": EVENTS}),
    "parquet": parquet(FRAME),
    "parquet, gzip": gzip.compress(parquet(FRAME)),
    "xlsx": workbook(Notes=[["nothing"]], Data=[["Our ratings"], [], *ROWS]),
}


@pytest.fixture
def write(tmp_path):
    def write(content):
        (path := tmp_path / "file").write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.mark.parametrize("name", VARIANTS)
def test_ordinary_variants_give_the_same_events(write, name):
    assert read_events(write(VARIANTS[name])) == EVENTS


@pytest.mark.parametrize(
    ("content", "cause", "cure"),
    [
        (dated("03/04/2026 10:15", "01/04/2026 21:00"), "dates are ambiguous.*--dates day-first", None),
        (dated("25/03/2026", "04/13/2026"), "'25/03/2026' and '04/13/2026' disagree", None),
        (dated("46106,4270833333", "46113.875"), "times are ambiguous.*--dates excel", {"dates": "excel"}),
        (CSV.encode("cp1252"), "not UTF-8.*--encoding", {"encoding": "windows-1252"}),
        (CSV.encode("utf-16-le"), "not UTF-8|no byte-order mark", {"encoding": "utf-16le"}),
        (SEMICOLONS.replace("4.5", "4,500"), "numbers are ambiguous.*--decimal comma", {"decimal": "comma"}),
        (
            CSV.replace("user", "who"),
            "no user column; its columns are 'who', 'item'.*--map",
            {"map": "user=Who"},
        ),
        (
            CSV.partition("\n")[2],
            "no user or item column.*by position",
            {"map": "user,item,type,time,rating"},
        ),
        (CSV.replace("user,item", "a,b"), "no user or item column", {"map": {"user": 1, "item": 2}}),
        (workbook(A=ROWS[:2], B=ROWS), "choose with --sheet", {"sheet": "B"}),
        ("user,item,Item\na,x,y\n", "more than one column named 'item'", None),
        (gzip.compress(CSV.encode())[:-9], "cut short", None),
        (json.dumps(EVENTS)[:-9], "not valid JSON", None),
        (parquet(FRAME)[:-9], "parquet", None),
        (workbook(A=ROWS)[:-9], "damaged", None),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) and "\n" not in value else "",
)
def test_what_is_in_doubt_is_refused_with_the_option_that_settles_it(write, content, cause, cure):
    with pytest.raises(FreshrecError, match=cause):
        read_events(write(content))
    assert not cure or read_events(write(content), **cure) == EVENTS


@pytest.mark.parametrize("memory", [0, 10**9])
def test_the_last_of_many_rows_settles_the_day_and_lines_are_counted_throughout(write, monkeypatch, memory):
    monkeypatch.setattr("freshrec.files.events._KEPT_BYTES", memory)
    rows = "u,i,03/04/2026\n" * 150_000
    path = write(f'Title\nuser,item,time\n{rows}u,"two\nlines",04/04/2026\n{rows}u,i,soon\nu,i,04/13/2026')
    chunks = list(RecordFile(path, "events").chunks())
    assert json.loads(chunks[0].records[0])["time"] == parse_time("2026-03-04")
    assert [each.line for chunk in chunks for each in chunk.problems] == [300_005]
    assert sum(len(chunk.records) for chunk in chunks) == 300_002


@given(st.datetimes(datetime(1974, 1, 1), datetime(2200, 1, 1)), st.integers(-12, 12))
def test_a_column_of_times_reads_as_the_service_reads_each(moment, hours):
    seconds, zoned = (
        moment.replace(tzinfo=UTC).timestamp(),
        moment.replace(tzinfo=UTC).astimezone(timezone(timedelta(hours=hours))),
    )
    texts = [
        moment.isoformat(),
        str(moment),
        f"{moment.isoformat()}Z",
        zoned.isoformat(),
        str(moment.date()),
        f"{moment:%Y%m%d}",
    ]
    texts += [str(int(seconds * scale)) for scale in (1, 1000, 10**6)]
    assert Times(None).parse(pl.Series(texts)).to_list() == list(map(parse_time, texts))


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ("a,x,1,extra", "has 4 cells"),
        ('a,"x"y,', "not valid CSV"),
        ("1.23457E+11,x,", "lost digits"),
        ("a,x,1.77E+12", "lost digits"),
        ("a,x,March 2026", "time 'March 2026' is not"),
        ("a,x,31/02/2026", "time '31/02/2026' is not"),
        ("a,x,1 Mar 2026 10:00 CST", "is not"),
        (f"a,{'x' * 300},", "longer than 256"),
    ],
)
def test_a_bad_row_is_named_by_its_line_and_spares_the_others(write, cells, cause):
    with pytest.warns(UserWarning, match=f"1 rejected and left out: line 3: .*{cause}"):
        assert len(read_events(write(f"user,item,time\nb,y,\n{cells}\nc,z,\n"))) == 2


@pytest.mark.parametrize(
    ("content", "options", "note"),
    [
        ("user,item,when\na,x,1\n", {}, "not read: 'when'"),
        ("date,user,item,timestamp\n1,a,x,2\n", {}, "not read: 'date'"),
        (",user,item\n0,a,x\n", {}, "not read: column 1"),
        ('{"user": "a", "item": "x", "when": 1}', {}, "not read: 'when'"),
        ("user,item,time\na,x\n", {}, r"too few cells \(first: line 2\)"),
        ("user,item\na,x\n,y\n\\N,z\n", {}, "left out 2 rows with no user in 'user'"),
        ("user;item;n\na;x;1,5\nb;x;-2\nc;x;\n", {"where": "n > 0"}, "left out 2 rows that fail n > 0"),
        ("user,item,date\na,x,25/3/2026\nb,x,2/2/2026\n", {"where": "date>=2026-03-25"}, "left out 1 row"),
        ("user,item\na,x\na,007\nb,x\n", {"where": ["item!=007", "user=a"]}, "left out 1 row"),
        (
            '{"user":"a","item":"x"}\n{"user":"b","item":"x","on":{"test":true}}',
            {"where": "on.test!=true"},
            "left out 1 row",
        ),
    ],
)
def test_nothing_is_lost_in_silence(write, content, options, note):
    with pytest.warns(UserWarning, match=note):
        assert [(each["user"], each["item"]) for each in read_events(write(content), **options)] == [
            ("a", "x")
        ]


@pytest.mark.parametrize("content", ["", "user,item\n", "[]"])
def test_an_empty_file_is_reported(write, content):
    with pytest.warns(UserWarning, match="holds no events"):
        assert read_events(write(content)) == []


ITEMS = [
    {
        "item": "1",
        "title": "1984",
        "categories": ["a", "b"],
        "available": False,
        "price": 1234.5,
        "code": "007",
        "expires": "2026-03-25T00:00:00Z",
    },
    {
        "item": "02",
        "title": 'Say "hi"; or, not',
        "available": True,
        "price": 3,
        "code": "12345678901234567890",
    },
]
ITEM_ROWS = [
    ["item", "title", "categories", "available", "price", "code", "expires"],
    ["1", "1984", "a|b", "false", "1234.5", "007", "2026-03-25"],
    ["02", ITEMS[1]["title"], "", "true", "3", "12345678901234567890", ""],
]


def items_table(delimiter=",", **changes):
    rows = [
        [changes.get(name, [cell] * 3)[line] for name, cell in zip(ITEM_ROWS[0], row, strict=True)]
        for line, row in enumerate(ITEM_ROWS)
    ]
    csv.writer(file := io.StringIO(), delimiter=delimiter).writerows(rows)
    return file.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        items_table(),
        "\ufeffItem\n\n"
        + items_table("\t", item=["Product ID", "1.0", "02"], title=["TITLE", " 1984 ", ITEMS[1]["title"]]),
        items_table(";", price=["Price", "1.234,50 €", "3,00 €"], expires=["Expires", "25.03.2026", "N/A"]),
        items_table(price=["price", "$1,234.50", "$3"], available=["available", "No", "Y"]),
        items_table(price=["price", "1.2345E+03", "+3"], categories=["Genres", "['a', 'b']", ""]),
        json.dumps(ITEMS).replace('"item"', '"id"'),
        parquet(pl.DataFrame(ITEMS)),
        workbook(
            Items=[
                ITEM_ROWS[0],
                [1, 1984, "a | b", False, 1234.5, "007", datetime(2026, 3, 25)],
                ITEM_ROWS[2],
            ]
        ),
    ],
    ids=range(8),
)
def test_ordinary_variants_give_the_same_items(write, content):
    assert read_items(write(content)) == ITEMS


def test_a_price_that_could_be_read_two_ways_is_refused(write):
    with pytest.raises(FreshrecError, match="'1,234' in 'price' may have decimals or thousands"):
        read_items(write('item,price\na,"1,234"\nb,5\n'))
    assert read_items(write('item,price,weight\na,"1,234",0.5\n'))[0]["price"] == 1234


def test_users_keep_every_column(write):
    assert read_users(write("id,Country,age\n01,NA,30\n2,NA,NA\n")) == [
        {"user": "01", "country": "NA", "age": 30},
        {"user": "2", "country": "NA"},
    ]


def test_published_files_load_with_a_map_at_most(data_dir):
    folder = data_dir / "as-published"
    for name in ("u.data", "ratings.dat"):
        events = read_events(folder / name, map="user,item,rating,time")
        assert len(events) == 100_000 and all(len(event) == 4 for event in events)
    movies = read_items(folder / "movies.dat", map="item=1,title=2,categories=3")
    assert {event["item"] for event in events} == {movie["item"] for movie in movies} > {"0104257"}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        raw = read_events(
            folder / "online_retail.csv.gz",
            map="user=CustomerID,item=StockCode,type=purchase",
            where="Quantity>0",
        )
    assert any("left out 135,080 rows with no user in 'CustomerID'" in str(each.message) for each in caught)
    cleaned = read_events(data_dir / "online-retail" / "events.csv.gz")
    assert set(map(str, cleaned)) <= set(map(str, raw))
