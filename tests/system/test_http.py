"""The whole product through HTTP. The tests share it, so each uses ids of its own."""

import threading

import httpx
import pytest

from freshrec import Client
from tests.support import WORKED_CASE, events_of, names, patterned_events, scores
from tests.system.conftest import eventually, freshrec


@pytest.fixture
def client(product):
    with Client(product.url) as client:
        yield client


@pytest.fixture
def http(product):
    with httpx.Client(base_url=product.url, trust_env=False, timeout=30) as http:
        yield http


def baskets(prefix, *contents):
    return [{"user": f"{prefix}{k}", "item": item} for k, items in enumerate(contents) for item in items]


def test_the_worked_case(client, http):
    receipt = client.send(events_of(WORKED_CASE))
    expected = {"4": 0.4, "0": 0.2, "1": 0.2, "3": 0.2}
    assert scores(client.similar(2, "probability", after=receipt)) == expected
    client.wait(receipt)
    body = http.get("/v1/similar?item=2&by=probability").json()
    assert {entry["item"]: entry["score"] for entry in body["items"]} == expected
    assert set(body) == {"items", "request", "model", "as_of", "cursor"}


def test_two_new_items_are_neighbours_on_the_next_call(client):
    receipt = client.send(baskets("n", *[["new-a", "new-b"]] * 3, ["new-a"]))
    assert names(client.similar("new-a", after=receipt)) == ["new-b"]
    assert names(client.similar("new-b", after=receipt)) == ["new-a"]
    assert names(client.recommend("n3", n=1, after=receipt)) == ["new-b"]


def test_a_published_list_becomes_what_a_worker_computes(client):
    receipt = client.send(baskets("p", "abc", "bcd", "cde", "ab"))
    for call in (client.recommend, client.candidates):
        for options in ({}, {"repeats": True}, {"details": True, "n": 3}):
            exact = call("p3", after=receipt, **options)
            eventually(lambda: call("p3", **options) == exact)  # noqa: B023
    assert "related" in client.candidates("p3")[0].sources


def test_baskets_and_unknown_users(client):
    client.wait(client.send(baskets("b", *[["tea", "milk"], ["bike", "lock"]] * 2)))
    assert names(client.recommend(items=["tea", "bike"], n=2)) == ["lock", "milk"]
    assert names(client.recommend("b0", items=["bike"], n=1)) == ["lock"]
    assert {entry.source for entry in client.recommend("stranger")} == {"trending"}
    assert client.similar("unheard of") == []


def test_an_unavailable_item_leaves_every_list_and_comes_back(client):
    client.send_items([{"item": item, "categories": ["hats"]} for item in ("cap", "fez")])
    client.send_users({"user": "h0", "country": "MA"})
    client.wait(client.send(baskets("h", ["cap", "fez"], ["cap"])))

    def listed():
        lists = [client.recommend("h1"), client.similar("cap"), client.recommend(items=["cap"])]
        lists += [client.trending(category="hats"), client.trending("MA"), client.candidates("h1")]
        return {"fez" in names(each) for each in lists}

    for change, shown in [
        ({}, True),
        ({"available": False}, False),
        ({"available": True}, True),
        ({"expires": 1}, False),
    ]:
        client.wait(client.send_items({"item": "fez"} | change))
        assert listed() == {shown}


def test_a_worker_fills_what_the_published_list_cannot(client):
    client.send(baskets("f", [f"many-{k}" for k in range(400)], ["many-0"]))
    client.wait(client.send_items({"item": "many-399", "categories": "last"}))
    assert len(client.similar("many-0", n=300)) == len(client.recommend("f1", n=300)) == 300
    assert names(client.recommend("f1", category="last")) == ["many-399"]


