"""Reading a worksheet."""

import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from python_calamine import CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from pipeline.data.table.dialect import Dialect
from pipeline.data.table.grid import Grid, Row
from pipeline.data.table.limits import check_limit
from pipeline.data.table.messages import listed
from pipeline.data.table.names import folded
from pipeline.data.table.numerals import is_ambiguous, spell
from pipeline.data.table.rows import read_body, read_head
from pipeline.support.errors import GdsweepError


def read_workbook(path: Path, dialect: Dialect) -> Grid:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            check_limit(sum(member.file_size for member in archive.infolist()), "bytes of workbook")
    with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
        sheet = _first_table(book) if dialect.sheet is None else _chosen(book, str(dialect.sheet))
        check_limit(sheet.height * sheet.width, "cells of text")
        rows = _rows(sheet, dialect.decimal or ".")
        grid = read_body(read_head(rows, dialect.header), rows)
        if len(book.sheet_names) > 1:
            grid.notes.append(f"the sheets other than {sheet.name!r} (data.sheet)")
    return grid


def _first_table(book: CalamineWorkbook) -> CalamineSheet:
    """Covers and pages of notes are passed over."""
    for about in book.sheets_metadata:
        if about.typ == SheetTypeEnum.WorkSheet and about.visible == SheetVisibleEnum.Visible:
            sheet = book.get_sheet_by_name(about.name, load_merged_cells=False)
            if sheet.height > 1 and sheet.width > 1:
                return sheet
    return book.get_sheet_by_index(0, load_merged_cells=False)


def _chosen(book: CalamineWorkbook, wanted: str) -> CalamineSheet:
    names = book.sheet_names
    known = {str(number): name for number, name in enumerate(names, 1)} | {folded(name): name for name in names}
    if folded(wanted) not in known:
        raise GdsweepError(f"there is no sheet {wanted!r} for data.sheet. The sheets are: {listed(names, 60)}.")
    return book.get_sheet_by_name(wanted if wanted in names else known[folded(wanted)], load_merged_cells=False)


def _rows(sheet: CalamineSheet, mark: str) -> Iterator[Row]:
    rows: Iterable[Iterable[object]] = sheet.iter_rows(preserve_errors=True) if sheet.height else []
    for number, values in enumerate(rows, 1):
        if any(cells := [_text(value, mark) for value in values]):
            yield Row(number, cells)


def _text(value: object, mark: str) -> str:
    if isinstance(value, float):
        # A stored number must not pass for one with a thousands separator: 1.234 becomes 1.2340.
        text = spell(value).replace(".", mark)
        return text + "0" if is_ambiguous(text) and "e" not in text else text
    return value.value if isinstance(value, CellError) else str(value).strip()
