"""A user's loss, written for one theta, as a loss of the batched loop."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pipeline.problems.design import Design
from pipeline.problems.loss import Loss
from pipeline.problems.minimizing import Solution
from pipeline.problems.problem import Optimum, Problem
from pipeline.problems.rows import Rows
from pipeline.support.arrays import Array, checked_array
from pipeline.support.errors import GdsweepError

TILE = 8  # a vectorized loss always gets this many runs, so that a matrix product gives each the same bits
LEVEL = 1e-8  # a rise that counts as none, as a share of the fall so far
ONWARDS = 16  # times as far again as the solver drifted


@dataclass(frozen=True)
class PluginLoss(Loss):
    """`loss(theta, x, y)` is the mean over the rows, and `gradient(theta, x, y)` its gradient."""

    l1: None = None  # and so no keys: a plug-in may have its own of these names
    lower: None = None
    upper: None = None

    takes_labels_as_values = is_foreign = True

    @cached_property
    def instance(self) -> Any:
        return self.code.instance(self.declared_keys(), ("loss", "gradient"))

    @cached_property
    def convex(self) -> bool:  # type: ignore[override]
        return bool(getattr(self.instance, "convex", False))

    @cached_property
    def curvature(self) -> float:  # type: ignore[override]
        return float(getattr(self.instance, "curvature", np.nan))

    def evaluate(self, theta: Array, rows: Rows) -> tuple[Array, Array]:
        n = rows.y.shape[-1]
        loss = self._each("loss", (), theta, rows, lambda part: (part.columns.T, part.y))
        gradient = self._each("gradient", theta.shape[1:], theta, rows, lambda part: (part.columns.T, part.y))
        return n * loss, n * gradient

    def predict(self, theta: Array, rows: Rows) -> Array:
        if not hasattr(self.instance, "predict"):
            return np.full((len(theta), rows.y.shape[-1]), np.nan)
        return self._each("predict", rows.y.shape[-1:], theta, rows, lambda part: (part.columns.T,))

    def check(self, sample: Design) -> None:
        """Hold the gradient against central differences of the loss, along a few directions."""
        rows, rng = sample.blocks[0], np.random.default_rng(0)
        sizes = np.sqrt(np.square(rows.columns).mean(axis=1) * sample.p)
        sizes[sizes == 0] = 1
        for _ in range(3):
            theta, direction = rng.uniform(0.1, 0.5, sample.p) / sizes, rng.normal(size=sample.p) / sizes
            steps = np.array([1e-6, 1e-4, 1e-2])[:, None]
            points = np.vstack([theta, theta + steps * direction, theta - steps * direction])
            loss, gradient = self.evaluate(points, rows)
            claimed = gradient[0] @ direction
            measured = (loss[1:4] - loss[4:]) / (2 * steps[:, 0])
            rounding = 1e-14 * abs(loss[0]) / steps[:, 0]
            if not np.any(abs(measured - claimed) <= 1e-5 * (abs(gradient[0]) @ abs(direction)) + rounding):
                raise GdsweepError(
                    f"{self.code.origin}: gradient() disagrees with finite differences of loss(): the slope along a "
                    f"test direction is {claimed / len(rows.y):.6g} by gradient() and "
                    f"{measured[1] / len(rows.y):.6g} by loss(). Both must be means over the rows."
                )

    def irregular_optimum(self, problem: Problem, design: Design, solution: Solution) -> Optimum | None:
        theta, loss, _ = solution.point
        level = loss + LEVEL * (problem.baseline.loss - loss)
        drifts_on = solution.drift is not None and problem.at(theta + ONWARDS * solution.drift).loss <= level
        if drifts_on or problem.at(2 * theta).loss < loss:  # the solver stopped on a slope that never ends
            return Optimum(endless="the loss falls for ever, as on separable classes, so no finite optimum exists")
        return None

    def _each(
        self, method: str, shape: tuple[int, ...], theta: Array, rows: Rows, data: Callable[[Rows], tuple[Array, ...]]
    ) -> Array:
        def call(weights: Array, part: Rows) -> Array:
            # Read-only views: the data is shared with every other run.
            views = [np.broadcast_to(array, array.shape) for array in (weights, *data(part))]
            result = getattr(self.instance, method)(*views)
            return checked_array(result, weights.shape[:-1] + shape, f"{self.code.origin}: {method}()")

        shared = rows.columns.ndim == 2
        parts = [rows] * len(theta) if shared else list(map(Rows, rows.columns, rows.y))
        if not getattr(self.instance, "vectorized", False):
            return np.array(list(map(call, theta, parts)))
        if shared:
            padded = theta[np.arange(-(-len(theta) // TILE) * TILE) % len(theta)]
            return np.concatenate([call(tile, rows) for tile in padded.reshape(-1, TILE, theta.shape[1])])[: len(theta)]
        return np.array([call(weights[None], part)[0] for weights, part in zip(theta, parts, strict=True)])
