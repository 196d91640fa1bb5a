"""What dense and sparse data have in common. SciPy is imported only where there is sparse data."""

from typing import Any

import numpy as np

from pipeline.support.arrays import Array

Matrix = Any  # a NumPy array, or one of SciPy's sparse arrays


def is_sparse(x: Matrix) -> bool:
    return hasattr(x, "tocsr")


def dense(x: Matrix) -> Array:
    return np.asarray(x.toarray() if is_sparse(x) else x)


def arrays_of(x: Matrix) -> dict[str, Array]:
    """The arrays that hold its numbers."""
    if not is_sparse(x):
        return {"numbers": np.ascontiguousarray(x)}
    return {"numbers": x.data, "columns": x.indices.astype(np.int32, copy=False), "starts": x.indptr.astype(np.int64)}


def sparse_rows(numbers: Array, columns: Array, starts: Array, width: int) -> Matrix:
    """The one form of sparse data: rows, with their columns in order and no zero stored. It takes over the arrays."""
    from scipy.sparse import csr_array

    x = csr_array((numbers, columns.astype(np.int32), starts.astype(np.int32)), (len(starts) - 1, width), dtype=float)
    x.check_format()
    x.sum_duplicates()
    x.eliminate_zeros()
    return x


def stacked(top: Matrix, bottom: Matrix) -> Matrix:
    """The rows of one above those of the other. It is sparse where the top is."""
    if not is_sparse(top):
        return np.vstack([top, dense(bottom)])
    from scipy.sparse import vstack

    both = vstack([top, bottom], format="csr")
    return sparse_rows(both.data, both.indices, both.indptr, top.shape[1])


def squares(x: Matrix, axis: int) -> Array:
    """The sums of the squared entries along an axis."""
    return np.asarray((x * x).sum(axis=axis))


def extremes(x: Matrix, axis: int) -> tuple[Array, Array]:
    return dense(x.min(axis=axis)).ravel(), dense(x.max(axis=axis)).ravel()
