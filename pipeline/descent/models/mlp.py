"""A network with one hidden layer of tanh units."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.descent.models.base import Model
from pipeline.descent.models.classification import cross_entropy, softmax
from pipeline.descent.models.regression import squared_error
from pipeline.descent.rows import Array, Rows


@dataclass(frozen=True)
class Mlp(Model):
    """Squared error on values, cross-entropy on classes. Theta is the hidden rows, then the output rows."""

    hidden: int = 8

    convex = False

    @property
    def units(self) -> int:
        return self.hidden

    def evaluate(self, theta: Array, rows: Rows) -> tuple[Array, Array]:
        activations, outer, scores = self._forward(theta, rows)
        if self.classes:
            loss, slopes = cross_entropy(scores, rows.y)
        else:
            loss, slopes = squared_error(scores[:, 0], rows.y)
            slopes = slopes[:, None]
        units = slice(int(self.intercept), None)
        inner_slopes = (outer.mT @ slopes)[:, units] * (1 - np.square(activations[:, units]))
        layers = rows.backward(inner_slopes), slopes @ activations.mT
        return loss, np.concatenate([layer.reshape(len(theta), -1) for layer in layers], axis=1)

    def encode(self, y: Array) -> Array:
        return y

    def predict(self, theta: Array, rows: Rows) -> Array:
        scores = self._forward(theta, rows)[2]
        return scores.argmax(axis=1) if self.classes else scores[:, 0]

    def probabilities(self, theta: Array, rows: Rows) -> Array | None:
        return softmax(self._forward(theta, rows)[2]) if self.classes else None

    def names(self, columns: Sequence[str], classes: Sequence[str]) -> list[str]:
        units = [f"hidden{number}" for number in range(1, self.hidden + 1)]
        outputs = [f"output {label}" for label in classes] or ["output"]
        return [f"{unit}/{column}" for unit in units for column in columns] + [
            f"{output}/{unit}" for output in outputs for unit in ["intercept"] * self.intercept + units
        ]

    def penalized(self, p: int) -> Array:
        outer = np.arange(self.hidden + self.intercept) >= self.intercept
        return np.concatenate([super().penalized(p), np.tile(outer, self.classes or 1)])

    def _forward(self, theta: Array, rows: Rows) -> tuple[Array, Array, Array]:
        runs, (p, n) = len(theta), rows.columns.shape[-2:]
        inner = theta[:, : self.hidden * p].reshape(runs, self.hidden, p)
        outer = np.ascontiguousarray(theta[:, self.hidden * p :]).reshape(runs, self.classes or 1, -1)
        activations = np.ones((runs, self.hidden + self.intercept, n))
        activations[:, int(self.intercept) :] = np.tanh(rows.forward(inner))
        return activations, outer, outer @ activations
