"""A user's loss, written for one theta, as a model of the batched loop."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pipeline.descent.design import Design
from pipeline.descent.foreign import checked, in_tiles
from pipeline.descent.models.base import Model
from pipeline.descent.rows import Array, Rows
from pipeline.support.errors import GdsweepError


@dataclass(frozen=True)
class PluginLoss(Model):
    """`loss(theta, x, y)` is the mean over the rows, and `gradient(theta, x, y)` its gradient."""

    plugin: Any = field(default=None, compare=False)
    origin: str = ""
    arguments: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "convex", bool(getattr(self.plugin, "convex", False)))
        object.__setattr__(self, "curvature", float(getattr(self.plugin, "curvature", np.nan)))

    def evaluate(self, theta: Array, rows: Rows) -> tuple[Array, Array]:
        n = rows.y.shape[-1]
        loss = self._each("loss", (), theta, rows, lambda part: (part.columns.T, part.y))
        gradient = self._each("gradient", theta.shape[1:], theta, rows, lambda part: (part.columns.T, part.y))
        return n * loss, n * gradient

    def predict(self, theta: Array, rows: Rows) -> Array:
        if not hasattr(self.plugin, "predict"):
            return np.full((len(theta), rows.y.shape[-1]), np.nan)
        return self._each("predict", rows.y.shape[-1:], theta, rows, lambda part: (part.columns.T,))

    def check(self, design: Design) -> None:
        """Hold the gradient against central differences of the loss, along a few directions."""
        rows, rng = design.blocks[0], np.random.default_rng(0)
        sizes = np.sqrt(np.square(rows.columns).mean(axis=1) * design.p)
        sizes[sizes == 0] = 1
        for _ in range(3):
            theta, direction = rng.uniform(0.1, 0.5, design.p) / sizes, rng.normal(size=design.p) / sizes
            steps = np.array([1e-6, 1e-4, 1e-2])[:, None]
            points = np.vstack([theta, theta + steps * direction, theta - steps * direction])
            loss, gradient = self.evaluate(points, rows)
            claimed = gradient[0] @ direction
            measured = (loss[1:4] - loss[4:]) / (2 * steps[:, 0])
            rounding = 1e-14 * abs(loss[0]) / steps[:, 0]
            if not np.any(abs(measured - claimed) <= 1e-5 * (abs(gradient[0]) @ abs(direction)) + rounding):
                raise GdsweepError(
                    f"{self.origin}: gradient() disagrees with finite differences of loss(): the slope along a "
                    f"test direction is {claimed / len(rows.y):.6g} by gradient() and "
                    f"{measured[1] / len(rows.y):.6g} by loss(). Both must be means over the rows."
                )

    def _each(
        self, method: str, shape: tuple[int, ...], theta: Array, rows: Rows, data: Callable[[Rows], tuple[Array, ...]]
    ) -> Array:
        def call(weights: Array, part: Rows) -> Array:
            # Read-only views: the data is shared with every other run.
            views = [np.broadcast_to(array, array.shape) for array in (weights, *data(part))]
            result = getattr(self.plugin, method)(*views)
            return checked(result, weights.shape[:-1] + shape, f"{self.origin}: {method}()")

        shared = rows.columns.ndim == 2
        parts = [rows] * len(theta) if shared else list(map(Rows, rows.columns, rows.y))
        if not getattr(self.plugin, "vectorized", False):
            return np.array(list(map(call, theta, parts)))
        if shared:
            return in_tiles(lambda tile: call(tile, rows), theta)
        return np.array([call(weights[None], part)[0] for weights, part in zip(theta, parts, strict=True)])
