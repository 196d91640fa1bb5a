"""For early stopping: the step of each run with the lowest validation loss so far."""

from typing import NamedTuple

import numpy as np

from pipeline.problems.problem import Point
from pipeline.support.arrays import Array


class Best(NamedTuple):
    """Of one run, or of several with the runs first. Of equal losses, the earliest counts."""

    step: Array
    val_loss: Array
    theta: Array
    gradient: Array

    @classmethod
    def before(cls, start: Point) -> "Best":
        return cls(np.zeros(len(start.loss), int), np.full(len(start.loss), np.inf), start.theta, start.gradient)

    def steps_along(self, steps: Array, val_loss: Array) -> Array:
        """(runs, steps): the best step up to each of these later ones."""
        lowest = np.fmin.accumulate(np.column_stack([self.val_loss, val_loss]), axis=1)
        return np.maximum.accumulate(np.where(lowest[:, 1:] < lowest[:, :-1], steps, self.step[:, None]), axis=1)

    def moved_to(self, step: Array, first: int, val_loss: Array, window: Point) -> "Best":
        """Each run's `step` is its best so far, or one of the window, which begins with the step before `first`."""
        moved, runs = Best(*map(np.copy, self)), np.flatnonzero(step >= first)
        columns = step[runs] - first
        found = step[runs], val_loss[runs, columns], window.theta[runs, columns + 1], window.gradient[runs, columns + 1]
        for kept, new in zip(moved, found, strict=True):
            kept[runs] = new
        return moved
