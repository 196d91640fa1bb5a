"""For early stopping: the step of each run with the lowest validation loss so far."""

from typing import NamedTuple

import numpy as np

from pipeline.problems.problem import Point
from pipeline.support.arrays import Array

DIGITS = 20  # binary, or six decimal ones. A run that nears its optimum would improve in the rest for a long time.


class Best(NamedTuple):
    """The best step so far and its point: of one run, or of several with the runs first."""

    step: Array
    val_loss: Array
    theta: Array
    gradient: Array
    first_val_loss: Array

    @classmethod
    def at_start(cls, start: Point, val_loss: Array) -> "Best":
        return cls(np.zeros(len(val_loss), int), val_loss, start.theta, start.gradient, val_loss)

    def steps_along(self, steps: Array, val_loss: Array) -> Array:
        """(runs, steps): the best step up to each of these later ones."""
        losses = np.column_stack([self.val_loss, val_loss])
        # An outlier may add so much to every loss that only its fall from the start shows the progress.
        improves = _is_new_low(losses) | _is_new_low(losses - self.first_val_loss[:, None])
        return np.maximum.accumulate(np.where(improves, steps, self.step[:, None]), axis=1)

    def moved_to(self, step: Array, first: int, val_loss: Array, window: Point) -> "Best":
        """Each run's `step` is its best so far, or one of the window, which begins with the step before `first`."""
        moved, runs = Best(*map(np.copy, self)), np.flatnonzero(step >= first)
        columns = step[runs] - first
        moved.step[runs], moved.val_loss[runs] = step[runs], val_loss[runs, columns]
        moved.theta[runs], moved.gradient[runs] = window.theta[runs, columns + 1], window.gradient[runs, columns + 1]
        return moved


def _is_new_low(values: Array) -> Array:
    """For each column but the first, in its leading digits. NaN is higher than any number."""
    fraction, exponent = np.frexp(np.where(np.isnan(values), np.inf, values))
    lowest = np.minimum.accumulate(np.ldexp(np.rint(fraction * 2**DIGITS), exponent - DIGITS), axis=1)
    return lowest[:, 1:] < lowest[:, :-1]
