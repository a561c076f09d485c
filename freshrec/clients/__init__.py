"""Clients of a running service. They import neither NumPy nor Numba."""
