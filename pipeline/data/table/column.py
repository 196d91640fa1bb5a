"""One column's cells, as numbers or as labels. A fault in them counts only once they are used."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from pipeline.data.table.grid import Cells
from pipeline.data.table.messages import clip
from pipeline.data.table.numerals import (
    CURRENCY,
    MISSING,
    is_ambiguous,
    is_number,
    looks_grouped,
    parse,
    spell,
)
from pipeline.support.errors import GdsweepError

_BOOLEANS = {"true": "True", "false": "False"}


def label_key(label: str) -> str:
    """The same for Male, male and MALE, or for 2 and 2.0. Short codes like Aa keep their case."""
    if re.fullmatch(r"\d+\.0", label):
        return label[:-2]
    label = " ".join(unicodedata.normalize("NFKC", label).split())
    return label.casefold().rstrip(".") if len(label) > 2 or label.lower() == "no" else label


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    cells: Cells
    row_numbers: NDArray[np.int32]
    mark: str | None  # the decimal mark, where the user or the file has settled it
    assume_point: bool  # where it isn't settled: whether 1.234 may be taken at face value
    declared: str | None  # the kind, where the file's format declares one

    @property
    def is_parsed(self) -> bool:
        return self.cells.dtype == np.float64

    def texts(self) -> list[str]:
        cells = self.cells.tolist()
        return [spell(cell) for cell in cells] if self.is_parsed else cells

    def tally(self) -> Counter[str]:
        """The cells that aren't missing, in the order of their first rows."""
        return Counter(cell for cell in self.texts() if cell not in MISSING)

    @cached_property
    def filled(self) -> int:
        return int(np.count_nonzero(~np.isnan(self.cells))) if self.is_parsed else self.tally().total()

    @cached_property
    def numbers(self) -> NDArray[np.float64]:
        """NaN where a cell is missing."""
        numbers = self.cells if self.is_parsed else self._parse()
        if (infinite := np.isinf(numbers)).any():
            raise self.fault(self.texts()[infinite.argmax()], "is infinite. Correct or empty the cell.")
        return numbers

    @cached_property
    def labels(self) -> tuple[list[str], NDArray[np.float64]]:
        """The sorted labels, and each row's position in them or NaN."""
        spellings: dict[str, str] = {}
        labels = {}
        for cell, _ in self.tally().most_common():
            key = label_key(cell)
            labels[cell] = spellings.setdefault(key, _BOOLEANS.get(key) or unicodedata.normalize("NFC", cell))
        positions = {label: position for position, label in enumerate(sorted(spellings.values()))}
        return list(positions), self._look_up({cell: positions[label] for cell, label in labels.items()})

    def fault(self, cell: str, problem: str) -> GdsweepError:
        row = self.row_numbers[self.texts().index(cell)]
        return GdsweepError(f"{clip(cell)!r} in row {row}, column {self.name!r}, {problem}")

    def ambiguity(self, cell: str) -> GdsweepError:
        return self.fault(
            cell,
            "could have a decimal mark or a thousands separator. "
            "Name the file's decimal mark: 'data.decimal=.' or 'data.decimal=,'.",
        )

    def _parse(self) -> NDArray[np.float64]:
        cells = [cell for cell in self.tally() if cell != "None"]
        if self.mark is None and (doubtful := list(filter(is_ambiguous, cells))):
            # Few mean three decimals by 1,234, or by a price of 1.234.
            unlikely = [cell for cell in doubtful if not set(cell).isdisjoint("," + CURRENCY)]
            if unlikely or not self.assume_point or looks_grouped(cells):
                raise self.ambiguity((unlikely or doubtful)[0])
        values = {}
        for cell in cells:
            if (value := parse(cell, self.mark or ".")) is None:
                advice = f" with the decimal mark {self.mark or '.'!r} (data.decimal)" * is_number(cell)
                raise self.fault(
                    cell,
                    f"is not a number{advice}. Correct or empty the cell, "
                    "or leave the column out through data.features.",
                )
            values[cell] = value
        joined = "".join(cells)
        if len(currencies := sorted((sign for sign in CURRENCY if sign in joined), key=joined.index)) > 1:
            odd = next(cell for cell in cells if currencies[1] in cell)
            raise self.fault(odd, f"is not in {currencies[0]} like the cells above it.")
        return self._look_up(values)

    def _look_up(self, values: dict[str, float]) -> NDArray[np.float64]:
        return np.array([values.get(cell, np.nan) for cell in self.texts()], np.float64)
