"""The dataset of a run of record format 1, whose release chose a table's rows by other rules than today's.

The record's recipe names the columns and categories. What it leaves open is how many rows at either end were
taken for summaries, so each choice that gives the recorded number of rows is tried against the recorded digest.
"""

import re
import unicodedata
from contextlib import suppress
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pipeline.data.dataset import Dataset
from pipeline.data.table.column import Column
from pipeline.data.table.formats import read_every_row
from pipeline.data.table.grid import Dialect
from pipeline.data.table.recipe import matrix
from pipeline.data.table.sheet import Sheet
from pipeline.record.record import DataFacts
from pipeline.support.errors import GdsweepError

_MOST_CUT = 20  # rows at either end
_GAPS = ("", "?", "NA", "N/A", "#N/A", "<NA>", "NaN", "Null")
_MISSING = {spelling for gap in _GAPS for spelling in (gap, gap.lower(), gap.upper(), gap.title())}


def as_first_read(path: Path, dialect: Dialect, facts: DataFacts) -> Dataset | None:
    """The dataset as that release read it, or None if the file does not hold the recorded numbers."""
    for separator in dict.fromkeys([dialect.separator, " "]):  # that release was quicker to split at spaces
        sheet = _sheet(path, replace(dialect, separator=separator))
        if sheet and (dataset := _matching(sheet, facts)):
            return dataset
    return None


def _sheet(path: Path, dialect: Dialect) -> Sheet | None:
    for skip_footer in (dialect.skip_footer, *range(2 * _MOST_CUT)):  # today's rules refuse some footers
        with suppress(GdsweepError):
            return read_every_row(path, replace(dialect, skip_footer=skip_footer), path.name)
    return None


def _matching(sheet: Sheet, facts: DataFacts) -> Dataset | None:
    columns, recipe = sheet.columns, facts.recipe
    if not recipe or not {facts.target, *recipe["columns"]} <= columns.keys():
        return None
    sources = [_values(columns[name], recipe["categories"].get(name)) for name in recipe["columns"]]
    # A column with a single category gave no feature, but its gaps cost their rows.
    constant = [columns[name] for name, why in recipe["left_out"].items() if why == "one category" and name in columns]
    usable = ~np.isnan([*sources, *(_values(column, sorted(column.tally)) for column in constant)]).any(axis=0)
    for classes in dict.fromkeys([(), tuple(facts.classes)]):  # a classifier records classes for numbers too
        y = _values(columns[facts.target], list(classes) or None)
        complete = np.flatnonzero(usable & ~np.isnan(y))
        # Labelled summaries were cut off the sheet. A sum in its first or last row then counted as an incomplete row.
        for top, bottom, first, last in product(range(_MOST_CUT), range(_MOST_CUT), (0, 1), (0, 1)):
            start, end = np.searchsorted(complete, [top + first, sheet.rows - bottom - last])
            if end - start == facts.rows:
                rows, count = complete[start:end], sheet.rows - top - bottom
                x, features = matrix(sources, recipe, rows), tuple(facts.features)
                dataset = Dataset(facts.name, x, y[rows], features, facts.target, classes, facts.summary, recipe)
                if len(rows) < count:
                    dataset = replace(dataset, source_rows=rows - top, source_count=count)
                if dataset.digest == facts.digest:
                    return replace(dataset, file=facts.file)
    return None


def _values(column: Column, levels: list[str] | None) -> NDArray[np.float64]:
    if levels is None:
        return column.values
    codes = {_label_key(level): code for code, level in enumerate(levels)}
    known = {text: codes.get(_label_key(text), np.nan) for text in column.tally if text.strip() not in _MISSING}
    return np.array([known.get(text, np.nan) for text in column.texts()], np.float64)


def _label_key(label: str) -> str:
    label = " ".join(unicodedata.normalize("NFKC", label).split())
    if re.fullmatch(r"\d+\.0", label):
        return label[:-2]
    return label.casefold().rstrip(".") if len(label) > 2 or label.lower() == "no" else label
