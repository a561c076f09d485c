"""The metrics of the worker and the trainer."""

from prometheus_client import Counter, Gauge, Histogram


def _counter(name: str, meaning: str, label: str, values: tuple[str, ...]) -> dict[str, Counter]:
    counter = Counter(name, meaning, [label])
    return {value: counter.labels(value) for value in values}


def _gauge(name: str, meaning: str) -> Gauge:
    return Gauge(name, meaning, multiprocess_mode="mostrecent")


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
