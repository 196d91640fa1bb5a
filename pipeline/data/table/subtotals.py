"""Labelled rows amid a table that each sum up a group of rows: above them or, as in a pivot table, below."""

import re
from collections.abc import Iterator
from itertools import groupby, islice, takewhile
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.data.table import summaries
from pipeline.data.table.sheet import Sheet
from pipeline.data.table.summaries import BY_CHANCE, DELETE_SUBTOTALS, MEAN, SLACK_OF_A_TOTAL, STATISTICS, TOTAL

_SAMPLE = 20  # labelled rows, which tell subtotals from a category with such a name
_TELLING = (TOTAL, MEAN)  # a row of data is often its neighbours' minimum, median or count
_READS_AS = {words: summaries.reads_as(rf"(.* )?({MEAN})( .*)?" if words == MEAN else words) for words in STATISTICS}
_MAY_BE_TELLING = re.compile(rf"(?i)total|sum|all|gesamt|{MEAN}").search  # much quicker
_SAYS_SUBTOTAL = re.compile(r"(?i)sub[- ]?total|zwischensumme").search


class _Label(NamedTuple):
    text: str
    words: str  # its key in STATISTICS
    column: str


class _Claim(NamedTuple):
    """A labelled row, and the rows of data that it would sum up."""

    row: int
    label: _Label
    group: NDArray[np.intp]
    is_inner: bool  # it has data on both sides
    closes: bool  # it is the last one, and its group is all the data before it


def without_subtotals(sheet: Sheet) -> Sheet:
    """Refuses a table in which only some of them add up, or whose total has more rows after it."""
    skip_footer, doubts = sheet.grid.dialect.skip_footer, []
    footer = set(takewhile(lambda row: summaries.label_of(sheet, row)[0], reversed(range(1, sheet.rows))))
    ends = {0, *footer, sheet.rows - 1}  # which have rules of their own
    for labels in _labellings(sheet, footer) if skip_footer != 0 else ():
        for step, side in ((1, "above"), (-1, "below")):
            if not _are_subtotals(sheet, _claims(labels, sheet.rows, step)):
                continue
            holding = [claim for claim in _claims(labels, sheet.rows, step) if _holds(sheet, claim)]
            found, last = {claim.row: claim.label.text for claim in holding}, holding[-1]
            if wrong := labels.keys() - found.keys() - ends:
                finding = f"is labelled like the table's subtotals, but does not sum up the rows {side} it"
                doubts.append((min(wrong), finding, DELETE_SUBTOTALS))
            elif last.is_inner and last.closes and not _SAYS_SUBTOTAL(last.label.text):
                finding = f"sums up the rows {side} it, as a subtotal would, and there are other rows"
                doubts.append((last.row, finding, "" if step == 1 else DELETE_SUBTOTALS))
            else:
                return summaries.without(sheet, dict(sorted(found.items())))
    if doubts and skip_footer is None:
        raise summaries.question(sheet.grid, *doubts[-1])  # that of the fewest labels
    return sheet


def _labellings(sheet: Sheet, footer: set[int]) -> Iterator[dict[int, _Label]]:
    """All labels by their rows; then those of fewer statistics and columns, since a category may have such a name."""
    columns = summaries.label_columns(sheet)
    if not any(_words_of(text) in _TELLING for column in columns for text in filter(_MAY_BE_TELLING, column.tally)):
        return
    found: list[tuple[int, _Label]] = []
    for column in columns:
        labels = {text: _Label(text, words, column.name) for text in column.tally if (words := _words_of(text))}
        found += [(row, labels[text]) for row, text in enumerate(column.cells if labels else ()) if text in labels]
    kinds, tried = {(label.column, label.words) for _, label in found}, [set[tuple[str, str]]()]
    for name in (None, *sheet.names):
        for wanted in (STATISTICS, _TELLING, (TOTAL,)):
            chosen = {(column, words) for column, words in kinds if name in (None, column) and words in wanted}
            if chosen not in tried and any(words in _TELLING for _, words in chosen):
                tried.append(chosen)
                yield {row: label for row, label in found if (label.column, label.words) in chosen or row in footer}


def _words_of(text: str) -> str:
    return next((words for words, reads_as in _READS_AS.items() if reads_as(text)), "")


def _claims(labels: dict[int, _Label], rows: int, step: int) -> Iterator[_Claim]:
    """Down the table or up. Subtotals nest: the nth of some adjacent labelled rows reaches back to the last nth."""
    data, labelled = np.delete(np.arange(rows), list(labels))[::step], sorted(labels)[::step]
    ends = np.searchsorted(step * data, step * np.array(labelled)).tolist()
    starts: dict[int, int] = {}
    for end, block in groupby(zip(ends, labelled, strict=True), lambda pair: pair[0]):
        for depth, (_, row) in enumerate(block if end else ()):
            start, starts[depth] = starts.get(depth, 0), end
            yield _Claim(row, labels[row], data[start:end], end < len(data), not start and row == labelled[-1])


def _are_subtotals(sheet: Sheet, claims: Iterator[_Claim]) -> bool:
    """Whether most of the first totals and means hold, in one and the same column, and more often than by chance."""
    sample = [claim for claim in islice(claims, _SAMPLE) if claim.label.words in _TELLING]
    holding = [claim for claim in sample if _holds(sheet, claim)]
    sample = holding + [claim for claim in sample if claim.is_inner and not _holds(sheet, claim)]
    if not any(claim.is_inner for claim in holding) or 2 * len(holding) <= len(sample):
        return False
    sample = [claim for claim in sample if len(claim.group) > 1]
    least = 1 if all(_SAYS_SUBTOTAL(claim.label.text) for claim in sample if claim.is_inner) else BY_CHANCE
    proofs = ([_proof(column.values, claim) for claim in sample] for column in sheet.columns.values())
    return any(2 * np.count_nonzero(counts) > len(counts) and sum(counts) > least for counts in proofs)


@np.errstate(all="ignore")
def _holds(sheet: Sheet, claim: _Claim) -> bool:
    """The arithmetic of a summary row proves nothing of one row or of zeros, so there every cell must be their sum."""
    cells = ((column.values[claim.row], column.values[claim.group]) for column in sheet.columns.values())
    return summaries.sums_up(sheet, claim.row, claim.group, claim.label.words) or all(
        np.isnan(value) or value == np.nansum(rest) for value, rest in cells
    )


@np.errstate(all="ignore")
def _proof(values: NDArray[np.float64], claim: _Claim) -> int:
    """How many of this column's numbers the row's is the sum or the mean of. A repeat of one number counts as none."""
    value, rest = values[claim.row], values[claim.group]
    rest = rest[np.isfinite(rest)]
    if claim.label.words == TOTAL:
        count = int(np.count_nonzero(rest))
        return count if count > 1 and value and summaries.rounds_to(value, rest.sum(), SLACK_OF_A_TOTAL) else 0
    is_mean = len(rest) > 1 and np.ptp(rest) and summaries.rounds_to(value, rest.mean())
    return len(rest) if is_mean and summaries.is_telling(value, values) else 0
