"""Reading CSV and other separated text, with pyarrow."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from pipeline.data.dataset import check_size
from pipeline.data.table.grid import Dialect, Grid, check_limit
from pipeline.data.table.layout import Layout, Row, extent, footer_length, layout_of
from pipeline.data.table.numerals import NO_NUMBER, Marks, is_number, shown_mark
from pipeline.data.table.text import BINARY, LINE_BREAK, regular
from pipeline.data.table.wording import EDGE_ROWS, clip, layout_advice, listed
from pipeline.support.errors import GdsweepError
from pipeline.support.words import counted

LARGE_BYTES = 300_000
_PLAIN = re.compile(r"(?a)(?!0\d|\d{16,}$)[-+]?\d*[.,]?\d+([eE][-+]?\d+)?")  # padded and very long numbers are codes
_UNIT_SEPARATOR = "\x1f"  # no table holds it
_TOP_BYTES = 1 << 18
_WIDE = 500  # columns from which a quarter of the rows are sampled


def read_delimited(content: bytes, dialect: Dialect) -> Grid:
    """`content` has no blank line at its end."""
    check_limit(last_row := content.count(b"\n") + 1, "rows")
    above, below = dialect.skip_rows or 0, dialect.skip_footer or 0
    if above + below >= last_row:
        raise GdsweepError(f"it has {counted(last_row, 'line')}, and data.skip_rows and data.skip_footer leave none.")
    content, *cut = content.rsplit(b"\n", below)
    content = b"\n" * above + content.split(b"\n", above)[-1]
    separator = dialect.delimiter or _sniff(content[above : above + _TOP_BYTES].decode(errors="replace"))
    if not separator.isascii():
        content, separator = content.replace(separator.encode(), _UNIT_SEPARATOR.encode()), _UNIT_SEPARATOR
    lines = _Lines(regular(content, separator), separator, last_row)
    top = list(islice(lines.rows(range(above + 1, last_row + 1)), EDGE_ROWS // 4))
    if top and len(top[-1].cells) < _WIDE:
        top = list(islice(lines.rows(range(above + 1, last_row + 1)), EDGE_ROWS))
    layout = layout_of(top, dialect, separator)
    check_size(last_row, layout.width - 1, "it")
    tail = list(islice(lines.rows(range(last_row, layout.first_row - 1, -1)), EDGE_ROWS // 4))[::-1]
    end = len(tail) - (footer_length(tail, layout.shape) if dialect.skip_footer is None else 0)
    last = tail[end - 1].number
    sample = [row.cells for row in top + tail if layout.first_row <= row.number <= last]
    samples = [[cells[i] for cells in sample if i < len(cells)] for i in range(layout.width)]
    marks = Marks(dialect.decimal, frozenset(filter(None, map(shown_mark, samples))), separator)
    # A small table is kept as text, so that its cells can be written back as they were typed.
    columns, row_numbers, comments = lines.parse(
        layout, last, _plain(samples, marks) if len(content) >= LARGE_BYTES else {}
    )
    passed_over = {
        "above": [row.label for row in layout.titles],
        "within": [row.label for row in (*layout.units, *comments)],
        "below": [row.label for row in tail[end:]] + [line.decode() for line in cut if line.strip()],
    }
    notes = [f"{counted(len(x), 'line')} {where} the table ({listed(x, 3)})" for where, x in passed_over.items() if x]
    return Grid(layout.header, columns, row_numbers, last_row, marks, layout.lines_above, notes)


def _plain(samples: list[list[str]], marks: Marks) -> dict[int, str | None]:
    """The columns that the parser may convert, with their decimal marks. Without one, only whole numbers are safe."""
    known = {i: set(cells) - NO_NUMBER for i, cells in enumerate(samples)}
    plain = {i: marks.of(samples[i]) for i, cells in known.items() if cells and all(map(_PLAIN.fullmatch, cells))}
    point = "," if "," in plain.values() else "."
    return {i: mark for i, mark in plain.items() if mark == point or not re.search("[.,]", "".join(samples[i]))}


class _Lines:
    def __init__(self, content: bytes, separator: str, last_row: int) -> None:
        self.content, self.separator, self.last_row = content, separator, last_row
        self.breaks = np.r_[-1, np.flatnonzero(np.frombuffer(content, np.uint8) == ord("\n")), len(content)]

    def span(self, first: int, last: int) -> memoryview:
        return memoryview(self.content)[self.breaks[first - 1] + 1 : self.breaks[last]]

    def rows(self, numbers: Iterable[int]) -> Iterator[Row]:
        """A look at single lines, to find the table among them. Blank ones are passed over."""
        for number in numbers:
            if number < len(self.breaks) and any(cells := self._split(bytes(self.span(number, number)))):
                yield Row(number, cells)

    def parse(self, layout: Layout, last: int, plain: dict[int, str | None]) -> tuple[list[Any], Any, list[Row]]:
        """The columns, their row numbers, and the comments that stood among the rows."""
        numbers, comments = np.arange(layout.first_row, last + 1, dtype=np.int32), list[Row]()
        try:
            table = self._table(self.span(layout.first_row, last), layout.width, plain)
        except pa.ArrowInvalid:  # a row has another length, or a number is not plain
            text = b"\n".join(self._aligned(number, layout, comments) for number in numbers.tolist())
            try:
                table = self._table(text, layout.width, plain)
            except pa.ArrowInvalid:
                table = self._table(text, layout.width, {})
        vacant = np.ones(len(table), bool)
        for cells in table.columns:
            if vacant.any():
                is_text = cells.type == pa.string()
                vacant &= np.asarray(pc.equal(pc.utf8_trim_whitespace(cells), "") if is_text else cells.is_null())
        written = {row.number for row in self.rows(numbers[vacant].tolist())} - {row.number for row in comments}
        kept = ~vacant | np.isin(numbers, list(written))  # a row of NA is not blank
        columns = (table if kept.all() else table.filter(kept)).columns
        return (
            [c.cast(pa.float64(), safe=False) if c.type == pa.int64() else c for c in columns],
            numbers[kept],
            comments,
        )

    def _table(self, text: bytes | memoryview, width: int, plain: dict[int, str | None]) -> Any:
        types = {
            str(i): pa.string() if i not in plain else pa.float64() if plain[i] else pa.int64() for i in range(width)
        }
        point = "," if "," in plain.values() else "."
        return pyarrow.csv.read_csv(
            pa.py_buffer(text),
            pyarrow.csv.ReadOptions(
                column_names=list(types), block_size=max(1 << 20, 50 * int(np.diff(self.breaks).max()))
            ),
            pyarrow.csv.ParseOptions(delimiter=self.separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=types, null_values=sorted(NO_NUMBER), decimal_point=point),
        )

    def _split(self, line: bytes) -> list[str]:
        cells = next(csv.reader([line.decode()], delimiter=self.separator))
        return [cell.replace(LINE_BREAK, "\n").strip() for cell in cells]

    def _aligned(self, number: int, layout: Layout, comments: list[Row]) -> bytes:
        """A line with as many cells as the table has columns."""
        line, separator = bytes(self.span(number, number)), self.separator.encode()
        if b'"' not in line and line.count(separator) == layout.width - 1:
            return line
        cells = self._split(line)
        if not any(cells) or (cells[0].startswith("#") and len(cells) != layout.shape.length):
            comments += [Row(number, cells)] if any(cells) else []
            return separator * (layout.width - 1)
        if len(cells) < layout.needed or extent(cells) > layout.width:
            raise GdsweepError(
                f"row {number} ({clip(' | '.join(cells), 80)}) has {counted(len(cells), 'cell')}, but the table has "
                f"{counted(layout.width, 'column')}. Mend the row, or set data.separator if it is split wrongly."
                + layout_advice(number, self.last_row)
            )
        surplus = len(cells) - layout.width
        return line.rsplit(separator, surplus)[0] if surplus > 0 else line + separator * -surplus


def _sniff(top: str) -> str:
    """The separator, from the first lines."""
    if len(re.findall(r"[\x00-\x08\x0e-\x19]", top)) > top.count("\n") + 1:
        raise GdsweepError(BINARY)
    if re.match(r'\W*?(\{\s*"|<\?xml|<!doctype|<html|%PDF)', top, re.IGNORECASE):
        raise GdsweepError("it is JSON, markup or PDF, not a table. Save it as CSV, Parquet or xlsx.")
    if declared := re.match(r'"?sep=(.)"?\s*\n', top):  # how a file tells Excel its separator
        return declared[1]
    # Padding would pass for a separator, and what is quoted has no say.
    top = re.sub(r" ?([,;\t|\n]) ?", r"\1", re.sub(" +", " ", re.sub(r'"[^"]*"', "a", top)))
    lines = [line for line in top.strip().split("\n") if line][:EDGE_ROWS]
    if 2 * sum(bool(re.match(r"[-+\d.e,]+(\s(qid|\d+):[-+\d.e]+)+(\s#|\s*$)", line)) for line in lines) > len(lines):
        raise GdsweepError(
            "it is in LIBSVM's format, not a table. In Python, read it with x, y = sklearn.datasets."
            "load_svmlight_file(PATH), and fit it with pipeline.run(data=(x.toarray(), y))."
        )
    often = max(len(lines) / 4, min(len(lines), 2), 1)
    candidates = [mark for mark in "\t;,| " if sum(mark in line for line in lines) >= often]
    scores = {mark: _score([line.split(mark) for line in lines if mark in line], candidates) for mark in candidates}
    best, second, *_ = [*sorted(candidates, key=scores.__getitem__, reverse=True), _UNIT_SEPARATOR, ""]
    if second in scores and scores[second] == scores[best] and scores[best][0]:
        raise GdsweepError(f"it is numbers whether split at {best!r} or at {second!r}. Set data.separator.")
    return best


def _score(rows: list[list[str]], candidates: list[str]) -> tuple[int, int]:
    """How many rows are numbers and single words, if most hold several numbers; then how many agree in length."""
    clean = [row for row in rows if all(set(cell).isdisjoint(candidates) or is_number(cell) for cell in row)]
    numeric = 2 * sum(sum(map(is_number, row)) > 1 for row in clean) > len(rows)
    return len(clean) if numeric else 0, max(Counter(map(len, rows)).values())
