"""How columns become features. A recipe is JSON, so that a run can apply it to new rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.data.dataset import check_size
from pipeline.data.table.column import Column, label_key
from pipeline.data.table.messages import listed, naming
from pipeline.data.table.names import distinct, find
from pipeline.data.table.numerals import is_ambiguous
from pipeline.data.table.sheet import Sheet
from pipeline.support.errors import GdsweepError
from pipeline.support.words import counted

Recipe = dict[str, Any]
_BLOCK_CELLS = 1 << 17


def numeric_recipe(features: Sequence[str], target: str) -> Recipe:
    return {
        "target": target,
        "columns": list(features),
        "categories": {},  # by column; the first is the baseline
        "left_out": {},  # column: why
        "positions": None,  # the columns of a training file that had no header
        "decimal": None,
    }


def feature_names(recipe: Recipe) -> list[str]:
    names = []
    for name in recipe["columns"]:
        levels = recipe["categories"].get(name)
        names += [name] if levels is None else [f"{name}={level}" for level in levels[1:]]
    return distinct(names)


def encode(sheet: Sheet, recipe: Recipe) -> NDArray[np.float64]:
    """The recipe's features for every row of the sheet, with NaN where a cell is missing."""
    with naming(sheet.name):
        positions = find(recipe["columns"], _names(sheet, recipe), "the run's features")
        columns = [sheet.columns[position] for position in positions]
        if len(set(positions)) < len(positions):
            raise GdsweepError(f"it needs a column for each of {listed(recipe['columns'], 60)}.")
        for column in columns if recipe["decimal"] == "," else ():
            if column.mark is None and not column.is_parsed:
                for cell in filter(is_ambiguous, column.texts()):
                    raise column.ambiguity(cell)
        return matrix(columns, recipe, np.arange(sheet.rows))


def matrix(columns: list[Column], recipe: Recipe, rows: NDArray[np.intp]) -> NDArray[np.float64]:
    levels = [recipe["categories"].get(name) for name in recipe["columns"]]
    width = sum(1 if known is None else len(known) - 1 for known in levels)
    check_size(len(rows), width, "it")
    sources = [
        column.numbers if known is None else _codes(column, known, rows)
        for column, known in zip(columns, levels, strict=True)
    ]
    x = np.empty((len(rows), width))
    step = max(256, _BLOCK_CELLS // width)  # turning columns into rows is quick only within the cache
    for start in range(0, len(rows), step):
        block, lines = rows[start : start + step], []
        for source, known in zip(sources, levels, strict=True):
            values = source[block]
            if known is not None:
                values = np.where(np.isnan(values), np.nan, values == np.arange(1, len(known))[:, None])
            lines.append(values)
        x[start : start + step] = np.vstack(lines).T
    return x


def _codes(column: Column, known: list[str], rows: NDArray[np.intp]) -> NDArray[np.float64]:
    """Each row's position among the known categories, or NaN."""
    labels, codes = column.labels
    positions = {label_key(label): position for position, label in enumerate(known)}
    table = np.array([*(positions.get(label_key(label), -1) for label in labels), np.nan])
    result = table[np.nan_to_num(codes, nan=-1).astype(np.intp)]
    if len(unseen := rows[result[rows] == -1]):
        cell = column.texts()[unseen[0]]
        raise column.fault(cell, f"is a category that the run never saw. It knows {listed(known, 20)}.")
    return result


def _names(sheet: Sheet, recipe: Recipe) -> list[str]:
    """Without a header, the columns must stand as in the training file, with or without the target."""
    if sheet.has_header:
        return sheet.names
    if (names := recipe["positions"]) is None:
        raise GdsweepError(f"it needs a header that names the columns {listed(recipe['columns'], 60)}.")
    if len(sheet.columns) == len(names) - 1:
        return [name for name in names if name != recipe["target"]]
    if len(sheet.columns) != len(names):
        raise GdsweepError(
            f"it has {counted(len(sheet.columns), 'column')} and no header. "
            f"The run needs {len(names)}, or {len(names) - 1} without the target."
        )
    return names
