"""The curvature of |A theta|^2 / 2, and the directions that A determines."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pipeline.problems.coordinates import Coordinates
from pipeline.support.arrays import Array, dots, length, norms

WELL_CONDITIONED = 1e8  # up to here, the eigenvalues of A'A keep 8 digits and cost a third of an SVD
UNDETERMINED = 1e-13  # a singular value this far below the largest, on columns of one length, is rounding
REFINEMENTS = 4
SMALL_TRIANGLE = 64  # columns


class Eigenparts(NamedTuple):
    """A gradient, taken apart along the eigendirections."""

    curvatures: Array
    sizes: Array
    weights: Array  # by which a part has no unit


class Curvatures(ABC):
    """What is known of a Hessian A'A. To a solver that moves in its `coordinates`, it is near 1."""

    whitening: Array  # A @ whitening has orthonormal columns
    diagonal = np.empty(0)  # a scale for each column, where there is no whitening
    undetermined: bool
    is_resolved = True  # it overlooks no direction

    @property
    @abstractmethod
    def largest(self) -> float: ...

    @property
    @abstractmethod
    def smallest(self) -> float:
        """The least of the curvatures that are not zero."""

    @property
    def condition(self) -> float:
        return self.largest / self.smallest

    @property
    def coordinates(self) -> Coordinates:
        return Coordinates(self.whitening, self.diagonal)

    @property
    def flattest_unit(self) -> float:
        """The least that a solver's curvature of 1 stands for."""
        return self.smallest

    def hidden_gap(self, gradient: Array) -> float:
        """How much lower the loss could be, in directions that the solver's coordinates leave flat."""
        return 0.0

    @abstractmethod
    def parts(self, error: Array, weights: Array) -> Eigenparts:
        """The parts of the gradient at this distance from the optimum. Times `weights`, its entries have no unit."""

    @abstractmethod
    def determined(self, weights: Array) -> Array:
        """Rows of weights, less the part that changes no prediction."""


class Cholesky(NamedTuple):
    """The upper triangle R with R'R a Gram matrix."""

    root: Array
    inverse: Array
    inflation: float  # the sum of the columns' variance inflation factors: how many times the rounding is magnified

    @classmethod
    def of(cls, gram: Array) -> "Cholesky | None":
        try:
            root = np.linalg.cholesky(gram).T
        except np.linalg.LinAlgError:
            return None
        inverse = _inverse(root)
        return cls(root, inverse, float(np.einsum("ij,ij->i", inverse, inverse) @ np.diagonal(gram)))


