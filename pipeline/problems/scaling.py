"""The change between the user's units and the coordinates of the descent, and laying data out in those."""

from dataclasses import dataclass

import numpy as np

from pipeline.data.matrices import Matrix, extremes, is_sparse
from pipeline.problems.rows import BLOCK, Rows, split
from pipeline.problems.sparse import sparse_blocks
from pipeline.support.arrays import Array, dots
from pipeline.support.cores import in_parallel


@dataclass(frozen=True, eq=False)
class Scaling:
    intercept: bool
    centre: Array
    scale: Array

    @classmethod
    def identity(cls, features: int, intercept: bool) -> "Scaling":
        return cls(intercept, np.zeros(features), np.ones(features))

    @classmethod
    def standard(cls, x: Matrix, intercept: bool) -> "Scaling":
        """Centring would fill sparse data, so that is only scaled. Its optimum is the same, as intercepts are free."""
        if is_sparse(x):
            centre, variances = np.zeros(x.shape[1]), _sparse_variances(x, intercept)
        else:
            centre, variances = _moments(x, intercept)
        return cls(intercept, centre, np.sqrt(np.where(variances > 0, variances, 1.0)))

    def blocks(self, x: Matrix, y: Array) -> list[Rows]:
        if is_sparse(x):
            return sparse_blocks(x, y, self.scale, self.intercept)
        changes = self.centre.any() or np.any(self.scale != 1)

        def fill(rows: slice, room: Array) -> None:
            features = room[:, int(self.intercept) :]
            room[:, 0], features[:] = 1, x[rows]
            if changes:
                features -= self.centre
                features /= self.scale

        return split(y, x.shape[1] + self.intercept, fill)

    def to_user(self, weights: Array) -> Array:
        result = weights / np.append(np.ones(int(self.intercept)), self.scale)
        if self.intercept:
            result[..., 0] -= dots(result[..., 1:], self.centre)
        return result

    def from_user(self, weights: Array) -> Array:
        result = weights.copy()
        slopes = result[..., int(self.intercept) :]
        if self.intercept:
            result[..., 0] += (slopes * self.centre).sum(axis=-1)
        slopes *= self.scale
        return result


def _moments(x: Array, centres: bool) -> tuple[Array, Array]:
    """The columns' centres and their mean squares about those, in one pass over the rows."""
    height = max(BLOCK // x.shape[1], 1)
    # Measured from the first row, a constant column is exactly zero. Else its rounding would be scaled into a feature.
    origin = x[0] if centres else np.zeros(x.shape[1])

    def of_block(start: int) -> tuple[int, Array, Array]:
        part = x[start : start + height] - origin
        mean = np.ones(len(part)) @ part / len(part) if centres else np.zeros(x.shape[1])
        part -= mean
        return len(part), mean, np.einsum("ij,ij->j", part, part)

    counts, means, squares = map(np.array, zip(*in_parallel(of_block, range(0, len(x), height)), strict=True))
    mean = counts @ means / len(x)
    return origin + mean, (squares.sum(axis=0) + counts @ np.square(means - mean)) / len(x)


def _sparse_variances(x: Matrix, centres: bool) -> Array:
    (n, p), (low, high) = x.shape, extremes(x, axis=0)
    centre = np.where(low == high, low, x.sum(axis=0) / n) if centres else np.zeros(p)
    squares = np.bincount(x.indices, np.square(x.data - centre[x.indices]), p)
    return (squares + (n - np.bincount(x.indices, minlength=p)) * centre**2) / n
