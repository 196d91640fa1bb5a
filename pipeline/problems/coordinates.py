"""Coordinates in which a loss is about as curved one way as any other."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pipeline.support.arrays import Array

Evened = Callable[[Array], Array]  # slopes in some coordinates, times a guess at the inverse Hessian there


@dataclass(frozen=True)
class Coordinates:
    """Each row of theta moves by `basis @ a + diagonal * b`, for the two parts a and b of a position."""

    basis: Array
    diagonal: Array  # empty where the basis has every direction that matters

    def move(self, position: Array) -> Array:
        count = self.basis.shape[1]
        rows = position.reshape(-1, count + len(self.diagonal))
        within = rows[:, :count] @ self.basis.T if count else 0
        return np.ravel(within + rows[:, count:] * self.diagonal if len(self.diagonal) else within)

    def slopes(self, gradient: Array) -> Array:
        rows = gradient.reshape(-1, len(self.basis))
        within = rows @ self.basis
        return (np.hstack([within, rows * self.diagonal]) if len(self.diagonal) else within).ravel()


@dataclass(frozen=True)
class Flattened(Coordinates):
    """Coordinates with no basis, for a Hessian that the diagonal turns into 1 + steep steep'."""

    steep: Array

    def move(self, position: Array) -> Array:
        rows = self._shrunk(position.reshape(-1, len(self.diagonal)))
        rows *= self.diagonal
        return rows.ravel()

    def slopes(self, gradient: Array) -> Array:
        return np.ravel(self._shrunk(gradient.reshape(-1, len(self.diagonal)) * self.diagonal))

    def _shrunk(self, rows: Array) -> Array:
        """Times the inverse square root of that matrix."""
        shrunk = (rows @ self.steep * -self._share)[:, None] * self.steep
        shrunk += rows
        return shrunk

    @cached_property
    def _share(self) -> float:
        root = np.sqrt(1 + self.steep @ self.steep)
        return float(1 / (root * (1 + root)))
