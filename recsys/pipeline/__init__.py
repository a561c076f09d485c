"""Retrieval, then ranking."""
