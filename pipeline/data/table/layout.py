"""Where a table starts and ends among titles, notes and totals, and whether it has a header."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

from pipeline.data.table.grid import Row
from pipeline.data.table.messages import clip
from pipeline.data.table.numerals import MISSING, is_number, is_text, parse
from pipeline.data.table.summaries import labelled
from pipeline.support.errors import GdsweepError

HEAD_ROWS = 100
FOOTER_ROWS = 20
_UNIT = re.compile(r"[kmcµ]?(g|m|s|l|V|A|W|N|J|Hz|Pa)[23²³]?|h|min|sec|K|deg ?[CF]?|EUR|USD|GBP|\w{1,3}/\w{1,3}")
_YEAR = re.compile(r"(19|20)\d\d")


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
    def of(cls, rows: list[Row]) -> "Shape":
        # Later rows and longer rows weigh more, as titles are early and short.
        lengths = Counter[int]()
        for position, row in enumerate(rows):
            lengths[len(row.cells)] += (len(rows) + position) * min(filled(row.cells), 2)
        length = lengths.most_common(1)[0][0]
        sample = [row.cells for row in rows if len(row.cells) == length]
        columns = [list(filter(None, column)) for column in zip(*sample, strict=True)]
        known = [[cell for cell in column if cell not in MISSING][-25:] for column in columns]
        numeric = [i for i, cells in enumerate(known) if cells and 2 * sum(map(is_number, cells)) >= len(cells)]
        # What stands beyond an empty column and stops early is beside the table.
        gap = next((i for i in range(1, length) if columns[i - 1] and not columns[i]), length)
        used = sum(2 * len(columns[i]) >= len(sample) for i in range(length) if i < gap or sample[-1][i])
        return cls(length, used, numeric)

    def words(self, cells: list[str]) -> list[str]:
        """The text that stands where numbers belong."""
        return [cells[i] for i in self.numeric if i < len(cells) and is_text(cells[i])]

    def numbers(self, cells: list[str]) -> list[str]:
        return [cells[i] for i in self.numeric if i < len(cells) and is_number(cells[i])]

    def fits(self, cells: list[str]) -> bool:
        return len(cells) == self.length and not self.words(cells)


def split_head(rows: list[Row], shape: Shape, header: bool | None) -> tuple[Row | None, int]:
    """The header, if there is one, and the position of the first row of data."""
    full = (i for i, row in enumerate(rows) if shape.fits(row.cells) and filled(row.cells) >= shape.used)
    first = next(full, len(rows) - 1)
    if first and header is not False and _is_default_header(rows[first - 1 :]):
        return rows[first - 1], first
    if shape.numeric and header is not False and _names_by_number(rows[first:], shape, header is None):
        return rows[first], first + 1
    start = _wordy_row(rows, first, shape) if shape.numeric else None
    if start is not None and (header is not False or len(rows[start].cells) == shape.length):
        is_header = _is_header(rows[start], shape) if header is None else header
    else:
        data = (i for i in range(first) if shape.fits(rows[i].cells) and shape.numbers(rows[i].cells))
        start = next(data, first)
        is_header = not shape.numeric and not _recurs(rows[start:]) if header is None else header
    if not is_header:
        return None, start
    return Row(rows[start].number, _uncommented(rows[start].cells, shape)), start + 1


def footer_length(rows: list[Row], shape: Shape) -> int:
    """How many of a table's last rows are notes or totals."""
    start, doubtful, summaries = len(rows), False, labelled(rows)
    for position in range(len(rows) - 1, max(0, len(rows) - FOOTER_ROWS), -1):
        cells, above = rows[position].cells, rows[position - 1]
        if not is_text(rows[position].label):
            break
        total = position in summaries
        lone = filled(cells) == 1 and shape.used > 1 and bool(shape.words(cells))
        sparse = not shape.numbers(cells) and 2 * filled(cells) <= shape.used
        note = lone or (len(cells) != shape.length and (sparse or not shape.numbers(cells[:1] + cells[2:])))
        prose = not shape.fits(cells) and 2 * len(shape.numbers(cells)) <= len(shape.numeric)
        if not (total or note or sparse or prose):
            break
        # A row that may be mistyped data is a note only where a blank row sets it apart.
        doubtful = (doubtful or not (total or note)) and rows[position].number == above.number + 1
        if not doubtful:
            start = position
    return len(rows) - start


def _wordy_row(rows: list[Row], first: int, shape: Shape) -> int | None:
    """Of the rows above the first sound one, the best candidate for the header."""
    ranks, gaps = {}, 0
    for position in reversed(range(first)):
        row = rows[position]
        gaps += rows[position + 1].number > row.number + 1
        cells = _uncommented(row.cells, shape)
        comment = row.cells[0].startswith("#")
        count = filled(cells) + (not cells[0] and len(cells) == shape.length)
        # Names that don't match the rows below are kept too, to be refused rather than skipped.
        attached = position == first - 1 and not gaps and not comment and count > 1 and all(cells)
        wide = 2 * count > shape.used and (extent(cells) <= shape.length or not (gaps or comment))
        if shape.words(cells) and (wide or attached):
            aligned = extent(cells) <= shape.length
            # Names beat the title above them. A row of units or slips doesn't beat the names above it.
            named = _are_names(cells, shape)
            ranks[position] = (
                aligned,
                min(count, shape.used),
                not comment,
                -gaps,
                named,
                position if comment or named else -position,
            )
    return max(ranks, key=ranks.__getitem__, default=None)


