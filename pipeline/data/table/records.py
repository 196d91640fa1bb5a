"""Splitting lines of text into cells."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import chain

from pipeline.data.table.grid import Row
from pipeline.errors import GdsweepError

SEPARATOR_LINE = re.compile(r'"?sep=(.)"?\s*')  # how a file tells Excel its separator


def records(lines: Iterable[str], separator: str, first_number: int = 1) -> Iterator[Row]:
    """The rows that aren't blank."""
    lines = (line.lstrip("\ufeff") for line in lines)
    if separator == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    # The empty line at the end comes back as a row of its own unless an open quote swallows it.
    reader = csv.reader(chain(lines, ["\n"]), delimiter=separator, skipinitialspace=True)
    number = start = first_number
    cells: list[str] = []
    try:
        for raw in reader:
            start, number = number, first_number + reader.line_num
            cells = [cell.strip() for cell in raw]
            if any(cells) and not (start == 1 and SEPARATOR_LINE.fullmatch(separator.join(raw))):
                yield Row(start, cells)
    except csv.Error:
        raise GdsweepError(f"row {number} has an overlong cell, or a quote that never closes.") from None
    if cells:
        raise GdsweepError(f"row {start} has a quote that never closes.")
