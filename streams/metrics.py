"""The metrics of the worker and the trainer."""

from typing import Any

from prometheus_client import Counter, Gauge, Histogram


def _counter(name: str, meaning: str, label: str, values: tuple[str, ...]) -> dict[str, Counter]:
    counter = Counter(name, meaning, [label])
    return {value: counter.labels(value) for value in values}


def _gauge(name: str, meaning: str, labels: tuple[str, ...] = ()) -> Gauge:
    return Gauge(name, meaning, labels, multiprocess_mode="mostrecent")


RECORDS = _counter(
    "freshrec_records_total",
    "Records that a worker applied from the journal.",
    "outcome",
    ("counted", "retry", "rejected", "skipped", "catalog"),
)
PUBLISHED = _counter(
    "freshrec_lists_published_total", "Lists written to the store.", "kind", ("user", "item", "trending")
)
TRAINING_RUNS = _counter(
    "freshrec_training_runs_total", "Training runs.", "outcome", ("promoted", "worse", "failed")
)
MESSAGES = Counter("freshrec_kafka_messages_total", "Kafka messages journaled.")
EVENTS = _gauge("freshrec_events", "Interactions held.")
UNKNOWN_TYPE_EVENTS = _gauge("freshrec_unknown_type_events", "Interactions held whose type has no weight.")
EXPIRED = _gauge("freshrec_expired_events", "Interactions that retention has dropped.")
USERS = _gauge("freshrec_users", "Users known.")
ITEMS = _gauge("freshrec_items", "Items known.")
UNPUBLISHED = _gauge("freshrec_unpublished_lists", "Lists that events touched and that wait to be published.")
TRAINING_SECONDS = _gauge("freshrec_training_seconds", "How long the latest training run took.")
QUESTION_SECONDS = Histogram("freshrec_question_seconds", "Time that a worker took to compute an answer.")

_ARM = ("placement", "variant")  # both come from the settings
_EXPERIMENT_COUNTS = {
    "users": _gauge("freshrec_experiment_users", "Users who were served a variant.", _ARM),
    "lists": _gauge("freshrec_experiment_lists", "Lists of a variant that were served.", _ARM),
}
_EXPERIMENT_RATES = {
    "click_through": _gauge(
        "freshrec_experiment_click_through", "The share of lists that led to a choice.", (*_ARM, "bound")
    ),
    "conversion": _gauge(
        "freshrec_experiment_conversion", "The share of users who bought from a list.", (*_ARM, "bound")
    ),
}


def show_experiments(report: dict[str, Any]) -> None:
    for placement, experiment in report.items():
        for variant, figures in experiment["variants"].items():
            for name, gauge in _EXPERIMENT_COUNTS.items():
                gauge.labels(placement, variant).set(figures[name])
            for name, gauge in _EXPERIMENT_RATES.items():
                values = figures[name]["rate"], *figures[name]["interval"]
                for bound, value in zip(("estimate", "low", "high"), values, strict=True):
                    gauge.labels(placement, variant, bound).set(value)
