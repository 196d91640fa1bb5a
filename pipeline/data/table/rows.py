"""Turning the rows of a text file or a worksheet into a grid."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice, pairwise

import numpy as np
from numpy.dtypes import StringDType

from pipeline.data.dataset import check_size
from pipeline.data.table.grid import Cells, Grid, Row
from pipeline.data.table.layout import FOOTER_ROWS, HEAD_ROWS, Shape, extent, footer_length, split_head
from pipeline.data.table.limits import check_limit
from pipeline.data.table.messages import clip, listed
from pipeline.data.table.numerals import is_text
from pipeline.data.table.summaries import labelled
from pipeline.support.errors import GdsweepError
from pipeline.support.words import counted

_CHUNK_CELLS = 500_000
_WIDE = 500  # columns from which fewer rows are sampled


@dataclass(frozen=True)
class Head:
    """The top of a table, understood."""

    header: list[str] | None
    rows: list[Row]  # the first rows of data
    shape: Shape
    width: int
    titles: int  # rows skipped above
    totals: list[Row]  # rows skipped between the header and the data

    def grid(self, columns: list[Cells], row_numbers: Cells, footer: list[Row], comments: Iterable[Row] = ()) -> Grid:
        notes = [f"{counted(self.titles, 'line')} above the table"] if self.titles else []
        for where, rows in {"within": [*self.totals, *comments], "below": footer}.items():
            if labels := [row.label for row in rows]:
                notes.append(f"{counted(len(rows), 'line')} {where} the table ({listed(labels, 3)})")
        return Grid(self.header, columns, row_numbers, notes)


def read_head(rows: Iterator[Row], header: bool | None, separator: str | None = None) -> Head:
    top = list(islice(_metered(rows), HEAD_ROWS // 4))
    if top and len(top[-1].cells) < _WIDE:
        top += islice(_metered(rows), HEAD_ROWS - len(top))
    if not top:
        raise GdsweepError("it is empty.")
    shape = Shape.of(top)
    names, start = split_head(top, shape, header)
    body = top[start:]
    if not body:
        raise GdsweepError("it has a header but no rows of data.")
    skipped = min(set(range(len(body))) - labelled(body), default=0)
    totals, body = body[:skipped], body[skipped:]
    if names is None:
        return Head(None, body, shape, shape.length, start, totals)
    cells = names.cells
    length = max(extent(row.cells) for row in body[: len(body) - footer_length(body, shape)])
    if len(cells) == length - 1 and _starts_with_row_names(body[: len(body) // 2 + 1], separator):
        cells = ["", *cells]  # as R's write.table and DataFrame.to_string leave them unnamed
    return Head(cells, body, shape, len(cells), start - 1, totals)


def read_body(head: Head, rest: Iterator[Row]) -> Grid:
    rows, chunks, numbers = _metered(chain(head.rows, rest)), [], []
    size, held, comments = _CHUNK_CELLS // head.width + 1, list[Row](), list[Row]()
    while True:
        batch = held + list(islice(rows, size + HEAD_ROWS))
        last = len(batch) < len(held) + size + HEAD_ROWS
        end = len(batch) - (footer_length(batch[-HEAD_ROWS:], head.shape) if last else FOOTER_ROWS + 1)
        data, held = list[Row](), batch[end:]
        for row in batch[:end]:
            (comments if row.cells[0][:1] == "#" and len(row.cells) != head.shape.length else data).append(row)
        numbers.append(np.array([row.number for row in data], np.int32))
        check_limit(sum(map(len, numbers)) * head.width, "cells of text")
        chunks.append(np.array(list(_aligned(data, head)), StringDType()).reshape(-1, head.width))
        if last:
            columns = [np.concatenate([chunk[:, i] for chunk in chunks]) for i in range(head.width)]
            return head.grid(columns, np.concatenate(numbers), held, comments)


def _metered(rows: Iterator[Row]) -> Iterator[Row]:
    cells = characters = 0
    for row in rows:
        check_size(1, extent(row.cells) - 1, f"row {row.number}")
        check_limit(cells := cells + len(row.cells), "cells of text")
        check_limit(characters := characters + len("".join(row.cells)), "characters of text")
        yield row


def _aligned(rows: Iterable[Row], head: Head) -> Iterator[list[str]]:
    width = head.width
    needed = extent(head.header) if head.header else width
    # A row may stop before text at its end, such as remarks. With numbers, any cell could be the lost one.
    if head.shape.numeric and any(len(row.cells) >= needed for row in head.rows):
        needed = head.shape.numeric[-1] + 1
    for number, cells in rows:
        if len(cells) < needed or any(cells[width:]):
            raise GdsweepError(
                f"row {number} ({clip(' | '.join(cells), 80)}) has {counted(len(cells), 'cell')}, but the "
                f"table has {counted(width, 'column')}. Mend the row, or set data.separator or data.header."
            )
        yield cells if len(cells) == width else (cells + [""] * width)[:width]


def _starts_with_row_names(rows: list[Row], separator: str | None) -> bool:
    names = [row.cells[0] for row in rows]
    if not all(map(str.isdecimal, names)):
        return len(set(names)) == len(names) and all(map(is_text, names))
    if separator == "," and not any("." in cell for row in rows for cell in row.cells):
        # The extra cell may come of a decimal comma, so rising numbers prove too little.
        return names == [str(number) for number in range(1, len(names) + 1)]
    return all(float(a) < float(b) for a, b in pairwise(names))
