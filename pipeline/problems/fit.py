"""The problem of fitting rows of data, with a loss and a penalty."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np

from pipeline.problems.iterated import Iterated
from pipeline.problems.loss import blocks_for
from pipeline.problems.objective import MeanLoss
from pipeline.problems.optima import Optima
from pipeline.problems.penalty import Penalty
from pipeline.problems.problem import (
    EXACT_GAP_FLOOR,
    NO_SPREAD,
    NOTHING_EXPLAINED,
    ROUNDING,
    Evaluate,
    Obstacle,
    Optimum,
    Point,
    Problem,
)
from pipeline.problems.rows import Rows, total
from pipeline.problems.sample import Sample
from pipeline.problems.spectrum import Curvatures, Spectrum, curvatures
from pipeline.support.arrays import Array, dots, length

SAME_LOSS = 100  # how many times their rounding two equal losses may differ by
WORTH_STANDARDIZING = 10  # how many times smaller it must make the condition number
SMALL_GAP = 1e-5  # as a share of the terms that a loss sums. A larger one has ten digits as a difference of losses.
STEPS_A_TILE = 16  # for the small gaps of least squares, which come a window of steps at a time

_ORIGINS = WeakKeyDictionary[Sample, Point]()  # no penalty changes the point at zero, so a sweep needs one pass for it


class Fit(Problem):
    outputs = "predictions"

    def __init__(self, sample: Sample, penalty: Penalty) -> None:
        self.sample, self.penalty, self.loss, self.design = sample, penalty, sample.loss, sample.design
        self.names, self.rows, self.convex = sample.names, sample.design.n, sample.loss.convex
        self.is_bounded_below, self.offset = not self.loss.is_foreign, self.loss.offset(self.design)
        self._distance: dict[bytes, float] = {}  # from the last start, which runs often share. It costs a pass.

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
    def origin(self) -> Point:
        if self.sample not in _ORIGINS:
            _ORIGINS[self.sample] = super().origin
        return _ORIGINS[self.sample]

    @cached_property
    def baseline(self) -> Point:
        return Optima(self, self.loss, self.design, self.at).without_features()

    @cached_property
    def gradient_scale(self) -> float:
        """The size of the terms that the weighted gradient sums, at the baseline."""
        return super().gradient_scale if np.isnan(self.loss.curvature) else self.loss.typical_slope(self.loss_scale)

    @cached_property
    def gradient_rounding(self) -> float:
        """A large intercept leaves the scores few digits."""
        return max(
            super().gradient_rounding, ROUNDING * np.nan_to_num(self.loss.curvature) * length(self.baseline.theta)
        )

    @cached_property
    def spectrum(self) -> Curvatures:
        """The curvatures of the Hessian for least squares, and of a bound on it for the other linear models."""
        return self._iterated or self._factorized

    @cached_property
    def hessian(self) -> Curvatures | None:
        return self.spectrum if self.loss.quadratic and self.optimum.theta is not None else None

    @property
    def condition(self) -> float:
        return self.spectrum.condition

    def curvature(self, start: Array) -> float:
        if np.isnan(self.loss.curvature):
            return super().curvature(start)
        return self.loss.largest_curvature(self.spectrum.largest, self.design, start)

    def evened(self, gradient: Array) -> Array:
        if not self.loss.is_linear:
            return gradient
        coordinates = self.spectrum.coordinates
        return self.spectrum.largest * coordinates.move(coordinates.slopes(gradient))

    def batch_steepness(self, batch_size: int | None) -> float:
        """At most, it is that of the steepest row."""
        if batch_size is None or batch_size >= self.rows:
            return 1.0
        share = (self.rows - batch_size) / (batch_size * (self.rows - 1))
        steepest = self.design.longest_row * self.loss.assumed_curvature + self.l2
        return float(1 - share + share * steepest / self.spectrum.largest)

    def distance(self, start: Array) -> float:
        if not self.convex:
            return 0.5 * max(self.design.y_size, 1.0) ** 0.5
        if (key := start.tobytes()) not in self._distance:
            self._distance = {key: super().distance(start)}
        return self._distance[key]

    @property
    def is_worth_solving_ahead(self) -> bool:  # type: ignore[override]
        is_searched = self.loss.is_linear and self.penalty.is_smooth and not self.loss.quadratic
        return is_searched and bool(self.design.blocks[0].tile) and not self.ahead and "optimum" not in vars(self)

    def solved(self, at: Evaluate) -> Optimum:
        if not self.convex or self._loses_a_column:
            return Optimum()
        optima = Optima(self, self.loss, self.design, at)
        found = optima.searched(self._iterated) if self._iterated else Optimum()
        is_settled = found.loss is not None or found.endless or found.is_unbounded
        return found if is_settled or not self.design.can_be_factorized else optima.factorized(self._factorized)

    @cached_property
    def gap_floor(self) -> float:
        return EXACT_GAP_FLOOR * (abs(float(self.origin.loss)) or 1.0) if self.loss.quadratic else super().gap_floor

    def gaps(self, theta: Array, loss: Array) -> Array:
        """For least squares the small ones come from theta, and so keep their digits after the loss has none left."""
        gaps = super().gaps(theta, loss)
        if self.hessian and (small := gaps < self._small_gap).any():
            errors = theta[small] - self.optimum.theta
            blocks = [replace(rows, tile=STEPS_A_TILE) for rows in self.design.reduced]
            (squares,) = total(_squared_image, errors, blocks)
            exact = squares / (2 * self.rows) + self.penalty.of(errors[:, int(self.design.intercept) :])
            gaps[small] = np.maximum(exact, self.gap_floor)
        return gaps

    def errors(self, theta: Array, start: Array) -> tuple[float, float]:
        design = self.design
        assert self.optimum.theta is not None
        (best, spread), error = self._best, self._comparable(theta - self.optimum.theta)
        slopes = slice(int(design.intercept), None)
        floor = self._least_yardstick or np.sqrt(NOTHING_EXPLAINED) * design.score_size(self._first_layer(start))
        floor = floor or 1e-300  # so that nothing is divided by zero
        best, weighted = best * design.column_sizes, error * design.column_sizes
        return design.score_size(error) / max(spread, floor), max(
            length(weighted) / max(length(best), floor),
            length(weighted[:, slopes]) / max(length(best[:, slopes]), floor),  # a large intercept hides nothing
        )

    def obstacle(self, theta: Array, loss: float) -> Obstacle | None:
        return super().obstacle(theta, loss) or self.loss.obstacle(self.design, self.penalty, theta, loss)

    def caveat(self, theta: Array) -> str:
        undetermined = self.spectrum.undetermined and not self.loss.is_foreign
        return "the columns do not determine theta uniquely" if undetermined else ""

    @cached_property
    def standardized_condition(self) -> float | None:
        if self.design.standardized or (self.condition < WORTH_STANDARDIZING and not self._loses_a_column):
            return None
        if self.optimum.loss is None and not self.design.can_be_factorized:
            return None  # the search for the optimum has scaled the columns already
        if self._iterated:
            condition = self._iterated.standardized_condition
        else:
            root = self.design.standardized_root
            values = curvatures(root) * self.loss.assumed_curvature + self.l2
            if self.l2 and len(values) < root.shape[1]:
                values = np.append(values, self.l2)
            condition = values[0] / values[-1] if len(values) else 1.0
        return condition if self._loses_a_column or WORTH_STANDARDIZING * condition <= self.condition else None

    def to_user(self, theta: Array) -> Array:
        if not self.design.standardized:
            return theta
        return _with_first_layer(theta, self.design.scaling.to_user(self._first_layer(theta)))

    def from_user(self, theta: Array) -> Array:
        return _with_first_layer(theta, self.design.scaling.from_user(self._first_layer(theta)))

    def metrics(self) -> dict[str, float]:
        keys = self.loss.declared_keys().items()
        metrics = {name: getattr(self.loss, name) for name, key in keys if key.automatic} | self._optimums_scores
        return metrics | ({"condition_number": self.condition} if self.hessian else {})

    @property
    def held_out_losses(self) -> Mapping[str, Callable[[Array], Array]]:
        return self.sample.held_out_losses

    def scores(self, theta: Array) -> dict[str, Array]:
        return self.sample.scores(theta)

    @cached_property
    def _iterated(self) -> Iterated | None:
        """For wide data, unless only a factorization can tell its flattest directions from none.

        Also for classes that a ridge alone keeps from being separated. Whitening would only spread its curvature out.
        """
        rests_on_ridge = self.l2 and self.penalty.is_smooth and self.loss.has_margins and self.design.p > self.design.n
        if not (self.design.is_wide or rests_on_ridge):
            return None
        iterated = Iterated(self.design, self.loss.assumed_curvature, self.l2, is_bound=not self.loss.quadratic)
        return iterated if not self.design.can_be_factorized or iterated.is_resolved else None

    @cached_property
    def _factorized(self) -> Spectrum:
        if not self.penalty:
            return self.design.spectrum.times(self.loss.assumed_curvature)
        return Spectrum.with_ridge(
            self.design.root * np.sqrt(self.loss.assumed_curvature), self.l2, self.design.intercept
        )

    @cached_property
    def _small_gap(self) -> float:
        """Columns that all but repeat each other get large weights, which leave the loss fewer digits."""
        reach = length(self.optimum.theta / self.gradient_weights)
        return SMALL_GAP * float(self.origin.loss + self.gradient_scale * reach)

    @cached_property
    def _loses_a_column(self) -> bool:
        return self.spectrum.undetermined and self.design.has_drowned_column

    @cached_property
    def _optimums_scores(self) -> dict[str, float]:
        if self.optimum.theta is None or not self.sample.held_out:
            return {}
        scores = self.sample.held_out_scores(self.optimum.theta[None])
        return {f"optimum_{name}": one[0] for name, one in scores.items()}

    @cached_property
    def _least_yardstick(self) -> float:
        """For scores, where the features explain nothing. It may be zero."""
        spread = np.sqrt(2 * np.nan_to_num(self.loss_scale / self.loss.curvature))
        return float(max(np.sqrt(NOTHING_EXPLAINED) * spread, NO_SPREAD * length(self.baseline.theta)))

    @cached_property
    def _best(self) -> tuple[Array, float]:
        """The optimum as runs are compared with it, and the spread of its scores."""
        assert self.optimum.theta is not None
        best = self._comparable(self.optimum.theta)
        return best, self.design.score_size(best, centred=True)

    def _first_layer(self, theta: Array) -> Array:
        return self.loss.first_layer(theta, self.design.p)

    def _comparable(self, theta: Array) -> Array:
        """Its first layer, less the part that changes no loss."""
        whole = self._first_layer(theta)
        layer = self.spectrum.determined(whole)
        if self.loss.is_foreign and layer is not whole:
            shifted = self.at(self.optimum.theta + (whole - layer).ravel())
            return layer if abs(shifted.loss - self.optimum.loss) <= SAME_LOSS * self.gap_floor else whole
        return layer - layer.mean(axis=0) if len(layer) > 1 else layer  # softmax ignores a shift of all classes


def _with_first_layer(theta: Array, layer: Array) -> Array:
    flat = layer.reshape(*theta.shape[:-1], -1)
    return flat if flat.shape == theta.shape else np.concatenate([flat, theta[..., flat.shape[-1] :]], axis=-1)


def _squared_image(error: Array, rows: Rows) -> tuple[Array]:
    image = rows.forward(error)
    return (dots(image, image),)
