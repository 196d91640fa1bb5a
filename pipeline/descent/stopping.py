"""When each run of a batch ends, and how."""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np

from pipeline.descent.run import Run
from pipeline.problems.problem import Point, Problem
from pipeline.support.arrays import Array, norms

# How many times its early size a loss must reach, on either side of zero, to count as blown up.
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
        self.max_iter = np.array([run.rule.max_iter for run in runs])
        self.early_loss = np.maximum(np.abs(start.loss), [_loss_size(run.problem) for run in runs])
        self._rule, self._normalizes = runs[0].rule, runs[0].optimizer.normalizes
        pairs = zip(runs, start.gradient, strict=True)
        self._threshold = np.array([[run.rule.threshold(run.problem, gradient)] for run, gradient in pairs])
        self._weights = np.array([run.problem.gradient_weights for run in runs])
        self._growth = np.array([_allowed_growth(run) for run in runs])

    def endings(self, runs: Array, steps: Array, window: Point, grad_norm: Array, best_steps: Array | None) -> Array:
        """(runs, steps): the ending that each step would be, if the run got that far."""
        loss, counted = window.loss[:, 1:], steps if best_steps is None else steps - best_steps
        if steps[0] == 1 and self._normalizes:  # their first step is as long as any, whatever the loss's scale
            self.early_loss[runs] = np.maximum(self.early_loss[runs], loss[:, 0])
        endings = np.where(steps >= self.max_iter[runs, None], Ending.BUDGET, Ending.NONE)
        endings[self._rule.is_met(window, counted, self._weights[runs], self._threshold[runs])] = Ending.RULE
        endings[np.abs(loss) > (self._growth * self.early_loss)[runs, None]] = Ending.BLEW_UP
        endings[~np.isfinite(loss + grad_norm + norms(window.theta[:, 1:]))] = Ending.OVERFLOW
        return endings


def _loss_size(problem: Problem) -> float:
    """It is not zero, although a loss may start there."""
    lowest = 0 if problem.rows and problem.is_bounded_below else problem.optimum.loss or 0  # no need to wait for it
    return max(problem.loss_scale, abs(float(np.nan_to_num(problem.origin.loss, posinf=0))), abs(lowest)) or 1.0


def _allowed_growth(run: Run) -> float:
    if run.theory is None:
        return BLOWN_UP
    return BLOWN_UP_IF_UNSTABLE if run.optimizer.lr > run.theory.stability_limit else np.inf  # a rise is a transient
