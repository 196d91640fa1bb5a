"""Plain descent, and the two methods that add momentum to it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pipeline.optimizers.base import NoState, Optimizer
from pipeline.optimizers.theory import Recurrence
from pipeline.problems.problem import Point
from pipeline.support.arrays import Array
from pipeline.support.kinds import FRACTION
from pipeline.support.parts import key


class GradientDescent(Optimizer):
    """theta -= lr g, and then any proximal step (ISTA, or projected descent)"""

    is_proximal = True

    def update(self, theta: Array, gradient: Array, state: NoState, lr: Array) -> tuple[Array, NoState]:
        return theta - lr * gradient, state

    @property
    def recurrence(self) -> Recurrence:
        return Recurrence()


class Motion(NamedTuple):
    velocity: Array


@dataclass(frozen=True)
class Momentum(Optimizer):
    """v = momentum v + g; theta -= lr v (Polyak's heavy ball)"""

    momentum: float = key(FRACTION, "The share of the velocity that each step keeps")

    def init(self, point: Point) -> Motion:
        return Motion(np.zeros_like(point.theta))

    def update(self, theta: Array, gradient: Array, state: Motion, lr: Array) -> tuple[Array, Motion]:
        velocity = self.momentum * state.velocity + gradient
        return theta - lr * velocity, Motion(velocity)

    @property
    def noise_damping(self) -> float:
        return 1.0 if self.batch_size is None else 1 - self.momentum

    @property
    def recurrence(self) -> Recurrence:
        return Recurrence(self.momentum)


class Nesterov(Momentum):
    """v = momentum v + g; theta -= lr (g + momentum v)"""

    def update(self, theta: Array, gradient: Array, state: Motion, lr: Array) -> tuple[Array, Motion]:
        velocity = self.momentum * state.velocity + gradient
        return theta - lr * (gradient + self.momentum * velocity), Motion(velocity)

    @property
    def recurrence(self) -> Recurrence:
        return Recurrence(self.momentum, looks_ahead=True)
