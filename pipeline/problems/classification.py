"""Linear classifiers. The two-class ones have y = -1 or +1, and the margin m = y * score."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from pipeline.problems.coordinates import Coordinates, Evened
from pipeline.problems.design import Design
from pipeline.problems.loss import LayeredLoss, Loss
from pipeline.problems.minimizing import Solution
from pipeline.problems.model import MANY_CLASSES, TWO_CLASSES
from pipeline.problems.penalty import Penalty
from pipeline.problems.problem import Optimum, Problem
from pipeline.problems.readout import Readout
from pipeline.problems.separation import SURE_MARGIN, can_be_searched, margins, separating_direction
from pipeline.problems.terms import Terms
from pipeline.support.arrays import Array, dots
from pipeline.support.words import listed

if TYPE_CHECKING:
    from pipeline.compiled.kernel import Kernel

SEPARABLE = "the classes are separable, so no finite optimum exists"
NO_LOSS = 1e-12  # under this, rounding hides whether more can be gained
NAMED = 1e-4  # a column's share of a separating direction, from which it is named


def log_shares(y: Array) -> Array:
    """The scores that give each class its share of the rows. They sum to zero."""
    logarithms = np.log(np.bincount(y.astype(int)))
    return logarithms - logarithms.mean()


def _without_loss(penalty: Penalty, solution: Solution) -> Optimum | None:
    """No classifier's loss is negative, and many thetas leave as good as none."""
    return Optimum(loss=0.0) if solution.point.loss < NO_LOSS and not (penalty.l1 or penalty.l2) else None


class Probabilistic(Loss):
    """A classifier whose loss falls for ever where the classes are separable."""

    takes_values, has_margins = False, True
    separated_loss = np.log(2)  # which one row on the wrong side would cost

    @property
    def readout(self) -> Readout:
        return Readout(self.intercept, self.classes, self.units, has_probabilities=True)

    def against_last(self, layer: Array) -> Array:
        """Each class's weights but the last, less the last's."""
        raise NotImplementedError

    def class_numbers(self, y: Array) -> Array:
        return y.astype(int)

    def irregular_optimum(self, problem: Problem, design: Design, solution: Solution) -> Optimum | None:
        return self._endless(problem.penalty, design, solution) or _without_loss(problem.penalty, solution)

    def _endless(self, penalty: Penalty, design: Design, solution: Solution) -> Optimum | None:
        if penalty.open_side is None:
            return None
        # Softmax ignores a shift of all classes' weights, so its sides come to zero: one bound bars no direction.
        weights, sides = (
            self.against_last(self.first_layer(values, design.p))
            for values in (solution.point.theta, penalty.open_side * self.is_weight(design.p))
        )
        blocks = [(rows.columns.T, self.class_numbers(rows.y)) for rows in design.blocks]
        fitted = margins(blocks, weights)
        if fitted.min() > 0 and np.all(sides * weights >= 0):
            return Optimum(endless=SEPARABLE)
        if not np.any(np.isfinite(fitted) & (fitted > SURE_MARGIN)):
            return None
        if not can_be_searched(design, sides):  # under a bound, the solver does not watch for drift all the way
            return None if solution.drift is None and not penalty.is_bounded else Optimum()
        if (direction := separating_direction(design, blocks, fitted, sides)) is None:
            return None
        sizes = np.abs(direction).max(axis=0) * design.column_sizes
        columns = [
            design.names[at] for at in np.argsort(-sizes) if sizes[at] > NAMED * sizes.max() and at >= design.intercept
        ]
        return Optimum(endless=f"the classes are partly separable, by {listed(columns)}, so no finite optimum exists")


class Logistic(Probabilistic):
    """log(1 + exp(-m))"""

    class_counts, curvature = TWO_CLASSES, 0.25

    def terms(self, scores: Array, y: Array) -> Terms:
        against = -y * scores
        odds = np.exp(-np.abs(scores))  # of the less likely class, so that nothing overflows
        return Terms(np.maximum(against, 0.0), y * np.where(against > 0, 1.0, odds) / (-1 - odds), odds)

    def bends(self, slopes: Array) -> Array:
        return np.abs(slopes) * (1 - np.abs(slopes))

    def constant(self, y: Array) -> float:
        return float(np.log(np.mean(y > 0) / np.mean(y < 0)))

    def against_last(self, layer: Array) -> Array:
        return -layer

    def class_numbers(self, y: Array) -> Array:
        return (y > 0).astype(int)


class SquaredHinge(Loss):
    """max(0, 1 - m)^2"""

    takes_values, class_counts, curvature = False, TWO_CLASSES, 2.0
    has_margins = has_hinge = True
    separated_loss = 1.0  # which one row on the wrong side would cost

    def terms(self, scores: Array, y: Array) -> Terms:
        shortfall = np.maximum(1 - scores * y, 0.0)
        return Terms(shortfall * shortfall, -2 * y * shortfall, odds=0.0)

    def bends(self, slopes: Array) -> Array:
        return 2.0 * (slopes != 0)

    def constant(self, y: Array) -> float:
        return float(y.mean())

    def irregular_optimum(self, problem: Problem, design: Design, solution: Solution) -> Optimum | None:
        (theta, loss, _), penalty = solution.point, problem.penalty
        can_grow = penalty.open_side is not None and np.all(penalty.open_side * self.is_weight(design.p) * theta >= 0)
        separated = loss * design.n < self.separated_loss
        return Optimum(loss=0.0) if separated and can_grow else _without_loss(penalty, solution)


class Softmax(Probabilistic, LayeredLoss):
    """Cross-entropy, with a row of weights for each class."""

    class_counts, curvature = MANY_CLASSES, 0.5

    @property
    def units(self) -> int:
        return self.classes

    def kernel(self, columns: int) -> "Kernel":
        from pipeline.compiled.kernel import Kernel

        return Kernel.softmax(self.classes, columns)

    def encode(self, y: Array) -> Array:
        return y

    def parameter_names(self, columns: Sequence[str], classes: Sequence[str]) -> list[str]:
        return [f"{label}/{column}" for label in classes for column in columns]

    def constant(self, y: Array) -> Array:
        return log_shares(y)

    def against_last(self, layer: Array) -> Array:
        return layer[:-1] - layer[-1]

    def evened(self, problem: Problem, design: Design, coordinates: Coordinates) -> Evened:
        """Each class's curvature comes from rows like its own: as many as it has, and centred on their mean."""
        if not self.intercept or coordinates.diagonal.size:  # it needs whitened columns
            return super().evened(problem, design, coordinates)
        shares = np.bincount(design.y.astype(int))[:, None] / design.n
        # In the coordinates: a move of 1 in an intercept, and each class's mean less that of all rows.
        intercept = self.curvature * coordinates.slopes(design.column_means)
        offsets = coordinates.slopes(problem.baseline.gradient).reshape(self.classes, -1) / -shares
        bends, ridge = shares * (1 - shares), problem.l2 / np.median(design.column_sizes) ** 2
        scales = (self.curvature + ridge) / (bends + ridge)
        unridged = 1 / bends - scales / self.curvature  # what an intercept gets besides, as l2 leaves it free

        def evened(slopes: Array) -> Array:
            rows = slopes.reshape(self.classes, -1)
            rows = rows - rows.mean(axis=0)  # no step may shift all classes alike, as only l2 would bring it back
            along = (rows @ intercept)[:, None]
            rows = scales * (rows - along * offsets) + unridged * along * intercept
            rows -= dots(rows, offsets)[:, None] * intercept
            return np.ravel(rows - rows.mean(axis=0))

        return evened
