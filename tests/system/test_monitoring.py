"""A real Prometheus against the running product."""

import json
import math
import re
from pathlib import Path

import httpx
from confluent_kafka import Producer
from prometheus_client.parser import text_string_to_metric_families

from freshrec import Client
from ops.dashboards import FOLDER
from ops.product import Product
from ops.services import Prometheus
from tests.support import patterned_events
from tests.system.conftest import MANUAL, deployment, eventually

SETTINGS = {
    "FRESHREC_ENGINE__MODEL": "als",
    "FRESHREC_PLACEMENTS": '{"home": {"variants": {"a": {}, "b": {}}}}',
}
ALERTS = Path(__file__).parents[2] / "ops" / "prometheus" / "alerts.yml"


def samples(product):
    page = httpx.get(f"{product.url}/metrics", trust_env=False).text
    return {
        (each.name, *each.labels.values()): each.value
        for family in text_string_to_metric_families(page)
        for each in family.samples
    }


def test_every_dashboard_query_and_every_metric_of_an_alert_has_data(request, kafka, promtool, tmp_path):
    options, producer = (
        deployment(request, "services", tmp_path),
        Producer({"bootstrap.servers": kafka.address}),
    )
    panels = [panel for path in FOLDER.iterdir() for panel in json.loads(path.read_text())["panels"]]
    queries = {
        target["expr"].replace("$__rate_interval", "1m") for panel in panels for target in panel["targets"]
    }
    queries |= set(re.findall(r"(?:freshrec_\w+|\bup)(?:\{.*?\})?(?![a-z])", ALERTS.read_text()))
    with (
        Product(*options, env=MANUAL | SETTINGS) as product,
        Prometheus(tmp_path / "prometheus", product.address, seconds=1) as prometheus,
    ):
        client, events = Client(product.url), iter(patterned_events(50_000, seed=1))
        client.send(patterned_events(500))
        client.train()

        def is_empty(query):
            found = httpx.get(
                f"{prometheus.url}/api/v1/query", params={"query": query}, trust_env=False
            ).json()
            return not any(math.isfinite(float(each["value"][1])) for each in found["data"]["result"])

        def all_have_data():
            event = next(events)
            producer.produce(f"{options[3]}.events", json.dumps(event))
            client.recommend(event["user"], placement="home")
            client.explain(event["user"], "p1")
            queries.intersection_update(list(filter(is_empty, queries)))
            return not queries

        assert len(queries) > 40
        try:
            eventually(all_have_data)
        finally:
            assert not queries
        groups = httpx.get(f"{prometheus.url}/api/v1/rules", trust_env=False).json()["data"]["groups"]
        assert len(groups[0]["rules"]) == 7 and all(rule["state"] != "firing" for rule in groups[0]["rules"])


def test_live_quality_counts_first_choices_against_the_list_just_before(tmp_path):
    with Product("--data", tmp_path, env=MANUAL | {"FRESHREC_LOG_FORMAT": "json"}) as product:
        assert {
            ("freshrec_events",),
            ("freshrec_catalog_coverage",),
            ("freshrec_freshness_seconds_count",),
        } <= samples(product).keys()
        client = Client(product.url)
        client.wait(client.send([*patterned_events(500), {"user": "me", "item": "p14"}]))
        before, top = samples(product), client.recommend("me")[0].item
        for item, kind in (
            (top, "impression"),
            (top, "click"),
            (top, "buy"),
            ("unheard of", "wave"),
            ("other", "view"),
        ):
            client.wait(client.write("events", [{"user": "me", "item": item, "type": kind}]))
        after = samples(product)
        grown = {
            key[1]: after[key] - before[key]
            for key in after
            if key[0] in ("freshrec_judged_events_total", "freshrec_events_by_type_total")
            and after[key] > before[key]
        }
        assert grown == {
            "hit": 1,
            "miss": 1,
            "impression": 1,
            "click": 1,
            "purchase": 1,
            "other": 1,
            "view": 1,
        }
        assert after["freshrec_freshness_seconds_count",] - before["freshrec_freshness_seconds_count",] == 5
        assert json.loads(product.log().splitlines()[-1])["message"].startswith("freshrec is serving at")
