"""A table as it was read: named columns, each of a known kind."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.data.table.column import Column
from pipeline.data.table.grid import LINE_BREAK, Grid, check_limit
from pipeline.data.table.kinds import kind_of
from pipeline.data.table.numerals import spell
from pipeline.data.table.wording import distinct


@dataclass(frozen=True, eq=False)
class Sheet:
    name: str
    columns: dict[str, Column]
    grid: Grid

    @classmethod
    def of(cls, arrays: list[Any], grid: Grid, name: str) -> "Sheet":
        """`arrays` are pyarrow's, one for each column."""
        texts = [array for array in arrays if array.type != "double"]
        check_limit(sum(map(len, texts)), "cells of text")
        check_limit(sum(array.nbytes for array in texts), "characters of text")
        headings = grid.header or [""] * len(arrays)
        names = distinct([heading or f"x{number}" for number, heading in enumerate(headings, 1)])
        columns, gap = {}, False
        for i, heading in enumerate(headings):
            column = Column(names[i], heading, _cells(arrays[i], i in grid.kinds), grid.kinds.get(i), grid)
            if grid.header and not (heading or column.filled or grid.from_python):
                gap = any(headings[:i])
            else:
                aside = gap and not heading and column.missing.any()
                columns[column.name] = replace(column, declared="beside the table") if aside else column
        while not grid.header and len(columns) > 1 and not any(columns[names[len(columns) - 1]].texts()):
            columns.popitem()  # separators at the ends of the lines
        return cls(name, columns, grid)

    @property
    def names(self) -> list[str]:
        return list(self.columns)

    @property
    def rows(self) -> int:
        return len(self.grid.row_numbers)

    @cached_property
    def kinds(self) -> dict[str, str]:
        return {name: kind_of(column, i == 0) for i, (name, column) in enumerate(self.columns.items())}

    def only(self, rows: NDArray[np.intp], note: str) -> "Sheet":
        grid = replace(self.grid, row_numbers=self.grid.row_numbers[rows], left_out=[*self.grid.left_out, note])
        return Sheet(self.name, {n: replace(c, cells=c.cells[rows], grid=grid) for n, c in self.columns.items()}, grid)

    def frame(self) -> pd.DataFrame:
        """The rows as read: text as it was typed, and numbers where they were stored or converted in bulk."""
        frame = pd.DataFrame({name: column.cells for name, column in self.columns.items()})
        known = ((name, cells.dropna()) for name, cells in frame.select_dtypes(float).items())
        return frame.astype({name: "Int64" for name, n in known if ((n == n.round()) & (n.abs() < 2**63)).all()})


def _cells(array: Any, exact: bool) -> NDArray[Any]:
    if array.type == "double":
        return array.to_numpy()
    encoded = array.dictionary_encode().combine_chunks()  # so that equal cells share one string
    texts = [spell(v) if isinstance(v, float) else "" if v is None else str(v) for v in encoded.dictionary.to_pylist()]
    texts = texts if exact else [text.replace(LINE_BREAK, "\n").strip() for text in texts]
    return np.array([*texts, ""], object)[np.asarray(encoded.indices.cast("int32").fill_null(-1))]
