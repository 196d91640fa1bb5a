"""One model with one penalty on one design, and what is known of it before any descent."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pipeline.descent.design import Design
from pipeline.descent.models import Model
from pipeline.descent.objective import Objective, Point
from pipeline.descent.rows import Array
from pipeline.descent.spectrum import Spectrum

TIGHT = 1e-12  # the share of its scale at which a gradient is as good as zero


@dataclass(frozen=True, eq=False)
class Problem:
    design: Design
    model: Model
    l2: float = 0.0

    @cached_property
    def objective(self) -> Objective:
        return Objective.of(self.model, [self.design], [self.l2])

    def at(self, theta: Array) -> Point:
        return Point(*(values[0] for values in self.objective.at(theta[None])))

    @cached_property
    def size(self) -> int:
        return len(self.model.penalized(self.design.p))

    @cached_property
    def origin(self) -> Point:
        return self.at(np.zeros(self.size))

    @cached_property
    def loss_scale(self) -> float:
        """What losses are measured against, so that no threshold depends on units. It may be zero."""
        return abs(float(self.origin.loss)) if np.isfinite(self.origin.loss) else 0.0

    @cached_property
    def gradient_weights(self) -> Array:
        """Times these, no part of the gradient depends on its column's unit."""
        first_layer = np.tile(1 / self.design.column_sizes, self.model.units)
        return np.concatenate([first_layer, np.ones(self.size - len(first_layer))])

    @cached_property
    def gradient_scale(self) -> float:
        """The size of the terms that the weighted gradient sums, at theta = 0. It may be zero."""
        if np.isnan(self.model.curvature):
            return float(np.nan_to_num(np.linalg.norm(self.origin.gradient * self.gradient_weights), posinf=0))
        return float(np.sqrt(2 * self.model.curvature * self.loss_scale))

    def small_gradient(self, tol: float) -> float:
        """The weighted gradient that counts as `tol`. The target's mean only counts where it sets the rounding."""
        share = 1.0 if self.model.classes or not self.design.y_size else self.design.y_spread / self.design.y_size
        return self.gradient_scale * max(tol * share, min(tol, TIGHT))

    @cached_property
    def spectrum(self) -> Spectrum:
        """Of the Hessian for least squares, and of a bound on it for the other linear models."""
        design = self.design
        matrix = design.root * np.sqrt(np.nan_to_num(self.model.curvature, nan=1.0))
        if self.l2:
            matrix = np.vstack([matrix, np.sqrt(self.l2) * np.eye(design.p)[int(design.intercept) :]])
        return Spectrum.of(matrix)

    def first_layer(self, theta: Array) -> Array:
        """(..., units, columns)"""
        return theta[..., : self.model.units * self.design.p].reshape(*theta.shape[:-1], -1, self.design.p)

    def to_user(self, theta: Array) -> Array:
        return self._with_first_layer(theta, self.design.scaling.to_user(self.first_layer(theta)))

    def from_user(self, theta: Array) -> Array:
        return self._with_first_layer(theta, self.design.scaling.from_user(self.first_layer(theta)))

    @staticmethod
    def _with_first_layer(theta: Array, layer: Array) -> Array:
        flat = layer.reshape(*theta.shape[:-1], -1)
        return np.concatenate([flat, theta[..., flat.shape[-1] :]], axis=-1)
