"""What a column holds: numbers, categories, or something that is no feature by default."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np

from pipeline.data.table.column import Column, label_key
from pipeline.data.table.grid import Cells
from pipeline.data.table.numerals import MISSING, is_number

MAX_CATEGORIES = 100
_FEW = 10
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_TIME = r"\d\d?:\d\d(:\d\d([.,]\d+)?)?"
_DAY = (
    r"\d{4}([-/.])\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d){1,2}|(19|20)\d\d[-/][01]\d"
    rf"|(\d\d?\.?[- ])?{_MONTH}[- ](\d\d?,? )?(\d\d){{1,2}}"
)
_PACKED_DAY = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])")
_DATE = re.compile(rf"({_DAY})([T ,]+{_TIME}.*)?|{_TIME}( ?[ap]m)?|{_PACKED_DAY.pattern}T\d\d.*", re.IGNORECASE)
_QUANTITY = re.compile(r"[-+(<>~]?\d[\d.,]*(\s?[^\d\s.,]{1,8}\d?)?")  # 12 kg, 5%, (3.5)
# Only after these is a bare `id` or `no` an identifier's: humid and room number are not.
_NUMBERED = (
    "account|case|client|customer|employee|invoice|item|member|movie|order|passenger|patient|person|product|record"
    "|roll|row|sample|serial|student|subject|ticket|transaction|user|id|s[lr]?[ ._]"
)
_IDENTIFIER = re.compile(
    rf"(?i:id|idx|index|row(_?names?)?|#|n[or]\.|.*[ _.-]id|({_NUMBERED})[ _.-]*(id|no|nr|num|number|#)\.?)"
    r"|.*[a-z](Id|ID)"
)
_UNNAMED = re.compile(r"|Unnamed: 0(\.\d+)?")


def kind_of(column: Column, heading: str | None, first: bool) -> str:
    """`heading` is the column's cell in the header, or None in a table without one."""
    if column.declared:
        return column.declared
    if column.is_parsed and not column.filled:
        return "empty"
    kind = "number" if column.is_parsed else _kind_of_text(column.tally())
    if kind != "number" or heading is None:
        return kind
    unnamed = _UNNAMED.fullmatch(heading)
    counter = unnamed or heading.lower() in ("no", "nr")
    if (counter or _IDENTIFIER.fullmatch(heading)) and (numbers := _whole_numbers(column)) is not None:
        different = len(np.unique(numbers))
        counting = 2 * (np.diff(numbers) == 1).sum() > len(numbers)  # a joined table starts afresh
        if (counter and counting) or (unnamed and different == len(column.cells) and (first or heading)):
            return "row numbers"
        if not counter and 4 * different >= 3 * len(numbers):
            return "identifier"
    top = replace(column, cells=column.cells[:100]).tally()
    packed = top and all(_PACKED_DAY.fullmatch(cell.removesuffix(".0")) for cell in top)
    return "date number" if packed or heading.lower() in ("date", "datetime", "timestamp") else kind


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
    """The cells that aren't missing, if all are whole."""
    if column.is_parsed:
        known = column.cells[~np.isnan(column.cells)]
        return known if (known == np.round(known)).all() else None
    cells = [cell.removesuffix(".0") for cell in column.texts() if cell not in MISSING]
    return np.array([int(cell[-18:]) for cell in cells]) if all(map(str.isdecimal, cells)) else None
