"""Calling users' array code safely."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pipeline.descent.rows import Array
from pipeline.support.errors import GdsweepError

TILE = 8


def checked(result: Any, shape: tuple[int, ...], caller: str) -> Array:
    array = np.asarray(result)
    if array.dtype.kind not in "fiub":
        raise GdsweepError(f"{caller} returned {type(result).__name__}, where numbers were expected.")
    if array.shape != shape:
        raise GdsweepError(f"{caller} returned shape {array.shape}, where {shape} was expected.")
    return array.astype(float)


def in_tiles(function: Callable[[Array], Array], theta: Array) -> Array:
    """Always pass the same number of runs, so that a matrix product gives each the same bits in any batch."""
    padded = theta[np.arange(-(-len(theta) // TILE) * TILE) % len(theta)]
    return np.concatenate([function(tile) for tile in padded.reshape(-1, TILE, theta.shape[1])])[: len(theta)]