@dataclass(frozen=True, eq=False)
class Spectrum(Curvatures):
    """All of them, from a factorization."""

    matrix: Array
    values: Array  # the eigenvalues of A'A that are not zero
    whitening: Array
    undetermined: bool
    span: Array | None = None  # for a ridge on wide data: orthonormal columns, on which `matrix` acts

    @classmethod
    def of(cls, matrix: Array) -> "Spectrum":
        gram, lengths = _smaller_gram(matrix), np.linalg.norm(matrix, axis=0)
        values, lengths = _clear_eigenvalues(gram), np.where(lengths > 0, lengths, 1)
        scaled, is_wide = matrix / lengths, len(matrix) < matrix.shape[1]
        factor = None if values is None else Cholesky.of(_smaller_gram(scaled) if is_wide else gram)
        if values is not None and factor and not is_wide:
            return cls(matrix, values, factor.inverse, False)
        if values is not None and factor and factor.inflation < WELL_CONDITIONED:
            return cls(matrix, values, (scaled / lengths).T @ factor.inverse @ factor.inverse.T, True)
        _, singular, directions = np.linalg.svd(scaled, full_matrices=False)
        rank = _rank(singular)
        whitening = (directions[:rank] / lengths).T / singular[:rank]
        values = np.maximum(np.linalg.svd(matrix, compute_uv=False)[:rank], 1e-150) ** 2
        return cls(matrix, values, whitening, rank < matrix.shape[1])

    @classmethod
    def with_ridge(cls, root: Array, l2: float, intercept: bool) -> "Spectrum":
        """The spectrum of A'A plus l2 on each column but the intercept's."""
        free, columns = int(intercept), root.shape[1]
        if columns <= len(root) + free:
            return cls.of(np.vstack([root, np.sqrt(l2) * np.eye(columns)[free:]]))
        # Across the rows of wide data there is only the ridge, so no matrix of columns x columns is needed.
        span = np.zeros((columns, free + len(root)))
        span[:free, :free], span[free:, free:] = 1, np.linalg.qr(root[:, free:].T)[0]
        inner = cls.with_ridge(root @ span, l2, intercept)
        return cls(inner.matrix, np.append(inner.values, l2), span @ inner.whitening, False, span)

    @cached_property
    def vectors(self) -> Array:
        """The eigenvectors, as rows. They cost more than all the rest, and only theory needs them."""
        values, matrix = self.values if self.span is None else self.values[:-1], self.matrix
        if len(values) < min(matrix.shape) or not values[-1] * WELL_CONDITIONED > values[0]:
            vectors = np.linalg.svd(matrix, full_matrices=False)[2][: len(values)]
        else:
            vectors = np.linalg.eigh(_smaller_gram(matrix))[1].T[::-1]
            vectors = vectors @ matrix / np.sqrt(values)[:, None] if self.undetermined else vectors
        return vectors if self.span is None else vectors @ self.span.T

    @cached_property
    def largest(self) -> float:
        return float(self.values.max()) if len(self.values) else 1.0

    @cached_property
    def smallest(self) -> float:
        return float(self.values.min()) if len(self.values) else 1.0

    def times(self, factor: float) -> "Spectrum":
        if factor == 1:
            return self
        root = np.sqrt(factor)
        return replace(self, matrix=self.matrix * root, values=self.values * factor, whitening=self.whitening / root)

    def solve(self, target: Array) -> Array:
        """The theta that minimizes |A theta - target|, refined until rounding is all that is left."""
        whitening = self.whitening if self.span is None else self.span.T @ self.whitening
        orthonormal, theta = self.matrix @ whitening, np.zeros(len(whitening))
        target = np.append(target, np.zeros(len(self.matrix) - len(target)))
        for _ in range(REFINEMENTS):
            theta += whitening @ ((target - self.matrix @ theta) @ orthonormal)
        return theta if self.span is None else self.span @ theta

    def parts(self, error: Array, weights: Array) -> Eigenparts:
        directions = self._directions(error)
        return Eigenparts(self.values, np.abs(self.values * dots(directions, error)), norms(directions * weights))

    def _directions(self, vector: Array) -> Array:
        """A unit eigenvector for each value. Where the ridge's has many, the one that this vector leans along."""
        if self.span is None:
            return self.vectors
        rest = vector - self.span @ (vector @ self.span)
        return np.vstack([self.vectors, rest / length(rest) if rest.any() else self.vectors[-1]])

    def determined(self, weights: Array) -> Array:
        if not self.undetermined:
            return weights
        return (weights @ self.matrix.T) @ (self.matrix @ self.whitening) @ self.whitening.T


def curvatures(matrix: Array) -> Array:
    """The eigenvalues of A'A that are not zero, from the largest, where A's columns have about one length."""
    if (values := _clear_eigenvalues(_smaller_gram(matrix))) is not None:
        return values
    singular = np.linalg.svd(matrix, compute_uv=False)
    return singular[: _rank(singular)] ** 2


def _smaller_gram(matrix: Array) -> Array:
    """A'A or AA'. They differ only by eigenvalues of zero."""
    return matrix @ matrix.T if len(matrix) < matrix.shape[1] else matrix.T @ matrix


def _clear_eigenvalues(gram: Array) -> Array | None:
    values = np.linalg.eigvalsh(gram)[::-1]
    return values if len(values) and values[-1] * WELL_CONDITIONED > values[0] else None


def _rank(singular: Array) -> int:
    return int(np.sum(singular > UNDETERMINED * singular.max(initial=0)))


def _inverse(upper: Array) -> Array:
    """By halves, in a quarter of the time that NumPy takes without knowing of the triangle."""
    if len(upper) <= SMALL_TRIANGLE:
        return np.linalg.inv(upper)
    inverse, half = np.zeros(upper.shape), len(upper) // 2
    inverse[:half, :half], inverse[half:, half:] = _inverse(upper[:half, :half]), _inverse(upper[half:, half:])
    inverse[:half, half:] = -inverse[:half, :half] @ upper[:half, half:] @ inverse[half:, half:]
    return inverse
