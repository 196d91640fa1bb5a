"""What each file format's reader hands over: named columns of cells, not yet interpreted."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Cells = NDArray[Any]  # float64 with NaN for missing, or stripped text


class Row(NamedTuple):
    number: int  # as an editor or a spreadsheet shows it
    cells: list[str]

    @property
    def label(self) -> str:
        return next(filter(None, self.cells))


@dataclass
class Grid:
    header: list[str] | None
    columns: list[Cells]
    row_numbers: NDArray[np.int32]
    notes: list[str] = field(default_factory=list)  # for the summary
    separator: str | None = None  # of a text file
    marks: set[str] = field(default_factory=set)  # the decimal marks of columns that are numbers already
    kinds: dict[int, str] = field(default_factory=dict)  # by position, where the format declares them
