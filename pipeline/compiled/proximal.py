"""The proximal step of l1 and bounds. It is plain arithmetic, and needs no Numba."""

from typing import Any

import numpy as np


def proximal(theta: Any, cut: Any, lower: Any, upper: Any) -> Any:
    """Each entry moved by `cut` towards zero, but not past it, and then into its bounds. `cut` is the rate times l1."""
    shrunk = theta - np.clip(theta, -cut, cut)
    return np.clip(shrunk, lower, upper)
