"""Models, optimizers, the batched loop and the verdict, on NumPy arrays alone."""

# Part of every job id. Raise it with any change that alters the bits of a result.
NUMERICS_VERSION = 1
