"""Tables whose columns have types: Parquet files, and a caller's frames, which are read as such files."""

import io
import json
from contextlib import suppress
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import types

from pipeline.data.dataset import check_size
from pipeline.data.table.grid import Dialect, Grid, check_limit
from pipeline.data.table.numerals import Marks
from pipeline.data.table.sheet import Sheet
from pipeline.data.table.wording import naming
from pipeline.support.errors import GdsweepError

FROM_PYTHON = b"gdsweep.from_python"  # in a Parquet file's metadata: a frame's labels. Its types are believed.
_NESTED = "nested or binary"


def sheet_of(frame: pd.DataFrame, name: str = "the DataFrame") -> Sheet:
    write_frame(frame, stream := io.BytesIO())
    with naming(name):
        return Sheet.of(*read_parquet(stream, Dialect()), name)


def write_frame(frame: pd.DataFrame, stream: IO[bytes]) -> None:
    """Not through to_parquet, which refuses repeated names and mixed columns."""
    from pyarrow import parquet

    declared = [str(name) for name, column in frame.items() if column.dtype == "category"]
    note = json.dumps({"columns": [{"field_name": name, "pandas_type": "categorical"} for name in declared]})
    columns, names = [_array(column) for _, column in frame.items()], list(map(str, frame.columns))
    labels = [int(label) if pd.api.types.is_integer(label) else str(label) for label in frame.columns]
    table = pa.table(columns, names, metadata={b"pandas": note, FROM_PYTHON: json.dumps(labels)})
    parquet.write_table(table, stream, use_dictionary=False, compression="none")


def _array(column: "pd.Series[Any]") -> Any:
    with suppress(pa.ArrowException, OverflowError):
        if column.dtype != "category":
            return pa.array(np.array(column) if isinstance(column.dtype, pd.SparseDtype) else column, from_pandas=True)
    return pa.array(column.astype("string"))


def read_parquet(stream: IO[bytes], dialect: Dialect) -> tuple[list[Any], Grid]:
    from pyarrow import parquet

    about = parquet.read_metadata(stream)
    rows, schema = about.num_rows, about.schema.to_arrow_schema()
    check_size(rows, len(schema) - 1, "it")
    check_limit(rows, "rows")
    check_limit(sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups)), "bytes")
    check_limit(rows * sum(_kind(field.type) != "number" for field in schema), "cells of text")
    # As dictionaries, a million copies of one long text stay one copy.
    file = parquet.ParquetFile(stream, read_dictionary=range(about.num_columns))
    pandas, from_python = schema.pandas_metadata or {}, FROM_PYTHON in (about.metadata or {})
    declared = {c["field_name"]: "category" for c in pandas.get("columns", []) if c["pandas_type"] == "categorical"}
    declared |= {name: "index" for name in pandas.get("index_columns", []) if isinstance(name, str)}
    columns, kinds = [], {}
    for i, field in enumerate(schema):
        kind = declared.get(field.name) or _kind(field.type)
        cells = pa.chunked_array([pa.nulls(rows, pa.string())]) if kind == _NESTED else file.reader.read_column(i)
        cells = cells.cast(getattr(cells.type, "storage_type", cells.type))
        if _kind(field.type) == "number" and kind != "category":
            exact = cells.cast(pa.string()) if types.is_decimal(cells.type) else cells  # else not correctly rounded
            cells = exact.cast(pa.float64(), safe=False)
        columns.append(cells)
        if from_python or kind not in ("number", "text"):
            kinds[i] = kind
    columns, grid = rows_of(schema.names, columns, kinds, dialect, from_python)
    grid.as_typed = json.loads((about.metadata or {}).get(FROM_PYTHON) or "null") or schema.names
    return columns, grid


def _kind(kind: Any) -> str:
    if types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind):
        return "number"
    if types.is_temporal(kind) or "pandas.period" in str(kind):
        return "date"
    nested = types.is_nested(getattr(kind, "storage_type", kind)) or "binary" in str(kind)
    return _NESTED if nested else "empty" if types.is_null(kind) else "text"


def rows_of(
    names: list[str], columns: list[Any], kinds: dict[int, str], dialect: Dialect, from_python: bool = False
) -> tuple[list[Any], Grid]:
    """The columns and grid of a format that holds only the table.

    There, data.skip_rows and data.skip_footer count its rows.
    """
    rows = len(columns[0]) if columns else 0
    kept = slice(dialect.skip_rows, max(0, rows - (dialect.skip_footer or 0)))
    if not len(numbers := np.arange(1, rows + 1, dtype=np.int32)[kept]):
        raise GdsweepError("it has no rows of data.")
    header, marks = [name.strip() for name in names], Marks(dialect.decimal, frozenset(), None)
    grid = Grid(header, numbers, rows, dialect, marks, kinds=kinds, from_python=from_python)
    return [cells[kept] for cells in columns], grid
