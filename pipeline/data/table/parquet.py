"""Reading Parquet, whose columns have names and types already."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import types

from pipeline.data.dataset import check_size
from pipeline.data.table.grid import Cells, Grid
from pipeline.data.table.limits import check_limit
from pipeline.data.table.numerals import spell
from pipeline.support.errors import GdsweepError


def read_parquet(path: Path) -> Grid:
    with path.open("rb") as stream:
        about = pq.read_metadata(stream)
        rows, schema = about.num_rows, about.schema.to_arrow_schema()
        if not rows:
            raise GdsweepError("it has no rows of data.")
        check_size(rows, len(schema) - 1, "it")
        check_limit(rows, "rows")
        check_limit(sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups)), "bytes")
        check_limit(rows * sum(not _is_numeric(field.type) for field in schema), "cells of text")
        pandas = schema.pandas_metadata or {}
        declared = {c["field_name"] for c in pandas.get("columns", []) if c["pandas_type"] == "categorical"}
        # As dictionaries, a million copies of one long text stay one copy.
        file = pq.ParquetFile(stream, read_dictionary=range(about.num_columns))
        grid = Grid([name.strip() for name in schema.names], [], np.arange(1, rows + 1, dtype=np.int32))
        leaves = {about.schema.column(i).path for i in range(about.num_columns)}
        for position, field in enumerate(schema):
            if types.is_nested(field.type) or field.name not in leaves or "binary" in str(field.type):
                grid.kinds[position] = "nested or binary"
                grid.columns.append(np.full(rows, "", object))
                continue
            if field.name in pandas.get("index_columns", []):
                grid.kinds[position] = "index"
            elif types.is_temporal(field.type):
                grid.kinds[position] = "date"
            elif field.name in declared:
                grid.kinds[position] = "category"
            column = file.reader.read_column(position)
            grid.columns.append(_cells(column, field.name in declared))
    return grid


def _is_numeric(kind: pa.DataType) -> bool:
    return types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind)


def _cells(column: pa.ChunkedArray, category: bool) -> Cells:
    if _is_numeric(column.type) and not category:
        if types.is_decimal(column.type):
            column = column.cast(pa.string())  # the direct cast is not correctly rounded
        return np.array(column.cast(pa.float64(), safe=False))
    chunks = []
    for chunk in column.dictionary_encode().chunks:
        values = chunk.dictionary.to_pylist()
        texts = [spell(v) if isinstance(v, float) else "" if v is None else str(v).strip() for v in values]
        chunks.append(np.array([*texts, ""], object)[np.asarray(chunk.indices.cast(pa.int64()).fill_null(-1))])
    return np.concatenate(chunks)
