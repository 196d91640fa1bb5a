"""Everything that one descent needs, and what theory says of it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pipeline.descent.rules import StopRule
from pipeline.descent.stacking import common_keys
from pipeline.optimizers.base import Optimizer
from pipeline.problems.problem import Problem
from pipeline.support.arrays import Array


@dataclass(frozen=True)
class Theory:
    stability_limit: float
    best_lr: float | None
    predicted_steps: int | None  # to meet the stop rule; none above the limit


@dataclass(frozen=True, eq=False)
class Run:
    """None of its parts' keys is auto."""

    problem: Problem
    start: Array
    optimizer: Optimizer
    rule: StopRule
    whole_path: bool = False  # keep theta at every step, however long the run

    @property
    def kind(self) -> tuple[object, ...]:
        """Runs of one kind can advance together."""
        return self.problem.kind, common_keys(self.optimizer), type(self.rule), self.whole_path

    @cached_property
    def theory(self) -> Theory | None:
        """For steps that are linear in the gradient, at a constant rate on all rows of a quadratic."""
        optimizer, recurrence, hessian = self.optimizer, self.optimizer.recurrence, self.problem.hessian
        if not (recurrence and hessian and optimizer.schedule == "constant" and optimizer.batch_size is None):
            return None
        limit, steps = recurrence.stability_limit(hessian), np.inf
        if optimizer.lr < limit:  # until the last eigendirection's part of the gradient is small enough
            shrinking = recurrence.shrinking(optimizer.lr, hessian)
            parts = np.abs(hessian.values * (hessian.vectors @ (self.start - self.problem.optimum.theta)))
            excess = np.maximum(parts / self.rule.enough(self.problem, parts, shrinking), 1)
            steps = np.max(np.log(excess) / shrinking, where=parts > 0, initial=0)
        return Theory(limit, recurrence.best_rate(hessian), int(np.ceil(steps)) if np.isfinite(steps) else None)
