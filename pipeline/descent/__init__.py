"""Starts, the batched loop, stop rules and verdicts, on NumPy arrays alone."""

NUMERICS_VERSION = 4  # raise it with any change that alters the bits of a result
