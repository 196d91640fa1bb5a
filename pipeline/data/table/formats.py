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

from pipeline.data.table.delimited import read_delimited
from pipeline.data.table.grid import LINE_BREAK, Dialect, Grid, check_limit
from pipeline.data.table.numerals import is_ambiguous, spell
from pipeline.data.table.sheet import Sheet
from pipeline.data.table.subtotals import without_subtotals
from pipeline.data.table.summaries import without_summaries
from pipeline.data.table.text import read_text
from pipeline.data.table.typed import read_parquet, rows_of
from pipeline.data.table.wording import find, naming, readable
from pipeline.support.errors import GdsweepError


def read_sheet(path: Path, dialect: Dialect, name: str) -> Sheet:
    """`name` is the file's name as the user typed it, for messages."""
    sheet = read_every_row(path, dialect, name)
    with naming(name):
        return without_summaries(without_subtotals(sheet))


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
        with path.open("rb") as stream:
            return read_parquet(stream, dialect)
    content = read_text(path, dialect.encoding)
    is_arff = re.match(rb"(?i)(?>\s|%.*)*+@relation\s", content)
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
    return rows_of(about.names(), [pa.chunked_array([column]) for column in columns], kinds, dialect)
