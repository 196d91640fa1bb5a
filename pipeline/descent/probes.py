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


def false_bottom(problem: Problem, point: Point, fall: float) -> str:
    """What a point with no slope is, where it is no minimum. `fall` is the run's, to which a fall from here is held."""
    with suppress(Exception):  # a user's loss may raise where no run went
        least, most = _least_and_most_curved(problem, point)
        visible = VISIBLE * abs(fall) + ROUNDING * abs(float(point.loss))
        if any(_curves_down(problem, point, way, visible) for way in (least, -least)):
            is_top = all(_curves_down(problem, point, way, visible) for way in (most, -most))
            return "a local maximum" if is_top else "a saddle"
    return ""


def _curves_down(problem: Problem, point: Point, direction: Array, visible: float) -> bool:
    """Whether the loss falls visibly faster than its gradient says."""
    slope = abs(point.gradient @ direction)
    return any(loss < point.loss - 2 * far * slope - visible for far, loss in _downhill(problem, point, direction))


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


def _least_and_most_curved(problem: Problem, point: Point) -> Array:
    """Two directions, by Lanczos's method, on differences of the gradient."""
    rng, basis, images = np.random.default_rng(0), np.empty((0, problem.size)), []
    vector = rng.normal(size=problem.size)
    for _ in range(min(problem.size, KRYLOV_STEPS)):
        vector = vector + 1e-9 * (length(vector) or 1.0) * rng.normal(size=problem.size)  # so that it is never used up
        for _ in range(2):
            vector -= (basis @ vector) @ basis
        basis = np.vstack([basis, vector / length(vector)])
        images.append(vector := problem.hessian_times(point, basis[-1]))
    projected = basis @ np.transpose(images)
    return np.linalg.eigh(projected + projected.T)[1].T[[0, -1]] @ basis
