"""Splitting lines of text into cells."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice, tee

from pipeline.data.table.grid import Row
from pipeline.data.table.numerals import is_number
from pipeline.support.errors import GdsweepError

SEPARATOR_LINE = re.compile(r'"?sep=(.)"?\s*')  # how a file tells Excel its separator


def records(lines: Iterable[str], separator: str, first_number: int = 1) -> Iterator[Row]:
    """The rows that aren't blank."""
    lines = (line.lstrip("\ufeff") for line in lines)
    if separator == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    # The empty line at the end comes back as a row of its own unless an open quote swallows it.
    lines, copies = tee(chain(lines, ["\n"]))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    number = start = first_number
    cells: list[str] = []
    try:
        for raw in reader:
            start, number = number, first_number + reader.line_num
            cells = [cell.strip() for cell in raw]
            spanned = list(islice(copies, number - start))
            if len(spanned) > 1 and (swallowed := _swallowed(spanned, separator, start, len(raw))):
                yield from swallowed
            elif any(cells) and not (start == 1 and SEPARATOR_LINE.fullmatch(separator.join(raw))):
                yield Row(start, cells)
    except csv.Error:
        raise GdsweepError(f"row {number} has an overlong cell, or a quote that never closes.") from None
    if cells:
        raise GdsweepError(f"row {start} has a quote that never closes.")


def _swallowed(lines: list[str], separator: str, start: int, width: int) -> list[Row]:
    """The rows between two stray quotes, or none if these lines are one row with a line break in a cell."""
    split = csv.reader(lines, delimiter=separator, skipinitialspace=True, quoting=csv.QUOTE_NONE)
    rows = [Row(number, [cell.strip() for cell in raw]) for number, raw in enumerate(split, start)]
    rows = [row for row in rows if any(row.cells)]
    if len(rows) < 2 or len({len(row.cells) for row in rows}) > 1 or len(rows[0].cells) < max(width, 2):
        return []
    reopens = any(cell.startswith('"') for cell in rows[-1].cells)
    if not reopens and not all(any(map(is_number, row.cells)) for row in rows):
        return []
    if '"' in rows[0].cells:
        raise GdsweepError(f"row {start} has a quote alone in a cell. If it is a ditto mark, write the value out.")
    return rows
