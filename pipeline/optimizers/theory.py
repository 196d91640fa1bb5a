"""Steps that are linear in the gradients. On least squares, each eigendirection then moves alone."""

from dataclasses import dataclass

import numpy as np

from pipeline.problems.spectrum import Curvatures
from pipeline.support.arrays import Array

SAME_ROOTS = 1e-4  # how near they must be, as a share of their sum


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
        b, root = self._roots(pull)
        rates = -np.log(np.maximum(np.maximum(abs(b + root), abs(b - root)) / 2, 1e-300))
        return np.where(pull < 1e-6 * (1 - momentum) ** 2, pull / (1 - momentum), rates)  # below the roots' rounding

    def swelling(self, lr: float, curvatures: Array) -> Array:
        """Where the roots meet, as at the best momentum, the error after k steps is 1 + k times this as large."""
        b, root = self._roots(pull := lr * curvatures)
        after_one_step = 1 - (pull * (1 + self.momentum) if self.looks_ahead else pull)
        return np.where(abs(root) < SAME_ROOTS * abs(b), abs(2 * after_one_step / np.where(b, b, 1) - 1), 0)

    def _roots(self, pull: Array) -> tuple[Array, Array]:
        """The sum and the difference of the roots of z^2 - b z + c. The larger is the factor of a step."""
        b, c = 1 + self.momentum - pull, np.full_like(pull, self.momentum)
        if self.looks_ahead:
            b, c = (1 + self.momentum) * (1 - pull), self.momentum * (1 - pull)
        return b, np.sqrt(b * b - 4 * c + 0j)


def rate_of_best_pair(hessian: Curvatures, looks_ahead: bool) -> float:
    """The rate of the pair that shrinks the slowest direction fastest (Polyak; Lessard, Recht and Packard)."""
    steepest, flattest = hessian.largest, hessian.smallest
    return 4 / (3 * steepest + flattest if looks_ahead else (steepest**0.5 + flattest**0.5) ** 2)


def best_momentum(lr: float, flattest: float, steepest: float, looks_ahead: bool) -> float:
    """The least at which the slowest direction swings, as it shrinks fastest where it just begins to."""
    low, high = (lr * flattest) ** 0.5, (lr * steepest) ** 0.5
    best = (1 - low) / (1 + low) if looks_ahead else max(1 - low, high - 1) ** 2
    return float(np.clip(best, 0, np.nextafter(1, 0)))
