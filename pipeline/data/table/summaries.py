"""Rows that sum up the others. A row is one only if its label and its arithmetic both say so."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.data.table.column import Column
from pipeline.data.table.grid import Grid
from pipeline.data.table.sheet import Sheet
from pipeline.data.table.wording import listed
from pipeline.support.errors import GdsweepError
from pipeline.support.words import counted

_SUMMARY_ROWS = 20  # at the end of a table; at its top, only the first row can be one
BY_CHANCE = 5  # so few numbers may add up to another by chance
_UNLABELLED_ROWS = 5  # how many of the last are held against the rows above them
_TELLING_MEAN = 0.005  # of a column's spread. A mean that is rounded by more is often met by chance.
_SLACK, SLACK_OF_A_TOTAL = 1e-6, 0.01  # a total may add up figures that were rounded afterwards
DELETE_SUBTOTALS = "Delete the subtotals' rows"
TOTAL = r"(.* )?(sub-?|zwischen)?(totals?|sum|summe|all|overall|gesamt)( .*)?"
MEAN = r"mean|average|avg|mittelwert"
STATISTICS: dict[str, Callable[[NDArray[Any]], Any]] = {
    TOTAL: np.sum,
    MEAN: np.mean,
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
        raise question(sheet.grid, end, "sums up the rows above it, as a subtotal would, and other rows follow")
    start = 1 if dialect.skip_rows is None and _is_summary(sheet, 0, slice(1, end)) else 0
    labels = {row: label_of(sheet, row)[0] for row in (*range(start), *range(end, sheet.rows))}
    return without(sheet, labels) if labels else sheet


def without(sheet: Sheet, labels: dict[int, str]) -> Sheet:
    """`labels` are those of the summary rows, by row."""
    note = f"{counted(len(labels), 'summary row')} ({listed(list(dict.fromkeys(labels.values())), 3)})"
    return sheet.only(np.delete(np.arange(sheet.rows), list(labels)), note)


def remarks_on_summaries(sheet: Sheet) -> list[str]:
    label, lines = label_of(sheet, -1)[0], sheet.grid.last_row - sheet.grid.row_numbers[-1] + 1
    return [f"The last row, {label}, is read as data; data.skip_footer={lines} would leave it out."] if label else []


@np.errstate(all="ignore")
def ask_about_totals(sheet: Sheet, columns: list[NDArray[np.float64]]) -> None:
    """Refuses a row at either end that is the others' sum or mean in most of these columns, without saying so."""
    grid, most = sheet.grid, max(1, len(columns) / 2)
    last = range(sheet.rows)[1:][-_UNLABELLED_ROWS:] if grid.dialect.skip_footer is None else []
    rows = [*last, 0] if grid.dialect.skip_rows is None else [*last]
    for row, *tallies in zip(rows, *(_others(values, rows) for values in columns), strict=True):
        facts = [(values, *tally) for values, tally in zip(columns, tallies, strict=True) if values[row]]
        others = "the rows above it" if 0 < row < sheet.rows - 1 else "the other rows"
        if sum(rounds_to(values[row], total) for values, total, _ in facts) > most:
            raise question(grid, row, f"is the sum of {others}")
        means = [values for values, total, count in facts if rounds_to(values[row], total / count)]
        if sum(is_telling(values[row], values) for values in means) > most:
            raise question(grid, row, f"is the mean of {others}")
        if label_of(sheet, row)[1] != TOTAL:
            continue
        if any(rounds_to(values[row], total / 2) for values, total, _ in facts):
            raise question(grid, row, "is a total of subtotals", DELETE_SUBTOTALS)
        if any(values[row] > total / 2 > np.nanmax(np.delete(values, row)) for values, total, _ in facts):
            raise question(grid, row, f"has the label and the size of a total, though not that of {others}")


def is_telling(mean: float, values: NDArray[np.float64]) -> bool:
    return bool(_rounding_of(mean) + _SLACK * abs(mean) < _TELLING_MEAN * np.nanstd(values))


def _others(values: NDArray[np.float64], rows: list[int]) -> list[tuple[float, float]]:
    """The sum and the count of those above each row, or below the first. Both are NaN where chance could explain it."""

    def tally(part: NDArray[np.float64]) -> NDArray[np.float64]:
        known = part[~np.isnan(part)]
        return np.array([known.sum(), len(known), np.count_nonzero(known)])

    whole = tally(values)
    tallies = [whole - tally(values[row:] if row else values[:1]) for row in rows]
    return [(total, count) if non_zeros >= BY_CHANCE else (np.nan, np.nan) for total, count, non_zeros in tallies]


def label_columns(sheet: Sheet) -> list[Column]:
    return [column for column in sheet.columns.values() if column.is_text and column.declared in (None, "index")]


def reads_as(words: str) -> Callable[[str], object]:
    return re.compile(rf"(?i)({words})\.?( ?\(.*\))?:?").fullmatch


def label_of(sheet: Sheet, row: int) -> tuple[str, str]:
    """A cell such as Total or Mean, and its key in STATISTICS. One that recurs or is declared is a category."""
    for column in label_columns(sheet):
        for words in STATISTICS:
            if reads_as(words)(cell := column.cells[row]) and column.tally[cell] == 1:
                return cell, words
    return "", ""


def _is_summary(sheet: Sheet, row: int, others: slice) -> bool:
    words = label_of(sheet, row)[1]
    return bool(words) and sums_up(sheet, row, others, words)


def sums_up(sheet: Sheet, row: int, others: slice | NDArray[np.intp], words: str) -> bool:
    pairs = [(c.values[row], c.values[others]) for c in sheet.columns.values() if np.isfinite(c.values[row])]
    pairs = [(value, known) for value, rest in pairs if len(known := rest[np.isfinite(rest)]) > 1]
    with np.errstate(all="ignore"):
        if words == TOTAL:  # it may hold rates beside its sums
            return any(value and rounds_to(value, rest.sum(), SLACK_OF_A_TOTAL) for value, rest in pairs)
        return 2 * sum(rounds_to(value, STATISTICS[words](rest)) for value, rest in pairs) > len(pairs)


def rounds_to(value: float, exact: Any, slack: float = _SLACK) -> bool:
    """Whether the value is the exact one, rounded to as many decimals as it shows."""
    return bool(np.isclose(value, exact, rtol=slack, atol=_rounding_of(value)).any())


def _rounding_of(value: float) -> float:
    return 0.5 * 0.1 ** len(np.format_float_positional(value, trim="-").partition(".")[2])


def question(grid: Grid, row: int, finding: str, remedy: str = "") -> GdsweepError:
    number = grid.row_numbers[row]
    leave = f"If the table ends above it, set data.skip_footer={grid.last_row - number + 1}"
    keep = f"skip_footer={grid.last_row - grid.row_numbers[-1]}"
    if row == 0:
        leave, keep = "If it is a total, delete it or label it Total", f"skip_rows={grid.lines_above}"
    return GdsweepError(f"row {number} {finding}. {remedy or leave}. If it is data, set data.{keep}.")
