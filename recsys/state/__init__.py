"""Exact state: a pure function of the journal, held in packed arrays."""
