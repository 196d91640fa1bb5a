"""What a column holds: numbers, categories, or something that is no feature by default."""

import re
from collections import Counter

import numpy as np

from pipeline.data.table.column import Column, label_key
from pipeline.data.table.numerals import NO_NUMBER, is_number

MAX_CATEGORIES = 100
_FEW = 10
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_TIME = r"\d\d?:\d\d(:\d\d([.,]\d+)?)?"
_DAY = (
    r"\d{4}([-/.])\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d){1,2}|(19|20)\d\d[-/][01]\d"
    rf"|(\d\d?\.?[- ])?{_MONTH}[- ](\d\d?,? )?(\d\d){{1,2}}"
)
_PACKED_DAY = r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])"
_DATE = re.compile(rf"({_DAY})([T ,]+{_TIME}.*)?|{_TIME}( ?[ap]m)?|{_PACKED_DAY}T\d\d.*", re.IGNORECASE)
_DATE_NUMBER = re.compile(rf"({_PACKED_DAY}(\d{{4}}|\d{{6}})?|1\d{{9}}(\d{{3}})?)(\.0)?")  # or seconds since 1970
_DATE_NAME = re.compile(r"date|datum|time|day|dob|born|birth|(^|_)dt$", re.IGNORECASE)
_QUANTITY = re.compile(r"[-+(<>~]?\d(?:[\d.,]*\d)?(\s?[^\d\s.,]{1,8}\d?)?")  # 12 kg, (3.5)
_RANGE = re.compile(r"\d+ ?(\+|or more|- ?\d+)|[<>≤≥]=? ?\d+")
_LABEL = re.compile(rf"{_RANGE.pattern}|[^\W\d]{{3}}\D*")  # unlike a mistyped number
# Only after these is a bare `id` or `no` an identifier's: humid and room number are not.
_NUMBERED = (
    "account|case|client|customer|employee|invoice|item|member|movie|order|passenger|patient|person|product|record"
    "|roll|row|sample|serial|student|subject|ticket|transaction|user|id|s[lr]?[ ._]"
)
_IDENTIFIER = re.compile(
    rf"(?i:id|idx|index|row(_?names?)?|#|n[or]\.|.*[ _.-]id|({_NUMBERED})[ _.-]*(id|no|nr|num|number|#)\.?)"
    r"|.*[a-z](Id|ID)"
)


def kind_of(column: Column, first: bool) -> str:
    if column.declared:
        return column.declared
    if not column.filled:
        return "empty"
    kind = "number" if column.texts is None else _kind_of_text(column)
    return _kind_of_numbers(column, column.heading, first) if kind == "number" and column.heading is not None else kind


def is_free_text(levels: int, filled: int, rows: int) -> bool:
    """Whether there are too many different texts for categories. Two remarks among many rows are, if they differ."""
    all_differ = levels == filled and (filled > 2 or 2 * filled < rows)
    return all_differ or levels > MAX_CATEGORIES or (levels > _FEW and 2 * levels > filled)


def _kind_of_numbers(column: Column, heading: str, first: bool) -> str:
    """Numbers are something else only if their name and their values both say so."""
    if _DATE_NAME.search(heading):
        cells = [cell for cell in map(column.cell, range(len(column.cells))[:100]) if cell not in NO_NUMBER]
        if cells and all(map(_DATE_NUMBER.fullmatch, cells)):
            return "date number"
    unnamed = re.fullmatch(r"|Unnamed: 0(\.\d+)?", heading)
    counter = unnamed or heading.lower() in ("no", "nr")
    if counter or _IDENTIFIER.fullmatch(heading):
        known = column.values[np.isfinite(column.values)]
        different = len(np.unique(known) if column.texts is None else column.tally.keys() - NO_NUMBER)
        if len(known) == column.filled and (known == np.round(known)).all():
            counting = 2 * (np.diff(known) == 1).sum() > len(known)  # a joined table starts afresh
            if (counter and counting) or (unnamed and different == len(column.cells) and (first or heading)):
                return "row numbers"
            if not counter and 4 * different >= 3 * len(known):
                return "identifier"
    return "number"


def _kind_of_text(column: Column) -> str:
    tally = Counter({cell: count for cell, count in column.tally.items() if cell not in NO_NUMBER})
    words = [cell for cell in tally if not is_number(cell)]
    rows, wordy = tally.total(), sum(tally[word] for word in words)
    if 2 * sum(tally[word] for word in words if _DATE.fullmatch(word)) > rows:
        return "date"
    if _are_quantities(tally):
        return "number"
    if 0 < len(words) < len(tally):
        labels = all(_LABEL.fullmatch(word) or (tally[word] > 1 and word[0].isalnum()) for word in words)
        if labels and len(tally) - len(words) <= _FEW and (rows > len(tally) or all(map(_RANGE.fullmatch, words))):
            return "category"  # such as 4, 6, 8, rotary
        if not any(map(str.isalnum, "".join(words))):
            return "number"  # with placeholders such as -, to be refused
    if rows and (2 * wordy <= rows or 2 * len(words) < len(tally)):
        # A few words among numbers are slips, to be refused. Many different ones make a column of codes.
        return "free text" if len(words) > _FEW and 5 * wordy > rows else "number"
    levels = len({label_key(cell) for cell in column.tally if not column.is_missing(cell)})
    return "free text" if is_free_text(levels, column.filled, len(column.cells)) else "category"


def _are_quantities(tally: Counter[str]) -> bool:
    """Numbers with a unit are refused as numbers, rather than dropped or taken for categories."""
    if len(tally) <= _FEW and not any("." in cell for cell in tally):
        return False
    return all(map(_QUANTITY.fullmatch, tally)) and len({_QUANTITY.sub(r"\1", cell) for cell in tally}) <= 2
