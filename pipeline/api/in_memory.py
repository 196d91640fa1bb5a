"""A caller's arrays and frames. They become a file whose types are believed, and so are kept and rerun like one."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pipeline.data.dataset import check_size, checked_sparse, numbered
from pipeline.data.libsvm import SPARSE_FILE
from pipeline.data.matrices import Matrix, arrays_of, dense, is_sparse
from pipeline.data.table.typed import write_frame
from pipeline.data.table.wording import naming
from pipeline.support.errors import GdsweepError

Data = pd.DataFrame | tuple[ArrayLike | Matrix, ArrayLike]

TEST_STEM = "test_data"


@contextmanager
def as_files(data: Data | None, test_data: Data | None) -> Iterator[dict[str, Path]]:
    """The files by the names that stand for them. The test rows are sparse where the training rows are."""
    leading = test_data if data is None else data
    sparse = isinstance(leading, tuple) and len(leading) == 2 and is_sparse(leading[0])
    with ExitStack() as folders:
        files = {}
        for stem, rows in (("data", data), (TEST_STEM, test_data)):
            if rows is not None:
                with naming("test_data") if stem == TEST_STEM else nullcontext():
                    file = _file_of(rows, sparse, Path(folders.enter_context(tempfile.TemporaryDirectory())))
                files[stem + file.suffix] = file
        yield files


def _file_of(data: Data, sparse: bool, folder: Path) -> Path:
    pair = data if isinstance(data, tuple) and len(data) == 2 else None
    if not sparse:
        _write(_joined(*pair) if pair else data, file := folder / "data.parquet")
    elif pair:
        _write_sparse(*pair, file := folder / SPARSE_FILE)
    else:
        raise GdsweepError("beside sparse data, it must be a pair (x, y).")
    return file


def overrides_for(stand_in: str) -> list[str]:
    """The overrides that read the file of this name."""
    if stand_in.startswith(TEST_STEM):
        return [f"data.test_path={stand_in}"]
    return [f"data={'libsvm' if stand_in == SPARSE_FILE else 'table'}", f"data.path={stand_in}"]


def as_sparse(x: Any) -> Matrix:
    """A copy of a SciPy matrix or array in any format, or of dense numbers."""
    return checked_sparse(x if is_sparse(x) else as_frame(x).to_numpy())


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
    if not isinstance(x, pd.DataFrame | pd.Series):  # they are numbered as it is read, and known to have had no names
        frame.columns = [""] * frame.shape[1]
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
    if not isinstance(frame, pd.DataFrame):
        raise GdsweepError("data must be a DataFrame or a pair (x, y). For a file, pass data=table and data.path=FILE.")
    with file.open("wb") as stream:
        write_frame(frame, stream)
