"""What each format's reader is told, what it may take on, and what it hands over."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from pipeline.data.dataset import MAX_ROWS
from pipeline.data.table.numerals import Marks
from pipeline.support.errors import GdsweepError

LINE_BREAK = "\v"  # stands for a line break within a cell
LIMITS = {
    "bytes": 4_000_000_000,  # unpacked
    "bytes in one line": 16_000_000,
    "bytes of workbook": 500_000_000,  # unpacked
    "rows": MAX_ROWS,
    "cells of text": 30_000_000,  # many times as dear as numbers
    "characters of text": 1_000_000_000,
}


def check_limit(count: int, unit: str) -> None:
    if count > LIMITS[unit]:
        raise GdsweepError(f"it holds more than {LIMITS[unit]:,} {unit}, which is the limit.")


@dataclass(frozen=True)
class Dialect:
    """What the user has said about how a file is saved. Each field is the key data.<field>; None is "work it out"."""

    separator: str | None = None
    decimal: str | None = None
    header: bool | None = None
    encoding: str | None = None
    sheet: str | None = None
    skip_rows: int | None = None
    skip_footer: int | None = None

    def __post_init__(self) -> None:
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise GdsweepError(f"data.separator must be one character, tab or space, not {self.separator!r}.")
        if self.decimal not in (None, ".", ","):
            raise GdsweepError(f"data.decimal must be '.' or ',', not {self.decimal!r}.")
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding or "utf-8")
        except LookupError:
            raise GdsweepError(f"data.encoding={self.encoding} is unknown. Try utf-8 or cp1252.") from None

    @property
    def delimiter(self) -> str | None:
        return self.separator and {"tab": "\t", "\\t": "\t", "space": " "}.get(self.separator.lower(), self.separator)


@dataclass
class Grid:
    """What a reader found out about a table, beside its cells."""

    header: list[str] | None
    row_numbers: NDArray[Any]  # as an editor or a spreadsheet shows them
    last_row: int  # of the file, from which data.skip_footer counts
    dialect: Dialect
    marks: Marks
    lines_above: int = 0
    left_out: list[str] = field(default_factory=list)  # for the summary
    kinds: dict[int, str] = field(default_factory=dict)  # by position, where the format declares them
    from_python: bool = False
    as_typed: Sequence[str | int] = ()  # the header with its padding, or a frame's labels
