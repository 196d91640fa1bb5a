"""How a built-in model's theta turns rows into predictions. An exported model carries this file."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from pipeline.support.arrays import Array


class Columns(Protocol):
    """Rows of data, with a column of ones first where there is an intercept."""

    @property
    def columns(self) -> Any: ...

    def forward(self, weights: Array) -> Array: ...


@dataclass(frozen=True)
class Readout:
    """Theta is a row of weights for each hidden unit, if there are any, and then one for each output."""

    intercept: bool
    classes: int  # none for regression
    outputs: int = 1  # two classes may share one, which is positive for the second
    hidden: int = 0
    has_probabilities: bool = False

    def scores(self, theta: Array, rows: Columns) -> Array:
        """(runs, outputs, rows)"""
        runs, (p, n), units = len(theta), rows.columns.shape[-2:], self.hidden or self.outputs
        first = rows.forward(theta[:, : units * p].reshape(runs, units, p))
        if not self.hidden:
            return first
        activations = np.ones((runs, self.hidden + self.intercept, n))
        activations[:, int(self.intercept) :] = np.tanh(first)
        return np.ascontiguousarray(theta[:, units * p :]).reshape(runs, self.outputs, -1) @ activations

    def predict(self, theta: Array, rows: Columns) -> Array:
        """(runs, rows): values, class numbers, or -1 and +1 for classes that share an output."""
        scores = self.scores(theta, rows)
        if self.outputs > 1:
            return scores.argmax(axis=1)
        return np.where(scores[:, 0] >= 0, 1.0, -1.0) if self.classes else scores[:, 0]

    def probabilities(self, theta: Array, rows: Columns) -> Array | None:
        """(runs, classes, rows), where the model has them."""
        if not self.has_probabilities:
            return None
        scores = self.scores(theta, rows)
        if self.outputs == 1:
            scores = np.concatenate([np.zeros_like(scores), scores], axis=1)
        weights = np.exp(scores - scores.max(axis=1, keepdims=True))
        return weights / weights.sum(axis=1, keepdims=True)
