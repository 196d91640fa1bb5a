"""Solving for the minimum of a convex problem, and certifying it.

The certificate is that the gradient has vanished in every direction, and that shrinking it much further hardly moved
theta. Convexity then leaves no lower point in reach. A small gradient alone could be a long, flat valley.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pipeline.problems.problem import Point, Problem
from pipeline.problems.rows import one_blas_thread
from pipeline.support.arrays import Array, length

# Gradients, as shares of that at the start.
ROUGH, POLISHED, VANISHED, NOISE = 1e-6, 1e-5, 1e-7, 1e-13  # POLISHED is a share of the gradient before polishing
# Steps, as shares of the whole way.
SETTLED, WANDERING = 1e-4, 1e-2
POLISHES, MAX_EVALUATIONS = 4, 5000
PATIENCE = 500  # evaluations in which the gradient must halve
UNREACHABLE = 1e10  # a loss that sends the line search back


@dataclass(frozen=True)
class Coordinates:
    """Each row of theta moves by `basis @ a + diagonal * b`, for the two parts a and b of a position."""

    basis: Array
    diagonal: Array  # empty where the basis has every direction that matters

    def move(self, position: Array) -> Array:
        rows = position.reshape(-1, self.basis.shape[1] + len(self.diagonal))
        within, beyond = np.split(rows, [self.basis.shape[1]], axis=1)
        return (within @ self.basis.T + (beyond * self.diagonal if len(self.diagonal) else 0)).ravel()

    def slopes(self, gradient: Array) -> Array:
        rows = gradient.reshape(-1, len(self.basis))
        return np.hstack([rows @ self.basis, rows[:, : len(self.diagonal)] * self.diagonal]).ravel()


class Solution(NamedTuple):
    point: Point
    is_certified: bool
    doubt: Array | float = 0.0  # how far theta may still be off
    flattest: float = 1.0  # the least curvature that was met, in the coordinates
    drift: Array | None = None  # a long way that theta went when the gradient had all but vanished


def minimize(problem: Problem, start: Point, coordinates: Coordinates, least: float, unit: float | None) -> Solution:
    """`least` is a gradient that is not small, and `unit` the curvature in the coordinates, where that is known."""
    point, slopes = start, coordinates.slopes(start.gradient)
    steep = max(length(slopes), least)
    if not length(slopes) > NOISE * steep:
        return Solution(start, bool(np.isfinite(start.loss + steep)))
    first_step = length(slopes) / unit if unit else 1.0
    point, way = _search(problem, point, coordinates, first_step, ROUGH, lambda there, _: there.loss - start.loss)
    far = max(length(way), least / unit if unit else 0.0)
    flattest, drift, doubt = _curvature(way, slopes, coordinates.slopes(point.gradient)), None, np.zeros(problem.size)
    for polishes in range(POLISHES):
        slopes = coordinates.slopes(point.gradient)
        if not length(slopes) > NOISE * steep:
            return Solution(point, bool(np.isfinite(point.loss + length(slopes))), doubt, flattest, drift)
        polished, step = _search(problem, point, coordinates, length(slopes) * far / steep, POLISHED, _trapezoid(point))
        left = coordinates.slopes(polished.gradient)
        if length(left) < length(slopes):
            point, flattest = polished, min(flattest, _curvature(step, slopes, left))
        # The error shrinks with the gradient, unless the bottom is so flat that one polish was too little.
        doubt = np.abs(coordinates.move(step)) * (1 if polishes else min(length(left) / length(slopes), 1))
        drift = coordinates.move(step) if length(step) > WANDERING * far and drift is None else drift
        if min(length(left), length(slopes)) <= VANISHED * steep and length(step) <= SETTLED * far:
            return Solution(point, True, doubt, flattest, drift)
        if not length(left) < length(slopes) / 2:
            break
    return Solution(point, False, doubt, flattest, drift)


def _trapezoid(start: Point) -> Callable[[Point, Array], Array]:
    """The rise in the loss by its gradients: exact for a quadratic, and with digits where the loss has none left."""
    return lambda there, move: 0.5 * (start.gradient + there.gradient) @ move


def _curvature(step: Array, before: Array, after: Array) -> float:
    curvature = float((after - before) @ step / (step @ step))
    return curvature if curvature > 0 else np.inf


def _search(
    problem: Problem,
    start: Point,
    coordinates: Coordinates,
    first_step: float,
    shrink: float,
    rise: Callable[[Point, Array], Array],
) -> tuple[Point, Array]:
    """L-BFGS, until the gradient has shrunk to this share. Gives the end, and the step to it."""
    from scipy.optimize import fmin_l_bfgs_b

    slopes = coordinates.slopes(start.gradient)
    steep, known = length(slopes), {np.zeros_like(slopes).tobytes(): start}
    least = [steep]  # the shortest gradient so far, after each evaluation

    def at(position: Array) -> Point:
        if (key := position.tobytes()) not in known:
            known.clear()
            known[key] = problem.at(start.theta + coordinates.move(first_step * position))
        return known[key]

    def evaluate(position: Array) -> tuple[float, Array]:
        there = at(position)
        left = coordinates.slopes(there.gradient)
        least.append(min(least[-1], length(left)))
        if not np.isfinite(there.loss + length(left)):
            return UNREACHABLE, np.zeros_like(position)
        return float(rise(there, there.theta - start.theta) / (steep * first_step)), left / steep

    def give_up_if_stuck(position: Array) -> None:
        if len(least) > PATIENCE and not least[-1] < least[-PATIENCE] / 2:
            raise StopIteration

    options = {"m": 30, "factr": 0, "pgtol": shrink, "maxfun": MAX_EVALUATIONS, "maxls": 40}
    with one_blas_thread():
        found, *_ = fmin_l_bfgs_b(evaluate, np.zeros_like(slopes), callback=give_up_if_stuck, **options)
    return at(found), first_step * found
