"""What the loop needs from a model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.descent.design import Design
from pipeline.descent.rows import Array, Rows


@dataclass(frozen=True)
class Model(ABC):
    """Theta begins with `units` rows of weights on the data's columns, each with its intercept first."""

    intercept: bool = True
    classes: int = 0  # none for regression

    convex = True
    quadratic = False
    curvature = 1.0  # a bound on the second derivative of a row's loss in its score; NaN if unknown

    @abstractmethod
    def evaluate(self, theta: Array, rows: Rows) -> tuple[Array, Array]:
        """The loss and its gradient for each run, summed over the rows."""

    @property
    def units(self) -> int:
        return 1

    def encode(self, y: Array) -> Array:
        """The target as the loss wants it, from values or from class numbers."""
        return 2 * y - 1 if self.classes else y

    def predict(self, theta: Array, rows: Rows) -> Array:
        """(runs, rows), encoded like the target."""
        scores = rows.forward(theta)
        return np.where(scores >= 0, 1.0, -1.0) if self.classes else scores

    def probabilities(self, theta: Array, rows: Rows) -> Array | None:
        """(runs, classes, rows), where the model has them."""
        return None

    def names(self, columns: Sequence[str], classes: Sequence[str]) -> list[str]:
        return list(columns)

    def penalized(self, p: int) -> Array:
        """1 for each weight and 0 for each intercept, given p columns."""
        return np.tile(np.arange(p) >= self.intercept, self.units).astype(float)

    def suited_to(self, design: Design) -> "Model":
        """This model, with whatever it takes from the data filled in."""
        return self

    def margins(self, design: Design) -> Array | None:
        """For classifiers that gain from separation: M such that M @ theta > 0 gets every row right."""
        return None
