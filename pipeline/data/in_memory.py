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

from pipeline.data.dataset import numbered
from pipeline.support.errors import GdsweepError

Table = pd.DataFrame | tuple[ArrayLike, ArrayLike]


@contextmanager
def as_file(data: Table | None) -> Iterator[dict[str, Path]]:
    """The file by the name that stands for it, or nothing where there is no data."""
    if data is None:
        yield {}
        return
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "data.parquet")
        _write(_joined(*data) if isinstance(data, tuple) and len(data) == 2 else data, file)
        yield {file.name: file}


def as_frame(x: Any, names: Sequence[str] | None = None) -> pd.DataFrame:
    """An array's columns get these names, by position."""
    if isinstance(x, pd.DataFrame | pd.Series):
        return pd.DataFrame(x)
    try:
        frame = pd.DataFrame(np.ma.asarray(x, dtype=float))  # masked cells become NaN
    except (TypeError, ValueError) as error:
        raise GdsweepError(f"x must be numbers of shape (rows, features), or a DataFrame: {error}") from None
    if names is not None and len(names) != frame.shape[1]:
        raise GdsweepError(f"x has shape {frame.shape}, but the run needs shape (rows, {len(names)}).")
    return frame.set_axis(list(names or numbered(frame.shape[1])), axis=1)


def _joined(x: Any, y: Any) -> pd.DataFrame:
    frame = as_frame(x).reset_index(drop=True)
    if np.shape(y) not in ((len(frame),), (len(frame), 1), (1, len(frame))):
        raise GdsweepError(f"x has {len(frame):,} rows, so y needs as many values; it has shape {np.shape(y)}.")
    # Not through NumPy, which would forget a Categorical and turn a NaN among strings into "nan".
    target = pd.Series(y if np.ndim(y) == 1 else np.ravel(y)).reset_index(drop=True)
    frame.insert(frame.shape[1], target.name or "y", target, allow_duplicates=True)
    return frame


def _write(frame: Any, file: Path) -> None:
    """Not through to_parquet, which refuses repeated names and mixed columns."""
    import pyarrow as pa
    from pyarrow import parquet

    from pipeline.data.table.formats import FROM_PYTHON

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
    table = pa.table(columns, names, metadata={b"pandas": note, FROM_PYTHON: ""})
    parquet.write_table(table, file, use_dictionary=False, compression="none")
