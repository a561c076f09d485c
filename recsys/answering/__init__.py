"""Exact answers to list calls, from everything that the engine has applied."""
