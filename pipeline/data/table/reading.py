"""From a path to a sheet, whatever the format."""

import re
from pathlib import Path
from typing import Any

import pyarrow as pa

from pipeline.data.table.delimited import read_delimited
from pipeline.data.table.formats import read_arff, read_parquet, read_workbook
from pipeline.data.table.grid import Dialect, Grid
from pipeline.data.table.sheet import Sheet
from pipeline.data.table.summaries import without_summaries
from pipeline.data.table.text import read_text
from pipeline.data.table.wording import clip, naming
from pipeline.support.errors import GdsweepError


def read_sheet(path: Path, dialect: Dialect, name: str) -> Sheet:
    """`name` is the file's name as the user typed it, for messages."""
    sheet = read_every_row(path, dialect, name)
    with naming(name):
        return without_summaries(sheet)


def read_every_row(path: Path, dialect: Dialect, name: str) -> Sheet:
    with naming(name):
        if not path.is_file():
            raise GdsweepError("it is a folder, not a file." if path.is_dir() else "there is no such file.")
        if not path.stat().st_size:
            raise GdsweepError("it is empty.")
        try:
            sheet = Sheet.of(*_read_grid(path, dialect), name)
        except (GdsweepError, ImportError):
            raise
        except Exception as error:  # every decompressor and format has errors of its own for a damaged file
            raise GdsweepError(f"it cannot be read: {clip(str(error) or repr(error), 200)}") from error
    pa.default_memory_pool().release_unused()
    return sheet


def _read_grid(path: Path, dialect: Dialect) -> tuple[list[Any], Grid]:
    if path.suffix.lower() in (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"):
        return read_workbook(path, dialect)
    if dialect.sheet is not None:
        raise GdsweepError("data.sheet is set, but only a workbook has sheets.")
    if path.suffix.lower() in (".parquet", ".pq"):
        return read_parquet(path, dialect)
    content = read_text(path, dialect.encoding)
    is_arff = re.match(rb"(?i)(\s|%.*)*+@relation\s", content)
    return read_arff(content, dialect) if is_arff else read_delimited(content, dialect)
