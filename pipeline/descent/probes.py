"""Looking around the end of a run that has no optimum to be held against."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from pipeline.problems.problem import ROUNDING, Point, Problem
from pipeline.support.arrays import Array, length

FIRST_PROBE = 1e-3  # as a share of theta's length
DOUBLINGS = 70
KRYLOV_STEPS = 30
VISIBLE = 1e-6  # a fall in the loss, as a share of that in the run


def falls_without_bound(problem: Problem, point: Point, earlier: Array) -> bool:
    """Downhill, or along the way that it came, the loss falls at each doubling of the distance, and never by less."""
    for direction in (-point.gradient, point.theta - earlier):
        falls = -np.diff([loss for _, loss in _downhill(problem, point, direction)])
        if len(falls) == DOUBLINGS - 1 and falls[-1] >= falls.max() / 2 > 0:
            return True
    return False


def is_saddle(problem: Problem, point: Point, fall: float) -> bool:
    """Along the direction of least curvature, the loss falls visibly faster than its gradient says."""
    with suppress(Exception):  # a user's loss may raise where no run went
        flattest, visible = _least_curved(problem, point), VISIBLE * abs(fall) + ROUNDING * abs(point.loss)
        return any(
            loss < point.loss - 2 * distance * abs(point.gradient @ flattest) - visible
            for direction in (flattest, -flattest)
            for distance, loss in _downhill(problem, point, direction)
        )
    return False


def _downhill(problem: Problem, point: Point, direction: Array) -> Iterator[tuple[float, float]]:
    """Distances that double along a line, with their losses, for as long as those do not rise."""
    last, distance = float(point.loss), FIRST_PROBE * max(length(point.theta), 1.0)
    with suppress(Exception):
        for _ in range(DOUBLINGS):
            loss = float(problem.at(point.theta + distance * direction / length(direction)).loss)
            if not loss <= last + ROUNDING * abs(last):
                return
            last = max(loss, -1e300)
            yield distance, last
            distance *= 2


def _least_curved(problem: Problem, point: Point) -> Array:
    """Lanczos's method, on differences of the gradient."""
    rng, basis, images = np.random.default_rng(0), np.empty((0, problem.size)), []
    vector = rng.normal(size=problem.size)
    for _ in range(min(problem.size, KRYLOV_STEPS)):
        vector = vector + 1e-9 * (length(vector) or 1.0) * rng.normal(size=problem.size)  # so that it is never used up
        for _ in range(2):
            vector -= (basis @ vector) @ basis
        basis = np.vstack([basis, vector / length(vector)])
        images.append(vector := problem.hessian_times(point, basis[-1]))
    projected = basis @ np.transpose(images)
    return np.linalg.eigh(projected + projected.T)[1][:, 0] @ basis
