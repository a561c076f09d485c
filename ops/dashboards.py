"""Grafana's dashboards. `python -m ops.dashboards` writes them to ops/grafana/dashboards."""

import json
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).parent / "grafana" / "dashboards"
Panel = tuple[str, str, dict[str, str]]  # a title, Grafana's name of its unit, and a query for each legend
_SOURCE = {"type": "prometheus", "uid": "prometheus"}
_LIST_CALLS = '{path=~"/v1/(recommendations|candidates|similar|trending|rank)"}'


def _rate(metric: str) -> str:
    return f"rate(freshrec_{metric}[$__rate_interval])"


def _quantiles(metric: str, selector: str = "") -> dict[str, str]:
    buckets = f"sum by (le) ({_rate(f'{metric}_bucket{selector}')})"
    return {
        name: f"histogram_quantile({share}, {buckets})" for name, share in (("median", 0.5), ("p99", 0.99))
    }


def _share(metric: str, selector: str) -> str:
    return f"sum({_rate(metric + selector)}) / sum({_rate(metric)})"


def _most(*names: str) -> dict[str, str]:
    return {name.replace("_", " "): f"max(freshrec_{name})" for name in names}


# Every worker applies every record and holds the whole graph, so those metrics take max and not sum.
DASHBOARDS: dict[str, list[Panel]] = {
    "pipeline": [
        ("Freshness, from an event to its list", "s", _quantiles("freshness_seconds")),
        ("Events by type", "ops", {"{{type}}": f"max by (type) ({_rate('events_by_type_total')})"}),
        ("Records by outcome", "ops", {"{{outcome}}": f"max by (outcome) ({_rate('records_total')})"}),
        ("Lag", "short", _most("source_lag_messages", "journal_lag_appends", "unpublished_lists")),
        ("Lists refreshed", "ops", {"{{kind}}": f"sum by (kind) ({_rate('lists_published_total')})"}),
        ("Each worker's messages", "ops", {"{{instance}}": _rate("kafka_messages_total")}),
        ("The graph", "short", _most("events", "graph_pairs", "users", "items", "expired_events")),
        ("Memory", "bytes", {"{{role}} {{instance}}": "freshrec_memory_bytes"}),
        ("Workers", "short", _most("workers")),
    ],
    "serving": [
        ("Calls", "reqps", {"{{path}}": f"sum by (path) ({_rate('http_request_seconds_count')}) > 0"}),
        ("Latency of list calls", "s", _quantiles("http_request_seconds", _LIST_CALLS)),
        ("Errors", "reqps", {"{{status}}": f"sum by (status) ({_rate('http_errors_total')})"}),
        (
            "Fallbacks",
            "percentunit",
            {via: _share("lists_served_total", f'{{via="{via}"}}') for via in ("trending", "worker")},
        ),
        ("A worker's time for a question", "s", _quantiles("question_seconds")),
        ("Reachable", "short", {"{{service}}": "min by (service) (freshrec_reachable)"}),
    ],
    "quality": [
        (
            "Choices that were in the top 10",
            "percentunit",
            {"hit rate": _share("judged_events_total", '{outcome="hit"}')},
        ),
        ("Variety", "percentunit", _most("catalog_coverage", "best_seller_share")),
        ("The model's age", "s", {"age": "time() - max(freshrec_model_trained_timestamp_seconds > 0)"}),
        (
            "Training runs in an hour",
            "short",
            {"{{outcome}}": "sum by (outcome) (increase(freshrec_training_runs_total[1h]))"},
        ),
        ("The latest training", "s", _most("training_seconds")),
        *(
            (
                title,
                "percentunit",
                {
                    "{{placement}} {{variant}} {{bound}}": "max without (instance) "
                    f"(freshrec_experiment_{name})"
                },
            )
            for title, name in (
                ("Click-through by variant", "click_through"),
                ("Conversion by variant", "conversion"),
            )
        ),
    ],
}


def dashboard(name: str) -> dict[str, Any]:
    panels = [
        {
            "id": place + 1,
            "type": "timeseries",
            "title": title,
            "datasource": _SOURCE,
            "gridPos": {"x": 8 * (place % 3), "y": 9 * (place // 3), "w": 8, "h": 9},
            "fieldConfig": {"defaults": {"unit": unit, "min": 0}, "overrides": []},
            "targets": [
                {"refId": chr(ord("A") + k), "expr": query, "legendFormat": legend}
                for k, (legend, query) in enumerate(queries.items())
            ],
        }
        for place, (title, unit, queries) in enumerate(DASHBOARDS[name])
    ]
    head = {
        "uid": f"freshrec-{name}",
        "title": f"freshrec: {name}",
        "tags": ["freshrec"],
        "schemaVersion": 39,
    }
    return head | {"refresh": "10s", "time": {"from": "now-1h", "to": "now"}, "panels": panels}


if __name__ == "__main__":
    for each in DASHBOARDS:
        (FOLDER / f"{each}.json").write_text(json.dumps(dashboard(each), indent=1) + "\n")
