"""Losses on the residual r = prediction - y."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pipeline.data.matrices import dense
from pipeline.problems.design import Design
from pipeline.problems.loss import Loss
from pipeline.problems.model import TWO_CLASSES
from pipeline.problems.spectrum import Spectrum
from pipeline.problems.terms import Terms
from pipeline.support.arrays import Array
from pipeline.support.kinds import POSITIVE, Or
from pipeline.support.parts import AUTO, key

HUBERS_CONSTANT = 1.345  # deviations; it keeps 95% of least squares' efficiency on normal noise
DEVIATIONS_A_MEDIAN = 1.4826  # a normal's standard deviation over its median size
SMALLEST_DELTA = 1e-3  # for delta=auto, as a share of the target's spread
FAR = 1e3  # how many typical deviations from the middle a target must be for its loss to drown the others'
SAMPLED_ROWS, MAX_REWEIGHTINGS = 5000, 50


class LeastSquares(Loss):
    """r^2 / 2"""

    quadratic = True

    def terms(self, scores: Array, y: Array) -> Terms:
        residuals = scores - y
        return Terms(0.5 * residuals * residuals, residuals, odds=0.0)

    def constant(self, y: Array) -> float:
        return float(y.mean())


class Adaline(LeastSquares):
    """Least squares on two classes, coded -1 and +1."""

    takes_values, class_counts = False, TWO_CLASSES


def _with_robust_delta(loss: "Huber", design: Design) -> "Huber":
    # Steps are at most delta long, so an exact fit must not shrink it to nothing.
    least = SMALLEST_DELTA * (_typical_size(design.y - _middle(design)) or _typical_size(design.y))
    return replace(loss, delta=max(HUBERS_CONSTANT * _robust_deviation(design, least), least) or 1.0)


@dataclass(frozen=True)
class Huber(Loss):
    """r^2 / 2 up to |r| = delta, and delta (|r| - delta / 2) beyond."""

    delta: float = key(
        Or(POSITIVE, AUTO),
        "The error beyond which the loss grows linearly; auto takes it from the data",
        automatic=_with_robust_delta,
    )
    low: float = -np.inf  # a target outside this range is far
    high: float = np.inf

    def terms(self, scores: Array, y: Array) -> Terms:
        """A far target's loss is counted from the edge of the range. The rest is the offset, while its slope stays."""
        slopes, edge = np.clip(scores - y, -self.delta, self.delta), np.clip(y, self.low, self.high)
        beyond = slopes * (edge - y) - self.delta * np.abs(edge - y)
        return Terms(slopes * (scores - edge - 0.5 * slopes) + beyond, slopes, odds=0.0)

    def adapted_to(self, design: Design) -> Self:
        low, high = _near_range(design, self.delta)
        return self if low <= design.y.min() and design.y.max() <= high else replace(self, low=low, high=high)

    def offset(self, design: Design) -> float:
        return self.delta * float(np.abs(design.y - np.clip(design.y, self.low, self.high)).mean())

    def constant(self, y: Array) -> float:
        return float(np.median(y))

    def typical_slope(self, loss: float) -> float:
        return min(super().typical_slope(loss), self.delta)


def _typical_size(values: Array) -> float:
    """One that no outlier inflates. A lone value among zeros is one."""
    sizes = np.abs(values)
    return float(
        np.median(sizes) or (np.quantile(sizes[sizes > 0], 0.5, method="lower") if np.sum(sizes > 0) > 1 else 0)
    )


def _middle(design: Design) -> float:
    return float(np.median(design.y)) if design.intercept else 0.0


def _near_range(design: Design, delta: float) -> tuple[float, float]:
    middle = _middle(design)
    reach = FAR * max(_typical_size(design.y - middle), delta)
    return middle - reach, middle + reach


def _robust_deviation(design: Design, least: float) -> float:
    """Of the residuals of a fit to a sample of rows, reweighted until outliers no longer pull on it."""
    every = 1 if design.is_wide else max(design.n // (SAMPLED_ROWS + 4 * design.p), 1)
    y = np.concatenate([rows.y[::every] for rows in design.blocks]).clip(*_near_range(design, least))
    x = None if design.is_wide else np.concatenate([dense(rows.columns.T[::every]) for rows in design.blocks])
    roots, typical = np.ones(len(y)), np.inf
    for _ in range(MAX_REWEIGHTINGS):
        fitted = design.fitted(y, roots**2) if x is None else x @ Spectrum.of(x * roots[:, None]).solve(y * roots)
        sizes = np.abs(fitted - y)
        before, typical = typical, float(np.median(sizes))
        if typical <= least / 2 or typical > 0.9 * before:
            break
        roots = np.sqrt(typical / np.maximum(sizes, typical))
    return DEVIATIONS_A_MEDIAN * typical
