"""A table as it was read: named columns, each of a known kind."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from pipeline.data.table.column import Column
from pipeline.data.table.grid import Dialect, Grid, check_limit
from pipeline.data.table.kinds import kind_of
from pipeline.data.table.numerals import spell
from pipeline.data.table.text import LINE_BREAK
from pipeline.data.table.wording import distinct


@dataclass(frozen=True, eq=False)
class Sheet:
    name: str
    columns: list[Column]
    dialect: Dialect
    left_out: list[str]  # what was passed over around the table
    lines_above: int
    from_python: bool
    beyond_gap: frozenset[str]  # unnamed columns beyond an empty one, where side calculations stand
    remarks: tuple[str, ...] = ()  # sentences for the summary

    @classmethod
    def of(cls, grid: Grid, name: str, dialect: Dialect) -> "Sheet":
        as_text = [cells for cells in grid.columns if cells.type != pa.float64()]
        check_limit(sum(map(len, as_text)), "cells of text")
        check_limit(sum(cells.nbytes for cells in as_text), "characters of text")
        headings = grid.header or [""] * len(grid.columns)
        names = distinct([heading or f"x{number}" for number, heading in enumerate(headings, 1)])
        columns, beyond_gap, gap = list[Column](), set[str](), False
        for i, heading in enumerate(headings):
            cells, texts = _cells(grid.columns[i], exact=i in grid.kinds)
            place = grid.marks, grid.row_numbers, grid.last_row
            column = Column(names[i], heading if grid.header else None, cells, texts, grid.kinds.get(i), *place)
            if heading or column.filled or grid.header is None or grid.from_python:
                columns.append(column)
                beyond_gap |= {column.name} if gap and not heading else set()
            else:
                gap = any(headings[:i])
        while grid.header is None and len(columns) > 1 and not columns[-1].filled and not any(columns[-1].tally):
            columns.pop()
        return cls(name, columns, dialect, grid.left_out, grid.lines_above, grid.from_python, frozenset(beyond_gap))

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def rows(self) -> int:
        return len(self.columns[0].cells)

    @property
    def has_header(self) -> bool:
        return self.columns[0].heading is not None

    @cached_property
    def kinds(self) -> list[str]:
        aside = {c.name for c in self.columns if c.name in self.beyond_gap and c.filled < self.rows}
        return ["beside the table" if c.name in aside else kind_of(c, i == 0) for i, c in enumerate(self.columns)]

    def only(self, rows: slice) -> "Sheet":
        columns = [replace(c, cells=c.cells[rows], row_numbers=c.row_numbers[rows]) for c in self.columns]
        return replace(self, columns=columns)

    def frame(self) -> pd.DataFrame:
        """The rows as read: text as it was typed, and numbers where they were stored or converted in bulk."""
        return pd.DataFrame({column.name: _series(column) for column in self.columns})


def _series(column: Column) -> "pd.Series[Any]":
    if column.texts is not None:
        return pd.Series(np.array(column.texts, object)[column.cells], dtype="str")
    known = column.cells[~np.isnan(column.cells)]
    whole = ((known == np.round(known)) & (np.abs(known) < 2**63)).all()
    return pd.Series(column.cells, dtype="Int64" if whole else "float64")


def _cells(cells: Any, exact: bool) -> tuple[NDArray[Any], list[str] | None]:
    """Numbers; or else each cell's position among the different texts, and those."""
    if cells.type == pa.float64():
        return cells.to_numpy(), None
    encoded = cells.dictionary_encode().combine_chunks()
    values = encoded.dictionary.to_pylist()
    texts = [spell(v) if isinstance(v, float) else "" if v is None else str(v) for v in values]
    texts = texts if exact else [text.replace(LINE_BREAK, "\n").strip() for text in texts]
    return np.asarray(encoded.indices.cast(pa.int32()).fill_null(len(texts))), [*texts, ""]
