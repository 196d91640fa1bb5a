"""The problem of fitting a linear model under an l1 penalty, or within bounds."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np

from pipeline.problems.fit import Fit
from pipeline.problems.minimizing import Coordinates, Solution, minimize
from pipeline.problems.nonsmooth import Nonsmooth
from pipeline.problems.objective import MeanLoss
from pipeline.problems.orthants import Face, minimize_nonsmooth
from pipeline.problems.problem import NO_SPREAD, NOTHING_EXPLAINED, Optimum, Point
from pipeline.problems.spectrum import Spectrum
from pipeline.support.arrays import Array, length


class CompositeFit(Fit):
    """Its loss is the whole objective, and its gradient that of the smooth part."""

    @classmethod
    def together(cls, problems: Sequence[Self]) -> MeanLoss:
        smooth, nonsmooth = super().together(problems), Nonsmooth.stacked([fit.nonsmooth for fit in problems])
        return replace(smooth, penalties=replace(smooth.penalties, nonsmooth=nonsmooth))

    @cached_property
    def kind(self) -> Hashable:
        return type(self), super().kind

    @cached_property
    def nonsmooth(self) -> Nonsmooth:
        is_weight = self.loss.is_weight(self.design.p)
        curvatures = self.loss.curvature / self.gradient_weights**2 + self.l2 * is_weight
        return Nonsmooth(self.penalty.l1 * is_weight, self._bounds[0], self._bounds[1], 1 / curvatures)

    def within_bounds(self, theta: Array) -> Array:
        return np.clip(theta, *self._bounds)

    @cached_property
    def baseline(self) -> Point:
        """With the weights as near zero as their bounds allow."""
        if not self.own_start.any():
            return super().baseline
        is_weight = self.loss.is_weight(self.design.p) > 0
        guess = self.at(np.where(is_weight, self.own_start, super().baseline.theta))
        if is_weight.all():
            return guess
        intercepts = Face(self, self.nonsmooth, guess.theta, np.flatnonzero(~is_weight), np.zeros(self.size))
        return self.at(intercepts.whole(self._polish(intercepts, intercepts.part_of(guess)).point.theta))

    @property
    def hessian(self) -> None:
        return None

    @cached_property
    def optimum(self) -> Optimum:
        if self._loses_a_column:
            return Optimum()
        solution = minimize_nonsmooth(self, self.nonsmooth, self.baseline, self._polish)
        if not solution.is_certified:
            return Optimum()
        theta, loss, _ = solution.point
        return Optimum(theta, float(loss), doubt=solution.doubt, flattest=solution.flattest)

    @cached_property
    def gap_floor(self) -> float:
        return super(Fit, self).gap_floor  # no gap is exact here, not even that of least squares

    def to_user(self, theta: Array) -> Array:
        """Dividing by a column's scale must not round a weight off its bound."""
        (lower, upper), result = self._user_bounds, super().to_user(theta)
        result = np.where(theta == self.within_bounds(theta), np.clip(result, lower, upper), result)
        return np.where(theta == self._bounds[0], lower, np.where(theta == self._bounds[1], upper, result))

    @cached_property
    def _user_bounds(self) -> Array:
        """The lower ones and the upper ones."""
        bounds = [[self.penalty.lower], [self.penalty.upper]]
        return np.where(self.loss.is_weight(self.design.p), bounds, [[-np.inf], [np.inf]])

    @cached_property
    def _bounds(self) -> Array:
        scale = np.append(np.ones(int(self.design.intercept)), self.design.scaling.scale)
        return self._user_bounds * np.tile(scale, self.loss.units)

    def _polish(self, face: Face, start: Point) -> Solution:
        from scipy.linalg import block_diag

        spectra = []
        for unit in range(self.loss.units):
            if (columns := face.free[face.free // self.design.p == unit] % self.design.p).size:
                root = self.design.root[:, columns] * np.sqrt(self.loss.curvature)
                ridge = np.sqrt(self.l2) * np.eye(len(columns))[columns >= self.design.intercept]
                spectra.append(Spectrum.of(np.vstack([root, ridge])))
        coordinates = Coordinates(block_diag(*(one.whitening for one in spectra)), np.empty(0))
        least = np.sqrt(NOTHING_EXPLAINED / self.loss.curvature) * self.loss.typical_slope(abs(float(start.loss)))
        solution = minimize(face, start, coordinates, max(least, NO_SPREAD * length(start.theta)), unit=1.0)
        return solution._replace(flattest=solution.flattest * min(one.smallest for one in spectra))
