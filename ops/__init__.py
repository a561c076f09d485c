"""Runs Kafka, Redis and freshrec on loopback without Docker, for the tests, benchmarks and `make stack`."""
