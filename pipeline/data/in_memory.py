"""A caller's arrays and frames. They become a file whose types are believed, and so are kept and rerun like one."""

import json
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pipeline.data.dataset import check_size, check_sparse_size, numbered
from pipeline.data.libsvm import FROM_PYTHON
from pipeline.data.matrices import Matrix, arrays_of, dense, is_sparse, sparse_rows
from pipeline.support.errors import GdsweepError

Table = pd.DataFrame | tuple[ArrayLike | Matrix, ArrayLike]


@contextmanager
def as_file(data: Table | None) -> Iterator[dict[str, Path]]:
    """The file by the name that stands for it, or nothing where there is no data."""
    if data is None:
        yield {}
        return
    with tempfile.TemporaryDirectory() as folder:
        pair = data if isinstance(data, tuple) and len(data) == 2 else None
        if pair and is_sparse(pair[0]):
            _write_sparse(*pair, file := Path(folder, FROM_PYTHON))
        else:
            _write(_joined(*pair) if pair else data, file := Path(folder, "data.parquet"))
        yield {file.name: file}


def overrides_for(stand_in: str) -> list[str]:
    """Those that read the file of this name."""
    return [f"data={'libsvm' if stand_in == FROM_PYTHON else 'table'}", f"data.path={stand_in}"]


def as_sparse(x: Any) -> Matrix:
    """A copy of a SciPy matrix or array in any format, or of dense numbers."""
    from scipy.sparse import csr_array

    rows: Matrix = x if is_sparse(x) else as_frame(x).to_numpy()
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


def as_frame(x: Any, names: Sequence[str] | None = None) -> pd.DataFrame:
    """An array's columns get these names, by position."""
    if isinstance(x, pd.DataFrame | pd.Series):
        return pd.DataFrame(x)
    if is_sparse(x):
        check_size(x.shape[0], x.shape[-1], "x")
        x = dense(x)
    try:
        frame = pd.DataFrame(np.ma.asarray(x, dtype=float))  # masked cells become NaN
    except (TypeError, ValueError) as error:
        raise GdsweepError(f"x must be numbers of shape (rows, features), or a DataFrame: {error}") from None
    if names is not None and len(names) != frame.shape[1]:
        raise GdsweepError(f"x has shape {frame.shape}, but the run needs shape (rows, {len(names)}).")
    return frame.set_axis(list(names or numbered(frame.shape[1])), axis=1)


def _joined(x: Any, y: Any) -> pd.DataFrame:
    frame = as_frame(x).reset_index(drop=True)
    target = _target(y, len(frame))
    frame.insert(frame.shape[1], target.name or "y", target, allow_duplicates=True)
    return frame


def _target(y: Any, rows: int) -> "pd.Series[Any]":
    if np.shape(y) not in ((rows,), (rows, 1), (1, rows)):
        raise GdsweepError(f"x has {rows:,} rows, so y needs as many values; it has shape {np.shape(y)}.")
    # Not through NumPy, which would forget a Categorical and turn a NaN among strings into "nan".
    return pd.Series(y if np.ndim(y) == 1 else np.ravel(dense(y))).reset_index(drop=True)


def _write_sparse(x: Any, y: Any, file: Path) -> None:
    x = as_sparse(x)
    target = _target(y, x.shape[0]).infer_objects()
    are_numbers = target.dtype.kind in "fiu"
    if (faulty := target.isna() | target.isin([np.inf, -np.inf])).any():
        raise GdsweepError(f"y[{faulty.argmax()}] is {target[faulty.argmax()]}. Leave that row out of x and y.")
    with file.open("wb") as stream:
        labels = np.array(target, float) if are_numbers else np.array(list(map(str, target)))
        np.savez(stream, allow_pickle=False, y=labels, width=x.shape[1], **arrays_of(x))


def _write(frame: Any, file: Path) -> None:
    """Not through to_parquet, which refuses repeated names and mixed columns."""
    import pyarrow as pa
    from pyarrow import parquet

    from pipeline.data.table import formats

    def array(column: "pd.Series[Any]") -> Any:
        with suppress(pa.ArrowException, OverflowError):
            if column.dtype != "category":
                return pa.array(
                    np.array(column) if isinstance(column.dtype, pd.SparseDtype) else column, from_pandas=True
                )
        return pa.array(column.astype("string"))

    if not isinstance(frame, pd.DataFrame):
        raise GdsweepError("data must be a DataFrame or a pair (x, y). For a file, pass data=table and data.path=FILE.")
    declared = [str(name) for name, column in frame.items() if column.dtype == "category"]
    note = json.dumps({"columns": [{"field_name": name, "pandas_type": "categorical"} for name in declared]})
    columns, names = [array(column) for _, column in frame.items()], list(map(str, frame.columns))
    table = pa.table(columns, names, metadata={b"pandas": note, formats.FROM_PYTHON: ""})
    parquet.write_table(table, file, use_dictionary=False, compression="none")
