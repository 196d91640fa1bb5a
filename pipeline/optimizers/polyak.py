"""Polyak's step, whose length follows from how far the loss is above the optimum's."""

from dataclasses import dataclass

import numpy as np

from pipeline.optimizers.base import NoState, SelfPaced
from pipeline.optimizers.oracle import Oracle, runs_by_problem
from pipeline.problems.problem import Point
from pipeline.support.arrays import Array
from pipeline.support.kinds import POSITIVE
from pipeline.support.parts import key


@dataclass(frozen=True)
class Polyak(SelfPaced):
    """theta -= relaxation gap / |g|^2 g. Where the gap cannot be told, the length is lr."""

    relaxation: float = key(POSITIVE, "The multiple of Polyak's length that is taken")

    needs_optimum = True

    def step(self, oracle: Oracle, point: Point, state: NoState, lr: Array) -> tuple[Point, NoState]:
        gap, slope = np.empty((len(lr), 1)), np.sum(point.gradient**2, axis=1, keepdims=True)
        for problem, runs in runs_by_problem(oracle.outsets).items():
            gap[runs, 0] = problem.fine_gaps(point.take(runs))
        length = np.divide(self.relaxation * gap, slope, out=lr.copy(), where=(gap > 0) & (slope > 0))
        return oracle.at(point.theta - length * point.gradient), state
