"""What a column holds: numbers, categories, or something that is no feature by default."""

import re
from collections import Counter

import numpy as np

from pipeline.data.table.column import Column, label_key
from pipeline.data.table.numerals import NO_LABEL, NO_NUMBER, is_number
from pipeline.data.table.wording import EDGE_ROWS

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
_DATE_NAME = re.compile(
    r"(?i:(?<![a-z])(date(time)?|dt|datum|timestamp|day|dob|born|birth(date|day))(?![a-z]))|[a-z]Date"
)
_DATE_NUMBER = rf"{_PACKED_DAY}(\d{{4}}|\d{{6}})?|1\d{{9}}(\d{{3}})?"  # 20240131, or seconds since 1970
_QUANTITY = re.compile(r"[-+(<>~]?\d(?:[\d.,]*\d)?(\s?[^\d\s.,]{1,8}\d?)?")  # 12 kg, (3.5)
_RANGE = re.compile(r"\d+ ?(\+|or more|- ?\d+)|[<>≤≥]=? ?\d+")
_WORD = re.compile(r"[^\W\d]{3}\D*")
_SLIP = re.compile(  # a number that is mistyped, spelled out or not known
    r"(?i)[\d.,ol]+|zero|one|two|three|four|five|six|seven|eight|nine|ten"
    r"|unknown|missing|absent|none|nil|error|tbd|pending|n\.?[ad]\.?|\W.*"
)
_REMARKS = re.compile(r"(?i)\b(note|comment|remark)s?\b")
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
    if not column.filled and column.declared != "nested or binary":
        return "empty"
    if column.declared == "text":
        return "free text" if _is_free_text(len(column.tally.keys() - {""}), column.filled) else "category"
    if column.declared:
        return column.declared
    kind = _kind_of_text(column) if column.is_text else "number"
    return _kind_of_numbers(column, first) if kind == "number" and column.grid.header else kind


def _is_free_text(levels: int, cells: int) -> bool:
    """Whether there are too many different texts for categories."""
    return levels == cells > 2 or levels > MAX_CATEGORIES or (levels > _FEW and 2 * levels > cells)


def _kind_of_numbers(column: Column, first: bool) -> str:
    """Numbers are something else only if their name and their values both say so."""
    heading = column.heading
    # Under such a name alone, 240131 or a spreadsheet's 45322 is a date too. Under `sales to date` it is not.
    date = r"\d{5,}" if heading.lower() in ("date", "datetime", "timestamp") else _DATE_NUMBER
    first_cells = column.texts(np.flatnonzero(~column.missing)[:EDGE_ROWS]) if _DATE_NAME.search(heading) else []
    if first_cells and all(re.fullmatch(date, cell.partition(".")[0]) for cell in first_cells):
        return "date number"
    unnamed = re.fullmatch(r"|Unnamed: 0(\.\d+)?", heading)
    counter = unnamed or heading.lower() in ("no", "nr")
    if counter or _IDENTIFIER.fullmatch(heading):
        known = column.values[np.isfinite(column.values)]
        different = len(column.tally.keys() - NO_NUMBER if column.is_text else np.unique(known))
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
        if _are_labels(tally, words):
            return "category"
        if all(map(_SLIP.fullmatch, words)):
            return "number"  # to be refused
    if rows and (2 * wordy <= rows or 2 * len(words) < len(tally)):
        # A few words among numbers are slips, to be refused. Many different ones make a column of codes.
        return "free text" if len(words) > _FEW and 5 * wordy > rows else "number"
    levels = len(set(map(label_key, column.tally.keys() - NO_LABEL)))
    remarks = 2 * column.filled < len(column.cells) and (levels == column.filled or _REMARKS.search(column.heading))
    if remarks or _is_free_text(levels, column.filled):
        return "free text"
    return "category" if levels > 1 or column.missing.any() else "one category"


def _are_labels(tally: Counter[str], words: list[str]) -> bool:
    """Whether a few numbers and these words are categories, as 0, 1, 2, 3+ and 4, 6, 8, rotary are."""
    numbers = tally.keys() - words
    counts = all(map(str.isdecimal, numbers))  # a word that occurs once is believed only beside these
    believed = (word for word in words if tally[word] > 1 or (counts and _WORD.fullmatch(word)))
    named = tally.total() > len(tally) and not all(map(_SLIP.fullmatch, believed))
    return len(numbers) <= _FEW and (named or all(map(_RANGE.fullmatch, words)))


def _are_quantities(tally: Counter[str]) -> bool:
    """Numbers with a unit are refused as numbers, rather than dropped or taken for categories."""
    if len(tally) <= _FEW and (tally.total() >= 2 * len(tally) or "." not in "".join(tally)):
        return False
    return all(map(_QUANTITY.fullmatch, tally)) and len({_QUANTITY.sub(r"\1", cell) for cell in tally}) <= 2
