"""A network with one hidden layer of tanh units."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from pipeline.problems.classification import SEPARABLE, log_shares
from pipeline.problems.design import Design
from pipeline.problems.loss import LayeredLoss
from pipeline.problems.model import MANY_CLASSES, NO_CLASSES
from pipeline.problems.penalty import Penalty
from pipeline.problems.problem import Obstacle
from pipeline.problems.readout import Readout
from pipeline.support.arrays import Array
from pipeline.support.kinds import Choice, whole
from pipeline.support.parts import key

if TYPE_CHECKING:
    from pipeline.compiled.kernel import Kernel


@dataclass(frozen=True)
class Mlp(LayeredLoss):
    """Squared error on values, cross-entropy on classes. Theta is the hidden rows, then the output rows."""

    hidden: int = key(whole(1, 4096), "How many tanh units the hidden layer has")
    task: str = key(Choice(("auto", "regression", "classification")), "Whether the target is values or classes")
    l1: None = None  # and so no keys
    lower: None = None
    upper: None = None

    convex = False
    tolerance = 1e-6

    @cached_property
    def takes_values(self) -> bool:  # type: ignore[override]
        return self.task != "classification"

    @cached_property
    def class_counts(self) -> range:  # type: ignore[override]
        return NO_CLASSES if self.task == "regression" else MANY_CLASSES

    @property
    def units(self) -> int:
        return self.hidden

    def kernel(self, columns: int) -> "Kernel":
        from pipeline.compiled.kernel import Kernel

        return Kernel.network(self.classes, self.hidden, self.intercept, columns)

    def encode(self, y: Array) -> Array:
        return y

    @property
    def readout(self) -> Readout:
        return Readout(self.intercept, self.classes, self.classes or 1, self.hidden, bool(self.classes))

    def parameter_names(self, columns: Sequence[str], classes: Sequence[str]) -> list[str]:
        units = [f"hidden{number}" for number in range(1, self.hidden + 1)]
        outputs = [f"output {label}" for label in classes] or ["output"]
        inputs = ["intercept", *units] if self.intercept else units
        inner = [f"{unit}/{column}" for unit in units for column in columns]
        return inner + [f"{output}/{unit}" for output in outputs for unit in inputs]

    def is_weight(self, columns: int) -> Array:
        outer = np.arange(self.hidden + self.intercept) >= self.intercept
        return np.concatenate([super().is_weight(columns), np.tile(outer, self.classes or 1)])

    def largest_curvature(self, of_scores: float, design: Design, start: Array) -> float:
        """It grows with the output weights, which end up about as large as the target."""
        outer = start[self.hidden * design.p :]
        return self.hidden + 1 + of_scores * max(float(outer @ outer), 1.0 if self.classes else 4 * design.y_size**2)

    def without_features(self, design: Design) -> Array:
        outer = np.zeros((self.classes or 1, self.hidden + 1))
        outer[:, 0] = log_shares(design.y) if self.classes else design.y.mean()
        return np.append(np.zeros(self.hidden * design.p), outer)

    def obstacle(self, design: Design, penalty: Penalty, theta: Array, loss: float) -> Obstacle | None:
        if self.classes and not penalty and loss * design.n < np.log(2):  # one wrong row would cost that
            return Obstacle(SEPARABLE)
        layer = self.first_layer(theta, design.p)
        if not layer.any() or (len(layer) > 1 and np.allclose(layer, layer[0], rtol=1e-9, atol=0)):
            return Obstacle("all hidden units are alike, which is a saddle", is_saddle=True)
        return None
