"""Plain descent, and the two methods that add momentum to it."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from pipeline.optimizers.base import NoState, Optimizer
from pipeline.optimizers.oracle import Oracle, Outset
from pipeline.optimizers.theory import Recurrence, best_momentum, rate_of_best_pair
from pipeline.problems.problem import Point, RowMemory
from pipeline.support.arrays import Array
from pipeline.support.kinds import FRACTION, Or
from pipeline.support.parts import AUTO, key

USUAL_MOMENTUM = 0.9  # for auto, where theory has nothing to say


class GradientDescent(Optimizer):
    """theta -= lr g, and then any proximal step (ISTA, or projected descent)"""

    is_proximal = True

    def update(self, theta: Array, gradient: Array, state: NoState, lr: Array) -> tuple[Array, NoState]:
        return theta - lr * gradient, state

    def epoch(self, oracle: Oracle, batch_size: int, theta: Array, state: NoState, lr: Array) -> tuple[Array, NoState]:
        """On sparse rows, it need touch only their non-zeros."""
        if not oracle.is_linear:
            return super().epoch(oracle, batch_size, theta, state, lr)
        return oracle.row_by_row(batch_size, theta, lr, RowMemory.empty(theta), learns=False)[0], state

    @property
    def recurrence(self) -> Recurrence:
        return Recurrence()


class Motion(NamedTuple):
    velocity: Array


def _with_best_momentum(optimizer: "Momentum", outset: Outset) -> "Momentum":
    """For its rate, and the smallest curvature at the optimum."""
    problem = outset.problem
    if optimizer.batch_size or not (flattest := problem.smallest_curvature) > 0:
        return replace(optimizer, momentum=USUAL_MOMENTUM)
    steepest = problem.hessian.largest if problem.hessian else flattest
    return replace(optimizer, momentum=best_momentum(optimizer.lr, flattest, steepest, optimizer.looks_ahead))


@dataclass(frozen=True)
class Momentum(Optimizer):
    """v = momentum v + g; theta -= lr v (Polyak's heavy ball)"""

    momentum: float = key(
        Or(FRACTION, AUTO),
        "The share of the velocity that each step keeps; auto is theory's best",
        automatic=_with_best_momentum,
    )

    looks_ahead = False

    def init(self, point: Point) -> Motion:
        return Motion(np.zeros_like(point.theta))

    def update(self, theta: Array, gradient: Array, state: Motion, lr: Array) -> tuple[Array, Motion]:
        velocity = self.momentum * state.velocity + gradient
        return theta - lr * velocity, Motion(velocity)

    def at_safe_rate(self, outset: Outset) -> Self:
        """With momentum=auto on a quadratic, it is the rate of the best pair. On other losses that may diverge."""
        if self.momentum != AUTO:
            return super().at_safe_rate(outset)
        if (hessian := outset.problem.hessian) and not self.batch_size:
            return replace(self, lr=rate_of_best_pair(hessian, self.looks_ahead))
        return replace(self, lr=replace(self, momentum=USUAL_MOMENTUM).at_safe_rate(outset).lr)

    @property
    def noise_damping(self) -> float:
        return 1.0 if self.batch_size is None else 1 - self.momentum

    @property
    def recurrence(self) -> Recurrence:
        return Recurrence(self.momentum, self.looks_ahead)


class Nesterov(Momentum):
    """v = momentum v + g; theta -= lr (g + momentum v)"""

    looks_ahead = True

    def update(self, theta: Array, gradient: Array, state: Motion, lr: Array) -> tuple[Array, Motion]:
        velocity = self.momentum * state.velocity + gradient
        return theta - lr * (gradient + self.momentum * velocity), Motion(velocity)
