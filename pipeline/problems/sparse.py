"""Products with sparse data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from pipeline.data.matrices import Matrix
from pipeline.problems.rows import Rows, Sums
from pipeline.support.arrays import Array

if TYPE_CHECKING:
    from pipeline.compiled.kernel import Kernel

# Each block gives a whole gradient, so it must hold many numbers for each column to be worth one.
BLOCK_NUMBERS, NUMBERS_A_COLUMN, NUMBERS_A_ROW = 2**18, 24, 4


@dataclass(frozen=True)
class SparseRows(Rows):
    """`columns` is a SciPy array that is stored row of data by row of data."""

    columns: Matrix
    y: Array
    tile: int = 1

    blocks_per_task = 1

    def forward(self, weights: Array) -> Array:
        assert weights.shape[-1] == self.columns.shape[0]  # compiled code checks nothing
        return _loops().product(_loops().products()[0], self.stored, weights, len(self.y))

    def backward(self, slopes: Array) -> Array:
        assert slopes.shape[-1] == len(self.y)
        return _loops().product(_loops().products()[1], self.stored, slopes, self.columns.shape[0])

    @cached_property
    def stored(self) -> tuple[Array, Array, Array]:
        starts, columns = (one.astype(np.int32, copy=False) for one in (self.columns.indptr, self.columns.indices))
        return starts.view(np.uint32), columns.view(np.uint32), self.columns.data


@dataclass(frozen=True)
class SparseBatches(Rows):
    """A mini-batch for each run. `columns` has only their shape."""

    parts: Sequence[SparseRows] = ()

    @classmethod
    def of(cls, x: Matrix, y: Array, picks: Array) -> "SparseBatches":
        shape = np.broadcast_to(np.nan, (len(picks), x.shape[1], picks.shape[1]))
        return cls(shape, y[picks], parts=[SparseRows(x[pick].T, y[pick]) for pick in picks])

    def forward(self, weights: Array) -> Array:
        return np.array([rows.forward(own) for rows, own in zip(self.parts, weights, strict=True)])

    def backward(self, slopes: Array) -> Array:
        return np.array([rows.backward(own) for rows, own in zip(self.parts, slopes, strict=True)])

    def take(self, runs: Any) -> Rows:
        """The mini-batch of one run."""
        return self.parts[runs]


def sparse_blocks(x: Matrix, y: Array, scale: Array, intercept: bool) -> list[Rows]:
    """The rows in blocks, with each column divided by its scale, after a column of ones if there is an intercept."""
    from scipy.sparse import csr_array, hstack

    def block(start: int, end: int) -> Rows:
        part = x[start:end]
        part.data = part.data / scale[part.indices]
        part = hstack([csr_array(np.ones((end - start, 1))), part], format="csr") if intercept else part
        part.data.flags.writeable = False  # plug-ins are handed it
        return SparseRows(part.T, np.ascontiguousarray(y[start:end]))

    _loops().products()  # compiled here, and not in several threads at once
    work = x.indptr + NUMBERS_A_ROW * np.arange(len(y) + 1)
    count = -(-work[-1] // max(BLOCK_NUMBERS, NUMBERS_A_COLUMN * x.shape[1]))
    return [block(*ends) for ends in pairwise(np.unique(np.searchsorted(work, np.linspace(0, work[-1], count + 1))))]


def in_one_pass(kernel: "Kernel") -> Callable[[Array, Any], Sums]:
    """`Loss.evaluate` on SparseRows, for a loss of one score a row."""
    sums = _loops().summer(kernel.head.address, kernel.keys)

    def evaluate(theta: Array, rows: SparseRows) -> Sums:
        assert theta.shape[1] == rows.columns.shape[0]
        return sums(rows.stored, rows.y, theta)

    return evaluate


def _loops() -> Any:
    from pipeline.compiled import sparse

    return sparse
