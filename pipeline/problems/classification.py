"""Linear classifiers. The two-class ones have y = -1 or +1, and the margin m = y * score."""

from collections.abc import Sequence

import numpy as np

from pipeline.problems.design import Design
from pipeline.problems.loss import MANY_CLASSES, TWO_CLASSES, Loss
from pipeline.problems.problem import Optimum, Problem
from pipeline.problems.rows import Rows
from pipeline.problems.separation import SURE_MARGIN, separable
from pipeline.support.arrays import Array

LARGEST_EXPONENT = 700.0  # exp overflows a little above it
SEPARABLE = "the classes are separable, so no finite optimum exists; set model.l2, such as 0.01"


def softmax(scores: Array) -> Array:
    weights = np.exp(scores - scores.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


def cross_entropy(scores: Array, y: Array) -> tuple[Array, Array]:
    """For scores of shape (runs, classes, rows) and class numbers y."""
    chosen = np.arange(scores.shape[1])[:, None] == y[..., None, :]
    shifted = scores - scores.max(axis=1, keepdims=True)
    weights = np.exp(shifted)
    totals = weights.sum(axis=1)
    losses = np.log(totals) - (shifted * chosen).sum(axis=1)
    weights /= totals[:, None]
    return losses.sum(axis=-1), weights - chosen


class Probabilistic(Loss):
    """A classifier whose loss falls for ever where the classes are separable."""

    takes_values = False

    def margins(self, design: Design) -> Array:
        """M such that M @ theta > 0 gets every row right."""
        raise NotImplementedError

    def irregular_optimum(self, problem: Problem, design: Design, lowest: Array) -> Optimum | None:
        # A quick test spares most data the search for a separating direction.
        scores = (rows.forward(self.first_layer(lowest, design.p)[None]) for rows in design.blocks)
        has_sure_rows = any(np.abs(block).max() > SURE_MARGIN / 2 for block in scores)
        return Optimum(endless=SEPARABLE) if has_sure_rows and separable(self.margins(design), lowest) else None


class Logistic(Probabilistic):
    """log(1 + exp(-m))"""

    class_counts, curvature = TWO_CLASSES, 0.25

    def evaluate(self, theta: Array, rows: Rows) -> tuple[Array, Array]:
        signs = -rows.y
        exponents = rows.forward(theta)
        exponents *= signs
        beyond: Array | float = 0.0
        if not exponents.max() <= LARGEST_EXPONENT:  # there, the loss is the exponent itself
            capped = np.minimum(exponents, LARGEST_EXPONENT)
            beyond, exponents = (exponents - capped).sum(axis=-1), capped
        odds = np.exp(exponents, out=exponents)
        scratch = np.log1p(odds)
        loss = scratch.sum(axis=-1) + beyond
        odds /= np.add(odds, 1, out=scratch)
        odds *= signs
        return loss, rows.backward(odds)

    def probabilities(self, theta: Array, rows: Rows) -> Array:
        scores = rows.forward(theta)
        return softmax(np.stack([np.zeros_like(scores), scores], axis=1))

    def margins(self, design: Design) -> Array:
        return design.x * design.y[:, None]


class SquaredHinge(Loss):
    """max(0, 1 - m)^2"""

    takes_values, class_counts, curvature = False, TWO_CLASSES, 2.0

    def evaluate(self, theta: Array, rows: Rows) -> tuple[Array, Array]:
        shortfall = np.maximum(1 - rows.forward(theta) * rows.y, 0)
        return np.vecdot(shortfall, shortfall), rows.backward(shortfall * (-2 * rows.y))

    def irregular_optimum(self, problem: Problem, design: Design, lowest: Array) -> Optimum | None:
        separated = problem.at(lowest).loss * design.n < 1  # less than one row on the wrong side costs
        return Optimum(loss=0.0) if separated else None


class Softmax(Probabilistic):
    """Cross-entropy, with a row of weights for each class."""

    class_counts, curvature = MANY_CLASSES, 0.5

    @property
    def units(self) -> int:
        return self.classes

    def evaluate(self, theta: Array, rows: Rows) -> tuple[Array, Array]:
        loss, slopes = cross_entropy(self._scores(theta, rows), rows.y)
        return loss, rows.backward(slopes).reshape(theta.shape)

    def encode(self, y: Array) -> Array:
        return y

    def predict(self, theta: Array, rows: Rows) -> Array:
        return self._scores(theta, rows).argmax(axis=1)

    def probabilities(self, theta: Array, rows: Rows) -> Array:
        return softmax(self._scores(theta, rows))

    def parameter_names(self, columns: Sequence[str], classes: Sequence[str]) -> list[str]:
        return [f"{label}/{column}" for label in classes for column in columns]

    def margins(self, design: Design) -> Array:
        identity = np.eye(self.classes)
        rows, rivals = np.nonzero(design.y[:, None] != np.arange(self.classes))
        contrasts = identity[design.y[rows].astype(int)] - identity[rivals]
        return (contrasts[:, :, None] * design.x[rows, None, :]).reshape(len(rows), -1)

    def _scores(self, theta: Array, rows: Rows) -> Array:
        return rows.forward(theta.reshape(len(theta), self.classes, -1))
