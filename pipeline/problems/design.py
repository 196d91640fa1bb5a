"""The data as the descent sees it: standardized, with a column of ones, in blocks."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pipeline.problems.rows import BLOCK, Rows, in_parallel, split
from pipeline.problems.spectrum import Spectrum
from pipeline.support.arrays import Array

LAST_BITS, DROWNED = 1e-15, 1e-10  # a column's range, as a share of its size


@dataclass(frozen=True, eq=False)
class Scaling:
    """The change between the user's units and the coordinates of the descent."""

    intercept: bool
    centre: Array
    scale: Array

    @classmethod
    def identity(cls, features: int, intercept: bool) -> "Scaling":
        return cls(intercept, np.zeros(features), np.ones(features))

    @classmethod
    def standard(cls, x: Array, intercept: bool) -> "Scaling":
        centre = np.zeros(x.shape[1])
        if intercept:
            # A constant column must become exactly zero, or its rounding would be scaled up into a feature.
            centre = np.where(x.min(axis=0) == x.max(axis=0), x[0], x.mean(axis=0))
        height = max(BLOCK // x.shape[1], 1)
        squares = sum(np.square(x[at : at + height] - centre).sum(axis=0) for at in range(0, len(x), height))
        scale = np.sqrt(squares / len(x))
        return cls(intercept, centre, np.where(scale > 0, scale, 1.0))

    def blocks(self, x: Array, y: Array) -> list[Rows]:
        def part(rows: slice) -> tuple[Array, Array]:
            scaled = (x[rows] - self.centre) / self.scale
            return np.insert(scaled, 0, 1.0, axis=1) if self.intercept else scaled, y[rows]

        return split(len(x), x.shape[1] + self.intercept, part)

    def to_user(self, weights: Array) -> Array:
        result = weights.copy()
        slopes = result[..., int(self.intercept) :]
        slopes /= self.scale
        if self.intercept:
            result[..., 0] -= (slopes * self.centre).sum(axis=-1)
        return result

    def from_user(self, weights: Array) -> Array:
        result = weights.copy()
        slopes = result[..., int(self.intercept) :]
        if self.intercept:
            result[..., 0] += (slopes * self.centre).sum(axis=-1)
        slopes *= self.scale
        return result


class Design:
    def __init__(self, x: Array, y: Array, names: Sequence[str], intercept: bool, standardize: bool) -> None:
        self.names, self.intercept = names, intercept
        self.standardized = standardize
        self.scaling = Scaling.standard(x, intercept) if standardize else Scaling.identity(x.shape[1], intercept)
        self.n, self.p = len(x), x.shape[1] + intercept
        self.y = y
        self.blocks = self.scaling.blocks(x, y)

    @cached_property
    def x(self) -> Array:
        """Row by row, for mini-batches and plug-ins. This is a second copy, so the rest use blocks."""
        x = np.concatenate([rows.columns.T for rows in self.blocks], out=np.empty((self.n, self.p)))
        x.flags.writeable = False
        return x

    @cached_property
    def triangle(self) -> Array:
        """R of the QR factorization of [X y]. Unlike a Gram matrix, it keeps the loss of a near-exact fit."""

        def reduce(group: list[Rows]) -> Array:
            stacked = np.hstack([np.vstack([rows.columns, rows.y]) for rows in group])
            return triangle_of(stacked.T)

        count = -(-16 * self.p // len(self.blocks[0].y))  # enough rows for a step to shrink them well
        groups = [self.blocks[at : at + count] for at in range(0, len(self.blocks), count)]
        triangles = list(in_parallel(reduce, groups))
        while len(triangles) > 1:
            stacks = [triangles[at : at + 16] for at in range(0, len(triangles), 16)]
            triangles = list(in_parallel(lambda stack: triangle_of(np.vstack(stack)), stacks))
        return triangles[0]

    @cached_property
    def reduced(self) -> list[Rows]:
        """At most p + 1 rows with the same squared error as all n, at every theta."""
        triangle = self.triangle
        return split(len(triangle), self.p, lambda rows: (triangle[rows, :-1], triangle[rows, -1]))

    @cached_property
    def root(self) -> Array:
        """The length of `root @ weights` is the root mean square of `X @ weights`."""
        return self.triangle[:, :-1] / np.sqrt(self.n)

    @cached_property
    def column_sizes(self) -> Array:
        sizes = np.linalg.norm(self.root, axis=0)
        return np.where(sizes > 0, sizes, 1.0)

    @cached_property
    def y_size(self) -> float:
        return float(np.sqrt(np.mean(np.square(self.y))))

    @cached_property
    def spectrum(self) -> Spectrum:
        return Spectrum.of(self.root)

    @cached_property
    def standardized_root(self) -> Array:
        """The root that standardizing would give, without the intercept, which it makes independent of the rest."""
        centred = self.root[
            int(self.intercept) :, int(self.intercept) :
        ]  # past its first row, the triangle has no means
        sizes = np.linalg.norm(centred, axis=0)
        return centred / np.where(sizes > 0, sizes, 1.0)

    @cached_property
    def has_drowned_column(self) -> bool:
        """Whether some column varies so little beside its size that a factorization may take it for constant."""
        low = np.min([rows.columns.min(axis=1) for rows in self.blocks], axis=0)
        high = np.max([rows.columns.max(axis=1) for rows in self.blocks], axis=0)
        return bool(np.any((high - low > LAST_BITS * np.abs(high)) & (high - low < DROWNED * np.abs(high))))

    @cached_property
    def longest_row(self) -> float:
        """Its squared length."""
        return max(float(np.square(rows.columns).sum(axis=0).max()) for rows in self.blocks)


def triangle_of(matrix: Array) -> Array:
    return np.asarray(np.linalg.qr(matrix, mode="r"))
