"""A table as it was read: named columns, each of a known kind."""

from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from pipeline.data.table.column import Column
from pipeline.data.table.grid import Cells, Grid
from pipeline.data.table.kinds import kind_of
from pipeline.data.table.names import distinct
from pipeline.data.table.numerals import MISSING, is_ambiguous, is_number, shown_mark

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class Sheet:
    name: str
    columns: list[Column]
    kinds: list[str]
    rows: int
    has_header: bool
    decimal: str | None  # the mark of the whole file, where it is known
    notes: list[str]  # what was skipped around the table
    aside: set[int]  # unnamed columns beyond an empty one that have gaps, as side calculations do

    @classmethod
    def of(cls, grid: Grid, name: str, decimal: str | None) -> "Sheet":
        shown = [None if decimal else _shown_mark(cells) for cells in grid.columns]
        marks = {decimal} if decimal else grid.marks | set(filter(None, shown))
        # How one column is typed says nothing of the next, unless one program wrote both as text.
        common = min(marks) if len(marks) == 1 and (grid.separator or decimal) else None
        assume_point = grid.separator != ";" and "," not in marks
        headings = grid.header or [""] * len(grid.columns)
        names = distinct([heading or f"x{number}" for number, heading in enumerate(headings, 1)])
        columns, kinds, aside, gap = list[Column](), list[str](), set[int](), False
        for i, cells in enumerate(grid.columns):
            mark = common or shown[i]
            if shown[i] and len(marks) > 1 and 2 * sum(map(is_ambiguous, cells.tolist())) > len(cells):
                mark = None  # the few cells that disagree with the rest of the file may be slips
            column = Column(names[i], cells, grid.row_numbers, mark, assume_point, grid.kinds.get(i))
            kind = kind_of(column, headings[i] if grid.header else None, first=not columns)
            if headings[i] or kind != "empty" or grid.header is None:
                if gap and not headings[i] and column.filled < len(cells):
                    aside.add(len(columns))
                columns.append(column)
                kinds.append(kind)
            else:
                gap = any(headings[:i])
        while grid.header is None and len(columns) > 1 and kinds[-1] == "empty" and not any(columns[-1].cells):
            del columns[-1], kinds[-1]
        return cls(name, columns, kinds, len(grid.row_numbers), grid.header is not None, common, grid.notes, aside)

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def frame(self) -> "pd.DataFrame":
        """The rows as read: text as it was typed, and numbers where they were stored or parsed in bulk."""
        import pandas as pd

        series = {}
        for column in self.columns:
            known = column.cells[~np.isnan(column.cells)] if column.is_parsed else None
            if known is None:
                series[column.name] = pd.Series(column.texts(), dtype="str")
            else:
                whole = ((known == np.round(known)) & (np.abs(known) < 2**63)).all()
                series[column.name] = pd.Series(column.cells, dtype="Int64" if whole else "float64")
        return pd.DataFrame(series)


def _shown_mark(cells: Cells) -> str | None:
    """Only a column of numbers has a say."""
    if cells.dtype == np.float64:
        return None
    first = list(islice((cell for cell in cells if cell not in MISSING), 20))
    return shown_mark(cells.tolist()) if 2 * sum(map(is_number, first)) >= len(first) else None