def _are_names(cells: list[str], shape: Shape) -> bool:
    names = list(filter(None, cells))
    plain = all(name[0].isalpha() and is_text(name) and not _UNIT.fullmatch(name) for name in names)
    return plain and len(set(names)) == len(names) and len(shape.words(cells)) > 1


def _uncommented(cells: list[str], shape: Shape) -> list[str]:
    """NumPy writes `#` before its header, but a column may be called that too, or `# of rooms`."""
    if cells[0] == "#" and len(cells) not in (1, shape.length):
        return cells[1:]
    name = re.sub(r"(?i)^# +(?!of )", "", cells[0])
    return cells if name in cells else [name, *cells[1:]]


def _is_default_header(rows: list[Row]) -> bool:
    """Whether the first row is a DataFrame's `,0,1`, above its index."""
    cells, index = rows[0].cells, [row.cells[0] for row in rows]
    return len(cells) > 1 and cells == ["", *map(str, range(len(cells) - 1))] and len(set(index)) == len(index)


def _is_header(row: Row, shape: Shape) -> bool:
    """A single word among numbers may be a name, or a slip in a row of data."""
    numbers, words = shape.numbers(row.cells), shape.words(row.cells)
    if len(words) > 1 or all(map(_YEAR.fullmatch, numbers)) or (len(numbers) > 1 and _counts_up(numbers)):
        return True
    raise _undecided(row)


def _names_by_number(rows: list[Row], shape: Shape, ask: bool) -> bool:
    """Whether the first row is years, or the 0, 1, 2 of a DataFrame, above numbers of another sort."""
    numbers = shape.numbers(rows[0].cells)
    sample = [row.cells for row in rows[1:] if len(row.cells) == shape.length]
    below = [
        [cells[i] for cells in sample if is_number(cells[i])] for i in shape.numeric if rows[0].cells[i].isdecimal()
    ]
    if not below or len(below) < len(numbers) or not all(below):
        return False
    fractional = [not any(cell.lstrip("-").isdecimal() for cell in column) for column in below]
    if all(map(_YEAR.fullmatch, numbers)):
        if any(2 * sum(bool(_YEAR.fullmatch(cell)) for cell in column) >= len(column) for column in below):
            return False
        sure = any("." in cell or "," in cell for cell in below[0]) or (len(below) > 1 and _counts_up(numbers))
    elif numbers[0] == "0" and _counts_up(numbers) and (len(numbers) > 1 or fractional[0]):
        if len(numbers) == 2 and not any(fractional) and _goes_on_from_zero(below[0]):
            return False
        sure = any(fractional) and len(numbers) > 1
    elif (len(numbers) > 2 and all(fractional) and _evenly_spaced(numbers)) or _heads_categories(rows, shape):
        sure = False
    else:
        return False
    if not sure and ask:
        raise _undecided(rows[0])
    return sure


def _counts_up(cells: list[str]) -> bool:
    return all(map(str.isdecimal, cells)) and all(float(b) == float(a) + 1 for a, b in pairwise(cells))


def _goes_on_from_zero(cells: list[str]) -> bool:
    """Whether a 0 above these cells is in keeping with them, as it recurs or they rise from it."""
    values = [parse(cell, ".") or parse(cell, ",") or 0 for cell in cells]
    return 0 in values or values == sorted(values)


def _evenly_spaced(cells: list[str]) -> bool:
    steps = {float(b) - float(a) for a, b in pairwise(cells)}
    return len(steps) == 1 and steps != {0}


def _heads_categories(rows: list[Row], shape: Shape) -> bool:
    """Whether each text of the first row occurs once, above a few that recur."""
    sample = [row.cells for row in rows if len(row.cells) == shape.length]
    tallies = [Counter(column) for column in zip(*sample, strict=True) if is_text(column[0])]
    return bool(tallies) and all(
        list(tally.values()).count(1) == 1 == next(iter(tally.values())) and 5 * len(tally) < len(sample)
        for tally in tallies
    )


def _recurs(rows: list[Row]) -> bool:
    """In a table of text alone, the cells of a data row come again further down and names don't."""
    again = (any(row.cells[i : i + 1] == [cell] for row in rows[1:]) for i, cell in enumerate(rows[0].cells))
    return 2 * sum(again) > len(rows[0].cells)


def _undecided(row: Row) -> GdsweepError:
    return GdsweepError(
        f"row {row.number} ({clip(', '.join(row.cells), 80)}) could be column names or data. "
        "Set data.header=true or data.header=false."
    )
