"""Randomness, compiled kernels, closed forms, and the sparse network."""
