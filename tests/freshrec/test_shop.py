import json
import re
import threading
from collections import Counter
from itertools import pairwise

import httpx
import pytest

from freshrec.clients.blocking import Client
from freshrec.demo import run_demo, show
from freshrec.demo.shop import Shop
from freshrec.demo.traffic import DAY, HISTORY_TREND_SECONDS, Traffic

NOW = 1_800_000_000.0


@pytest.fixture(scope="module")
def shop():
    return Shop()


@pytest.fixture(scope="module")
def history(shop):
    return Traffic(shop).history(NOW)


def test_the_seed_decides_everything():
    first, again, other = (Traffic(Shop(seed), seed).history(NOW, events=200) for seed in (1, 1, 2))
    assert first == again != other


def test_history_is_two_weeks_of_known_shoppers_and_products(shop, history):
    times = [event["time"] for event in history]
    assert times == sorted(times)
    assert NOW - 15 * DAY < times[0] < NOW - 13 * DAY < times[-1] < NOW
    assert len(shop.by_id) == len(shop.products) > 200
    assert {event["item"] for event in history} <= set(shop.by_id)
    assert {event["user"] for event in history} <= {shopper.id for shopper in shop.shoppers}


def test_shoppers_view_then_cart_then_buy(history):
    seen = set()
    for event in history:
        if before := {"cart": "view", "purchase": "cart"}.get(event["type"]):
            assert (event["user"], event["item"], before) in seen
        seen.add((event["user"], event["item"], event["type"]))
    assert {kind for _, _, kind in seen} == {"view", "cart", "purchase"}


def test_tastes_and_kits_shape_what_is_viewed(shop, history):
    tastes = {shopper.id: shopper.tastes for shopper in shop.shoppers}
    views = sorted((event for event in history if event["type"] == "view"), key=lambda event: event["user"])
    products = [shop.by_id[event["item"]] for event in views]
    liked = sum(p.department in tastes[event["user"]] for p, event in zip(products, views, strict=True))
    assert liked > 0.7 * len(views)
    assert sum(b in shop.complements(a) for a, b in pairwise(products)) > 0.4 * len(views)


def test_trends_come_and_go(shop, history):
    craze = Traffic(shop).craze(-3).id
    periods = Counter((e["time"] - NOW) // HISTORY_TREND_SECONDS for e in history if e["item"] == craze)
    assert periods[-3] > 2 * max(periods[-5], periods[-1])


def test_the_demo_loads_narrates_rides_out_failures_and_stops(monkeypatch, capsys, shop):
    stop, calls, stored, last_item = threading.Event(), Counter(), Counter(), {}

    def handle(request):
        path = request.url.path.removeprefix("/v1/")
        calls[path] += 1
        if calls.total() > 60:
            stop.set()
        if (path, calls[path]) in {("users", 1), ("events", 8)}:
            return httpx.Response(503, json={"detail": f"No {path} just now."})
        if path == "status":
            return httpx.Response(200, json={"published": True})
        if path == "recommendations":
            viewed = last_item.get(json.loads(request.content)["user"])
            products = shop.complements(shop.by_id[viewed]) if viewed else shop.products[:3]
            source = "related" if viewed else "trending"
            return httpx.Response(
                200, json={"items": [{"item": p.id, "score": 1, "source": source} for p in products]}
            )
        records = [json.loads(line) for line in request.content.splitlines()]
        stored[path] += len(records)
        if path == "events":
            last_item.update((record["user"], record["item"]) for record in records)
        return httpx.Response(202, json={"accepted": len(records), "receipt": "r"})

    monkeypatch.setattr(
        show, "Client", lambda url, **options: Client(url, **options, transport=httpx.MockTransport(handle))
    )
    monkeypatch.setattr(show, "VIGNETTE_SECONDS", 0)
    monkeypatch.setattr(show, "RETRY_SECONDS", 0)
    monkeypatch.setattr(show, "TICK_SECONDS", 0.05)
    run_demo("http://127.0.0.1:8080", stop)

    out = capsys.readouterr().out
    assert stored["users"] == len(shop.shoppers)
    assert stored["events"] > 30_000
    for expected in ("simulated", "No users just now.", "No events just now.", "A new visitor views"):
        assert expected in out
    assert re.search(r"recommendations\?user=([\w-]+)", out)[1] in last_item
    assert re.search(r"similar\?item=([\w-]+)", out)[1] in shop.by_id
    viewed, pick = re.findall(r"\) views the (.+)\.\n +\d+ ms later, their top picks are: ([^,]+)", out)[-1]
    by_title = {product.title: product for product in shop.products}
    assert by_title[pick] in shop.complements(by_title[viewed])
