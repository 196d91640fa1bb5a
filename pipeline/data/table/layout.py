"""Where a table starts and ends among titles and notes, and whether it has a header."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from pipeline.data.table.grid import Dialect
from pipeline.data.table.numerals import NO_NUMBER, is_number, is_word
from pipeline.data.table.wording import clip
from pipeline.support.errors import GdsweepError

_UNIT = re.compile(
    r"[kmcµ]?(g|m|s|l|V|A|W|N|J|Hz|Pa)[23²³]?|h|min|sec|K|deg ?[CF]?|EUR|USD|GBP|\w{1,3}/\w{1,3}"
    r"|[(\[].*[)\]]|[%$€£]|°[CF]?"
)
_YEAR = re.compile(r"(19|20)\d\d")
_LAST_CELLS = 25  # of a column's sample, which say whether it is numbers


class Line(NamedTuple):
    number: int
    cells: list[str]
    as_typed: Sequence[str] = ()  # with their padding

    @property
    def label(self) -> str:
        return next(filter(None, self.cells))


def filled(cells: list[str]) -> int:
    return len(cells) - cells.count("")


def extent(cells: list[str]) -> int:
    """The length without the empty cells at the end."""
    return next((length for length in range(len(cells), 0, -1) if cells[length - 1]), 0)


@dataclass(frozen=True)
class Shape:
    """What most rows look like."""

    length: int
    used: int  # how many columns are mostly filled
    numeric: list[int]  # the positions of those that are mostly numbers

    @classmethod
    def of(cls, rows: list[Line]) -> "Shape":
        lengths = Counter[int]()
        for position, row in enumerate(rows):  # later and longer rows weigh more, as titles are early and short
            lengths[len(row.cells)] += (len(rows) + position) * min(filled(row.cells), 2)
        length = lengths.most_common(1)[0][0]
        sample = [row.cells for row in rows if len(row.cells) == length]
        columns = [list(filter(None, column)) for column in zip(*sample, strict=True)]
        known = [[cell for cell in column if cell not in NO_NUMBER][-_LAST_CELLS:] for column in columns]
        numeric = [i for i, cells in enumerate(known) if cells and 2 * sum(map(is_number, cells)) >= len(cells)]
        # What stands beyond an empty column and stops early is beside the table.
        gap = next((i for i in range(1, length) if columns[i - 1] and not columns[i]), length)
        used = sum(2 * len(columns[i]) >= len(sample) for i in range(length) if i < gap or sample[-1][i])
        if numeric == [0] and not sample[0][0] and all(sample[0][1:]):  # text alone, beside unnamed row numbers
            return cls(length, used - 1, [])
        return cls(length, used, numeric)

    def words(self, cells: list[str]) -> list[str]:
        """The text that stands where numbers belong."""
        return [cells[i] for i in self.numeric if i < len(cells) and is_word(cells[i])]

    def numbers(self, cells: list[str]) -> list[str]:
        return [cells[i] for i in self.numeric if i < len(cells) and is_number(cells[i])]

    def fits(self, cells: list[str]) -> bool:
        return len(cells) == self.length and not self.words(cells)

    def are_units(self, cells: list[str]) -> bool:
        dashes = set("".join(cells)) == {"-"}  # beside a label, dashes would be gaps in a row of data
        return dashes or (not self.numbers(cells) and any(map(_UNIT.fullmatch, self.words(cells))))


class Layout(NamedTuple):
    shape: Shape
    titles: list[Line]
    lines_above: int
    header: list[str] | None
    units: list[Line]
    first_row: int
    width: int
    needed: int  # the cells that a row must have


def layout_of(rows: list[Line], dialect: Dialect, separator: str) -> Layout:
    """Finds the table's header and body, from the first rows that aren't blank."""
    rows = [row for row in rows if row.number > 1 or not row.label.startswith("sep=")]
    if not rows:
        raise GdsweepError("it is empty.")
    shape = Shape.of(rows)
    top = _top(rows, shape, dialect.header) if dialect.skip_rows is None else 0
    has_header = _is_header(rows[top:], shape) if dialect.header is None else dialect.header
    header = _uncommented(rows[top].cells, shape) if has_header else None
    body = rows[top + 1 :] if header else rows[top:]
    units = [row for row in body[:1] if header and shape.are_units(row.cells)]
    if not (body := body[len(units) :]):
        raise GdsweepError("it has a header but no rows of data. If that row is data, set data.header=false.")
    if header and len(header) == shape.length - 1 and _starts_with_row_names(body[: len(body) // 2 + 1], separator):
        header = ["", *header]  # as R's write.table and DataFrame.to_string leave them unnamed
    width, needed = (len(header), extent(header)) if header else (shape.length, shape.length)
    # A row may stop before text at its end, such as remarks. With numbers, any cell could be the lost one.
    if shape.numeric and any(len(row.cells) >= needed for row in body):
        needed = shape.numeric[-1] + 1
    return Layout(shape, rows[:top], rows[top].number - 1, header, units, body[0].number, width, needed)


def footer_length(rows: list[Line], shape: Shape) -> int:
    """How many of the last rows are notes: text without numbers that does not fit, or prose after a blank line."""
    length, doubtful = 0, False
    for count, (row, above) in enumerate(pairwise(reversed(rows)), 1):
        numbers, misfit = shape.numbers(row.cells), not shape.fits(row.cells)
        sparse = not numbers and 2 * filled(row.cells) <= shape.used
        if not is_word(row.label) or not (sparse or (misfit and 2 * len(numbers) <= len(shape.numeric))):
            break
        sure = misfit and not numbers and (sparse or len(row.cells) != shape.length)
        doubtful = (doubtful or not sure) and row.number == above.number + 1
        length = length if doubtful else count
    return length


def _top(rows: list[Line], shape: Shape, header: bool | None) -> int:
    """The position of the table's first row: the row of words that best fits above the first sound row, or data."""
    sound = (i for i, row in enumerate(rows) if shape.fits(row.cells) and filled(row.cells) >= shape.used)
    first = next(sound, len(rows) - 1)
    if header is not False and _names_by_number(rows[first:], shape) is not False:
        return first
    ranks, gaps = {}, 0
    for position in reversed(range(first)):
        row, cells = rows[position], _uncommented(rows[position].cells, shape)
        gaps += rows[position + 1].number > row.number + 1
        comment, aligned = row.cells[0].startswith("#"), extent(cells) <= shape.length
        count = filled(cells) + (not cells[0] and len(cells) == shape.length)
        # Names that don't match the rows below count too, to be refused rather than skipped.
        attached = position == first - 1 and not gaps and not comment and count > 1 and all(cells)
        wide = 2 * count > shape.used and (aligned or not (gaps or comment))
        if shape.words(cells) and (wide or attached) and (header is not False or len(cells) == shape.length):
            # Names beat the title above them. A row of units or slips doesn't beat the names above it.
            named = _are_names(cells, shape)
            nearness = position if comment or named else -position
            ranks[position] = aligned, min(count, shape.used), not comment, -gaps, named, nearness
    data = (i for i in range(first) if shape.fits(rows[i].cells) and shape.numbers(rows[i].cells))
    return max(ranks, key=ranks.__getitem__, default=next(data, first))


