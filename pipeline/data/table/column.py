"""One column's cells, as numbers or as labels. A fault in them counts only once they are used."""

import re
import unicodedata
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.data.table.numerals import CURRENCY, NO_LABEL, NO_NUMBER, Marks, is_ambiguous, is_number, parse, spell
from pipeline.data.table.wording import clip, layout_advice
from pipeline.support.errors import GdsweepError

BLANK = "(missing)"  # the category of an empty cell
_SHORT_CODE = 2  # characters, up to which case is part of a label, as in the genotypes Aa and AA


def label_key(label: str) -> str:
    """The same for male, Male and MALE, or for 2 and 2.0. Any other mix of case, as in AaBb, is its own."""
    if re.fullmatch(r"\d+\.0", label):
        return label[:-2]
    one_word = label in (label.upper(), label.title(), label.capitalize())
    return label.lower() if one_word and (len(label) > _SHORT_CODE or label.lower() == "no") else label


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    heading: str | None  # its cell in the header, or None in a table without one
    cells: NDArray[Any]  # numbers with NaN for missing, or positions in `texts`
    texts: list[str] | None
    declared: str | None  # the kind, where the file's format declares one
    marks: Marks
    row_numbers: NDArray[Any]
    last_row: int

    def cell(self, position: int) -> str:
        return spell(float(self.cells[position])) if self.texts is None else self.texts[self.cells[position]]

    @cached_property
    def spellings(self) -> tuple[list[str], NDArray[Any]]:
        """The different cells as text, and each row's position among them."""
        if self.texts is not None:
            return self.texts, self.cells
        numbers, positions = np.unique(self.cells, return_inverse=True)
        return ["" if np.isnan(number) else spell(number) for number in numbers.tolist()], positions

    @cached_property
    def tally(self) -> Counter[str]:
        texts, positions = self.spellings
        tally = Counter[str]()
        for text, count in zip(texts, np.bincount(positions, minlength=len(texts)).tolist(), strict=True):
            tally[text] += count
        return +tally

    @cached_property
    def filled(self) -> int:
        if self.texts is None:
            return int(np.count_nonzero(~np.isnan(self.cells)))
        return sum(count for cell, count in self.tally.items() if not self.is_missing(cell))

    def is_missing(self, label: str) -> bool:
        return not label if self.declared else label in NO_LABEL

    @cached_property
    def mark(self) -> str | None:
        return self.marks.of(list(self.tally))

    @cached_property
    def values(self) -> NDArray[np.float64]:
        """NaN wherever a cell is no number."""
        if self.texts is None:
            return self.cells
        return np.array([parse(text, self.mark or ".") for text in self.texts])[self.cells]

    @cached_property
    def numbers(self) -> NDArray[np.float64]:
        """NaN where a cell is missing. Any other cell that is no number is refused."""
        if (infinite := np.isinf(self.values)).any():
            raise self.fault(self.cell(int(infinite.argmax())), "is infinite. Correct or empty the cell.")
        if self.texts is not None:
            self._check_spelling([cell for cell in self.tally if cell not in NO_NUMBER])
        return self.values

    @cached_property
    def label_of(self) -> dict[str, str]:
        """Each cell's category, named by its commonest spelling."""
        if self.declared:
            return {cell: cell or BLANK for cell in self.tally}
        groups = defaultdict(list)
        for cell, _ in self.tally.most_common():
            groups[label_key(unicodedata.normalize("NFC", cell))].append(cell)
        cased = {key.lower() for key in groups if key != key.lower()}  # beside AaBb, AABB and aabb differ too
        labels = {}
        for key, cells in groups.items():
            for cell in cells:
                label = unicodedata.normalize("NFC", cell if key in cased else cells[0])
                labels[cell] = key.title() if key in ("true", "false") else label or BLANK
        return labels

    def levels(self, rows: NDArray[np.intp]) -> tuple[list[str], NDArray[np.float64]]:
        """The sorted categories that occur in these rows, and each row's position among them."""
        texts, positions = self.spellings
        present = {self.label_of[texts[position]] for position in np.unique(positions[rows])}
        levels = sorted(present, key=lambda label: (label == BLANK, label))
        return levels, self.codes(levels)[rows]

    def codes(self, levels: list[str]) -> NDArray[np.float64]:
        """Each row's position among these categories, or NaN."""
        texts, positions = self.spellings
        exact = {level: code for code, level in enumerate(levels)}
        loose = {label_key(level): code for level, code in exact.items()}
        codes = {
            cell: exact.get(cell, exact.get(label, loose.get(label_key(label), np.nan)))
            for cell, label in self.label_of.items()
        }
        return np.array([codes.get(text, np.nan) for text in texts], np.float64)[positions]

    def fault(self, cell: str, problem: str, may_be_layout: bool = False) -> GdsweepError:
        texts, positions = self.spellings
        row = int(self.row_numbers[np.array([text == cell for text in texts])[positions].argmax()])
        advice = layout_advice(row, self.last_row) if may_be_layout and not self.declared else ""
        return GdsweepError(f"{clip(cell)!r} in row {row}, column {self.name!r}, {problem}{advice}")

    def ambiguity(self, cell: str) -> GdsweepError:
        keys = "'data.decimal=.' or 'data.decimal=,'"
        return self.fault(cell, f"could have a decimal mark or a thousands separator. Name the decimal mark: {keys}.")

    def _check_spelling(self, cells: list[str]) -> None:
        if self.mark is None and (doubtful := next(filter(is_ambiguous, cells), None)):
            raise self.ambiguity(doubtful)
        for cell in map(self.cell, np.flatnonzero(np.isnan(self.values)).tolist()):
            if cell not in NO_NUMBER:
                why = f" with its column's decimal mark, {self.mark or '.'!r}" if is_number(cell) else ""
                fix = "Correct or empty the cell, or choose other columns with data.features and data.target."
                raise self.fault(cell, f"is not a number{why}. {fix}", may_be_layout=not why)
        joined = "".join(cells)
        signs = sorted((sign for sign in CURRENCY + "%" if sign in joined), key=joined.index)
        for cell in cells if signs else ():
            # A bare 7 among prices is a price, but among percentages it could be 7% or 700%.
            if signs[0] not in cell and (set(cell) & set(signs) or (signs[0] == "%" and cell.strip("0.,"))):
                raise self.fault(cell, f"is not in {signs[0]} like others in its column. Write them all alike.")
