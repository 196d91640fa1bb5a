"""Losses on the residual r = prediction - y."""

from dataclasses import dataclass, replace

import numpy as np

from pipeline.descent.design import Design
from pipeline.descent.models.base import Model
from pipeline.descent.rows import Array, Rows
from pipeline.descent.spectrum import Spectrum


def squared_error(scores: Array, y: Array) -> tuple[Array, Array]:
    residuals = scores - y
    return 0.5 * np.vecdot(residuals, residuals), residuals


@dataclass(frozen=True)
class LeastSquares(Model):
    """r^2 / 2. On two classes coded -1 and +1, this is Adaline."""

    quadratic = True

    def evaluate(self, theta: Array, rows: Rows) -> tuple[Array, Array]:
        loss, slopes = squared_error(rows.forward(theta), rows.y)
        return loss, rows.backward(slopes)


@dataclass(frozen=True)
class Huber(Model):
    """r^2 / 2 up to |r| = delta, and delta (|r| - delta / 2) beyond."""

    delta: float | None = None

    def evaluate(self, theta: Array, rows: Rows) -> tuple[Array, Array]:
        assert self.delta is not None
        residuals = rows.forward(theta) - rows.y
        slopes = np.clip(residuals, -self.delta, self.delta)
        residuals -= 0.5 * slopes
        return np.vecdot(slopes, residuals), rows.backward(slopes)

    def suited_to(self, design: Design) -> "Huber":
        if self.delta is not None:
            return self
        theta = Spectrum.of(design.triangle[:, :-1]).solve(design.triangle[:, -1])
        residuals = np.concatenate([theta @ rows.columns - rows.y for rows in design.blocks])
        deviation = 1.4826 * float(np.median(np.abs(residuals - np.median(residuals))))
        # Steps are at most delta long, so an exact fit must not shrink it to nothing.
        return replace(self, delta=max(1.345 * deviation, 1e-3 * design.y_size) or 1.0)
