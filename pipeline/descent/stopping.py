"""When each run of a batch ends, and how."""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np

from pipeline.descent.objective import Point
from pipeline.descent.rows import Array
from pipeline.descent.run import Run
from pipeline.descent.theory import stability_limit

# How many times its early size a loss must reach to count as blown up.
BLOWN_UP = 1e12
BLOWN_UP_IF_UNSTABLE = 1e3  # where theory says that it will never come back


class Ending(IntEnum):
    NONE = 0
    BUDGET = 1
    RULE = 2
    BLEW_UP = 3
    OVERFLOW = 4


class Watch:
    """Looks at a window of steps at a time. The first column of a window is the step before it."""

    def __init__(self, runs: Sequence[Run], start: Point) -> None:
        self.rule = runs[0].rule
        self.max_iter = np.array([run.max_iter for run in runs])
        self.tol = np.array([run.tol for run in runs])
        self.weights = np.array([run.problem.gradient_weights for run in runs])
        if self.rule == "relative":
            small = np.array([run.problem.small_gradient(run.tol) for run in runs])
            self.tol = np.where(small > 0, small, self.tol * norms(start.gradient * self.weights))
        self.early_loss = np.maximum(np.abs(start.loss), [run.problem.loss_scale for run in runs])
        self.growth = np.array([_allowed_growth(run) for run in runs])
        self.normalized = runs[0].optimizer.stride is not None

    def endings(self, runs: Array, steps: Array, window: Point, gradient_norms: Array) -> Array:
        """(runs, steps): the ending that each step would be, if the run got that far."""
        loss = window.loss[:, 1:]
        if steps[0] == 1 and self.normalized:  # their first step is as long as any, whatever the loss's scale
            self.early_loss[runs] = np.maximum(self.early_loss[runs], loss[:, 0])
        endings = np.where(steps >= self.max_iter[runs, None], Ending.BUDGET, Ending.NONE)
        endings[self._rule_met(runs, steps, window, gradient_norms)] = Ending.RULE
        endings[loss > (self.growth * (self.early_loss + 1e-300))[runs, None]] = Ending.BLEW_UP
        endings[~np.isfinite(loss + gradient_norms[:, 1:] + norms(window.theta[:, 1:]))] = Ending.OVERFLOW
        return endings

    def _rule_met(self, runs: Array, steps: Array, window: Point, gradient_norms: Array) -> Array:
        tol = self.tol[runs, None]
        if self.rule == "relative":
            return norms(window.gradient[:, 1:] * self.weights[runs, None]) <= tol
        if self.rule == "gradient":  # after the update that used a small gradient, as tutorials do
            return (gradient_norms[:, :-1] < tol) & (steps > 0)
        if self.rule == "loss_change":
            return (np.abs(np.diff(window.loss)) <= tol) & (steps > 0)
        return np.zeros((len(runs), len(steps)), bool)


def norms(vectors: Array) -> Array:
    return np.sqrt(np.vecdot(vectors, vectors))


def _allowed_growth(run: Run) -> float:
    limit = stability_limit(run)
    if limit is None:
        return BLOWN_UP
    return BLOWN_UP_IF_UNSTABLE if run.lr > limit else np.inf  # below the limit, any rise is a transient
