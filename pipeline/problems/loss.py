"""What a loss on rows of data declares."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal, Self

import numpy as np

from pipeline.problems.coordinates import Coordinates, Evened
from pipeline.problems.design import Design
from pipeline.problems.minimizing import Solution
from pipeline.problems.model import Model
from pipeline.problems.penalty import Penalty
from pipeline.problems.problem import NO_SPREAD, NOTHING_EXPLAINED, Obstacle, Optimum, Problem
from pipeline.problems.readout import Readout
from pipeline.problems.rows import Rows
from pipeline.problems.terms import Terms
from pipeline.support.arrays import Array, length
from pipeline.support.kinds import FLAG, NOT_NEGATIVE, Number, Or
from pipeline.support.parts import key

if TYPE_CHECKING:
    from pipeline.compiled.kernel import Kernel

BOUND = Or(Number("a number from -1e100 to 1e100", -1e100, 1e100), None)


@dataclass(frozen=True)
class Loss(Model):
    """Theta begins with `units` rows of weights on the data's columns, each with its intercept first.

    A convex loss of one score a row need only give `terms` and its `curvature`.
    """

    intercept: bool = key(FLAG, "Whether the model has a constant term")
    l2: float = key(NOT_NEGATIVE, "Adds l2 / 2 times the sum of the squared weights to the loss, to keep them small")
    l1: float | None = key(
        Or(NOT_NEGATIVE, None), "Adds l1 times the sum of the weights' absolute values to the loss, to make some zero"
    )
    lower: float | None = key(BOUND, "The least that a weight may be, in the data's units")
    upper: float | None = key(BOUND, "The most that a weight may be, in the data's units")
    classes: int = 0  # how many the data has, once it is known; none for regression

    takes_values = convex = True
    takes_labels_as_values = False
    has_margins = False  # a row far on its class's side has neither slope nor curvature
    has_hinge = False  # a row loses all its curvature at once
    separated_loss = -np.inf  # a sum over the rows, under which there is no optimum to find without a penalty
    curvature = 1.0  # a bound on the second derivative of a row's loss in its score; NaN if unknown

    @property
    def takes_data(self) -> Literal[True]:
        return True

    @property
    def is_linear(self) -> bool:  # type: ignore[override]
        return not self.is_foreign and self.convex

    def terms(self, scores: Array, y: Array) -> Terms:
        """Each row's loss and slope. It is plain arithmetic, and so runs on NumPy arrays and compiled alike."""
        raise NotImplementedError

    def bends(self, slopes: Array) -> Array:
        """The second derivative of each row's loss, given its slope. Only one that `has_margins` needs it."""
        raise NotImplementedError

    def evaluate(self, theta: Array, rows: Rows) -> tuple[Array, Array]:
        """The loss and its gradient for each run, summed over the rows."""
        terms = self.terms(rows.forward(theta), rows.y)
        return terms.losses.sum(axis=-1), rows.backward(terms.slope)

    def summed(self, theta: Array, rows: Rows) -> Array:
        """The loss for each run, summed over the rows, without its gradient."""
        return self.terms(rows.forward(theta), rows.y).losses.sum(axis=-1)

    def kernel(self, columns: int) -> "Kernel":
        """The loss and its gradient, compiled for data of so many columns."""
        from pipeline.compiled.kernel import Kernel

        return Kernel.pointwise(type(self).terms, self, columns)

    @property
    def penalty(self) -> Penalty:
        keys = {"l1": self.l1, "lower": self.lower, "upper": self.upper}
        return Penalty(self.l2, **{name: value for name, value in keys.items() if value is not None})

    @cached_property
    def unpenalized(self) -> Self:
        return replace(self, l2=0.0, l1=None, lower=None, upper=None)

    @property
    def assumed_curvature(self) -> float:
        return 1.0 if np.isnan(self.curvature) else self.curvature

    @property
    def units(self) -> int:
        return 1

    def first_layer(self, theta: Array, columns: int) -> Array:
        """Theta's weights on the data's columns, as (..., units, columns)."""
        return theta[..., : self.units * columns].reshape(*theta.shape[:-1], -1, columns)

    def is_weight(self, columns: int) -> Array:
        """1 for each weight and 0 for each intercept."""
        return np.tile(np.arange(columns) >= self.intercept, self.units).astype(float)

    def parameter_names(self, columns: Sequence[str], classes: Sequence[str]) -> list[str]:
        return list(columns)

    @property
    def parameter_order(self) -> str:
        return super().parameter_order or ("the intercept, then one a feature" if self.intercept else "one a feature")

    def encode(self, y: Array) -> Array:
        """The target as the loss wants it, from values or from class numbers."""
        return 2 * y - 1 if self.classes else y

    @property
    def readout(self) -> Readout:
        """How it predicts, as plain facts, which an exported model can hold."""
        return Readout(self.intercept, self.classes)

    def predict(self, theta: Array, rows: Rows) -> Array:
        """(runs, rows), encoded like the target. NaN where it makes no predictions."""
        return self.readout.predict(theta, rows)

    def probabilities(self, theta: Array, rows: Rows) -> Array | None:
        """(runs, classes, rows), where the model has them."""
        return self.readout.probabilities(theta, rows)

    def check(self, sample: Design) -> None:
        """Refuses a loss that is wrongly written, given a few rows."""

    def largest_curvature(self, of_scores: float, design: Design, start: Array) -> float:
        """The model's largest curvature, given that of a linear model with this loss."""
        return of_scores

    def adapted_to(self, design: Design) -> Self:
        """The loss with whatever it takes from the training rows, once its keys are numbers."""
        return self

    def offset(self, design: Design) -> float:
        """The part of the mean loss that `evaluate` leaves out."""
        return 0.0

    def constant(self, y: Array) -> Array | float:
        """The best score for all rows alike, or a good guess at it: one for each of the outputs."""
        return 0.0

    def constant_loss(self, training_y: Array, y: Array) -> float:
        """The mean loss on `y` of the constant that suits the training rows, less any offset."""
        return float(self.terms(np.full(len(y), self.constant(training_y)), y).losses.mean())

    def without_features(self, design: Design) -> Array:
        """The theta that gives every row the constant score."""
        layer = np.zeros((self.units, design.p))
        layer[:, 0] = self.constant(design.y)
        return layer.ravel()

    def typical_slope(self, loss: float) -> float:
        """The typical slope of a row's loss in its score, where the mean loss is this."""
        return float(np.sqrt(2 * self.curvature * loss))

    def telling_gradient(self, loss: Array, theta: Array) -> float:
        """A gradient that is not small, in whitened coordinates, for a search from about this loss and theta."""
        least = np.sqrt(NOTHING_EXPLAINED / self.curvature) * self.typical_slope(abs(float(loss)))
        return float(max(least, NO_SPREAD * length(theta)))

    def evened(self, problem: Problem, design: Design, coordinates: Coordinates) -> Evened:
        """What it knows of its Hessian beyond the columns' own. It speeds the search, and has no part in the proof."""
        return np.asarray

    def irregular_optimum(self, problem: Problem, design: Design, solution: Solution) -> Optimum | None:
        """What stands for the optimum, where the problem has no single finite one."""
        return None

    def obstacle(self, design: Design, penalty: Penalty, theta: Array, loss: float) -> Obstacle | None:
        """Why no descent can get from here to a minimum, where its form shows that."""
        return None


class LayeredLoss(Loss):
    """It has several scores a row, and is written as a `kernel` alone."""

    def evaluate(self, theta: Array, rows: Rows) -> tuple[Array, Array]:
        loss, slopes, beyond = self._on_scores(theta, rows)
        return loss, np.hstack([rows.backward(slopes).reshape(len(theta), -1), beyond])

    def summed(self, theta: Array, rows: Rows) -> Array:
        return self._on_scores(theta, rows)[0]

    def constant_loss(self, training_y: Array, y: Array) -> float:
        """Cross-entropy on classes, and half the squared error on values."""
        if not self.classes:
            return float(np.mean(np.square(y - training_y.mean())) / 2)
        shares = np.bincount(training_y.astype(int), minlength=self.classes) / len(training_y)
        return float(-np.log(shares[y.astype(int)]).mean())

    def _on_scores(self, theta: Array, rows: Rows) -> tuple[Array, Array, Array]:
        columns = rows.columns.shape[-2]
        return self.kernel(columns).on_scores(theta, rows.forward(self.first_layer(theta, columns)), rows.y)


def blocks_for(loss: Loss, design: Design) -> list[Rows]:
    return design.reduced if loss.quadratic else design.blocks