def test_any_id_comes_back_as_it_was_sent(client, http):
    ids = ["a/b c", "{x}:y", "ü😀", "007", "null", "?q=1&r#s", "=1+1", "line\nbreak", "%41", "\x00"]
    client.wait(client.send([{"user": "odd+user&", "item": item} for item in ids]))
    for item in ids:
        found = http.get("/v1/similar", params={"item": item, "n": 20}).json()["items"]
        assert {entry["item"] for entry in found} == set(ids) - {item}
    assert [event["item"] for event in client.user("odd+user&")["events"]] == ids


def test_a_bad_record_is_set_aside_and_an_unknown_type_is_reported(client, http):
    before = client.status()
    lines = b'{"user":"m","item":1}\n{"user":\n\n{"user":"m"}\n{"user":"m","item":2,"type":"Poke"}'
    response = http.post("/v1/events", content=lines)
    reply = response.json()
    assert (response.status_code, reply["accepted"]) == (202, 2)
    assert [each["index"] for each in reply["rejected"]] == [1, 2]
    assert "'poke'" in reply["warnings"][0]
    client.wait(reply["receipt"])
    status = client.status()
    assert (status["events"] - before["events"], status["rejected"] - before["rejected"]) == (2, 2)
    assert (status["unknown_types"], status["last_rejects"][0]["reason"]) == ({"poke": 1}, "item is missing")
    assert http.post("/v1/events", json=[{"user": "m"}]).status_code == 422


@pytest.mark.parametrize(
    ("target", "status", "cause"),
    [
        ("/v1/recommendations", 400, "give a user"),
        ("/v1/recommendations?user=a&n=0", 400, "`n`"),
        ("/v1/recommendations?user=a&catgory=b", 400, "'catgory'"),
        ("/v1/recommendations?user=%ff", 400, "UTF-8"),
        ("/v1/similar?item=a&by=magic", 400, "by must be one of"),
        ("/v1/trending?after=yesterday", 400, "receipt"),
        ("/v1/trending?after=abc-1", 400, "another deployment"),
        ("/v1/trending?after=JOURNAL-999999&timeout=0.1", 504, "0.1 s"),
        ("/v1/users?user=nobody", 404, "nobody"),
        ("/v1/train", 405, "POST"),
        ("/v2", 404, "no such path"),
    ],
)
def test_an_error_names_its_cause(client, http, target, status, cause):
    response = http.get(target.replace("JOURNAL", client.status()["journal"]))
    assert (response.status_code, response.headers["content-type"]) == (status, "application/problem+json")
    assert cause in response.json()["detail"]


def test_too_much_at_once_is_refused(http):
    assert http.post("/v1/events", content=b" " * (9 << 20)).status_code == 413
    assert http.post("/v1/events", json=[1] * 50_001).status_code == 413


def test_a_web_page_cannot_use_the_service(http):
    assert (
        http.post("/v1/events", content="{}", headers={"origin": "https://shop.example"}).status_code == 403
    )
    assert http.get("/v1/status", headers={"host": "rebound.example"}).status_code == 403


def test_workers_switch_to_a_new_model_without_a_gap(client, product):
    latest = [event | {"time": None} for event in patterned_events(3000)]  # so that the gate judges on these
    client.wait(client.send(baskets("t", "uvw", "vwx", "u") + latest))
    sizes, done = [], threading.Event()

    def keep_asking():
        while not done.wait(0.005) and len(sizes) < 20_000:
            sizes.append(len(client.recommend("t2", n=2)))

    asking = threading.Thread(target=keep_asking)
    asking.start()
    result = freshrec("train", "--url", product.url)
    model = product.settle()["model"]
    done.set()
    asking.join()
    assert result.returncode == 0 and model in result.stdout
    assert client.recommend("t2").model == model
    assert set(sizes) == {2}


def test_one_page_has_the_metrics_of_every_role(http, product):
    events, page = product.settle()["events"], http.get("/metrics").text
    assert f"freshrec_events {events}.0" in page
    assert 'freshrec_training_runs_total{outcome="failed"} 0.0' in page
    assert 'freshrec_http_request_seconds_count{path="/v1/similar"}' in page
