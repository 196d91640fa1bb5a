"""Reading CSV and other separated text, with pyarrow."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow.csv import ConvertOptions, ParseOptions, ReadOptions, read_csv

from pipeline.data.dataset import check_size
from pipeline.data.table.grid import LINE_BREAK, Dialect, Grid, check_limit
from pipeline.data.table.layout import Layout, Line, extent, footer_length, layout_of
from pipeline.data.table.numerals import NO_NUMBER, Marks, shown_mark
from pipeline.data.table.text import ONE_COLUMN, regular, sniff
from pipeline.data.table.wording import EDGE_ROWS, clip, layout_advice, listed
from pipeline.support.errors import GdsweepError
from pipeline.support.words import counted

LARGE_BYTES = 300_000  # a smaller table is kept as text, so that its cells can be written back as they were typed
CELLS_AT_ONCE = 500_000  # the parser takes several times the memory of what it is given
_PLAIN = re.compile(r"(?a)(?!0\d|\d{16,}$)[-+]?\d*[.,]?\d+([eE][-+]?\d+)?")  # padded and very long numbers are codes
_FEW_ROWS = EDGE_ROWS // 4  # are looked at below a table, and above a wide one
_WIDE = 500


def read_delimited(content: bytes, dialect: Dialect) -> tuple[list[Any], Grid]:
    lines = _Lines(content, dialect)
    top = list(islice(lines.rows(lines.numbers), _FEW_ROWS))
    if top and len(top[-1].cells) < _WIDE:
        top = list(islice(lines.rows(lines.numbers), EDGE_ROWS))
    layout = layout_of(top, dialect, lines.separator)
    check_size(len(lines.numbers), layout.width - 1, "it")
    tail = list(islice(lines.rows(reversed(range(layout.first_row, lines.numbers.stop))), _FEW_ROWS))[::-1]
    end = len(tail) - (footer_length(tail, layout.shape) if dialect.skip_footer is None else 0)
    body = range(layout.first_row, tail[end - 1].number + 1)
    sample = [row.cells for row in top + tail if row.number in body]
    samples = [[cells[i] for cells in sample if i < len(cells)] for i in range(layout.width)]
    marks = Marks(dialect.decimal, frozenset(filter(None, map(shown_mark, samples))), lines.separator)
    table = lines.parse(body, layout, samples if len(content) >= LARGE_BYTES else [], marks)
    numbers = np.arange(body.start, body.stop, dtype=np.int32)
    kept = ~np.isin(numbers, [*lines.blank(), *lines.comments])
    around = {
        "above": layout.titles,
        "within": [*layout.units, *lines.comments.values()],
        "below": tail[end:] + lines.cut,
    }
    notes = [
        f"{counted(len(rows), 'line')} {where} the table ({listed([row.label for row in rows], 3)})"
        for where, rows in around.items()
        if rows
    ]
    grid = Grid(layout.header, numbers[kept], lines.last_row, dialect, marks, layout.lines_above, notes)
    grid.as_typed = top[len(layout.titles)].as_typed if layout.header else ()
    return (table if kept.all() else table.filter(kept)).columns, grid


class _Lines:
    """A text, by the numbers of its lines. Each line is one row."""

    def __init__(self, content: bytes, dialect: Dialect) -> None:
        self.last_row, above, below = content.count(b"\n", 0, -1) + 1, dialect.skip_rows or 0, dialect.skip_footer or 0
        check_limit(self.last_row, "rows")
        if above + below >= self.last_row:
            raise GdsweepError(f"data.skip_rows and data.skip_footer leave none of its {self.last_row:,} lines.")
        content = content.split(b"\n", above)[-1]
        content, *cut = content.removesuffix(b"\n").rsplit(b"\n", below) if below else [content]
        self.cut, self.comments = [Line(0, [line.decode()]) for line in cut if line.strip()], dict[int, Line]()
        self.separator = dialect.delimiter or sniff(content)
        if not self.separator.isascii():
            content, self.separator = content.replace(self.separator.encode(), ONE_COLUMN.encode()), ONE_COLUMN
        self.content = regular(b"\n" * above + content, self.separator)
        self.breaks = np.cumsum([-1, *map(len, io.BytesIO(self.content))])  # where each line ends
        self.numbers = range(above + 1, len(self.breaks))

    def rows(self, numbers: Iterable[int]) -> Iterator[Line]:
        """A look at single lines, to find the table among them. Blank ones are passed over."""
        for number in numbers:
            typed = next(csv.reader([str(self._span(number, number), "utf-8")], delimiter=self.separator))
            if any(cells := [cell.replace(LINE_BREAK, "\n").strip() for cell in typed]):
                yield Line(number, cells, typed)

    def blank(self) -> Iterable[int]:
        blank_line = rb'\n(?>[ \t%b]|"")*+(?=\n)' % re.escape(self.separator).encode()
        return np.searchsorted(self.breaks, [match.end() for match in re.finditer(blank_line, self.content)])

    def parse(self, body: range, layout: Layout, samples: list[list[str]], marks: Marks) -> Any:
        """A pyarrow table with a row for each line. A column whose sample is plain numbers is converted, if all are."""
        known = {str(i): [cell for cell in cells if cell not in NO_NUMBER] for i, cells in enumerate(samples)}
        plain = {i: marks.of(cells) for i, cells in known.items() if cells and all(map(_PLAIN.fullmatch, cells))}
        point = "," if "," in plain.values() else "."
        as_text = dict.fromkeys(map(str, range(layout.width)), pa.string())
        # Under any other mark, or none, only whole numbers are safe.
        as_numbers = {i: pa.int64() for i in plain if all(cell.lstrip("-").isdecimal() for cell in known[i])}
        as_numbers |= {i: pa.float64() for i in plain if plain[i] == point}
        reading = ReadOptions(column_names=list(as_text), block_size=max(1 << 20, 50 * np.diff(self.breaks).max()))
        parsing = ParseOptions(delimiter=self.separator, ignore_empty_lines=False)

        def parsed(part: range, types: dict[str, Any]) -> Any:
            converting = ConvertOptions(column_types=types, null_values=sorted(NO_NUMBER), decimal_point=point)
            with suppress(pa.ArrowInvalid):
                return read_csv(pa.py_buffer(self._span(part[0], part[-1])), reading, parsing, converting)
            aligned = b"".join(self._aligned(number, layout) + b"\n" for number in part)
            return read_csv(pa.py_buffer(aligned), reading, parsing, converting)

        step = max(1, CELLS_AT_ONCE // layout.width)
        parts = [body[start : start + step] for start in range(0, len(body), step)]
        with suppress(pa.ArrowInvalid):
            table = pa.concat_tables(parsed(part, as_text | as_numbers) for part in parts)
            return table.cast(pa.schema(as_text | dict.fromkeys(as_numbers, pa.float64())), safe=False)
        return pa.concat_tables(parsed(part, as_text) for part in parts)

    def _span(self, first: int, last: int) -> memoryview:
        return memoryview(self.content)[self.breaks[first - 1] + 1 : self.breaks[last] + 1]

    def _aligned(self, number: int, layout: Layout) -> bytes:
        """A line with as many cells as the table has columns."""
        line, separator = bytes(self._span(number, number)).rstrip(b"\n"), self.separator.encode()
        if b'"' not in line and line.count(separator) == layout.width - 1:
            return line
        row = next(self.rows([number]), None)
        if not row or (row.label.startswith("#") and len(row.cells) != layout.shape.length):
            self.comments |= {number: row} if row else {}
            return separator * (layout.width - 1)
        if len(row.cells) < layout.needed or extent(row.cells) > layout.width:
            raise GdsweepError(
                f"row {number} ({clip(' | '.join(row.cells), 80)}) has {counted(len(row.cells), 'cell')}, but the "
                f"table has {counted(layout.width, 'column')}. Mend the row, or set data.separator if it is split "
                f"wrongly.{layout_advice(number, self.last_row)}"
            )
        surplus = len(row.cells) - layout.width
        return line.rsplit(separator, surplus)[0] if surplus > 0 else line + separator * -surplus
