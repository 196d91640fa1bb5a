"""The two optima of a loss on rows of data: without its features, and with them."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from pipeline.problems.coordinates import Coordinates, Evened
from pipeline.problems.design import Design
from pipeline.problems.loss import Loss
from pipeline.problems.minimizing import Solution, minimize
from pipeline.problems.newton import Newton
from pipeline.problems.problem import NOTHING_EXPLAINED, ROUNDING, Evaluate, Optimum, Point, Problem
from pipeline.problems.spectrum import Curvatures, Spectrum
from pipeline.support.arrays import Array, length, norms

BOTTOMLESS = 1e12  # how many times its scales below zero the solver must get
LAST_BITS = 4 * np.finfo(float).eps


@dataclass(frozen=True)
class Optima:
    problem: Problem
    loss: Loss
    design: Design
    at: Evaluate

    def without_features(self) -> Point:
        if not self.design.intercept:
            return self.problem.origin
        guess = self.at(self.loss.without_features(self.design))
        if self.loss.quadratic or not (self.loss.convex or self.loss.is_foreign):
            return guess
        with suppress(Exception):  # a user's loss may raise where none of its runs would go
            intercepts = Coordinates(np.eye(self.design.p, 1) / np.sqrt(self.loss.assumed_curvature), np.empty(0))
            solution = self._minimize(guess, intercepts)
            guess = solution.point if solution.is_certified else guess
        return guess

    def factorized(self, spectrum: Spectrum) -> Optimum:
        if not self.loss.quadratic:
            return self.searched(spectrum)
        exact = spectrum.solve(self.design.triangle[: len(self.design.root), -1] / np.sqrt(self.design.n))
        return self._proved(Solution(self.at(exact), is_certified=True), spectrum)

    def searched(self, spectrum: Curvatures) -> Optimum:
        problem = self.problem
        if self.loss.quadratic and not spectrum.is_resolved:  # the search could show nothing either
            return Optimum()
        for coordinates in self._coordinates(spectrum):
            solution = self._solution(spectrum, coordinates)
            scales = problem.loss_scale + abs(problem.origin.loss) + problem.gradient_scale
            if solution.point.loss < -BOTTOMLESS * scales:
                return Optimum(is_unbounded=True)
            if irregular := self.loss.irregular_optimum(problem, self.design, solution):
                return irregular
            hides_nothing = spectrum.hidden_gap(solution.point.gradient) <= ROUNDING * problem.loss_scale
            if solution.is_certified and hides_nothing and spectrum.is_resolved:
                return self._proved(solution, spectrum)
        return Optimum()

    def _coordinates(self, spectrum: Curvatures) -> Iterator[Coordinates]:
        """To solve in, best first. A user's loss may depend on directions that the columns do not see."""
        whitening, weights = spectrum.whitening, self.problem.gradient_weights
        if not self.loss.is_foreign or spectrum.diagonal.size:
            yield spectrum.coordinates
            return
        is_whole = whitening.shape[1] == len(weights)
        yield Coordinates(whitening, np.empty(0) if is_whole else weights / np.sqrt(len(weights)))
        yield Coordinates(whitening[:, :0], weights)

    def _solution(self, spectrum: Curvatures, coordinates: Coordinates) -> Solution:
        """By L-BFGS. Where that is slow, as among the hinges of separated rows, Newton's method gives it a start."""
        baseline, newton = self.problem.baseline, Newton.of(self.loss, self.design, self.problem.l2)
        search = partial(
            self._minimize, baseline, coordinates, self.loss.evened(self.problem, self.design, coordinates)
        )
        if not newton:
            return search()
        tried = search(newton.worth_it_after, ends_if_separated=self.loss.has_hinge)
        if tried.is_certified:
            return tried
        near = newton.solve(self.at, baseline)
        if not near.point.loss <= tried.point.loss + ROUNDING * self.problem.loss_scale:
            return search()
        found = minimize(self.at, near.point, coordinates, length(coordinates.slopes(baseline.gradient)), unit=1.0)
        return found._replace(doubt=found.doubt + near.doubt, flattest=near.flattest / spectrum.flattest_unit)

    def _minimize(
        self,
        start: Point,
        coordinates: Coordinates,
        evened: Evened = np.asarray,
        budget: float = np.inf,
        ends_if_separated: bool = False,
    ) -> Solution:
        if np.isnan(self.loss.curvature):
            least = NOTHING_EXPLAINED * length(coordinates.slopes(self.problem.origin.gradient))
            return minimize(self.at, start, coordinates, np.nan_to_num(least), unit=None)
        least = self.loss.telling_gradient(start.loss, start.theta)
        lowest = self.loss.separated_loss / self.design.n if ends_if_separated or not self.problem.l2 else -np.inf
        return minimize(self.at, start, coordinates, least, 1.0, lowest, evened, budget)

    def _proved(self, solution: Solution, spectrum: Curvatures) -> Optimum:
        theta, loss, _ = solution.point
        doubt = solution.doubt + self._rounding_of(theta, spectrum)
        return Optimum(theta, float(loss), doubt=doubt, flattest=solution.flattest * spectrum.flattest_unit)

    def _rounding_of(self, theta: Array, spectrum: Curvatures) -> Array:
        """How far the last bits of the data can move each part of the optimum."""
        noise = LAST_BITS * (length(theta / self.problem.gradient_weights) + self.problem.gradient_scale)
        reach = spectrum.diagonal if spectrum.diagonal.size else norms(spectrum.whitening)
        return noise * np.tile(reach, self.loss.units)
