"""The worker's metrics."""

from typing import Any

from prometheus_client import Counter, Histogram

from recsys.records.types import FAMILIES
from serving.layout import SECONDS_BUCKETS
from serving.meters import counters, gauge

RECORDS = counters(
    "freshrec_records_total",
    "Records applied from the journal.",
    outcome=("counted", "retry", "rejected", "skipped", "catalog"),
)
BY_TYPE = counters("freshrec_events_by_type_total", "Events counted.", type=(*FAMILIES, "other"))
PUBLISHED = counters(
    "freshrec_lists_published_total", "Lists written to the store.", kind=("user", "item", "trending")
)
JUDGED = counters(
    "freshrec_judged_events_total", "First choices, by whether the top 10 had them.", outcome=("hit", "miss")
)
MESSAGES = Counter("freshrec_kafka_messages_total", "Kafka messages journaled.")
FRESHNESS = Histogram(
    "freshrec_freshness_seconds", "From an event until its user's list is written.", buckets=SECONDS_BUCKETS
)
QUESTION_SECONDS = Histogram(
    "freshrec_question_seconds", "Time taken to compute an answer.", buckets=SECONDS_BUCKETS
)
EVENTS = gauge("freshrec_events", "Interactions held.")
UNKNOWN_TYPE_EVENTS = gauge("freshrec_unknown_type_events", "Interactions held whose type has no weight.")
EXPIRED = gauge("freshrec_expired_events", "Interactions that retention has dropped.")
USERS = gauge("freshrec_users", "Users known.")
ITEMS = gauge("freshrec_items", "Items known.")
PAIRS = gauge("freshrec_graph_pairs", "Pairs of user and item that enter the counts.")
UNPUBLISHED = gauge("freshrec_unpublished_lists", "Lists that events touched and that wait to be published.")
COVERAGE = gauge("freshrec_catalog_coverage", "The share of available items that are in some top 10.")
BEST_SELLERS = gauge(
    "freshrec_best_seller_share", "The share of top-10 places that the top 1% of items fill."
)
MODEL_TRAINED = gauge("freshrec_model_trained_timestamp_seconds", "When the active model was trained, or 0.")

_ARM = ("placement", "variant")  # both come from the settings
_EXPERIMENT_COUNTS = {
    "users": gauge("freshrec_experiment_users", "Users who were served a variant.", *_ARM),
    "lists": gauge("freshrec_experiment_lists", "Lists of a variant that were served.", *_ARM),
}
_EXPERIMENT_RATES = {
    "click_through": gauge(
        "freshrec_experiment_click_through", "The share of lists that led to a choice.", *_ARM, "bound"
    ),
    "conversion": gauge(
        "freshrec_experiment_conversion", "The share of users who bought from a list.", *_ARM, "bound"
    ),
}


def show_experiments(report: dict[str, Any]) -> None:
    for placement, experiment in report.items():
        for variant, figures in experiment["variants"].items():
            for name, metric in _EXPERIMENT_COUNTS.items():
                metric.labels(placement, variant).set(figures[name])
            for name, metric in _EXPERIMENT_RATES.items():
                values = figures[name]["rate"], *figures[name]["interval"]
                for bound, value in zip(("estimate", "low", "high"), values, strict=True):
                    metric.labels(placement, variant, bound).set(value)
