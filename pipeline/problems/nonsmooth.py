"""The part of an objective that has no gradient: the l1 penalty and the bounds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pipeline.compiled.proximal import proximal
from pipeline.support.arrays import Array, dots


class Nonsmooth(NamedTuple):
    """Each member has an entry for each parameter, in the coordinates of the descent; for several runs, a row each."""

    l1: Array  # 0 for an intercept
    lower: Array  # infinite where there is no bound
    upper: Array
    safe_rate: Array  # of a step along that parameter alone

    @classmethod
    def stacked(cls, parts: Sequence["Nonsmooth"]) -> "Nonsmooth":
        return cls(*map(np.array, zip(*parts, strict=True)))

    def take(self, runs: Array) -> "Nonsmooth":
        return Nonsmooth(*(values[runs] for values in self))

    def value(self, theta: Array) -> Array:
        """The bounds add nothing, so that a method may look ahead to a point outside them."""
        return dots(self.l1, np.abs(theta))

    def proximal(self, theta: Array, lr: Array | float) -> Array:
        return proximal(theta, lr * self.l1, self.lower, self.upper)

    def slope(self, theta: Array, gradient: Array, lr: Array | None = None) -> Array:
        """The gradient mapping (theta - proximal(theta - lr gradient)) / lr, in a form that loses no digits.

        It is the whole objective's gradient away from zeros and bounds, and vanishes at the optimum and nowhere else.
        """
        lr = self.safe_rate if lr is None else lr
        unbounded = np.clip(theta / lr, gradient - self.l1, gradient + self.l1)
        return np.clip(unbounded, (theta - self.upper) / lr, (theta - self.lower) / lr)
