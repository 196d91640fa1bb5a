"""Solving for the minimum of a convex problem, and certifying it.

The certificate is that the gradient has vanished in every direction, and that shrinking it much further hardly moved
theta. Convexity then leaves no lower point in reach. A small gradient alone could be a long, flat valley.
"""

from typing import NamedTuple

import numpy as np

from pipeline.problems.coordinates import Coordinates, Evened
from pipeline.problems.problem import Evaluate, Point
from pipeline.problems.quasi_newton import Pairs, Place, QuasiNewton
from pipeline.support.arrays import Array, length

# Gradients, as shares of that at the start.
ROUGH, POLISHED, VANISHED, NOISE = 1e-6, 1e-5, 1e-7, 1e-13  # POLISHED is a share of the gradient before polishing
# Steps, as shares of the whole way.
SETTLED, WANDERING = 1e-4, 1e-2
POLISHES, MAX_EVALUATIONS = 4, 5000
PATIENCE = 500  # evaluations in which the gradient must halve
POLISHING_PATIENCE = 20  # the same for each parameter, once rounding may be all that is left


class Solution(NamedTuple):
    point: Point
    is_certified: bool
    doubt: Array | float = 0.0  # how far theta may still be off
    flattest: float = 1.0  # the least curvature that was met, in the coordinates
    drift: Array | None = None  # a long way that theta went when the gradient had all but vanished


def minimize(
    at: Evaluate,
    start: Point,
    coordinates: Coordinates,
    least: float,
    unit: float | None,
    lowest: float = -np.inf,
    evened: Evened = np.asarray,
    budget: float = np.inf,
) -> Solution:
    """`least` is a gradient that is not small, and `unit` the curvature in the coordinates, where that is known.

    It gives up after `budget` evaluations, and at a loss under `lowest`, which the caller knows the meaning of.
    """
    slopes = coordinates.slopes(start.gradient)
    first, steep = Place(start, np.zeros_like(slopes), slopes), max(length(slopes), least)
    if not length(slopes) > NOISE * steep:
        return Solution(start, bool(np.isfinite(start.loss + steep)))
    search = QuasiNewton(at, coordinates, Pairs(len(slopes), 1 / (unit or length(slopes)), evened), budget)
    place = _descend(search, first, ROUGH * steep, lowest, polishing=False)
    far = max(length(place.position), least / unit if unit else 0.0)
    flattest, drift, doubt = _curvature(first, place), None, np.zeros_like(start.theta)
    for polishes in range(POLISHES if place.point.loss >= lowest else 0):
        if not (before := length(place.slopes)) > NOISE * steep:
            return Solution(place.point, bool(np.isfinite(place.point.loss + before)), doubt, flattest, drift)
        polished = _descend(search, place, max(POLISHED * before, NOISE * steep), lowest, polishing=True)
        if search.is_spent:
            break
        step, left = polished.position - place.position, length(polished.slopes)
        if left < before:
            place, flattest = polished, min(flattest, _curvature(place, polished))
        # The error shrinks with the gradient, unless the bottom is so flat that one polish was too little.
        doubt = np.abs(coordinates.move(step)) * (1 if polishes else min(left / before, 1))
        drift = coordinates.move(step) if length(step) > WANDERING * far and drift is None else drift
        if min(left, before) <= VANISHED * steep and length(step) <= SETTLED * far:
            return Solution(place.point, True, doubt, flattest, drift)
        if not left < before / 2:
            break
    return Solution(place.point, False, doubt, flattest, drift)


def _curvature(before: Place, after: Place) -> float:
    step = after.position - before.position
    curvature = float((after.slopes - before.slopes) @ step / (step @ step)) if step.any() else 0.0
    return curvature if curvature > 0 else np.inf


def _descend(search: QuasiNewton, place: Place, enough: float, lowest: float, polishing: bool) -> Place:
    """Until the gradient is this small, or stops shrinking."""
    patience = min(POLISHING_PATIENCE * len(place.slopes), PATIENCE) if polishing else PATIENCE
    began, steps = search.evaluations, search.steps(place, by_slopes=polishing)
    halved, halved_at = length(place.slopes), began
    while (left := length(place.slopes)) > enough and place.point.loss >= lowest:
        if left < halved / 2:
            halved, halved_at = left, search.evaluations
        if search.evaluations > min(halved_at + patience, began + MAX_EVALUATIONS) or not (there := next(steps, None)):
            break
        place = there
    return place
