"""Rows that sum up the others. A row is one only if its label and its arithmetic both say so."""

import re
from collections.abc import Callable
from itertools import groupby, pairwise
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
_BY_CHANCE = 5  # so few numbers may add up to another by chance
_UNLABELLED_ROWS = 5  # how many of the last are held against the rows above them
_TELLING_MEAN = 0.005  # of a column's spread. A mean that is rounded by more is often met by chance.
_SLACK, _SLACK_OF_A_TOTAL = 1e-6, 0.01  # a total may add up figures that were rounded afterwards
_DELETE_SUBTOTALS = "Delete the subtotals' rows"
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
    sheet = sheet.only(slice(start, end), note) if labels else sheet
    if dialect.skip_footer is None:
        _ask_about_subtotals(sheet)
    return sheet


def remarks_on_summaries(sheet: Sheet) -> list[str]:
    label, lines = _label(sheet, -1)[0], sheet.grid.last_row - sheet.grid.row_numbers[-1] + 1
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
        if sum(_rounds_to(values[row], total) for values, total, _ in facts) > most:
            raise _question(grid, row, f"is the sum of {others}")
        means = [values for values, total, count in facts if _rounds_to(values[row], total / count)]
        if sum(_is_telling(values[row], values) for values in means) > most:
            raise _question(grid, row, f"is the mean of {others}")
        if _label(sheet, row)[1] != _TOTAL:
            continue
        if any(_rounds_to(values[row], total / 2) for values, total, _ in facts):
            raise _question(grid, row, "is a total of subtotals", _DELETE_SUBTOTALS)
        if any(values[row] > total / 2 > np.nanmax(np.delete(values, row)) for values, total, _ in facts):
            raise _question(grid, row, f"has the label and the size of a total, though not that of {others}")


def _is_telling(mean: float, values: NDArray[np.float64]) -> bool:
    return bool(_rounding_of(mean) + _SLACK * abs(mean) < _TELLING_MEAN * np.nanstd(values))


def _others(values: NDArray[np.float64], rows: list[int]) -> list[tuple[float, float]]:
    """The sum and the count of those above each row, or below the first. Both are NaN where chance could explain it."""

    def tally(part: NDArray[np.float64]) -> NDArray[np.float64]:
        known = part[~np.isnan(part)]
        return np.array([known.sum(), len(known), np.count_nonzero(known)])

    whole = tally(values)
    tallies = [whole - tally(values[row:] if row else values[:1]) for row in rows]
    return [(total, count) if non_zeros >= _BY_CHANCE else (np.nan, np.nan) for total, count, non_zeros in tallies]


def _ask_about_subtotals(sheet: Sheet) -> None:
    """Refuses rows labelled as totals that cut the table into groups, if most add up the group above or below them."""
    for column in _label_columns(sheet):
        labels = set(filter(_reads_as(_TOTAL), column.tally))
        is_total = [cell in labels for cell in column.cells] if labels else []
        edges = np.cumsum([0, *(len(list(alike)) for _, alike in groupby(is_total))]).tolist()
        groups = [slice(start, end) for start, end in pairwise(edges) if not is_total[start]][:_SUMMARY_ROWS]
        below, above = [(group.stop, group) for group in groups], [(group.start - 1, group) for group in groups]
        for places in (below, above) if len(groups) > 1 else ():
            added = {row: _added_up(sheet, row, group) for row, group in places if 0 < row < sheet.rows}
            totals = [row for row, count in added.items() if count]
            if 2 * len(totals) > len(added) and sum(added.values()) > _BY_CHANCE:
                remedy = _DELETE_SUBTOTALS if len(totals) > 1 or places is above else ""
                raise _question(sheet.grid, totals[0], "is a subtotal, and other rows follow", remedy)


def _added_up(sheet: Sheet, row: int, group: slice) -> int:
    """The most numbers of the group that a cell of this row is the sum of."""
    pairs = [(column.values[row], np.nan_to_num(column.values[group])) for column in sheet.columns.values()]
    with np.errstate(all="ignore"):
        counts = [
            int(np.count_nonzero(rest))
            for value, rest in pairs
            if value and _rounds_to(value, rest.sum(), _SLACK_OF_A_TOTAL)
        ]
    return max((count for count in counts if count > 1), default=0)


def _label_columns(sheet: Sheet) -> list[Column]:
    return [column for column in sheet.columns.values() if column.is_text and column.declared in (None, "index")]


def _reads_as(words: str) -> Callable[[str], object]:
    return re.compile(rf"(?i)({words})\.?( ?\(.*\))?:?").fullmatch


def _label(sheet: Sheet, row: int) -> tuple[str, str]:
    """A cell such as Total or Mean, and its key in _STATISTICS. One that recurs or is declared is a category."""
    for column in _label_columns(sheet):
        for words in _STATISTICS:
            if _reads_as(words)(cell := column.cells[row]) and column.tally[cell] == 1:
                return cell, words
    return "", ""


def _is_summary(sheet: Sheet, row: int, others: slice) -> bool:
    if not (words := _label(sheet, row)[1]):
        return False
    pairs = [(c.values[row], c.values[others]) for c in sheet.columns.values() if np.isfinite(c.values[row])]
    pairs = [(value, known) for value, rest in pairs if len(known := rest[np.isfinite(rest)]) > 1]
    with np.errstate(all="ignore"):
        if words == _TOTAL:  # it may hold rates beside its sums
            return any(value and _rounds_to(value, rest.sum(), _SLACK_OF_A_TOTAL) for value, rest in pairs)
        return 2 * sum(_rounds_to(value, _STATISTICS[words](rest)) for value, rest in pairs) > len(pairs)


def _rounds_to(value: float, exact: Any, slack: float = _SLACK) -> bool:
    """Whether the value is the exact one, rounded to as many decimals as it shows."""
    return bool(np.isclose(value, exact, rtol=slack, atol=_rounding_of(value)).any())


def _rounding_of(value: float) -> float:
    return 0.5 * 0.1 ** len(np.format_float_positional(value, trim="-").partition(".")[2])


def _question(grid: Grid, row: int, finding: str, remedy: str = "") -> GdsweepError:
    number = grid.row_numbers[row]
    leave = f"If the table ends above it, set data.skip_footer={grid.last_row - number + 1}"
    keep = f"skip_footer={grid.last_row - grid.row_numbers[-1]}"
    if row == 0:
        leave, keep = "If it is a total, delete it or label it Total", f"skip_rows={grid.lines_above}"
    return GdsweepError(f"row {number} {finding}. {remedy or leave}. If it is data, set data.{keep}.")
