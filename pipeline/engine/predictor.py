"""A theta in the user's units, applied to rows in the user's units."""

from dataclasses import dataclass

import numpy as np

from pipeline.data.features import polynomial
from pipeline.descent.design import Scaling
from pipeline.descent.models import Model
from pipeline.descent.rows import BLOCK, Array, Rows
from pipeline.engine.fit import Plugins, model_for
from pipeline.jobs.schema import Settings


@dataclass(frozen=True)
class Predictor:
    model: Model
    degree: int

    @classmethod
    def of(cls, settings: Settings, classes: int, plugins: Plugins) -> "Predictor":
        return cls(model_for(settings, classes, plugins), settings["data.degree"])

    def values(self, theta: Array, x: Array) -> Array:
        """(thetas, rows): predictions, or class numbers."""
        with np.errstate(all="ignore"):
            values = np.concatenate([self.model.predict(theta, rows) for rows in self._blocks(x)], axis=-1)
        return np.maximum(values, 0).astype(int) if self.model.classes else values

    def probabilities(self, theta: Array, x: Array) -> Array | None:
        """(classes, rows) for one theta, where the model has them."""
        with np.errstate(all="ignore"):
            parts = [self.model.probabilities(theta[None], rows) for rows in self._blocks(x)]
        return None if parts[0] is None else np.concatenate([part[0] for part in parts if part is not None], axis=-1)

    def _blocks(self, x: Array) -> list[Rows]:
        blocks = []
        for start in range(0, len(x), BLOCK):
            part = polynomial(x[start : start + BLOCK], self.degree)
            blocks += Scaling.identity(part.shape[1], self.model.intercept).blocks(part, np.zeros(len(part)))
        return blocks
