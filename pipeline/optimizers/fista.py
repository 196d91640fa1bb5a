"""Nesterov's accelerated method, with proximal steps (Beck and Teboulle, 2009)."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pipeline.optimizers.base import Optimizer
from pipeline.optimizers.oracle import Oracle
from pipeline.problems.problem import Point
from pipeline.support.arrays import Array, dots
from pipeline.support.kinds import FLAG
from pipeline.support.parts import key


class Lookahead(NamedTuple):
    y: Array
    t: Array


@dataclass(frozen=True)
class Fista(Optimizer):
    """theta' = prox(y - lr g(y)); t' = (1 + sqrt(1 + 4 t^2)) / 2; y = theta' + (t - 1) / t' (theta' - theta)"""

    restart: bool = key(FLAG, "Whether to drop the momentum when it points uphill (O'Donoghue and Candes)")

    takes_mini_batches, is_proximal = False, True  # its momentum would pile up their noise

    def init(self, point: Point) -> Lookahead:
        return Lookahead(point.theta, np.ones((len(point.theta), 1)))

    def step(self, oracle: Oracle, point: Point, state: Lookahead, lr: Array) -> tuple[Point, Lookahead]:
        y, t = state
        theta = oracle.proximal(y - lr * oracle.at(y).gradient, lr)
        moved = theta - point.theta
        if self.restart:
            t = np.where(dots(y - theta, moved)[:, None] > 0, 1, t)
        next_t = (1 + np.sqrt(1 + 4 * t * t)) / 2
        return oracle.for_the_log(theta), Lookahead(theta + (t - 1) / next_t * moved, next_t)
