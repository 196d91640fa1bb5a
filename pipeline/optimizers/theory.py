"""Steps that are linear in the gradients. On least squares, each eigendirection then moves alone."""

from dataclasses import dataclass

import numpy as np

from pipeline.problems.spectrum import Curvatures
from pipeline.support.arrays import Array


@dataclass(frozen=True)
class Recurrence:
    momentum: float = 0.0
    looks_ahead: bool = False

    def stability_limit(self, hessian: Curvatures) -> float:
        lookahead = 2 * self.momentum if self.looks_ahead else 0.0
        return 2 * (1 + self.momentum) / ((1 + lookahead) * hessian.largest)

    def best_rate(self, hessian: Curvatures) -> float | None:
        return None if self.looks_ahead else self.stability_limit(hessian) / (1 + 1 / hessian.condition)

    def shrinking(self, lr: float, curvatures: Array) -> Array:
        """For each eigendirection, minus the logarithm of the factor by which a step shrinks its error."""
        momentum, pull = self.momentum, lr * curvatures
        # The factor is the larger root of z^2 - b z + c.
        b, c = 1 + momentum - pull, np.full_like(pull, momentum)
        if self.looks_ahead:
            b, c = (1 + momentum) * (1 - pull), momentum * (1 - pull)
        root = np.sqrt(b * b - 4 * c + 0j)
        rates = -np.log(np.maximum(np.maximum(abs(b + root), abs(b - root)) / 2, 1e-300))
        return np.where(pull < 1e-6 * (1 - momentum) ** 2, pull / (1 - momentum), rates)  # below the roots' rounding
