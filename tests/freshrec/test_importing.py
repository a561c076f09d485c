import json

import httpx
import pytest

from freshrec import importing
from freshrec.clients.blocking import Client
from freshrec.clients.results import ServiceError
from freshrec.importing import import_files
from recsys.errors import FreshrecError


class Service:
    """Rejects the item `bad` and broken JSON, and publishes on the third time of asking."""

    def __init__(self):
        self.writes, self.awaited = [], []
        self.workers, self.capacity, self.reason, self.warnings = 1, 100, "bad item", []
        self.client = Client(retries=0, transport=httpx.MockTransport(self.handle))

    def handle(self, request):
        if request.method == "GET":
            self.awaited += request.url.params.get_list("after")
            published = self.workers > 0 and len(self.awaited) >= 3
            return httpx.Response(200, json={"workers": self.workers, "published": published})
        if len(self.writes) == self.capacity:
            return httpx.Response(503, json={"detail": "The journal is away."})
        lines = request.content.splitlines()
        bad = [i for i, line in enumerate(lines) if b'"bad"' in line or not line.endswith(b"}")]
        self.writes.append((request.url.path, [json.loads(x) for i, x in enumerate(lines) if i not in bad]))
        reply = {
            "accepted": len(lines) - len(bad),
            "rejected": [{"index": index, "reason": self.reason} for index in bad],
            "receipt": f"r{len(self.writes)}",
            "warnings": self.warnings,
        }
        return httpx.Response(202 if reply["accepted"] else 422, json=reply)


@pytest.fixture
def service(monkeypatch):
    monkeypatch.setattr(importing, "POLL_SECONDS", 0)
    return Service()


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


def test_the_catalogue_goes_first_then_events_in_order(service, write, capsys):
    events = [write("a.csv", "user,item\nu,1\nu,2\nu,3\n"), write("b.jsonl", '{"user": "u", "item": "4"}')]
    assert import_files(service.client, events, write("i.csv", "item\n1\n"), write("u.csv", "user\nu\n"))
    assert [path for path, _ in service.writes] == ["/v1/items", "/v1/users"] + ["/v1/events"] * 2
    assert [event["item"] for _, batch in service.writes[2:] for event in batch] == ["1", "2", "3", "4"]
    assert service.awaited == ["r4"] * 3
    assert "a.csv: 3 events accepted, 0 rejected" in capsys.readouterr().out


def test_rejects_are_listed_by_file_and_line(service, write, capsys):
    table = write("a.csv", "user,item\nu,1,extra\n\nu,bad\nu,2\n")
    lines = write("b.jsonl", '{"user": "u", "item": "1"}\n\n{"item":\n')
    assert not import_files(service.client, [table, lines], None, None)
    out = capsys.readouterr().out
    for expected in (
        "1 events accepted, 2 rejected",
        "a.csv line 2: has 3",
        "a.csv line 4: bad",
        "jsonl line 3",
    ):
        assert expected in out


def test_only_the_first_rejects_are_listed(service, write, capsys):
    import_files(service.client, [write("a.csv", "user,item\n" + "u,bad\n" * 25)], None, None)
    out = capsys.readouterr().out
    assert out.count("bad item") == 10
    assert "and 15 more" in out


def test_a_files_text_is_printed_as_text(service, write, capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    service.reason, service.warnings = "[/bold]\x1b[2J", ["unknown type [red]"]
    import_files(service.client, [write("[b]a.csv", "user,item,when\nu,bad,\nu,1,\nu,2,\n")], None, None)
    out = capsys.readouterr().out
    assert "[b]a.csv line 2: [/bold]\\x1b[2J" in out
    assert "not read: 'when'" in out
    assert out.count("unknown type [red]") == 1


@pytest.mark.parametrize(
    "content",
    [None, b"who,what\n", b"user,item\n" + b"u,1\n" * 50_000 + b"u,\xe9\n"],
    ids=["absent", "header", "encoding"],
)
def test_nothing_is_sent_unless_every_file_is_readable(service, write, tmp_path, content):
    if content:
        (tmp_path / "second").write_bytes(content)
    with pytest.raises(FreshrecError, match=r"Cannot read .*second"):
        import_files(service.client, [write("a.csv", "user,item\nu,1\n"), tmp_path / "second"], None, None)
    assert service.writes == []


def test_a_failed_batch_stops_the_import_and_says_where(service, write):
    service.capacity = 6
    with pytest.raises(ServiceError, match=r"a\.csv line \d{6}, and can be run again: The journal is away"):
        import_files(service.client, [write("a.csv", "user,item\n" + "u,1\n" * 300_000)], None, None)


def test_the_wait_ends_when_no_worker_runs(service, write, monkeypatch):
    monkeypatch.setattr(importing, "NO_WORKER_SECONDS", 0)
    service.workers = 0
    with pytest.raises(FreshrecError, match="no worker"):
        import_files(service.client, [write("a.csv", "user,item\nu,1\n")], None, None)
