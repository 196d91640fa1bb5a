"""A theta in the user's units, applied to rows in the user's units. An exported model carries this file."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from pipeline.data.features import Polynomial
from pipeline.data.matrices import Matrix, is_sparse
from pipeline.support.arrays import Array

ROWS_AT_ONCE = 8192


@dataclass(frozen=True)
class NewRows:
    """What predicting needs of `Rows`, dense or sparse, without the compiled loops."""

    columns: Matrix  # (columns, rows)
    y: Array

    @classmethod
    def of(cls, x: Matrix, intercept: bool) -> "NewRows":
        parts, y = [np.ones((x.shape[0], int(intercept))), x], np.zeros(x.shape[0])
        if is_sparse(x):
            from scipy.sparse import csr_array, hstack

            return cls(hstack(list(map(csr_array, parts)), format="csr").T, y)
        return cls(np.hstack(parts).T, y)

    def forward(self, weights: Array) -> Array:
        return (weights.reshape(-1, weights.shape[-1]) @ self.columns).reshape(*weights.shape[:-1], len(self.y))


@dataclass(frozen=True)
class Predictor:
    model: Any  # a Loss with its classes counted, or its Readout
    polynomial: Polynomial

    def values(self, theta: Array, x: Matrix) -> Array:
        """(thetas, rows): predictions, or class numbers."""
        with np.errstate(all="ignore"):
            values = np.concatenate([self.model.predict(theta, rows) for rows in self._blocks(x)], axis=-1)
        return np.maximum(values, 0).astype(int) if self.model.classes else values

    def probabilities(self, theta: Array, x: Matrix) -> Array | None:
        """(classes, rows) for one theta, where the model has them."""
        with np.errstate(all="ignore"):
            parts = [self.model.probabilities(theta[None], rows) for rows in self._blocks(x)]
        return None if parts[0] is None else np.concatenate(parts, axis=-1)[0]

    def _blocks(self, x: Matrix) -> Iterator[NewRows]:
        for start in range(0, x.shape[0] or 1, ROWS_AT_ONCE):
            yield NewRows.of(self.polynomial.expand(x[start : start + ROWS_AT_ONCE]), self.model.intercept)
