"""The problem of fitting a linear model under an l1 penalty, or within bounds."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from pipeline.problems.coordinates import Coordinates
from pipeline.problems.fit import Fit
from pipeline.problems.minimizing import Solution, minimize
from pipeline.problems.nonsmooth import Nonsmooth
from pipeline.problems.objective import MeanLoss
from pipeline.problems.orthants import Face, minimize_nonsmooth
from pipeline.problems.problem import Optimum, Point
from pipeline.problems.spectrum import Spectrum
from pipeline.support.arrays import Array, length

HIDDEN_GAP = 1e-9  # as a share of the loss
FIRMLY = 1e-9  # a push, as a share of the gradient's scale
MAX_WHITENED = 2000  # free weights. Past this, factorizing their columns costs more than it saves.


class CompositeFit(Fit):
    """Its loss is the whole objective, and its gradient that of the smooth part."""

    if_disproved = "theta left its bounds; an optimizer must report its points after their proximal step"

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
        """The best point with the weights as near zero as their bounds allow."""
        if not self.own_start.any():
            return super().baseline
        is_weight = self.loss.is_weight(self.design.p) > 0
        guess = self.at(np.where(is_weight, self.own_start, super().baseline.theta))
        if is_weight.all():
            return guess
        intercepts = Face(self, self.nonsmooth, guess.theta, np.flatnonzero(~is_weight), np.zeros(self.size))
        return self.at(intercepts.whole(self._polish(intercepts, intercepts.part_of(guess), guess).point.theta))

    @property
    def hessian(self) -> None:
        return None

    @cached_property
    def optimum(self) -> Optimum:
        if self._loses_a_column:
            return Optimum()
        solution = minimize_nonsmooth(
            self, self.nonsmooth, self.baseline, partial(self._polish, baseline=self.baseline)
        )
        theta, loss, gradient = solution.point
        if irregular := self.loss.irregular_optimum(self, self.design, solution):
            return irregular
        # l1 keeps the optimum within loss / l1 of zero, so a slope far below l1 hides no fall in a flat direction.
        hides_nothing = np.abs(self.nonsmooth.slope(theta, gradient)).max() < HIDDEN_GAP * self.penalty.l1
        if not (solution.is_certified and (hides_nothing or self.spectrum.is_resolved)):
            return Optimum()
        if self.loss.units > 1 and self.design.intercept:  # softmax ignores a shift of all intercepts
            theta = theta - theta[:: self.design.p].mean() * (1 - self.loss.is_weight(self.design.p))
        return Optimum(theta, float(loss), doubt=solution.doubt, flattest=solution.flattest)

    @cached_property
    def gap_floor(self) -> float:
        return super(Fit, self).gap_floor  # no gap is exact here, not even that of least squares

    def errors(self, theta: Array, start: Array) -> tuple[float, float]:
        """A weight that l1 or a bound holds is determined, even where other columns could stand in for its own."""
        predictions, weights = super().errors(theta, start)
        best = self.optimum.theta * self.loss.is_weight(self.design.p) / self.gradient_weights
        stray = length(((theta - self.optimum.theta) / self.gradient_weights)[self._held])
        return predictions, max(weights, stray / length(best) if best.any() else 0.0)

    def caveat(self, theta: Array) -> str:
        if strays := np.count_nonzero((theta != self.optimum.theta)[self._held]):
            return f"{strays:,} of the optimum's {self._held.sum():,} zeros and bounds are not met exactly"
        if self._iterated or self._held.all() or not self.spectrum.undetermined:
            return ""
        undetermined = any(one.undetermined for one in self._spectra(np.flatnonzero(~self._held)))
        return super().caveat(theta) if undetermined else ""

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

    @cached_property
    def _held(self) -> Array:
        """Which weights every optimum has at zero or at a bound, as they would stay there under a slight push."""
        assert self.optimum.theta is not None
        theta, _, gradient = self.at(self.optimum.theta)
        push = FIRMLY * self.gradient_scale / self.gradient_weights
        return np.all([self.nonsmooth.slope(theta, gradient + side * push) == 0 for side in (-1, 1)], axis=0)

    def _polish(self, face: Face, start: Point, baseline: Point) -> Solution:
        from scipy.linalg import block_diag

        if self._iterated or face.size > MAX_WHITENED:
            diagonal = np.sqrt(self.nonsmooth.safe_rate[face.free])
            coordinates, flattest = Coordinates(np.empty((face.size, 0)), diagonal), diagonal.max() ** -2
        else:
            spectra = self._spectra(face.free)
            coordinates = Coordinates(block_diag(*(one.whitening for one in spectra)), np.empty(0))
            flattest = min(one.smallest for one in spectra)
        least = self.loss.telling_gradient(baseline.loss, start.theta)
        solution = minimize(face.at, start, coordinates, least, unit=1.0)
        return solution._replace(flattest=solution.flattest * flattest)

    def _spectra(self, parameters: Array) -> list[Spectrum]:
        """Of these parameters' columns, for each row of weights that has any."""
        units, columns = np.divmod(parameters, self.design.p)
        spectra = []
        for part in (columns[units == unit] for unit in np.unique(units)):
            ridge = np.sqrt(self.l2) * np.eye(len(part))[(part >= self.design.intercept) & bool(self.l2)]
            spectra.append(Spectrum.of(np.vstack([self.design.root[:, part] * np.sqrt(self.loss.curvature), ridge])))
        return spectra
