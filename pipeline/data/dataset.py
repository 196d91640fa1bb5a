"""The numbers that a job is fitted to, with their names."""

import hashlib
import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.data.matrices import Matrix, arrays_of, dense, is_sparse, sparse_rows, stacked
from pipeline.support.errors import GdsweepError

MAX_CELLS = 250_000_000
MAX_FEATURES = 20_000
MAX_SPARSE_FEATURES, MAX_NON_ZEROS = 200_000, 150_000_000
FEW_CELLS = 2**20  # up to here, dense products are the faster
MAX_ROWS = 50_000_000  # of a file


@dataclass(frozen=True)
class TableFile:
    path: str
    copy: str | None = None  # the name of its copy in a store, which only record format 1 made
    test: str | None = None  # the path of the file of test rows
    from_python: Sequence[str] = ()  # those of data.path and data.test_path that stood for a caller's data


def name_of(typed: str, from_python: Collection[str]) -> str:
    """A path, for messages. Data from Python goes by its argument's name, since its user knows of no file."""
    return Path(typed).stem if typed in from_python else typed


@dataclass(frozen=True, eq=False)
class Dataset:
    name: str
    x: Matrix  # (rows, features) and finite: C-contiguous, or as `sparse_rows` gives it
    y: NDArray[np.float64]
    features: tuple[str, ...]  # distinct
    target: str
    classes: tuple[str, ...] = ()  # where the target is labels, y holds positions in this tuple
    summary: str = ""  # a line or two on what was read
    recipe: dict[str, Any] | None = None  # JSON: how a table's columns became x, to apply to new rows
    # Where rows were left out: the places of these among the file's, and how many those are.
    source_rows: NDArray[np.intp] | None = None
    source_count: int = 0
    has_class_numbers: bool = False  # y is known to number classes that have no names
    file: TableFile | None = None  # that it was read from
    quotes: tuple[str, ...] = ()  # the parts of the summary that repeat text from outside the fitted columns
    test_count: int = 0  # how many of the last rows came from a test file

    def tested_on(self, x: Matrix, y: NDArray[np.float64], summary: str, quotes: Sequence[str] = ()) -> "Dataset":
        """The dataset with a test file's rows after its own.

        No rows are then drawn, so their places in the source go.
        """
        return replace(
            self,
            x=stacked(self.x, x),
            y=np.concatenate([self.y, y]),
            summary=f"{self.summary}\n{summary}",
            quotes=(*self.quotes, *quotes),
            source_rows=None,
            source_count=0,
            test_count=len(y),
        )

    @property
    def public_summary(self) -> str:
        """The summary without its quotes, to be stored where others read it."""
        summary = self.summary
        for quote in self.quotes:
            summary = summary.replace(quote, "")
        return summary

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in arrays_of(self.x).values())

    @cached_property
    def digest(self) -> str:
        """A hash of the content alone: the same numbers and names give the same digest from any file."""
        digest = hashlib.sha256(json.dumps([self.x.shape, self.features, self.target, self.classes]).encode())
        for array in arrays_of(self.x).values():
            digest.update(array.data)
        digest.update(np.ascontiguousarray(self.y).data)
        if self.source_rows is not None:  # they decide which rows are held out
            digest.update(np.append(self.source_rows, self.source_count).astype(np.int64).data)
        if self.test_count:
            digest.update(f"{self.test_count} test rows".encode())
        return digest.hexdigest()[:32]


def numbered(count: int) -> tuple[str, ...]:
    return tuple(f"x{number}" for number in range(1, count + 1))


def check_size(rows: int, features: int, what: str) -> None:
    """Refuses dense data that is past a limit. Call it before allocating."""
    if features > MAX_FEATURES:
        raise GdsweepError(f"{what} gives {features:,} features; the limit is {MAX_FEATURES:,}.")
    if rows * features > MAX_CELLS:
        raise GdsweepError(f"{what} gives {rows:,} x {features:,} numbers; the limit is {MAX_CELLS:,}.")


def check_sparse_size(non_zeros: int, features: int, what: str) -> None:
    if features > MAX_SPARSE_FEATURES:
        raise GdsweepError(f"{what} has {features:,} features; the limit for sparse data is {MAX_SPARSE_FEATURES:,}.")
    if non_zeros > MAX_NON_ZEROS:
        raise GdsweepError(f"{what} has {non_zeros:,} non-zeros; the limit is {MAX_NON_ZEROS:,}.")


def checked_sparse(rows: Matrix) -> Matrix:
    """A copy of a caller's x, from any of SciPy's formats or from a NumPy array."""
    from scipy.sparse import csr_array

    if rows.ndim != 2 or not min(rows.shape) or rows.dtype.kind not in "fiub":
        raise GdsweepError(f"x must be real numbers of shape (rows, features), not {rows.dtype} of shape {rows.shape}.")
    check_sparse_size(rows.nnz if is_sparse(rows) else int(np.count_nonzero(rows)), rows.shape[1], "x")
    rows = csr_array(rows, dtype=float, copy=True)
    rows = sparse_rows(rows.data, rows.indices, rows.indptr, rows.shape[1])
    if (faulty := np.flatnonzero(~np.isfinite(rows.data))).size:
        row = np.searchsorted(rows.indptr, faulty[0], side="right") - 1
        raise GdsweepError(
            f"x[{row}, {rows.indices[faulty[0]]}] is {rows.data[faulty[0]]}. Sparse data must be finite."
        )
    return rows


def laid_out(x: Matrix) -> Matrix:
    """Sparse data stays so, unless it is tiny or two thirds full, and so takes no more room when dense."""
    rows, features = x.shape
    is_better_dense = is_sparse(x) and rows * features <= max(FEW_CELLS, 1.5 * x.nnz) and features <= MAX_FEATURES
    return dense(x) if is_better_dense else x
