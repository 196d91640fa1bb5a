"""What a loss of one score a row gives for each row."""

from typing import NamedTuple

import numpy as np

from pipeline.support.arrays import Array


class Terms(NamedTuple):
    """The row's loss is `loss + log(1 + odds)`, with odds from 0 to 1. Given apart, many rows share one logarithm."""

    loss: Array
    slope: Array  # of the row's loss, in its score
    odds: Array | float

    @property
    def losses(self) -> Array:
        return self.loss + np.log1p(self.odds) if np.ndim(self.odds) else self.loss
