"""One column's cells, as numbers or as labels. A fault in them counts only once they are used."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.data.table.grid import Grid
from pipeline.data.table.numerals import CURRENCY, NO_LABEL, NO_NUMBER, is_ambiguous, is_number, parse, spell
from pipeline.data.table.wording import clip, layout_advice
from pipeline.support.errors import GdsweepError

BLANK = "(missing)"  # the category of an empty cell
_SHORT_CODE = 2  # characters, up to which case is part of a label, as in the genotypes Aa and AA


def label_key(label: str) -> str:
    """The same for male, Male and MALE, or for 2 and 2.0. Any other mix of case, as in AaBb, is its own."""
    label = re.sub(r"^(\d+)\.0$", r"\1", " ".join(unicodedata.normalize("NFC", label).split()))
    one_word = label in (label.upper(), label.title(), label.capitalize())
    return label.lower() if one_word and (len(label) > _SHORT_CODE or label.lower() == "no") else label


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    heading: str  # its cell in the header
    cells: NDArray[Any]  # numbers with NaN for missing, or text
    declared: str | None  # the kind, where the file's format declares one
    grid: Grid

    @property
    def is_text(self) -> bool:
        return self.cells.dtype == object

    def texts(self, rows: Any = slice(None)) -> list[str]:
        cells = self.cells[rows].tolist()
        return cells if self.is_text else list(map(spell, cells))

    @cached_property
    def tally(self) -> Counter[str]:
        return Counter(self.texts())

    @property
    def missing(self) -> NDArray[np.bool_]:
        if not self.is_text:
            return np.isnan(self.cells)
        return np.isnan(self._look_up(dict.fromkeys(self.tally.keys() - ({""} if self.declared else NO_LABEL), 0)))

    @cached_property
    def filled(self) -> int:
        return int(np.count_nonzero(~self.missing))

    @cached_property
    def mark(self) -> str | None:
        return self.grid.marks.of(list(self.tally))

    @cached_property
    def values(self) -> NDArray[np.float64]:
        """NaN wherever a cell is no number."""
        return self._look_up({c: parse(c, self.mark or ".") for c in self.tally}) if self.is_text else self.cells

    def numbers(self) -> NDArray[np.float64]:
        """NaN where a cell is missing. Any other cell that is no number is refused."""
        for cell in self.texts(np.isinf(self.values)):
            raise self.fault(cell, "is infinite. Correct or empty the cell.")
        if not self.is_text:
            return self.cells
        if self.mark is None:
            self.refuse_ambiguous()
        for cell in (cell for cell in self.texts(np.isnan(self.values)) if cell not in NO_NUMBER):
            why = f" with its column's decimal mark, {self.mark!r}" if is_number(cell) else ""
            fix = "Correct or empty the cell, or launch with other columns, by data.features and data.target."
            raise self.fault(cell, f"is not a number{why}. {fix}", may_be_layout=not why)
        joined = "".join(self.tally)
        signs = sorted((sign for sign in CURRENCY + "%" if sign in joined), key=joined.index)
        for cell in (cell for cell in self.tally if signs and signs[0] not in cell and cell not in NO_NUMBER):
            # A bare 7 among prices is a price, but among percentages it could be 7% or 700%.
            if set(cell) & set(signs) or (signs[0] == "%" and cell.strip("0.,")):
                raise self.fault(cell, f"is not in {signs[0]} like others in its column. Write them all alike.")
        return self.values

    @cached_property
    def label_of(self) -> dict[str, str]:
        """Each cell's category, named by its commonest spelling."""
        if self.declared:
            return {cell: cell or BLANK for cell in self.tally}
        keys = {cell: label_key(cell) for cell, _ in self.tally.most_common()}
        cased = {key.lower() for key in keys.values() if key != key.lower()}  # beside AaBb, AABB and aabb differ too
        names = {"": BLANK, "true": "True", "false": "False"}
        return {
            cell: names.setdefault(cell if key in cased else key, unicodedata.normalize("NFC", cell))
            for cell, key in keys.items()
        }

    def levels(self, rows: NDArray[np.intp]) -> list[str]:
        """The sorted categories that occur in these rows."""
        return sorted(
            {self.label_of[cell] for cell in set(self.texts(rows))}, key=lambda level: (level == BLANK, level)
        )

    def codes(self, levels: list[str]) -> NDArray[np.float64]:
        """Each row's position among these categories, or NaN."""
        known = {label_key(level): code for code, level in enumerate(levels)}
        known |= {level: code for code, level in enumerate(levels)}
        gaps = [code for code, level in enumerate(levels) if level in NO_LABEL or level == BLANK]
        # One kind of gap stands for any other, as pandas reads NA as NaN. But in a file, NA may be North America.
        if len(gaps) == 1 and (self.grid.from_python or levels[gaps[0]] != "NA"):
            known = dict.fromkeys([BLANK] if self.declared else [BLANK, *NO_LABEL], gaps[0]) | known
        labels = self.label_of.items()
        return self._look_up({cell: known.get(label, known.get(label_key(label), np.nan)) for cell, label in labels})

    def refuse_ambiguous(self) -> None:
        for cell in filter(is_ambiguous, self.tally):
            keys = "'data.decimal=.' or 'data.decimal=,'"
            raise self.fault(
                cell, f"could have a decimal mark or a thousands separator. Name the decimal mark: {keys}."
            )

    def fault(self, cell: str, problem: str, may_be_layout: bool = False) -> GdsweepError:
        row = int(self.grid.row_numbers[self.texts().index(cell)])
        advice = layout_advice(row, self.grid.last_row) if may_be_layout and not self.declared else ""
        return GdsweepError(f"{clip(cell)!r} in row {row}, column {self.name!r}, {problem}{advice}")

    def _look_up(self, values: dict[str, float]) -> NDArray[np.float64]:
        return np.array([values.get(cell, np.nan) for cell in self.texts()], np.float64)
