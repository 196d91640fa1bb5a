"""The data as the descent sees it: standardized, with a column of ones, in blocks."""

from collections.abc import Callable, Sequence
from functools import cached_property, reduce

import numpy as np

from pipeline.compiled.layout import Strips
from pipeline.data.matrices import Matrix, dense, extremes, is_sparse, squares
from pipeline.problems import krylov
from pipeline.problems.rows import Rows, split
from pipeline.problems.scaling import Scaling
from pipeline.problems.spectrum import Cholesky, Spectrum
from pipeline.support.arrays import Array, length
from pipeline.support.cores import in_parallel

LAST_BITS, DROWNED = 1e-15, 1e-10  # a column's range, as a share of its size
# Data is wide where its eigenvalues cost more than some 25 passes over its rows, and a thirtieth of a second.
NARROW, ROWS_A_SQUARE = 500, 100
LARGEST_GRAM = 5000  # columns. Up to here, X'X costs less than a hundred passes.
# The most numbers in a factorization of sparse data, and the most multiplications: where it is cheap, and at all.
CHEAP, AFFORDABLE = (2**20, 2e10), (2**23, 2e11)
FAITHFUL_GRAM = 1e6  # the most that its factor may magnify rounding, to stand for the rows
REFINEMENTS, ROUGH_STEPS = 2, 30
SHRINKING = 16  # how many rows each round of a blocked QR factorization turns into one
TASKS, DENSE_NUMBERS = 8, 2**22  # how many tasks a pass is cut into, and the most that one makes dense at a time


