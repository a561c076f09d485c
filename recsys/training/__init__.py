"""Trainers. Each turns state into plain arrays."""
