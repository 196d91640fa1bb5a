"""The problem of fitting rows of data, with a loss and a penalty."""

from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Self

import numpy as np

from pipeline.problems.objective import MeanLoss, blocks_for
from pipeline.problems.optimum import minimize
from pipeline.problems.penalty import Penalty
from pipeline.problems.problem import TIGHT, Optimum, Problem
from pipeline.problems.rows import Rows, split, total
from pipeline.problems.sample import Sample
from pipeline.problems.spectrum import Spectrum
from pipeline.support.arrays import Array

EXACT_GAP_FLOOR = 1e-32  # rounding squared, as a share of the loss at theta = 0
UNEVEN_COLUMNS = 4  # how many times larger than another a column must be for standardizing to help


class Fit(Problem):
    def __init__(self, sample: Sample, penalty: Penalty) -> None:
        self.sample, self.penalty, self.loss, self.design = sample, penalty, sample.loss, sample.design
        self.names, self.rows, self.convex = sample.names, sample.design.n, sample.loss.convex

    @classmethod
    def together(cls, problems: Sequence[Self]) -> MeanLoss:
        return MeanLoss.of(problems[0].loss, [fit.design for fit in problems], [fit.penalty for fit in problems])

    @cached_property
    def kind(self) -> Hashable:
        """Small datasets of one shape are stacked."""
        apart = blocks_for(self.loss, self.design)[0].tile or self.loss.is_foreign
        return self.loss, self.design if apart else (self.design.n, self.design.p)

    @cached_property
    def gradient_weights(self) -> Array:
        first_layer = np.tile(1 / self.design.column_sizes, self.loss.units)
        return np.concatenate([first_layer, np.ones(self.size - len(first_layer))])

    @cached_property
    def gradient_scale(self) -> float:
        """The size of the terms that the weighted gradient sums, at theta = 0."""
        if np.isnan(self.loss.curvature):
            return super().gradient_scale
        return float(np.sqrt(2 * self.loss.curvature * self.loss_scale))

    def small_gradient(self, tol: float) -> float:
        """The target's mean only counts where it sets the rounding."""
        share = 1.0 if self.loss.classes or not self.design.y_size else self.design.y_spread / self.design.y_size
        return self.gradient_scale * max(tol * share, min(tol, TIGHT))

    @cached_property
    def spectrum(self) -> Spectrum:
        """Of the Hessian for least squares, and of a bound on it for the other linear models."""
        return Spectrum.of(self.penalty.below(self.design.root * np.sqrt(self._row_curvature), self.design.intercept))

    @property
    def hessian(self) -> Spectrum | None:
        return self.spectrum if self.loss.quadratic else None

    @property
    def condition(self) -> float:
        return self.spectrum.condition

    def curvature(self, start: Array) -> float:
        if np.isnan(self.loss.curvature):
            return super().curvature(start)
        return self.loss.largest_curvature(self.spectrum.largest, self.design, start)

    def batch_steepness(self, batch_size: int | None) -> float:
        """At most, it is that of the steepest row."""
        if batch_size is None or batch_size >= self.rows:
            return 1.0
        share = (self.rows - batch_size) / (batch_size * (self.rows - 1))
        steepest = self.design.longest_row * self._row_curvature + self.penalty.curvature
        return float(1 - share + share * steepest / self.spectrum.largest)

    def distance(self, start: Array) -> float:
        return super().distance(start) if self.convex else 0.5 * max(self.design.y_size, 1.0) ** 0.5

    @cached_property
    def optimum(self) -> Optimum:
        if not self.convex:
            return Optimum()
        if self.loss.quadratic:
            target = np.zeros(len(self.spectrum.matrix))
            target[: len(self.design.root)] = self.design.triangle[:, -1] / np.sqrt(self.rows)
            theta, solved = self.spectrum.solve(target), True
        else:
            theta, solved = minimize(self, self.spectrum.whitening)
        if not self.penalty and (irregular := self.loss.irregular_optimum(self, self.design, theta)):
            return irregular
        return Optimum(theta, float(self.at(theta).loss)) if solved else Optimum()

    @cached_property
    def gap_floor(self) -> float:
        return EXACT_GAP_FLOOR * (self.loss_scale or 1.0) if self.loss.quadratic else super().gap_floor

    def gaps(self, theta: Array, loss: Array) -> Array:
        """For least squares they come from theta, and so keep their digits long after the loss has none left."""
        if not self.loss.quadratic:
            return super().gaps(theta, loss)
        (gaps,) = total(_half_square, (theta - self.optimum.theta).reshape(loss.size, -1), self._hessian_root)
        return np.maximum(gaps.reshape(loss.shape), self.gap_floor)

    def errors(self, theta: Array, start: Array) -> tuple[float, float]:
        design = self.design
        assert self.optimum.theta is not None
        best, error = self._comparable(self.optimum.theta), self._comparable(theta - self.optimum.theta)
        slopes = slice(int(design.intercept), None)
        # Past its first row, the triangle sees the columns with their means taken out.
        spread = _length(best @ design.root[slopes].T)
        # The floor for a zero optimum. Only where the target is all zero can the start set it.
        floor = 1e-3 * (design.y_typical or _length(self._first_layer(start) @ design.root.T)) or 1e-300
        best, weighted = best * design.column_sizes, error * design.column_sizes
        return _length(error @ design.root.T) / max(spread, floor), max(
            _length(weighted) / max(_length(best), floor),
            _length(weighted[:, slopes]) / max(_length(best[:, slopes]), floor),  # a large intercept hides nothing
        )

    def dead_end(self, theta: Array, loss: float) -> str:
        return self.optimum.endless or self.loss.dead_end(self.design, self.penalty, theta, loss)

    @cached_property
    def is_undetermined(self) -> bool:
        return self.spectrum.undetermined

    @cached_property
    def needs_standardizing(self) -> bool:
        sizes = self.design.column_sizes
        return not self.design.standardized and bool(sizes.max() > UNEVEN_COLUMNS * sizes.min())

    def to_user(self, theta: Array) -> Array:
        return _with_first_layer(theta, self.design.scaling.to_user(self._first_layer(theta)))

    def from_user(self, theta: Array) -> Array:
        return _with_first_layer(theta, self.design.scaling.from_user(self._first_layer(theta)))

    def metrics(self) -> dict[str, float]:
        automatic = {
            name: getattr(self.loss, name) for name, spec in self.loss.declared_keys().items() if spec.automatic
        }
        return automatic | ({"condition_number": self.condition} if self.loss.quadratic else {})

    def scores(self, theta: Array) -> dict[str, Array]:
        return self.sample.scores(theta)

    @property
    def _row_curvature(self) -> float:
        return 1.0 if np.isnan(self.loss.curvature) else self.loss.curvature

    @cached_property
    def _hessian_root(self) -> list[Rows]:
        matrix = self.spectrum.matrix
        return split(len(matrix), matrix.shape[1], lambda rows: (matrix[rows], np.zeros(len(matrix))[rows]))

    def _first_layer(self, theta: Array) -> Array:
        return self.loss.first_layer(theta, self.design.p)

    def _comparable(self, theta: Array) -> Array:
        layer = self.spectrum.determined(self._first_layer(theta))
        return layer - layer.mean(axis=0) if len(layer) > 1 else layer  # softmax ignores a shift of all classes


def _with_first_layer(theta: Array, layer: Array) -> Array:
    flat = layer.reshape(*theta.shape[:-1], -1)
    return np.concatenate([flat, theta[..., flat.shape[-1] :]], axis=-1)


def _length(values: Array) -> float:
    return float(np.sqrt(np.vdot(values, values)))


def _half_square(error: Array, rows: Rows) -> tuple[Array]:
    image = rows.forward(error)
    return (0.5 * np.vecdot(image, image),)
