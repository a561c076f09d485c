"""Published lists and messages between processes, in Redis or in SQLite."""
