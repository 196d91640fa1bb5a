"""The penalty on the weights."""

from dataclasses import dataclass

import numpy as np

from pipeline.problems.spectrum import Spectrum
from pipeline.support.arrays import Array, dots


@dataclass(frozen=True)
class Penalty:
    """l2 / 2 times the sum of the squared weights. Intercepts are free."""

    l2: float = 0.0

    def __bool__(self) -> bool:
        return bool(self.l2)

    @property
    def curvature(self) -> float:
        return self.l2

    def spectrum(self, root: Array, intercept: bool) -> Spectrum:
        """Of the Hessian with this penalty, given A with A'A that of the loss."""
        return Spectrum.with_ridge(root, self.l2, intercept) if self else Spectrum.of(root)

    def of(self, weights: Array) -> Array | float:
        return 0.5 * self.l2 * dots(weights, weights) if self else 0.0


@dataclass(frozen=True)
class Penalties:
    """Those of several runs."""

    ridge: Array | None  # (runs, parameters); None where no run has a penalty

    @classmethod
    def of(cls, penalties: list[Penalty], is_weight: Array) -> "Penalties":
        return cls(np.outer([penalty.l2 for penalty in penalties], is_weight) if any(penalties) else None)

    def add(self, theta: Array, loss: Array, gradient: Array) -> None:
        """In place."""
        if self.ridge is not None:
            pull = self.ridge * theta
            loss += 0.5 * dots(pull, theta)
            gradient += pull

    def take(self, runs: Array) -> "Penalties":
        return self if self.ridge is None else Penalties(self.ridge[runs])
