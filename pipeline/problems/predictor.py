"""A theta in the user's units, applied to rows in the user's units."""

from dataclasses import dataclass

import numpy as np

from pipeline.data.features import polynomial
from pipeline.data.matrices import Matrix
from pipeline.problems.loss import Loss
from pipeline.problems.rows import BLOCK, Rows
from pipeline.problems.scaling import Scaling
from pipeline.support.arrays import Array


@dataclass(frozen=True)
class Predictor:
    model: Loss  # with its classes counted
    degree: int

    def values(self, theta: Array, x: Matrix) -> Array:
        """(thetas, rows): predictions, or class numbers."""
        with np.errstate(all="ignore"):
            values = np.concatenate([self.model.predict(theta, rows) for rows in self._blocks(x)], axis=-1)
        return np.maximum(values, 0).astype(int) if self.model.classes else values

    def probabilities(self, theta: Array, x: Matrix) -> Array | None:
        """(classes, rows) for one theta, where the model has them."""
        with np.errstate(all="ignore"):
            parts = [self.model.probabilities(theta[None], rows) for rows in self._blocks(x)]
        return None if parts[0] is None else np.concatenate([part[0] for part in parts if part is not None], axis=-1)

    def _blocks(self, x: Matrix) -> list[Rows]:
        blocks = []
        for start in range(0, x.shape[0], BLOCK):
            part = polynomial(x[start : start + BLOCK], self.degree)
            blocks += Scaling.identity(part.shape[1], self.model.intercept).blocks(part, np.zeros(part.shape[0]))
        return blocks
