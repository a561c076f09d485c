import gzip

import pytest

from freshrec.files import RecordFile, Unreadable, read_events, read_items, read_users
from recsys.errors import FreshrecError

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

EVENTS = [
    {"user": "17850", "item": "007", "type": "view", "time": "1772366400"},
    {"user": "NA", "item": "1.5"},
]
CSV = "user,item,type,time\n17850,007,view,1772366400\nNA,1.5,,\n"
JSON_LINES = '{"user":"17850","item":"007","type":"view","time":"1772366400"}\n\n{"user":"NA","item":"1.5"}'


@pytest.fixture
def write(tmp_path):
    def write(content):
        path = tmp_path / "file"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.mark.parametrize(
    "content",
    [
        CSV,
        gzip.compress(CSV.encode(), mtime=0),
        "\ufeff" + CSV.replace("\n", "\r\n"),
        CSV.replace("\n", "\r"),
        CSV.replace(",", " , "),
        "\n,,,\n" + CSV.replace("\n", "\n\n,,,\n  \n"),
        CSV.replace("17850", "17850.0"),
        CSV.replace("user,item,type,time", " User ID ,movieId,EVENT_TYPE,Timestamp"),
        CSV.replace("NA", "\ufeffuser,item,type,time\nNA"),
        JSON_LINES,
        gzip.compress(("\ufeff" + JSON_LINES.replace("\n", "\r\n")).encode(), mtime=0),
    ],
)
def test_ordinary_variants_give_the_same_events(write, content):
    assert read_events(write(content)) == EVENTS


def test_bad_rows_keep_their_line_and_spare_the_others(write):
    path = write('user,item\na,"two\nlines"\n\na,b,c\na,"x"y\nb,z\nc,"open\nd,w\n')
    entries = dict(RecordFile(path, "events"))
    assert [line for line, entry in entries.items() if isinstance(entry, Unreadable)] == [5, 6, 8]
    assert "up to line 9" in entries[8].reason
    with pytest.warns(UserWarning, match="3 unreadable.*line 5 has 3 cells"):
        assert read_events(path) == [{"user": "a", "item": "two\nlines"}, {"user": "b", "item": "z"}]


def test_bad_json_lines_are_reported(write):
    with pytest.warns(
        UserWarning, match="2 unreadable.*line 1 is not valid JSON.*line 3 is not a JSON object"
    ):
        assert read_events(write('{"user":\n\n7\n{"user": 1, "item": 2}')) == [{"user": 1, "item": 2}]


@pytest.mark.parametrize(
    ("content", "note"),
    [
        ("user,item,when\na,x,1\n", "not read: 'when'"),
        ("date,user,item,timestamp\n1,a,x,2\n", "not read: 'date'"),
        (",user,item\n0,a,x\n", "not read: column 1"),
        ('{"user": "a", "item": "x", "when": 1}', "not read: 'when'"),
        ("user,item,time\na,x\n", r"too few cells \(first: line 2\)"),
    ],
)
def test_nothing_is_lost_in_silence(write, content, note):
    with pytest.warns(UserWarning, match=note):
        assert [(event["user"], event["item"]) for event in read_events(write(content))] == [("a", "x")]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("who,item\na,x\n", "no user column; its columns are 'who', 'item'"),
        ("user;item\na;x\n", "with commas"),
        ("user,item,Item\na,x,y\n", "more than one column named 'item'"),
        ("user,item\na,café\n".encode("latin-1"), "not UTF-8"),
        (CSV.encode("utf-16-le"), "not UTF-8"),
        (gzip.compress(CSV.encode(), mtime=0)[:-9], "cut short"),
        ('[\n{"user": "a", "item": "x"}\n]', "JSON Lines"),
    ],
)
def test_an_unreadable_file_is_refused_with_its_cause(write, content, cause):
    with pytest.raises(FreshrecError, match=cause):
        read_events(write(content))


def test_item_attributes_get_their_types(write):
    path = write(
        "Item,Title,Categories,Available,Price,Code,Group\n"
        "1.0,1984,a | b|,No,4.50,007,12\n"
        "2,,,1,-3,12345678901234567890,\n"
        "3,,,maybe,,,\n"
    )
    with pytest.warns(UserWarning, match="line 4 has available 'maybe'"):
        first, second = read_items(path)
    text = {"item": "1", "title": "1984", "code": "007", "group": "12"}
    assert first == text | {"categories": ["a", "b"], "available": False, "price": 4.5}
    assert second == {"item": "2", "available": True, "price": -3, "code": "12345678901234567890"}


def test_users_keep_every_column(write):
    assert read_users(write("id,Country,age\n01,NA,30\n")) == [{"user": "01", "country": "NA", "age": 30}]


def test_progress_runs_through_the_files_bytes(write):
    file = RecordFile(write("user,item\n" + "someone,something\n" * 5000), "events")
    positions = [file.position for _ in file]
    assert positions == sorted(positions)
    assert positions[0] < positions[2500] < file.position == file.size


@pytest.mark.parametrize("price", ["$4.50", "4,5", "1,234.5", "1.2E+03"])
def test_a_number_that_stays_text_is_reported(write, price):
    with pytest.warns(UserWarning, match=r"price .* \(line 2\) is kept as text"):
        assert read_items(write(f'item,price\na,"{price}"\n')) == [{"item": "a", "price": price}]


@pytest.mark.parametrize("content", ["", "user,item\n"])
def test_an_empty_file_is_reported(write, content):
    with pytest.warns(UserWarning, match="holds no events"):
        assert read_events(write(content)) == []
