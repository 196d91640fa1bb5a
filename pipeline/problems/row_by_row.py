"""Epochs of a linear model that remember a slope for each row, and touch only each row's non-zeros."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.compiled.layout import aligned_zeros
from pipeline.problems.design import Design
from pipeline.problems.loss import Loss
from pipeline.problems.passes import kernel_of, shared_out
from pipeline.problems.penalty import Penalties
from pipeline.problems.problem import RowByRow, RowMemory
from pipeline.support.arrays import Array

WORK_OF_A_NUMBER = 50  # in multiplications of a dense product
_NO_LIMITS = [0.0, -np.inf, np.inf]  # l1, lower and upper


@dataclass(frozen=True)
class LinearRows(RowByRow):
    loss: Loss
    designs: Sequence[Design]  # one a run
    penalties: Penalties

    def memory_at(self, theta: Array) -> RowMemory:
        runs, n = len(theta), self.designs[0].n
        return self.epoch([np.arange(n)] * runs, n, theta, np.zeros((runs, 1)), RowMemory.empty(theta), learns=True)[1]

    def epoch(
        self, orders: Sequence[Array], size: int, theta: Array, lr: Array, memory: RowMemory, learns: bool
    ) -> tuple[Array, RowMemory]:
        from pipeline.compiled.row_by_row import FIELDS, WEIGHT, NonZeros, Pace, epoch

        (n, p), units, penalties = (self.designs[0].n, self.designs[0].p), self.loss.units, self.penalties
        kernel, compiled = kernel_of(self.loss, p), epoch()
        rows = [NonZeros(*design.non_zeros, np.array(design.y)) for design in self.designs]
        slopes = memory.slopes.copy() if memory.slopes.size else np.zeros((len(theta), n, units))
        theta, mean, size, is_smooth = theta.copy(), memory.mean.copy(), min(size, n), not penalties.nonsmooth

        def of_runs(runs: slice, stopped: Array) -> None:
            weights, room = aligned_zeros(units * p * len(FIELDS)).view(WEIGHT), kernel.room_for(stopped)
            for run in range(runs.start, runs.stop):
                limits = [values[run] for values in penalties.nonsmooth[:3]] if penalties.nonsmooth else _NO_LIMITS
                ridge, rate = 0.0 if penalties.ridge is None else penalties.ridge[run], float(lr[run, 0])
                for name, values in zip(FIELDS, (theta[run], mean[run], 0, ridge, *limits, 0), strict=True):
                    weights[name] = values
                shrinking = rate * float(np.max(ridge))
                swings = shrinking >= 1 and not is_smooth  # smooth steps are a geometric series even then
                pace = Pace(size, rate, 1 / n if learns else 0.0, is_smooth, swings, _spans(shrinking, -(-n // size)))
                compiled(kernel.model, room, rows[run], orders[run], pace, weights.reshape(units, p), slopes[run])
                theta[run], mean[run] = weights["theta"], weights["mean"]

        shared_out(of_runs, len(theta), len(theta) * units * len(rows[0].numbers) * WORK_OF_A_NUMBER)
        return theta, RowMemory(slopes, mean)


def _spans(shrinking: float, steps: int) -> Array:
    """1 + a + ... + a^(k - 1) for each k up to `steps`, where a = 1 - shrinking."""
    counts = np.arange(steps + 1.0)
    if shrinking >= 1:
        with np.errstate(all="ignore"):  # above 2 they may overflow, as the weights would
            return (1 - (1 - shrinking) ** counts) / shrinking
    return -np.expm1(counts * np.log1p(-shrinking)) / shrinking if shrinking else counts
