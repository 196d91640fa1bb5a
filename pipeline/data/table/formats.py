"""From a path to a sheet. Each format is read by its library."""

import csv
import io
import re
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import types

from pipeline.data.dataset import check_size
from pipeline.data.table.delimited import read_delimited
from pipeline.data.table.grid import Dialect, Grid, check_limit
from pipeline.data.table.numerals import Marks, is_ambiguous, spell
from pipeline.data.table.sheet import Sheet
from pipeline.data.table.summaries import without_summaries
from pipeline.data.table.text import LINE_BREAK, read_text
from pipeline.data.table.wording import find, naming, readable
from pipeline.support.errors import GdsweepError

FROM_PYTHON = b"gdsweep.from_python"  # in a Parquet file's metadata: its types are the caller's own
_NESTED = "nested or binary"


def read_sheet(path: Path, dialect: Dialect, name: str) -> Sheet:
    """`name` is the file's name as the user typed it, for messages."""
    sheet = read_every_row(path, dialect, name)
    with naming(name):
        return without_summaries(sheet)


def read_every_row(path: Path, dialect: Dialect, name: str) -> Sheet:
    with naming(name), readable(path):
        sheet = Sheet.of(*_read_grid(path, dialect), name)
    pa.default_memory_pool().release_unused()
    return sheet


def _read_grid(path: Path, dialect: Dialect) -> tuple[list[Any], Grid]:
    if path.suffix.lower() in (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"):
        return _read_workbook(path, dialect)
    if dialect.sheet is not None:
        raise GdsweepError("data.sheet is set, but only a workbook has sheets.")
    if path.suffix.lower() in (".parquet", ".pq"):
        return _read_parquet(path, dialect)
    content = read_text(path, dialect.encoding)
    is_arff = re.match(rb"(?i)(\s|%.*)*+@relation\s", content)
    return _read_arff(content, dialect) if is_arff else read_delimited(content, dialect)


def _read_workbook(path: Path, dialect: Dialect) -> tuple[list[Any], Grid]:
    """A worksheet has titles and notes like any text file, so it is read as one."""
    from python_calamine import CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            check_limit(sum(member.file_size for member in archive.infolist()), "bytes of workbook")
    with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
        names, shown = book.sheet_names, (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
        if dialect.sheet is None:
            choices = [about.name for about in book.sheets_metadata if (about.typ, about.visible) == shown] or names
        elif (wanted := str(dialect.sheet)) not in names and wanted.isdecimal() and 0 < int(wanted) <= len(names):
            choices = [names[int(wanted) - 1]]
        else:
            choices = find([wanted], names, "data.sheet", "sheet")
        pages = (book.get_sheet_by_name(name, load_merged_cells=False) for name in [*choices, choices[0]])
        page = next(page for i, page in enumerate(pages) if min(page.height, page.width) > 1 or i == len(choices))
        check_limit(page.height * page.width, "cells of text")
        writer = csv.writer(text := io.StringIO(), lineterminator="\n")
        for row in page.iter_rows(preserve_errors=True) if page.height else ():
            cells = [cell.value if isinstance(cell, CellError) else _text(cell, dialect.decimal) for cell in row]
            writer.writerow(cells if any(cells) else [])
    columns, grid = read_delimited(text.getvalue().rstrip("\n").encode(), replace(dialect, separator=","))
    others = [f"the sheets other than {page.name!r} (data.sheet)"] if len(names) > 1 else []
    return columns, replace(grid, marks=replace(grid.marks, separator=None), left_out=grid.left_out + others)


def _text(cell: object, mark: str | None) -> str:
    if not isinstance(cell, float):
        return LINE_BREAK.join(str(cell).splitlines())
    text = spell(cell).replace(".", mark or ".")
    return text + "0" if is_ambiguous(text) and "e" not in text else text  # 1.2340 has no thousands separator


def _read_parquet(path: Path, dialect: Dialect) -> tuple[list[Any], Grid]:
    from pyarrow import parquet

    with path.open("rb") as stream:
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
    return _rows_of(schema.names, columns, kinds, dialect, from_python)


def _kind(kind: Any) -> str:
    if types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind):
        return "number"
    if types.is_temporal(kind) or "pandas.period" in str(kind):
        return "date"
    nested = types.is_nested(getattr(kind, "storage_type", kind)) or "binary" in str(kind)
    return _NESTED if nested else "empty" if types.is_null(kind) else "text"


def _read_arff(content: bytes, dialect: Dialect) -> tuple[list[Any], Grid]:
    from scipy.io import arff

    try:  # SciPy would take the padding in `{a , b}` for part of the category
        rows, about = arff.loadarff(io.StringIO(re.sub(r"(?<! ) ++(?=[,}])", "", content.decode())))
    except (NotImplementedError, ValueError, IndexError, StopIteration, arff.ArffError) as error:
        raise GdsweepError(
            f"this ARFF cannot be read ({error!r}). Save it as CSV if it is sparse, or has strings or accents."
        ) from None
    known = {"nominal": "category", "date": "date"}
    kinds = {i: known[kind] for i, kind in enumerate(about.types()) if kind in known}
    columns = [
        np.where(rows[name] == b"?", "", rows[name].astype(str)) if i in kinds else rows[name]
        for i, name in enumerate(about.names())
    ]
    return _rows_of(about.names(), [pa.chunked_array([column]) for column in columns], kinds, dialect)


def _rows_of(
    names: list[str], columns: list[Any], kinds: dict[int, str], dialect: Dialect, from_python: bool = False
) -> tuple[list[Any], Grid]:
    """Where a format holds nothing but the table, data.skip_rows and data.skip_footer count its rows."""
    rows = len(columns[0]) if columns else 0
    kept = slice(dialect.skip_rows, max(0, rows - (dialect.skip_footer or 0)))
    if not len(numbers := np.arange(1, rows + 1, dtype=np.int32)[kept]):
        raise GdsweepError("it has no rows of data.")
    header, marks = [name.strip() for name in names], Marks(dialect.decimal, frozenset(), None)
    grid = Grid(header, numbers, rows, dialect, marks, kinds=kinds, from_python=from_python)
    return [cells[kept] for cells in columns], grid
