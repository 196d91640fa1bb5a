"""Everything that one descent needs, and what theory says of it."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pipeline.descent.rules import Modes, StopRule
from pipeline.descent.stacking import common_keys
from pipeline.optimizers.base import Optimizer
from pipeline.optimizers.oracle import Outset
from pipeline.problems.problem import Problem
from pipeline.support.arrays import Array


@dataclass(frozen=True)
class Theory:
    stability_limit: float
    best_lr: float | None
    predicted_steps: int | None  # to meet the stop rule; none above the limit


class Asked(NamedTuple):
    """What a remedy must know, so as not to advise what is set already."""

    optimizer: Optimizer  # with auto where it stood
    automatic_tol: float


@dataclass(frozen=True, eq=False)
class Run:
    """A job that is ready to descend: none of its parts' keys is auto."""

    problem: Problem
    start: Array
    optimizer: Optimizer
    rule: StopRule
    asked: Asked
    whole_path: bool = False  # keep theta at every step, however long the run

    @property
    def kind(self) -> tuple[object, ...]:
        """Runs of one kind can advance together."""
        problem = self.problem.kind, *self.problem.held_out_losses
        return problem, common_keys(self.optimizer), type(self.rule), self.whole_path

    @property
    def outset(self) -> Outset:
        return Outset(self.problem, self.start, self.rule.max_iter)

    @property
    def has_automatic_rule(self) -> bool:
        return self.rule.is_relative and self.rule.can_be_met and self.rule.tol == self.asked.automatic_tol

    @cached_property
    def curvature(self) -> float:
        return self.problem.curvature(self.start)

    @cached_property
    def safe_rate(self) -> float:
        """What lr=auto would be."""
        return self.optimizer.at_safe_rate(self.outset).lr

    @cached_property
    def theory(self) -> Theory | None:
        """What theory predicts, for linear steps at a constant rate on all rows of a quadratic."""
        optimizer, recurrence, hessian = self.optimizer, self.optimizer.recurrence, self.problem.hessian
        if not (recurrence and hessian and optimizer.schedule == "constant" and optimizer.batch_size is None):
            return None
        limit, steps = recurrence.stability_limit(hessian), np.inf
        if optimizer.lr < limit:  # until the last eigendirection's part of the gradient is small enough
            parts = hessian.parts(self.start - self.problem.optimum.theta, self.problem.gradient_weights)
            shrinking = recurrence.shrinking(optimizer.lr, parts.curvatures)
            modes = Modes(parts.curvatures, shrinking, parts.weights, parts.sizes)
            enough = self.rule.enough(self.problem, modes)
            swelling = recurrence.swelling(optimizer.lr, modes.curvatures)
            steps = modes.steps_until(enough)
            if swelling.any():
                steps = modes.steps_until(enough / (1 + steps * swelling))
            steps += optimizer.warmup or 0
        return Theory(limit, recurrence.best_rate(hessian), int(np.ceil(steps)) if np.isfinite(steps) else None)
