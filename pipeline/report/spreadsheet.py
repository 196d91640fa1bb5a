"""CSV in which text stays text when a spreadsheet opens it."""

import re
from typing import Any

import pandas as pd

_FORMULA = re.compile(r"\s*[=+\-@\t\r]")
_NUMBER = re.compile(r"[+-]?[\d.,]+([eE][+-]?\d+)?")


def csv_text(frame: pd.DataFrame) -> str:
    safe = frame.apply(lambda column: column if pd.api.types.is_numeric_dtype(column) else _inert_column(column))
    return safe.rename(columns=_inert).to_csv(index=False, lineterminator="\n")


def _inert_column(column: "pd.Series[Any]") -> "pd.Series[Any]":
    return pd.Series(list(map(_inert, column)), column.index, object)  # map() would turn 1 beside 0.5 into 1.0


def _inert(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell
