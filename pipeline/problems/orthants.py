"""Solving for the minimum of a convex loss with l1 and bounds, and certifying it, from gradients alone.

Between zeros and bounds the objective is smooth. So each round holds every weight to one side of zero, minimizes in
that box, and then looks at which weights want to leave it. The certificate is that of `minimizing` for the weights
that are free at the end, and that no other weight is pulled harder than l1 or its bound holds it.
"""

from collections.abc import Callable

import numpy as np

from pipeline.problems.minimizing import NOISE, Solution
from pipeline.problems.nonsmooth import Nonsmooth
from pipeline.problems.problem import ROUNDING, Point, Problem
from pipeline.support.arrays import Array, length
from pipeline.support.cores import one_blas_thread

MAX_ROUNDS = 200
UNREACHABLE = 1e10  # a loss that sends a line search back
PATIENCE = 12  # rounds that change no weight's side, and in which the slope must halve
ROUND_SHRINK, ROUND_EVALUATIONS = 1e-2, 500  # a round ends when the slope is down to this share, or after these
FEWEST_RELEASED = 50  # a round frees as many weights as are free already, or this many, the steepest first
WORTH_POLISHING, VANISHED = 1e-3, 1e-12  # slopes, as shares of the problem's scale


class Face:
    """The objective as a function of the free weights, which is smooth. It goes on past their zeros and bounds."""

    def __init__(self, problem: Problem, nonsmooth: Nonsmooth, theta: Array, free: Array, sides: Array) -> None:
        self.free, self.size = free, len(free)
        self._problem, self._theta = problem, theta
        self._l1, self._pull = nonsmooth.l1[free], (nonsmooth.l1 * sides)[free]

    def at(self, theta: Array) -> Point:
        return self.part_of(self._problem.at(self.whole(theta)))

    def whole(self, theta: Array) -> Array:
        whole = self._theta.copy()
        whole[self.free] = theta
        return whole

    def part_of(self, point: Point) -> Point:
        theta = point.theta[self.free]
        crossed = self._pull @ theta - self._l1 @ np.abs(theta)
        return Point(theta, point.loss + crossed, point.gradient[self.free] + self._pull)


def minimize_nonsmooth(
    problem: Problem, nonsmooth: Nonsmooth, start: Point, polish: Callable[[Face, Point], Solution]
) -> Solution:
    """`polish` minimizes and certifies on a face. The doubt is zero for the weights at zero or at a bound."""
    point, scale = start, max(problem.gradient_scale, problem.gradient_rounding / NOISE)
    slopes, last_sides = list[float](), None
    for _ in range(MAX_ROUNDS):
        slope = problem.steepness(nonsmooth.slope(point.theta, point.gradient))
        sides = np.sign(point.theta) * _is_free(nonsmooth, point.theta)
        slopes = [*slopes, slope] if np.array_equal(sides, last_sides) else [slope]  # type: ignore[arg-type]
        if len(slopes) > PATIENCE and not slope < slopes[-PATIENCE] / 2:
            break
        if slope <= NOISE * scale or (len(slopes) > 1 and slope <= WORTH_POLISHING * scale):
            point, solution = _polished(problem, nonsmooth, point, polish)
            rounding = ROUNDING * length(point.theta / nonsmooth.safe_rate * problem.gradient_weights)
            left = problem.steepness(nonsmooth.slope(point.theta, point.gradient))
            if solution and left <= max(VANISHED * scale, rounding):
                return solution
        point, last_sides = _round(problem, nonsmooth, point), sides
    return Solution(point, is_certified=False)


def _is_free(nonsmooth: Nonsmooth, theta: Array) -> Array:
    return ((theta != 0) | (nonsmooth.l1 == 0)) & (nonsmooth.lower < theta) & (theta < nonsmooth.upper)


def _box(nonsmooth: Nonsmooth, sides: Array) -> tuple[Array, Array]:
    """The bounds, and zero where a weight has a kink there."""
    lower = np.where((nonsmooth.l1 > 0) & (sides > 0), np.maximum(nonsmooth.lower, 0), nonsmooth.lower)
    return lower, np.where((nonsmooth.l1 > 0) & (sides < 0), np.minimum(nonsmooth.upper, 0), nonsmooth.upper)


def _polished(
    problem: Problem, nonsmooth: Nonsmooth, point: Point, polish: Callable[[Face, Point], Solution]
) -> tuple[Point, Solution | None]:
    """The minimum over the free weights, and its certificate. One that meets zero or a bound stays there."""
    while True:
        free, sides = np.flatnonzero(_is_free(nonsmooth, point.theta)), np.sign(point.theta)
        if not len(free):
            return point, Solution(point, is_certified=True)
        face = Face(problem, nonsmooth, point.theta, free, sides)
        solution = polish(face, face.part_of(point))
        target = face.whole(solution.point.theta)
        inside = np.clip(target, *_box(nonsmooth, sides))
        if not np.isfinite(target).all():
            return point, None
        if not (outside := np.flatnonzero(inside != target)).size:
            point, doubt = problem.at(target), np.zeros(problem.size)
            doubt[free], has_ended = solution.doubt, solution.is_certified or solution.drift is not None
            return point, solution._replace(point=point, doubt=doubt) if has_ended else None
        if (clipped := problem.at(inside)).loss < point.loss:
            point = clipped
            continue
        way = target - point.theta
        shares = (inside - point.theta)[outside] / way[outside]
        theta, first = point.theta + shares.min() * way, outside[shares.argmin()]
        theta[first] = inside[first]
        point = problem.at(np.clip(theta, *_box(nonsmooth, sides)))


def _round(problem: Problem, nonsmooth: Nonsmooth, start: Point) -> Point:
    """L-BFGS-B on the free weights, and on those that most want to be."""
    from scipy.optimize import fmin_l_bfgs_b

    slope, is_free = nonsmooth.slope(start.theta, start.gradient), _is_free(nonsmooth, start.theta)
    units = np.sqrt(nonsmooth.safe_rate)  # in which each weight's curvature is at most 1
    wishes = np.abs(slope) * units * ~is_free
    released = np.argsort(-wishes, kind="stable")[: min(max(is_free.sum(), FEWEST_RELEASED), np.count_nonzero(wishes))]
    free, sides = np.union1d(np.flatnonzero(is_free), released), np.sign(np.where(start.theta, start.theta, -slope))
    if not (steep := length((slope * units)[free])) > 0:
        return start
    face, units = Face(problem, nonsmooth, start.theta, free, sides), units[free] * steep
    first, (lower, upper) = face.part_of(start), (edge[free] for edge in _box(nonsmooth, sides))
    least, most = (lower - first.theta) / units, (upper - first.theta) / units

    def theta_at(position: Array) -> Array:
        moved = np.clip(first.theta + position * units, lower, upper)
        return np.where(position <= least, lower, np.where(position >= most, upper, moved))

    # Near the end the loss has no digits left to show a fall, but the trapezoid of its gradients has.
    by_gradients = steep**2 < np.sqrt(np.finfo(float).eps) * abs(first.loss)

    def evaluate(position: Array) -> tuple[float, Array]:
        there = face.at(theta_at(position))
        if not np.isfinite(there.loss + length(there.gradient)):
            return UNREACHABLE, np.zeros_like(position)
        trapezoid = 0.5 * (first.gradient + there.gradient) @ (there.theta - first.theta)
        rise = float(trapezoid if by_gradients else there.loss - first.loss)
        return rise / steep**2, there.gradient * units / steep**2

    enough = ROUND_SHRINK / np.sqrt(len(free))
    options = {"m": 20, "factr": 0, "pgtol": enough, "maxfun": ROUND_EVALUATIONS, "maxls": 40}
    with one_blas_thread():
        found, *_ = fmin_l_bfgs_b(evaluate, np.zeros(len(free)), bounds=np.column_stack([least, most]), **options)
    return problem.at(face.whole(theta_at(found)))
