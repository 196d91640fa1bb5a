"""Losses on the residual r = prediction - y."""

from dataclasses import dataclass, replace

import numpy as np

from pipeline.problems.design import Design
from pipeline.problems.loss import TWO_CLASSES, Loss
from pipeline.problems.rows import Rows
from pipeline.problems.spectrum import Spectrum
from pipeline.support.arrays import Array
from pipeline.support.kinds import POSITIVE, Or
from pipeline.support.parts import AUTO, key

HUBERS_CONSTANT = 1.345  # deviations; it keeps 95% of least squares' efficiency on normal noise
DEVIATIONS_A_MEDIAN = 1.4826  # a normal's standard deviation over its median size
SAMPLED_ROWS, MAX_REWEIGHTINGS = 5000, 50


def squared_error(scores: Array, y: Array) -> tuple[Array, Array]:
    residuals = scores - y
    return 0.5 * np.vecdot(residuals, residuals), residuals


class LeastSquares(Loss):
    """r^2 / 2"""

    quadratic = True

    def evaluate(self, theta: Array, rows: Rows) -> tuple[Array, Array]:
        loss, slopes = squared_error(rows.forward(theta), rows.y)
        return loss, rows.backward(slopes)


class Adaline(LeastSquares):
    """Least squares on two classes, coded -1 and +1."""

    takes_values, class_counts = False, TWO_CLASSES


def _with_robust_delta(loss: "Huber", design: Design) -> "Huber":
    # Steps are at most delta long, so an exact fit must not shrink it to nothing.
    least = 1e-3 * (float(np.median(np.abs(design.y))) or design.y_size)
    return replace(loss, delta=max(HUBERS_CONSTANT * _robust_deviation(design, least), least) or 1.0)


@dataclass(frozen=True)
class Huber(Loss):
    """r^2 / 2 up to |r| = delta, and delta (|r| - delta / 2) beyond."""

    delta: float = key(Or(POSITIVE, AUTO), "The residual from which the loss is linear", automatic=_with_robust_delta)

    def evaluate(self, theta: Array, rows: Rows) -> tuple[Array, Array]:
        residuals = rows.forward(theta) - rows.y
        slopes = np.clip(residuals, -self.delta, self.delta)
        residuals -= 0.5 * slopes
        return np.vecdot(slopes, residuals), rows.backward(slopes)


def _robust_deviation(design: Design, least: float) -> float:
    """Of the residuals of a fit to a sample of rows, reweighted until outliers no longer pull on it."""
    every = max(design.n // (SAMPLED_ROWS + 4 * design.p), 1)
    x = np.concatenate([rows.columns.T[::every] for rows in design.blocks])
    y = np.concatenate([rows.y[::every] for rows in design.blocks])
    roots, typical = np.ones(len(y)), np.inf
    for _ in range(MAX_REWEIGHTINGS):
        sizes = np.abs(x @ Spectrum.of(x * roots[:, None]).solve(y * roots) - y)
        before, typical = typical, float(np.median(sizes))
        if typical <= least / 2 or typical > 0.9 * before:
            break
        roots = np.sqrt(typical / np.maximum(sizes, typical))
    return DEVIATIONS_A_MEDIAN * typical
