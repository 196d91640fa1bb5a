"""What a column holds: numbers, categories, or something that is no feature by default."""

import re
from collections import Counter

import numpy as np

from pipeline.data.table.column import Column, label_key
from pipeline.data.table.grid import Cells
from pipeline.data.table.numerals import is_number

MAX_CATEGORIES = 100
_FEW = 10
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_TIME = r"\d\d?:\d\d(:\d\d([.,]\d+)?)?"
_DAY = (
    r"\d{4}([-/.])\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d){1,2}|(19|20)\d\d[-/][01]\d"
    rf"|(\d\d?\.?[- ])?{_MONTH}[- ](\d\d?,? )?(\d\d){{1,2}}"
)
_DATE = re.compile(rf"({_DAY})([T ,]+{_TIME}.*)?|{_TIME}( ?[ap]m)?", re.IGNORECASE)
_QUANTITY = re.compile(r"[-+(<>~]?\d[\d.,]*(\s?[^\d\s.,]{1,8}\d?)?")  # 12 kg, 5%, (3.5)
_IDENTIFIER = re.compile(r"(?i:id|idx|index|row(_?(id|no|number|names?))?|#|.*[ _.-]id)|.*[a-z](Id|ID)")
_UNNAMED = re.compile(r"|Unnamed: 0(\.\d+)?")


def kind_of(column: Column, heading: str | None, first: bool) -> str:
    """`heading` is the column's cell in the header, or None in a table without one."""
    if column.declared:
        return column.declared
    if column.is_parsed:
        kind = "empty" if np.isnan(column.cells).all() else "number"
    else:
        kind = _kind_of_text(column.tally())
    if kind != "number" or heading is None:
        return kind
    unnamed = _UNNAMED.fullmatch(heading)
    if (unnamed or _IDENTIFIER.fullmatch(heading)) and (numbers := _whole_numbers(column)) is not None:
        unique = np.diff(np.sort(numbers)).all()
        counting = 2 * (np.diff(numbers) == 1).sum() > len(numbers)  # a joined table starts afresh
        if unnamed and (counting or (unique and (first or heading))):
            return "row numbers"
        if unique and not unnamed:
            return "identifier"
    return "date number" if heading.lower() in ("date", "datetime", "timestamp") else kind


def _kind_of_text(tally: Counter[str]) -> str:
    rows = tally.total()
    if not rows:
        return "empty"
    words = [cell for cell in tally if not is_number(cell)]
    wordy = sum(tally[word] for word in words)
    if 2 * wordy <= rows or 2 * len(words) < len(tally):
        # A few words among numbers are slips, to be refused. Many different ones make a column of codes.
        return "free text" if len(words) > _FEW and 5 * wordy > rows and not _are_quantities(tally) else "number"
    if 2 * sum(tally[word] for word in words if _DATE.fullmatch(word)) > rows:
        return "date"
    placeholders = len(words) < len(tally) and not any(map(str.isalnum, "".join(words)))  # like -
    if placeholders or _are_quantities(tally):
        return "number"
    levels = len(set(map(label_key, tally)))
    scattered = levels > MAX_CATEGORIES or (levels > _FEW and 2 * levels > rows) or levels == rows > 2
    return "free text" if scattered else "category"


def _are_quantities(tally: Counter[str]) -> bool:
    """Numbers with a unit are refused as numbers, rather than dropped or taken for categories."""
    matches = [_QUANTITY.fullmatch(cell) for cell in tally]
    varied = len(tally) > _FEW or any("." in cell or "%" in cell for cell in tally)
    return varied and all(matches) and len({match[1] for match in matches if match}) <= 2


def _whole_numbers(column: Column) -> Cells | None:
    if column.is_parsed:
        return column.cells if (column.cells == np.round(column.cells)).all() else None
    cells = [cell.removesuffix(".0") for cell in column.texts()]
    return np.array([int(cell[-18:]) for cell in cells]) if all(map(str.isdecimal, cells)) else None
