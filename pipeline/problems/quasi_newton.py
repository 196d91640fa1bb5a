"""The search behind each optimum that has no formula: L-BFGS on one theta, in coordinates that make it round.

The optimizer `lbfgs` is the textbook's method, whose steps users study. This one may take any short cut.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pipeline.problems.coordinates import Coordinates, Evened
from pipeline.problems.problem import ROUNDING, Evaluate, Point
from pipeline.support.arrays import Array

REMEMBERED_NUMBERS, FEWEST_PAIRS, MOST_PAIRS = 2**18, 5, 30
ENOUGH_FALL, STILL_STEEP = 1e-4, 0.9  # Wolfe's conditions, as shares of the first slope along the line
LOPSIDED, LEAST_LEFT = 0.03, 1e-3  # the most asymmetry, and the least share of its bend, for a pair to be corrected
TRIALS, GROWTH, MARGIN = 40, 4, 0.1  # a line search's trials keep this share of their bracket away from its ends


class Place(NamedTuple):
    point: Point
    position: Array  # in the coordinates, from the start
    slopes: Array  # the gradient in the coordinates


class Pairs:
    """The last steps and changes of the slopes, in the compact form of Byrd, Nocedal and Schnabel.

    `scale` times `evened` is the first guess at the inverse Hessian in the coordinates.
    """

    def __init__(self, size: int, scale: float, evened: Evened) -> None:
        pairs = min(max(REMEMBERED_NUMBERS // size, FEWEST_PAIRS), MOST_PAIRS)
        self._steps, self._changes = np.zeros((2, pairs, size))
        self._bends, self._inverse = np.zeros(pairs), np.zeros((pairs, pairs))
        self._scale, self._evened, self._count = scale, evened, 0

    def add(self, step: Array, change: Array) -> None:
        if not 0 < (bend := float(step @ change)) < np.inf:
            return
        step, change, bend = self._conjugated(step, change, bend)
        slot, inverse = self._count % len(self._bends), self._inverse
        inverse[slot] = inverse[:, slot] = 0
        inverse[:, slot] = inverse[:, : self._count] @ (self._steps[: self._count] @ change) / -bend
        inverse[slot, slot] = 1 / bend
        self._steps[slot], self._changes[slot], self._bends[slot] = step, change, bend
        self._scale, self._count = bend / (change @ self._evened(change)), self._count + 1

    def _conjugated(self, step: Array, change: Array, bend: float) -> tuple[Array, Array, float]:
        """Less its part along the last pair, where the loss is near quadratic, as Vlcek and Luksan do.

        It is the pair that an exact line search would have given, and saves a tenth of the passes.
        """
        last = (self._count - 1) % len(self._bends)
        last_step, last_change, last_bend = self._steps[last], self._changes[last], self._bends[last] or 1.0
        along, back = step @ last_change / last_bend, change @ last_step / last_bend  # equal, for a quadratic
        left = bend - along * back * last_bend
        if left > LEAST_LEFT * bend and (along - back) ** 2 * last_bend < LOPSIDED**2 * left:
            return step - along * last_step, change - back * last_change, left
        return step, change, bend

    def direction(self, slopes: Array) -> Array:
        filled = slice(self._count)
        steps, changes, inverse = self._steps[filled], self._changes[filled], self._inverse[filled, filled]
        shares = inverse @ (steps @ slopes)
        rest = self._evened(shares @ changes - slopes) * self._scale
        return rest - ((self._bends[filled] * shares + changes @ rest) @ inverse) @ steps


class QuasiNewton:
    def __init__(self, at: Evaluate, coordinates: Coordinates, memory: Pairs, budget: float) -> None:
        self._at, self._coordinates, self._memory, self._budget = at, coordinates, memory, budget
        self.evaluations = 0

    @property
    def is_spent(self) -> bool:
        return self.evaluations >= self._budget

    def steps(self, place: Place, by_slopes: bool) -> Iterator[Place]:
        """Each next place, until none is found. Falls are measured `by_slopes` where the loss has no digits left."""
        while not self.is_spent and (found := self._line_search(place, by_slopes)):
            there, is_sound = found
            yield there
            if not is_sound:
                return
            self._memory.add(there.position - place.position, there.slopes - place.slopes)
            place = there

    def _line_search(self, start: Place, by_slopes: bool) -> tuple[Place, bool] | None:
        """A lower place, and whether it meets Wolfe's conditions."""
        direction = self._memory.direction(start.slopes)
        move, first = self._coordinates.move(direction), float(direction @ start.slopes)
        by_slopes = by_slopes or bool(-first < ROUNDING * abs(start.point.loss))  # the loss could not show such a fall
        (near, near_slope), (far, far_slope), share, best = (0.0, first), (np.inf, np.nan), 1.0, None
        for _ in range(TRIALS if first < 0 else 0):
            theta = start.point.theta + share * move
            if far < np.inf and np.array_equal(theta, (best or start).point.theta):
                break
            point, self.evaluations = self._at(theta), self.evaluations + 1
            slope = float(point.gradient @ move)
            rise = share * (first + slope) / 2 if by_slopes else point.loss - start.point.loss
            if np.isfinite(point.loss + slope) and rise <= ENOUGH_FALL * share * first:
                best = Place(point, start.position + share * direction, self._coordinates.slopes(point.gradient))
                if slope >= STILL_STEEP * first:
                    return best, True
                near, near_slope = share, slope
            else:
                far, far_slope = share, slope
            secant = near_slope / (near_slope - far_slope) if far_slope > near_slope else 0.0
            share = GROWTH * near if far == np.inf else near + (far - near) * min(max(secant, MARGIN), 1 - MARGIN)
        return best and (best, False)
