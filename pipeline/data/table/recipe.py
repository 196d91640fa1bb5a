"""How columns become features. A recipe is JSON, so that a run can apply it to new rows."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.data.dataset import check_size
from pipeline.data.table.column import Column
from pipeline.data.table.sheet import Sheet
from pipeline.data.table.wording import distinct, find, listed, naming
from pipeline.support.errors import GdsweepError
from pipeline.support.words import counted

Recipe = dict[str, Any]
_BLOCK_CELLS = 1 << 17


def numeric_recipe(features: Sequence[str], target: str) -> Recipe:
    return {
        "target": target,
        "columns": list(features),
        "categories": {},  # by column; the first is the baseline
        "one_hot_once": True,  # in each product of a polynomial
        "left_out": {},  # column: why
        "positions": None,  # all the columns, where the features came without names
        "decimal": None,
        "spellings": {},  # by column, where pandas knows it by another name, such as " age" or the number 0
    }


def feature_names(recipe: Recipe) -> list[str]:
    names = []
    for name in recipe["columns"]:
        levels = recipe["categories"].get(name)
        names += [name] if levels is None else [f"{name}={level}" for level in levels[1:]]
    return distinct(names)


def encode(sheet: Sheet, recipe: Recipe) -> NDArray[np.float64]:
    """The recipe's features for every row of the sheet, with NaN for a missing number or an unseen category."""
    with naming(sheet.name):
        return matrix([values for _, _, values in _sources(sheet, recipe)], recipe, np.arange(sheet.rows))


def gaps(sheet: Sheet, recipe: Recipe) -> list[str]:
    """Why `encode` gives NaN, a phrase for each column at fault."""
    phrases = []
    for name, column, values in _sources(sheet, recipe):
        if len(rows := np.flatnonzero(np.isnan(values))):
            why = f"without {name}"
            if name in recipe["categories"]:
                why = f"whose {name} the run never saw ({listed(column.levels(rows), 3)})"
            phrases.append(f"{counted(len(rows), 'row')} {why}")
    return phrases


def matrix(sources: list[NDArray[np.float64]], recipe: Recipe, rows: NDArray[np.intp]) -> NDArray[np.float64]:
    """`sources` holds each column's numbers, or its positions among the recipe's categories."""
    levels = [recipe["categories"].get(name) for name in recipe["columns"]]
    width = sum(1 if known is None else len(known) - 1 for known in levels)
    check_size(len(rows), width, "it")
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


def named_columns(sheet: Sheet, recipe: Recipe) -> dict[str, Column]:
    return dict(zip(_names(sheet, recipe), sheet.columns.values(), strict=True))


def numbers_in(column: Column, sheet: Sheet, recipe: Recipe) -> NDArray[np.float64]:
    """The column's numbers. Where the training file had decimal commas, 1.234 is no number to guess at."""
    marks = sheet.grid.marks
    if recipe["decimal"] == "," and (column.is_text or marks.separator) and not (marks.shown or marks.given):
        column.refuse_ambiguous()
    return column.numbers()


def _sources(sheet: Sheet, recipe: Recipe) -> Iterator[tuple[str, Column, NDArray[np.float64]]]:
    columns = named_columns(sheet, recipe)
    found = find(recipe["columns"], list(columns), "the run's features")
    if len(set(found)) < len(found):
        raise GdsweepError(f"it needs a column for each of {listed(recipe['columns'])}.")
    for name, column in zip(recipe["columns"], map(columns.__getitem__, found), strict=True):
        levels = recipe["categories"].get(name)
        yield name, column, numbers_in(column, sheet, recipe) if levels is None else column.codes(levels)


def _names(sheet: Sheet, recipe: Recipe) -> list[str]:
    """Without a header, the columns must stand as in the training file, with or without the target."""
    if sheet.grid.header:
        return sheet.names
    if (names := recipe["positions"]) is None:
        raise GdsweepError(f"it needs a header that names the columns {listed(recipe['columns'])}.")
    if len(sheet.columns) not in (len(names), len(names) - 1):
        raise GdsweepError(
            f"it has {counted(len(sheet.columns), 'column')} and no header. "
            f"The run needs {len(names)}, or {len(names) - 1} without the target."
        )
    return [name for name in names if len(sheet.columns) == len(names) or name != recipe["target"]]
