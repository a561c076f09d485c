"""Keeps the store as current as the engine."""
