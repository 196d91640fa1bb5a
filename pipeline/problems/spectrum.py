"""The curvature of |A theta|^2 / 2, and the directions that A determines."""

from dataclasses import dataclass

import numpy as np

from pipeline.support.arrays import Array

WELL_CONDITIONED = 1e8  # up to here, the eigenvalues of A'A keep 8 digits and cost a third of an SVD
UNDETERMINED = 1e-13  # a singular value this far below the largest, on columns of one length, is rounding


@dataclass(frozen=True, eq=False)
class Spectrum:
    matrix: Array
    values: Array  # the eigenvalues of A'A that are not zero, largest first
    vectors: Array  # their eigenvectors, as rows
    whitening: Array  # A @ whitening has orthonormal columns
    undetermined: bool

    @classmethod
    def of(cls, matrix: Array) -> "Spectrum":
        if len(matrix) >= matrix.shape[1]:
            values, vectors = np.linalg.eigh(matrix.T @ matrix)
            if values[0] * WELL_CONDITIONED > values[-1]:
                return cls(matrix, values[::-1], vectors.T[::-1], vectors / np.sqrt(values), False)
        lengths = np.linalg.norm(matrix, axis=0)
        lengths[lengths == 0] = 1
        _, scaled, directions = np.linalg.svd(matrix / lengths, full_matrices=False)
        rank = int(np.sum(scaled > UNDETERMINED * scaled[0]))
        whitening = (directions[:rank] / lengths).T / scaled[:rank]
        _, singular, vectors = np.linalg.svd(matrix, full_matrices=False)
        values = np.maximum(singular[:rank], 1e-150) ** 2
        return cls(matrix, values, vectors[:rank], whitening, rank < matrix.shape[1])

    @property
    def largest(self) -> float:
        return float(self.values[0]) if len(self.values) else 1.0

    @property
    def smallest(self) -> float:
        return float(self.values[-1]) if len(self.values) else 1.0

    @property
    def condition(self) -> float:
        return self.largest / self.smallest

    def solve(self, target: Array) -> Array:
        """The theta that minimizes |A theta - target|, refined until rounding is all that is left."""
        orthonormal = self.matrix @ self.whitening
        theta = np.zeros(self.matrix.shape[1])
        for _ in range(4):
            theta += self.whitening @ ((target - self.matrix @ theta) @ orthonormal)
        return theta

    def determined(self, weights: Array) -> Array:
        """Rows of weights, less the part that changes no prediction."""
        if not self.undetermined:
            return weights
        return (weights @ self.matrix.T) @ (self.matrix @ self.whitening) @ self.whitening.T
