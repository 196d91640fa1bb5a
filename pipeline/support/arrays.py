"""NumPy arrays, as every folder names them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.support.errors import GdsweepError

Array = NDArray[Any]
EINSUM_TERMS = 4096  # it is the faster, but cuts sums of over 8,192 terms at places that depend on the other rows


def dots(first: Array, second: Array) -> Array:
    """Dot products along the last axis. Under MKL, np.vecdot gives a row other bits at another place in memory."""
    if first.shape[-1] > EINSUM_TERMS:
        return np.add.reduce(first * second, axis=-1)
    return np.einsum("...i,...i->...", first, second)


def norms(vectors: Array) -> Array:
    """The length of each vector along the last axis."""
    return np.sqrt(dots(vectors, vectors))


def length(values: Array) -> float:
    """The length of all the values as one vector. It is NumPy's kind of float, by which dividing never raises."""
    return np.float64(norms(values.ravel()))


def checked_array(result: Any, shape: tuple[int, ...], caller: str) -> Array:
    """What a user's function returned, as floats of the expected shape."""
    array = np.asarray(result)
    if array.dtype.kind not in "fiub":
        raise GdsweepError(f"{caller} returned {type(result).__name__}, where numbers were expected.")
    if array.shape != shape:
        raise GdsweepError(f"{caller} returned shape {array.shape}, where {shape} was expected.")
    return array.astype(float)


def simd_extensions() -> list[str]:
    """The sets of vector instructions that NumPy finds in this processor, besides those that it always needs."""
    return list(np.show_config(mode="dicts")["SIMD Extensions"].get("found", []))