def _are_names(cells: list[str], shape: Shape) -> bool:
    names = list(filter(None, cells))
    plain = all(name[0].isalpha() and is_word(name) and not _UNIT.fullmatch(name) for name in names)
    return plain and len(set(names)) == len(names) and len(shape.words(cells)) > 1


def _uncommented(cells: list[str], shape: Shape) -> list[str]:
    """NumPy writes `#` before its header and NIST `Data:`, but a column may be called `#` too, or `# of rooms`."""
    if (cells[0] == "#" or cells[0].endswith(":")) and len(cells) == shape.length + 1:
        return cells[1:]
    name = re.sub(r"(?i)^# +(?!of )", "", cells[0])
    return cells if name in cells else [name, *cells[1:]]


def _is_header(rows: list[Line], shape: Shape) -> bool:
    cells = _uncommented(rows[0].cells, shape)
    if not shape.numeric:  # in a table of text alone, the cells of data come again further down and names don't
        again = sum(any(row.cells[i : i + 1] == [cell] for row in rows[1:]) for i, cell in enumerate(cells))
        return 2 * again <= len(cells)
    numbers, words = shape.numbers(cells), shape.words(cells)
    # A single word among numbers may be a name, or a slip in a row of data.
    if words and (len(words) > 1 or all(map(_YEAR.fullmatch, numbers)) or _steps(numbers) == {1}):
        return True
    if words or (verdict := _names_by_number(rows, shape)) is None:
        raise GdsweepError(
            f"row {rows[0].number} ({clip(', '.join(cells), 80)}) could be column names or data. Set data.header=true "
            f"or data.header=false. If it is a title, set data.skip_rows={rows[0].number}."
        )
    return verdict


def _names_by_number(rows: list[Line], shape: Shape) -> bool | None:
    """Whether the first row is years, or a DataFrame's 0, 1, 2, above numbers of another sort. None if it may be."""
    cells, sample = rows[0].cells, [row.cells for row in rows[1:] if len(row.cells) == shape.length]
    if len(cells) > 1 and cells == ["", *map(str, range(len(cells) - 1))] and all(row[0] for row in sample):
        return True
    numbers = shape.numbers(cells)
    below = [[row[i] for row in sample if is_number(row[i])] for i in shape.numeric if cells[i : i + 1] != [""]]
    if not numbers or len(cells) != shape.length or not all(map(str.isdecimal, numbers)) or not all(below):
        return False
    fractional = [not any(cell.lstrip("-").isdecimal() for cell in column) for column in below]
    if all(map(_YEAR.fullmatch, numbers)):
        if any(2 * sum(bool(_YEAR.fullmatch(cell)) for cell in column) >= len(column) for column in below):
            return False
        return True if not all(map(str.isdecimal, below[0])) or _steps(numbers) == {1} else None
    if numbers[0] == "0" and _steps(numbers) == {1}:
        if any(fractional):
            return True
        in_keeping = "0" in below[0] or min(_steps(below[0]), default=0) >= 0  # the 0 recurs, or the column rises
        return False if len(numbers) == 2 and in_keeping else None
    evenly_spaced = numbers == ["0"] or (len(numbers) > 2 and len(_steps(numbers) - {0}) == 1)
    return None if evenly_spaced and all(fractional) else False


def _steps(cells: list[str]) -> set[int]:
    """The differences between neighbouring whole numbers."""
    return {int(b) - int(a) for a, b in pairwise(filter(str.isdecimal, cells))}


def _starts_with_row_names(rows: list[Line], separator: str) -> bool:
    names = [row.cells[0] for row in rows]
    if not all(map(str.isdecimal, names)):
        return len(set(names)) == len(names) and all(map(is_word, names))
    if separator == "," and not any("." in cell for row in rows for cell in row.cells):
        return names[0] == "1" and _steps(names) <= {1}  # the extra cell may come of a decimal comma
    return min(_steps(names), default=1) > 0