class Design:
    def __init__(self, x: Matrix, y: Array, names: Sequence[str], intercept: bool, standardize: bool) -> None:
        self.names, self.intercept, self.is_sparse = names, intercept, is_sparse(x)
        self.standardized = standardize
        self.scaling = Scaling.standard(x, intercept) if standardize else Scaling.identity(x.shape[1], intercept)
        self.n, self.p = len(y), x.shape[1] + intercept
        self.y = y
        self.blocks = self.scaling.blocks(x, y)

    @cached_property
    def x(self) -> Matrix:
        """Row by row, for mini-batches and plug-ins. This is a second copy, so the rest use blocks."""
        if self.is_sparse:
            from scipy.sparse import vstack

            return vstack([rows.columns.T for rows in self.blocks], format="csr")
        x = np.concatenate([rows.columns.T for rows in self.blocks], out=np.empty((self.n, self.p)))
        x.flags.writeable = False
        return x

    @cached_property
    def non_zeros(self) -> tuple[Array, Array, Array]:
        """The non-zeros row by row: where each row begins among them, their columns, and their numbers."""
        from scipy.sparse import csr_array, vstack

        x = vstack([csr_array(rows.columns.T) for rows in self.blocks], format="csr")
        return x.indptr.astype(np.uint32), x.indices.astype(np.uint32), x.data

    @cached_property
    def strips(self) -> Strips:
        """The rows as the compiled loops read them."""
        return Strips.of(self.blocks)

    @cached_property
    def strips_by_rows(self) -> Strips:
        """For mini-batches."""
        return self.strips if self.strips.by_rows else Strips.of(self.blocks, by_rows=True)

    @cached_property
    def reduced_strips(self) -> Strips:
        return self.strips if self.reduced is self.blocks else Strips.of(self.reduced)

    # Which way its curvature is found. That follows from its shape alone.

    @cached_property
    def is_wide(self) -> bool:
        """Whether iterating is likely to cost less than factorizing."""
        if self.is_sparse:
            return not self._factorizes_within(*CHEAP)
        side = min(self.n, self.p)
        return side > NARROW and side**2 > ROWS_A_SQUARE * self.n

    @property
    def can_be_factorized(self) -> bool:
        return not self.is_sparse or self._factorizes_within(*AFFORDABLE)

    @property
    def keeps_gram(self) -> bool:
        return self.p < self.n and self.p <= LARGEST_GRAM and self.can_be_factorized

    def _factorizes_within(self, numbers: float, work: float) -> bool:
        triangle = min(self.n, self.p) * self.p
        return triangle <= numbers and triangle * self.n <= work

    # Products with one vector. They serve no batch, and so need no tile.

    def forward(self, weights: Array) -> Array:
        """(..., columns) -> (..., rows)"""
        if self.is_sparse:
            return np.concatenate(list(in_parallel(lambda rows: rows.forward(weights), self.blocks)), axis=-1)
        return np.concatenate([weights @ rows.columns for rows in self.blocks], axis=-1)

    def backward(self, slopes: Array) -> Array:
        parts = np.split(slopes, np.cumsum([len(rows.y) for rows in self.blocks[:-1]], dtype=int))
        return np.sum([rows.columns @ part for rows, part in zip(self.blocks, parts, strict=True)], axis=0)

    def gram_times(self, weights: Array) -> Array:
        if self.keeps_gram:
            return self.gram @ weights
        return self._mean(lambda rows: rows.columns @ (weights @ rows.columns))

    @cached_property
    def steepest(self) -> float:
        """The largest eigenvalue of X'X / n, by iteration."""
        return krylov.largest_eigenvalue(self.gram_times, self.p)

    def _mean(self, measure: Callable[[Rows], Array]) -> Array:
        """Of something that is summed over the rows."""
        count = max(-(-len(self.blocks) // TASKS), self.blocks[0].blocks_per_task)
        groups = [self.blocks[at : at + count] for at in range(0, len(self.blocks), count)]
        return reduce(np.add, in_parallel(lambda group: reduce(np.add, map(measure, group)), groups)) / self.n

    # Factorizations.

    @cached_property
    def gram(self) -> Array:
        """X'X / n"""
        if self.is_sparse or self.p <= NARROW or len(self.blocks) == 1:
            return self._mean(lambda rows: dense(rows.columns @ rows.columns.T))

        def of_half(blocks: list[Rows]) -> Array:
            """Adding a square for each block would take longer than making it."""
            gram, count = np.zeros((self.p, self.p)), -(-self.p // len(blocks[0].y))
            for at in range(0, len(blocks), count):
                columns = np.hstack([rows.columns for rows in blocks[at : at + count]])
                gram += columns @ columns.T
            return gram

        return np.add(*in_parallel(of_half, [self.blocks[::2], self.blocks[1::2]])) / self.n

    @cached_property
    def cholesky(self) -> Cholesky | None:
        return Cholesky.of(self.gram)

    @cached_property
    def _faithful_cholesky(self) -> Cholesky | None:
        """Where it does as well as a QR factorization, which takes ten times as long on many rows."""
        found = self.cholesky if self.keeps_gram and len(self.blocks) > 1 else None
        return found if found and found.inflation <= FAITHFUL_GRAM else None

    @cached_property
    def triangle(self) -> Array:
        """R of the QR factorization of [X y]. Unlike their Gram matrix, it keeps the loss of a near-exact fit."""
        if not (factor := self._faithful_cholesky):
            return self._householder()

        def misfit(rows: Rows) -> Array:
            residuals = rows.y - best @ rows.columns
            return np.append(rows.columns @ residuals, residuals @ residuals)

        best = np.zeros(self.p)
        for _ in range(1 + REFINEMENTS):  # the last column comes from the true residuals at the optimum
            means = self._mean(misfit)
            best += factor.inverse @ (means[:-1] @ factor.inverse)
        triangle = np.zeros((self.p + 1, self.p + 1))
        triangle[:-1, :-1], triangle[:, -1] = factor.root, np.append(factor.root @ best, np.sqrt(means[-1]))
        return triangle * np.sqrt(self.n)

    def _householder(self) -> Array:
        def of_group(group: list[Rows]) -> Array:
            if not self.is_sparse:
                return _triangle_of(np.hstack([np.vstack([rows.columns, rows.y]) for rows in group]).T)
            triangle, height = np.empty((0, self.p + 1)), max(DENSE_NUMBERS // self.p, self.p)
            for rows in group:
                for at in range(0, len(rows.y), height):
                    part = np.vstack([dense(rows.columns[:, at : at + height]), rows.y[at : at + height]])
                    triangle = _triangle_of(np.vstack([triangle, part.T]))
            return triangle

        count = -(-SHRINKING * self.p // len(self.blocks[0].y))
        groups = [self.blocks[at : at + count] for at in range(0, len(self.blocks), count)]
        triangles = list(in_parallel(of_group, groups))
        while len(triangles) > 1:
            stacks = [triangles[at : at + SHRINKING] for at in range(0, len(triangles), SHRINKING)]
            triangles = list(in_parallel(lambda stack: _triangle_of(np.vstack(stack)), stacks))
        return triangles[0]

    @cached_property
    def reduced(self) -> list[Rows]:
        """Rows with the same squared error as all n, at every theta: at most p + 1, where that saves work."""
        if self.is_wide and (self.is_sparse or not self.keeps_gram):
            return self.blocks
        triangle = self.triangle
        return split(triangle[:, -1], self.p, lambda rows, room: np.copyto(room, triangle[rows, :-1]))

    @cached_property
    def root(self) -> Array:
        """The length of `root @ weights` is the root mean square of `X @ weights`."""
        return factor.root if (factor := self._faithful_cholesky) else self.triangle[:, :-1] / np.sqrt(self.n)

    @cached_property
    def spectrum(self) -> Spectrum:
        return Spectrum.of(self.root)

    def fitted(self, y: Array, weights: Array) -> Array:
        """The scores of a rough weighted least-squares fit, by iteration."""
        units = 1 / self.column_sizes

        def times(vector: Array) -> Array:
            return units * self.backward(weights * self.forward(units * vector))

        return self.forward(units * krylov.solve(times, units * self.backward(weights * y), ROUGH_STEPS)[0])

    @cached_property
    def standardized_root(self) -> Array:
        """The root that standardizing would give, without the intercept where that makes it independent of the rest."""
        features = slice(int(self.intercept), None)
        centred = self.root[features, features]  # past its first row, the triangle has no means
        sizes = np.linalg.norm(centred, axis=0)
        return (self.root[:, features] if self.is_sparse else centred) / np.where(sizes > 0, sizes, 1.0)

    # Sizes.

    def score_size(self, weights: Array, centred: bool = False) -> float:
        """The root mean square of the scores that rows of weights give, about their means if there is an intercept."""
        centred = centred and self.intercept
        if not self.is_wide:
            return length(weights @ self.root[int(centred) :].T)  # past its first row, the triangle has no means
        scores = self.forward(weights * (np.arange(self.p) >= centred))
        return length(scores - scores.mean(axis=-1, keepdims=True) if centred else scores) / np.sqrt(self.n)

    @cached_property
    def column_means(self) -> Array:
        return self._mean(lambda rows: rows.columns.sum(axis=1))

    @cached_property
    def column_squares(self) -> Array:
        """Each column's mean square."""
        return self._mean(lambda rows: squares(rows.columns, axis=1)) if self.is_wide else squares(self.root, axis=0)

    @cached_property
    def column_sizes(self) -> Array:
        return np.sqrt(np.where(self.column_squares > 0, self.column_squares, 1.0))

    @cached_property
    def y_size(self) -> float:
        return float(np.sqrt(np.mean(np.square(self.y))))

    @cached_property
    def has_drowned_column(self) -> bool:
        """Whether some column varies so little beside its size that a factorization may take it for constant."""
        lows, highs = zip(*(extremes(rows.columns, axis=1) for rows in self.blocks), strict=True)
        low, high = np.min(lows, axis=0), np.max(highs, axis=0)
        return bool(np.any((high - low > LAST_BITS * np.abs(high)) & (high - low < DROWNED * np.abs(high))))

    @cached_property
    def longest_row(self) -> float:
        """The squared length of the longest row."""
        return max(float(squares(rows.columns, axis=0).max()) for rows in self.blocks)


def _triangle_of(matrix: Array) -> Array:
    return np.asarray(np.linalg.qr(matrix, mode="r"))
