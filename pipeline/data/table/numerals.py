"""How numbers and missing values are spelled in cells."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import islice

_GAPS = ("", "?", ".", "NA", "N/A", "#N/A", "<NA>", "NaN", "Null")
NO_LABEL = frozenset(spelling for gap in _GAPS for spelling in (gap, gap.lower(), gap.upper()))
NO_NUMBER = NO_LABEL | {gap.title() for gap in _GAPS} | {"None"}  # as labels, Na and None mean something
CURRENCY = "$€£¥₹"
_GROUPERS = " '\u2019\u00a0\u2009\u202f"
_OTHER = {".": ",", ",": "."}
_VOTERS = 20  # the first cells of a column, which decide what it is


def _numeral(mark: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?:(?:[{_OTHER[mark]}]\d{{3}})+|(?:[{_GROUPERS}]\d{{3}})+)"
    if mark == ".":
        grouped += r"|[1-9]\d?(?:,\d\d)+,\d{3}"  # lakhs
    digits = rf"(?:(?:\d+|{grouped})(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[-+\u2212]?\d{{1,5}})?"
    amount = rf"{digits}(?:[{_GROUPERS}]?[{CURRENCY}%])?|[{CURRENCY}] ?{digits}|inf|infinity"
    return re.compile(rf"[-+\u2212]?(?:{amount})|[{CURRENCY}] ?-{digits}", re.ASCII | re.IGNORECASE)


_NUMERAL = {mark: _numeral(mark) for mark in _OTHER}
_PLAIN = {mark: str.maketrans(mark + "\u2212", ".-", _OTHER[mark] + _GROUPERS + CURRENCY) for mark in _OTHER}


def is_number(cell: str) -> bool:
    return bool(_NUMERAL["."].fullmatch(cell) or _NUMERAL[","].fullmatch(cell))


def is_word(cell: str) -> bool:
    return cell not in NO_NUMBER and not is_number(cell)


def is_ambiguous(cell: str) -> bool:
    """Whether it is like 1,234 or 1.234: a number under either decimal mark, but not the same one."""
    return ("." in cell or "," in cell) and all(numeral.fullmatch(cell) for numeral in _NUMERAL.values())


def parse(cell: str, mark: str) -> float:
    """The cell's number, correctly rounded, or NaN."""
    if not _NUMERAL[mark].fullmatch(cell):
        return math.nan
    plain = cell.translate(_PLAIN[mark])
    return float(Decimal(plain[:-1]) / 100) if plain.endswith("%") else float(plain)


def spell(number: float) -> str:
    return "" if math.isnan(number) else repr(number).removesuffix(".0")


def shown_mark(cells: Sequence[str]) -> str | None:
    """The decimal mark that cells like 0.5 or 1.234,5 give away. Only a column of numbers has a say."""
    first = list(islice((cell for cell in cells if cell not in NO_NUMBER), _VOTERS))
    marked = (
        (cell for cell in cells if "." in cell or "," in cell) if 2 * sum(map(is_word, first)) <= len(first) else ()
    )
    fits = ([mark for mark, numeral in _NUMERAL.items() if numeral.fullmatch(cell)] for cell in marked)
    votes = Counter(islice((marks[0] for marks in fits if len(marks) == 1), _VOTERS))
    return max(".,", key=votes.__getitem__) if votes else None


@dataclass(frozen=True)
class Marks:
    """What is known about a file's decimal marks."""

    given: str | None  # data.decimal
    shown: frozenset[str]  # by its columns
    separator: str | None

    @property
    def common(self) -> str | None:
        """The mark of a text file whose columns agree. Commas in a file of commas are the habit of one column."""
        agreed = self.separator and len(self.shown) == 1 and self.separator not in self.shown
        return self.given or (min(self.shown) if agreed else None)

    def of(self, cells: Sequence[str]) -> str | None:
        """One column's mark, or None where nothing settles what 1.234 would mean in it."""
        doubtful = list(filter(is_ambiguous, cells))
        if settled := (self.given if doubtful else None) or shown_mark(cells) or self.common:
            return settled
        # Few mean three decimals by 1,234 or by a price of 1.234. And whatever writes 987 would not write 12.500.
        unlikely = any(not set(cell).isdisjoint("," + CURRENCY) for cell in doubtful)
        grouped = any(map(str.isdecimal, cells)) and any(cell.endswith("0") for cell in doubtful)
        return None if unlikely or grouped or self.separator == ";" or "," in self.shown else "."
