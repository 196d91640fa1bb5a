"""The curvature of wide data, from products with it. Each fact is worked out when it is first asked for."""

import hashlib
from functools import cached_property

import numpy as np

from pipeline.problems import krylov
from pipeline.problems.coordinates import Coordinates, Flattened
from pipeline.problems.design import Design
from pipeline.problems.problem import ROUNDING
from pipeline.problems.spectrum import Cholesky, Curvatures, Eigenparts
from pipeline.support.arrays import Array, length

ESTIMATE_STEPS, ROUGH_STEPS = 300, 40  # for numbers that only advice depends on
MOST_INFLATION = 1e10  # up to here, a Cholesky factor proves the columns independent, and whitens them well
TYPICAL = 0.3  # the share of its bound that a loss's curvature has near the optimum, as measured by the solver's steps
IN_THE_SPAN = 1e-4  # the share of a random vector that solving for it may miss


class Iterated(Curvatures):
    """The curvatures of `factor` X'X / n, plus l2 on each column but the intercept's."""

    def __init__(self, design: Design, factor: float, l2: float, is_bound: bool) -> None:
        """`is_bound` means that it is no Hessian itself, but only bounds one."""
        self._design, self._factor, self._l2 = design, factor, l2
        self._typical = factor * (TYPICAL if is_bound else 1)
        # Its eigenvalues are the design's plus l2, or may be taken to be. All penalties then share the work.
        self._is_shifted = is_bound or not (l2 and design.intercept)
        self._ridge = l2 * (np.arange(design.p) >= design.intercept)
        self._parts: dict[bytes, Eigenparts] = {}

    def times(self, vector: Array) -> Array:
        return self._factor * self._design.gram_times(vector) + self._ridge * vector

    @cached_property
    def largest(self) -> float:
        if self._is_shifted:
            return self._factor * self._design.steepest + self._l2
        return krylov.largest_eigenvalue(self.times, self._design.p)

    @cached_property
    def smallest(self) -> float:
        """It may be overrated where there is no Cholesky factor."""
        design, whitening = self._design, self.whitening
        if whitening.size:
            return 1 / krylov.largest_eigenvalue(lambda vector: whitening @ (vector @ whitening), design.p)
        if self._has_ridge_alone and self._is_shifted:
            return self._l2
        start = krylov.random_vector(design.p)
        found = krylov.eigenvalues(self.times, start if self._l2 else self.times(start), ESTIMATE_STEPS).values[0]
        return float(min(found, self._l2) if self._has_ridge_alone else found)

    @cached_property
    def whitening(self) -> Array:  # type: ignore[override]
        """Where the Gram matrix is at hand, its factor costs less than the passes over the data that it saves."""
        design, found = self._design, None
        if design.keeps_gram:
            found = Cholesky.of(design.gram + np.diag(self._ridge / self._factor)) if self._l2 else design.cholesky
        usable = found and found.inflation <= MOST_INFLATION
        return found.inverse / np.sqrt(self._factor) if found and usable else np.empty((design.p, 0))

    @cached_property
    def diagonal(self) -> Array:  # type: ignore[override]
        if self.whitening.size:
            return np.empty(0)
        return 1 / np.sqrt(self._typical * self._design.column_sizes**2 + self._ridge)

    @cached_property
    def coordinates(self) -> Coordinates:
        """Columns that are not centred, as sparse ones never are, make the loss far steeper along their means."""
        if self.whitening.size:
            return super().coordinates
        means = np.sqrt(self._typical) * self._design.column_means
        return Flattened(self.whitening, self.diagonal, means * self.diagonal)

    @property
    def flattest_unit(self) -> float:
        return self.smallest if self.whitening.size else float(self.diagonal.max() ** -2)

    @cached_property
    def undetermined(self) -> bool:  # type: ignore[override]
        if self._l2 or self.whitening.size:
            return False
        if self._design.p > self._design.n:
            return True
        probe = krylov.random_vector(self._design.p) * self.diagonal
        return bool(length((probe - self._in_the_span(probe)) / self.diagonal) > IN_THE_SPAN)

    @cached_property
    def is_resolved(self) -> bool:  # type: ignore[override]
        """Whether no direction is so flat that a solver would overlook it, or a ridge bounds what could hide there.

        The proof is that a random vector can be solved for, with the columns at one length. Data that could be
        factorized must have full rank for that. Other data need only solve for a vector in its span, so directions
        under about 1e-9 of the steepest count as having no slope at all.
        """
        design, sizes = self._design, self.diagonal
        if self._l2 or self.whitening.size:
            return True
        if not design.can_be_factorized:
            return krylov.solve(self._scaled_times, sizes * design.backward(krylov.random_vector(design.n)))[1]
        most = min(design.n, design.p, krylov.MOST_STEPS)  # more would cost more than the factorization
        if design.p <= design.n:
            probe = krylov.random_vector(design.p) * (design.column_squares > 0)
            return krylov.solve(self._scaled_times, probe, most)[1]

        def between_rows(slopes: Array) -> Array:
            return design.forward(design.backward(slopes) * sizes**2)

        return krylov.solve(between_rows, krylov.random_vector(design.n), most)[1]

    def hidden_gap(self, gradient: Array) -> float:
        """Under a ridge, the loss is at least this curved in every direction, even one that mixes in the intercept."""
        if not self._l2 or self.whitening.size:
            return 0.0
        offsets = length(self._design.column_means[1:]) if self._design.intercept else 0.0
        return float((length(gradient) * (1 + offsets)) ** 2 / (2 * min(self._l2, self._factor)))

    @property
    def standardized_condition(self) -> float:
        """An estimate of what standardizing the columns would make of it."""
        design, features = self._design, slice(int(self._design.intercept), None)
        means = design.column_means if design.intercept else np.zeros(design.p)
        variances = np.maximum(design.column_squares - means**2, ROUNDING * design.column_sizes**2)
        units, centre = np.zeros(design.p), np.zeros(design.p) if design.is_sparse else means
        units[features] = variances[features] ** -0.5

        def times(vector: Array) -> Array:
            weights = units * vector
            centred = design.gram_times(weights) - centre * (centre @ weights)
            return self._factor * units * centred + self._ridge * vector

        values = krylov.eigenvalues(times, times(krylov.random_vector(design.p)), ROUGH_STEPS).values
        return float(values[-1] / (self._l2 if self._has_ridge_alone else values[0]))

    @property
    def _has_ridge_alone(self) -> bool:
        """In the directions across all rows."""
        return bool(self._l2) and self._design.p - self._design.intercept > self._design.n

    def parts(self, error: Array, weights: Array) -> Eigenparts:
        """A run asks for them again for each rate that it may advise."""
        if (key := hashlib.sha256(error.tobytes()).digest()) not in self._parts:
            self._parts[key] = self._parts_of(self.times(error), weights)
        return self._parts[key]

    def _parts_of(self, gradient: Array, weights: Array) -> Eigenparts:
        ritz, steep = krylov.eigenvalues(self.times, gradient, ESTIMATE_STEPS), length(gradient)
        weight = length(gradient * weights) / (steep or 1)
        return Eigenparts(ritz.values, ritz.shares * steep, np.full_like(ritz.values, weight))

    def determined(self, weights: Array) -> Array:
        return np.array([self._in_the_span(row) for row in weights]) if self.undetermined else weights

    def _in_the_span(self, weights: Array) -> Array:
        return self.diagonal * krylov.solve(self._scaled_times, self.diagonal * self.times(weights))[0]

    def _scaled_times(self, vector: Array) -> Array:
        return self.diagonal * self.times(self.diagonal * vector)
