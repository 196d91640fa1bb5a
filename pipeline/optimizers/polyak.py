"""Polyak's step, whose length follows from how far the loss is above the optimum's."""

from dataclasses import dataclass

import numpy as np

from pipeline.optimizers.base import NoState, SelfPaced
from pipeline.optimizers.oracle import Oracle, runs_by_problem
from pipeline.problems.problem import ROUNDING, Point, Problem
from pipeline.support.arrays import Array, dots, norms
from pipeline.support.kinds import POSITIVE
from pipeline.support.parts import key

CLEAR = 100  # how many times its rounding a difference of losses must be


def fine_gaps(problem: Problem, point: Point) -> Array:
    """Some runs' losses less the optimum's, also where rounding hides that. They are 0 where they cannot be told."""
    if problem.optimum.loss is None:
        return np.zeros_like(point.loss)
    gaps, rounding = point.loss - problem.optimum.loss, np.maximum(ROUNDING * np.abs(point.loss), problem.gap_floor)
    if not problem.minima or problem.objective.nonsmooth:
        return np.where(gaps > rounding, gaps, 0)
    if (clear := gaps > CLEAR * rounding).all():
        return gaps
    # So near the optimum, the loss is a quadratic, and its gradient keeps the digits that it has lost.
    errors = np.array([point.theta - one.theta for one in problem.minima])
    nearest = errors[norms(errors).argmin(axis=0), np.arange(len(gaps))]
    return np.where(clear, gaps, np.maximum(dots(point.gradient, nearest) / 2, 0))


@dataclass(frozen=True)
class Polyak(SelfPaced):
    """theta -= relaxation gap / |g|^2 g. Where the gap cannot be told, the length is lr."""

    relaxation: float = key(POSITIVE, "The multiple of Polyak's length that is taken")

    needs_optimum = True

    def step(self, oracle: Oracle, point: Point, state: NoState, lr: Array) -> tuple[Point, NoState]:
        gap, slope = np.empty((len(lr), 1)), dots(point.gradient, point.gradient)[:, None]
        for problem, runs in runs_by_problem(oracle.outsets).items():
            gap[runs, 0] = fine_gaps(problem, Point(*(values[runs] for values in point)))
        length = np.divide(self.relaxation * gap, slope, out=lr.copy(), where=(gap > 0) & (slope > 0))
        return oracle.at(point.theta - length * point.gradient), state
