"""The trainer's metrics."""

from serving.meters import counters, gauge

RUNS = counters("freshrec_training_runs_total", "Training runs.", outcome=("promoted", "worse", "failed"))
SECONDS = gauge("freshrec_training_seconds", "How long the latest training run took.")
