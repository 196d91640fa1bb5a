"""What a loss of one score a row gives for each row."""

from typing import NamedTuple

from pipeline.support.arrays import Array


class Terms(NamedTuple):
    """The row's loss is `loss + log(1 + odds)`, with odds from 0 to 1. Given apart, many rows share one logarithm."""

    loss: Array
    slope: Array  # of the row's loss, in its score
    odds: Array | float
