"""Rows that sum up the others. A row is one only if its label and its arithmetic both say so."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.data.table.grid import Grid
from pipeline.data.table.sheet import Sheet
from pipeline.data.table.wording import listed
from pipeline.support.errors import GdsweepError
from pipeline.support.words import counted

_SUMMARY_ROWS = 20  # at the end of a table; at its top, only the first row can be one
_BY_CHANCE = 5  # so few numbers may add up to another by chance
_TOTAL = r"(.* )?(sub-?)?(totals?|sum|summe|all|overall|gesamt)( .*)?"
_STATISTICS: dict[str, Callable[[NDArray[Any]], Any]] = {
    _TOTAL: np.sum,
    r"mean|average|avg|mittelwert": np.mean,
    r"median": np.median,
    r"min(imum)?": np.min,
    r"max(imum)?": np.max,
    r"s\.?d|std|st(d|andard)?\.? ?dev(iation)?": lambda values: [values.std(), values.std(ddof=1)],
    r"var(iance)?": lambda values: [values.var(), values.var(ddof=1)],
    r"n|count": len,
}


def without_summaries(sheet: Sheet) -> Sheet:
    dialect = sheet.grid.dialect
    last = range(max(2, sheet.rows - _SUMMARY_ROWS), sheet.rows) if dialect.skip_footer is None else ()
    end = next((row for row in last if _is_summary(sheet, row, slice(row))), sheet.rows)
    if not all(_is_summary(sheet, row, slice(end)) for row in range(end + 1, sheet.rows)):
        raise _question(sheet.grid, end, "sums up the rows above it, as a subtotal would, and other rows follow")
    start = 1 if dialect.skip_rows is None and _is_summary(sheet, 0, slice(1, end)) else 0
    labels = [_label(sheet, row)[0] for row in (*range(start), *range(end, sheet.rows))]
    note = f"{counted(len(labels), 'summary row')} ({listed(labels, 3)})"
    return sheet.only(slice(start, end), note) if labels else sheet


def remarks_on_summaries(sheet: Sheet) -> list[str]:
    label, lines = _label(sheet, -1)[0], sheet.grid.last_row - sheet.grid.row_numbers[-1] + 1
    return [f"The last row, {label}, is read as data; data.skip_footer={lines} would leave it out."] if label else []


def ask_about_totals(sheet: Sheet, columns: list[NDArray[np.float64]]) -> None:
    """Refuses a first or last row that is the sum of the others in most of these columns, without saying so."""
    grid = sheet.grid
    for row, others, key in (-1, slice(-1), grid.dialect.skip_footer), (0, slice(1, None), grid.dialect.skip_rows):
        with np.errstate(all="ignore"):
            telling = [values for values in columns if values[row] and np.count_nonzero(values) > _BY_CHANCE]
            pairs = [(values[row], np.nansum(values[others])) for values in telling if key is None]
            if sum(_rounds_to(value, total) for value, total in pairs) > max(1, len(columns) / 2):
                raise _question(grid, row, "is the sum of the other rows")
            if any(_rounds_to(value, total / 2) for value, total in pairs) and _label(sheet, row)[1] == _TOTAL:
                raise _question(grid, row, "is a total of subtotals", "Delete the subtotals' rows")


def _label(sheet: Sheet, row: int) -> tuple[str, str]:
    """A cell such as Total or Mean, and its key in _STATISTICS. One that recurs or is declared is a category."""
    texts = (column for column in sheet.columns.values() if column.is_text and column.declared in (None, "index"))
    for column in texts:
        for words in _STATISTICS:
            if re.fullmatch(rf"(?i)({words})\.?( ?\(.*\))?:?", cell := column.cells[row]) and column.tally[cell] == 1:
                return cell, words
    return "", ""


def _is_summary(sheet: Sheet, row: int, others: slice) -> bool:
    if not (words := _label(sheet, row)[1]):
        return False
    pairs = [(c.values[row], c.values[others]) for c in sheet.columns.values() if np.isfinite(c.values[row])]
    pairs = [(value, known) for value, rest in pairs if len(known := rest[np.isfinite(rest)]) > 1]
    with np.errstate(all="ignore"):
        if words == _TOTAL:  # it may hold rates beside its sums, and add up figures that were rounded afterwards
            return any(value and _rounds_to(value, rest.sum(), slack=0.01) for value, rest in pairs)
        return 2 * sum(_rounds_to(value, _STATISTICS[words](rest)) for value, rest in pairs) > len(pairs)


def _rounds_to(value: float, exact: Any, slack: float = 1e-6) -> bool:
    """Whether the value is the exact one, rounded to as many decimals as it shows."""
    decimals = len(np.format_float_positional(value, trim="-").partition(".")[2])
    return bool(np.isclose(value, exact, rtol=slack, atol=0.5 * 0.1**decimals).any())


def _question(grid: Grid, row: int, finding: str, remedy: str = "") -> GdsweepError:
    number = grid.row_numbers[row]
    leave = f"If the table ends above it, set data.skip_footer={grid.last_row - number + 1}"
    keep = f"skip_footer={grid.last_row - grid.row_numbers[-1]}"
    if row == 0:
        leave, keep = "If it is a total, delete it or label it Total", f"skip_rows={grid.lines_above}"
    return GdsweepError(f"row {number} {finding}. {remedy or leave}. If it is data, set data.{keep}.")
