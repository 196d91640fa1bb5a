"""The penalty on the weights."""

from dataclasses import dataclass

import numpy as np

from pipeline.problems.nonsmooth import Nonsmooth
from pipeline.support.arrays import Array, dots


@dataclass(frozen=True)
class Penalty:
    """l2 / 2 times the sum of the squared weights, l1 times that of their sizes, and bounds. Intercepts are free."""

    l2: float = 0.0
    l1: float = 0.0
    lower: float = -np.inf  # in the data's units
    upper: float = np.inf

    def __bool__(self) -> bool:
        """Whether it has a smooth part. `of` is of that part alone."""
        return bool(self.l2)

    @property
    def is_bounded(self) -> bool:
        return self.lower > -np.inf or self.upper < np.inf

    @property
    def open_side(self) -> int | None:
        """The way in which weights can grow for ever at no cost: 1 for up, -1 for down, 0 for both, or None."""
        up, down = self.upper == np.inf, self.lower == -np.inf
        return int(up) - int(down) if (up or down) and not (self.l1 or self.l2) else None

    @property
    def allows_zero(self) -> bool:
        return self.lower <= 0 <= self.upper

    @property
    def is_smooth(self) -> bool:
        return not (self.l1 or self.is_bounded)

    def of(self, weights: Array) -> Array | float:
        return 0.5 * self.l2 * dots(weights, weights) if self else 0.0


@dataclass(frozen=True)
class Penalties:
    """The penalties of several runs."""

    ridge: Array | None  # (runs, parameters); None where no run has a penalty
    nonsmooth: Nonsmooth | None = None  # it adds to the loss, and not to the gradient

    @classmethod
    def of(cls, penalties: list[Penalty], is_weight: Array) -> "Penalties":
        return cls(np.outer([penalty.l2 for penalty in penalties], is_weight) if any(penalties) else None)

    def add(self, theta: Array, loss: Array, gradient: Array) -> None:
        """Adds the penalties to the loss and the gradient, in place."""
        if self.ridge is not None:
            pull = self.ridge * theta
            loss += 0.5 * dots(pull, theta)
            gradient += pull
        if self.nonsmooth:
            loss += self.nonsmooth.value(theta)

    def take(self, runs: Array) -> "Penalties":
        return Penalties(None if self.ridge is None else self.ridge[runs], self.nonsmooth and self.nonsmooth.take(runs))
