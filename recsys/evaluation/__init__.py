"""Offline evaluation: a protocol splits a log, a run puts its questions to systems, metrics score them."""
