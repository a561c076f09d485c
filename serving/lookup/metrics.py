"""The lookup service's metrics."""

from prometheus_client import Counter

from serving.meters import counters, gauge

LISTS = counters(
    "freshrec_lists_served_total",
    "Lists served. `trending` stood in for an unknown user's.",
    via=("published", "trending", "worker"),
)
FALLBACKS = Counter("freshrec_lookup_fallbacks_total", "Plain calls that a worker had to compute.")
# Measured here, so that they go on growing when no worker runs.
SOURCE_LAG = gauge("freshrec_source_lag_messages", "Kafka messages that are not yet journaled.")
JOURNAL_LAG = gauge("freshrec_journal_lag_appends", "Journal appends whose lists are not all published.")
WORKERS = gauge("freshrec_workers", "Workers that have published in the last ten seconds.")
_REACHABLE = gauge("freshrec_reachable", "1 while this process can reach it.", "service")
REACHABLE = {service: _REACHABLE.labels(service) for service in ("journal", "store")}
