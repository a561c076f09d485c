"""Reads the files that people already have: in two passes, so that nothing is guessed from a part of one."""
