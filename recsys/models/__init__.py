"""Scorers. They read state and never change it."""
