"""The one ordered log that all state follows from, in Kafka or in SQLite."""
