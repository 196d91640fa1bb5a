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
        # Steps are at most delta long, so an exact fit must not shrink it to nothing.
        least = 1e-3 * (float(np.median(np.abs(design.y))) or design.y_size)
        return replace(self, delta=max(1.345 * _robust_deviation(design, least), least) or 1.0)


def _robust_deviation(design: Design, least: float) -> float:
    """Of the residuals of a fit to a sample of rows, reweighted until outliers no longer pull on it."""
    every = max(design.n // (5000 + 4 * design.p), 1)
    x = np.concatenate([rows.columns.T[::every] for rows in design.blocks])
    y = np.concatenate([rows.y[::every] for rows in design.blocks])
    roots, typical = np.ones(len(y)), np.inf
    for _ in range(50):
        sizes = np.abs(x @ Spectrum.of(x * roots[:, None]).solve(y * roots) - y)
        before, typical = typical, float(np.median(sizes))
        if typical <= least / 2 or typical > 0.9 * before:
            break
        roots = np.sqrt(typical / np.maximum(sizes, typical))
    return 1.4826 * typical
