"""From a path to a sheet, whatever the format."""

from pathlib import Path

from pipeline.data.table.dialect import Dialect
from pipeline.data.table.grid import Grid
from pipeline.data.table.messages import clip, naming
from pipeline.data.table.sheet import Sheet
from pipeline.support.errors import GdsweepError

_WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}


def read_sheet(path: Path, dialect: Dialect, name: str) -> Sheet:
    """`name` is the file's name as the user typed it, for messages."""
    with naming(name):
        if not path.is_file():
            raise GdsweepError("it is a folder, not a file." if path.is_dir() else "there is no such file.")
        if not path.stat().st_size:
            raise GdsweepError("it is empty.")
        try:
            grid = _read_grid(path, dialect)
        except (GdsweepError, ImportError):
            raise
        except Exception as error:  # every decompressor and format has errors of its own for a damaged file
            raise GdsweepError(f"it cannot be read: {clip(str(error) or repr(error), 200)}") from error
        return Sheet.of(grid, name, dialect.decimal)


def _read_grid(path: Path, dialect: Dialect) -> Grid:
    if path.suffix.lower() in _WORKBOOKS:
        from pipeline.data.table.workbook import read_workbook

        return read_workbook(path, dialect)
    if dialect.sheet is not None:
        raise GdsweepError("data.sheet is set, but only a workbook has sheets.")
    if path.suffix.lower() in (".parquet", ".pq"):
        from pipeline.data.table.parquet import read_parquet

        return read_parquet(path)
    from pipeline.data.table.delimited import read_delimited

    return read_delimited(path, dialect)
