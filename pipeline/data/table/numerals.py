"""How numbers and missing values are spelled in cells."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice

MISSING = frozenset(
    spelling
    for word in ("", "?", "NA", "N/A", "#N/A", "<NA>", "NaN", "Null")
    for spelling in (word, word.lower(), word.upper(), word.title())
)
CURRENCY = "$€£¥₹"
_GROUPERS = " '\u2019\u00a0\u2009\u202f"
_OTHER = {".": ",", ",": "."}


def _numeral(mark: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?:(?:[{_OTHER[mark]}]\d{{3}})+|(?:[{_GROUPERS}]\d{{3}})+)"
    if mark == ".":
        grouped += r"|[1-9]\d?(?:,\d\d)+,\d{3}"  # lakhs
    digits = rf"(?:(?:\d+|{grouped})(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[-+\u2212]?\d+)?"
    money = rf"[{CURRENCY}] ?-?{digits}|{digits}[ \u00a0]?[{CURRENCY}]"
    return re.compile(rf"[-+\u2212]?(?:{digits}|{money}|inf|infinity)", re.ASCII | re.IGNORECASE)


NUMERAL = {mark: _numeral(mark) for mark in _OTHER}
_TO_PYTHON = {
    mark: str.maketrans(mark + "\u2212", ".-", other + _GROUPERS + CURRENCY) for mark, other in _OTHER.items()
}


def is_number(cell: str) -> bool:
    return bool(NUMERAL["."].fullmatch(cell) or NUMERAL[","].fullmatch(cell))


def is_text(cell: str) -> bool:
    return cell not in MISSING and not is_number(cell)


def is_ambiguous(cell: str) -> bool:
    """Like 1,234 or 1.234: a number under either decimal mark, but not the same one."""
    return ("." in cell or "," in cell) and all(numeral.fullmatch(cell) for numeral in NUMERAL.values())


def looks_grouped(cells: Sequence[str]) -> bool:
    """Whatever writes 987 for 987.000 would write 12.5 for 12.500, so there the point may group thousands."""
    return any(map(str.isdecimal, cells)) and any(cell.endswith("0") and is_ambiguous(cell) for cell in cells)


def parse(cell: str, mark: str) -> float | None:
    if not NUMERAL[mark].fullmatch(cell):
        return None
    try:
        return float(cell.translate(_TO_PYTHON[mark]))
    except ValueError:  # a sign on each side of the currency
        return None


def spell(number: float) -> str:
    return repr(number).removesuffix(".0")


def shown_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark that cells like 0.5 or 1.234,5 give away, by a vote of the first few."""
    marked = (cell for cell in cells if "." in cell or "," in cell)
    fits = ([mark for mark, numeral in NUMERAL.items() if numeral.fullmatch(cell)] for cell in marked)
    votes = Counter(islice((marks[0] for marks in fits if len(marks) == 1), 9))
    return max(".,", key=votes.__getitem__) if votes else None
