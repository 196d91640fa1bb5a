"""Problems whose model states its parameters, a start and perhaps its minimum. Theta has no other units."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from pipeline.problems.coordinates import Coordinates
from pipeline.problems.minimizing import Solution, minimize
from pipeline.problems.model import Model, Statement
from pipeline.problems.problem import Optimum, Point, Problem
from pipeline.support.arrays import Array, length
from pipeline.support.errors import GdsweepError
from pipeline.support.words import short

ROUNDED_LOSS, ROUNDED_THETA = 1e-4, 0.05  # how far off, as a share of its size, a stated number may be
SAME_LOSS = 1e-8  # as a share of the fall from the customary start
MAX_PROBED = 200  # parameters, up to which advice may cost a solver's descent


class Stated(Problem):
    """Its scales are those of its customary start, as its loss may not even exist at zero."""

    def __init__(self, model: Model, statement: Statement) -> None:
        self.model, self._statement, self._leads = model, statement, dict[bytes, bool]()
        self.names, self.convex, self.is_bounded_below = statement.names, model.convex, not model.is_foreign
        if statement.argmin or statement.minimum is not None:
            self.if_disproved = "the plug-in states a minimum that is not the lowest; correct that"

    @property
    def own_start(self) -> Array:
        return self._statement.start

    @cached_property
    def origin(self) -> Point:
        return self.at(self.own_start)

    def check(self) -> None:
        _ = self.optimum

    @cached_property
    def optimum(self) -> Optimum:
        if self.minima:
            return self.optimum_near(self.own_start)
        stated = self._statement.minimum
        if stated is None and not self.convex:
            return Optimum()
        solution = self._solved(self.origin)
        theta, found = solution.point.theta, float(solution.point.loss)
        if stated is None:
            falls_on = self.at(2 * theta - self.own_start).loss < found  # the solver stopped on an endless slope
            return self._optimum_at(solution) if solution.is_certified and not falls_on else Optimum()
        if found < stated - ROUNDED_LOSS * abs(stated) - SAME_LOSS * abs(self.origin.loss - stated):
            raise self._misstated(f"minimum = {stated}, but the loss is {found:.7g} at {_listed(theta)}")
        # Other thetas may do as well, so the solver only lends the stated loss its last digits.
        return Optimum(loss=found if abs(found - stated) <= ROUNDED_LOSS * abs(stated) else stated, is_stated=True)

    @cached_property
    def minima(self) -> list[Optimum]:
        """The stated thetas, with the digits that they were stated without."""
        solutions, stated = list(map(self._polished, self._statement.argmin)), self._statement.minimum
        if not solutions:
            return []
        lowest = min(float(one.point.loss) for one in solutions)
        slack = SAME_LOSS * abs(self.origin.loss - lowest) + ROUNDED_LOSS * abs(lowest)
        for theta, loss, _ in (one.point for one in solutions):
            if not abs(loss - (lowest if stated is None else stated)) <= slack:
                least = f"{lowest:.7g} at another" if stated is None else f"minimum = {stated}"
                raise self._misstated(f"argmin {_listed(theta)}, where the loss is {loss:.7g}, but {least}")
        return [replace(self._optimum_at(one), loss=lowest, is_stated=True) for one in solutions]

    def leads_to_optimum(self, theta: Array) -> bool:
        if self.convex or self.size > MAX_PROBED:
            return True
        if (key := theta.tobytes()) not in self._leads:
            end = self._solved(self.at(theta)).point
            self._leads[key] = bool(self.gaps(end.theta, end.loss) <= SAME_LOSS * self.gap_scale)
        return self._leads[key]

    def _solved(self, start: Point) -> Solution:
        coordinates = Coordinates(np.empty((self.size, 0)), np.ones(self.size))
        return minimize(self.at, start, coordinates, self.gradient_scale, self._measured_curvature(start.theta) or None)

    def _polished(self, theta: Array) -> Solution:
        point = self.at(theta)
        solution = self._solved(point)
        if not solution.point.loss <= point.loss:  # as at a kink
            return Solution(point, is_certified=False)
        if length(solution.point.theta - theta) > ROUNDED_THETA * max(length(theta), length(theta - self.own_start)):
            lower = f"{solution.point.loss:.7g} at {_listed(solution.point.theta)}"
            raise self._misstated(f"argmin {_listed(theta)}, but the loss falls from {point.loss:.7g} there to {lower}")
        return solution

    def _optimum_at(self, solution: Solution) -> Optimum:
        point = solution.point
        return Optimum(point.theta, float(point.loss), doubt=solution.doubt, flattest=self._flattest(point))

    def _flattest(self, point: Point) -> float:
        least = min(self.curvatures_at(point), default=0.0)
        return float(least) if least > 0 else np.nan

    def _misstated(self, claim: str) -> GdsweepError:
        return GdsweepError(f"{self.model.code.origin} states {claim}. Correct that, or leave it out.")


def _listed(theta: Array) -> str:
    return f"[{', '.join(short(value, 7) for value in theta[:6])}{', ...' if len(theta) > 6 else ''}]"
