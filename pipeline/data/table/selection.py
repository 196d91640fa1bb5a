"""Choosing the target, the features and the complete rows of a sheet."""

import re
from collections.abc import Sequence
from pathlib import PurePath

import numpy as np
from numpy.typing import NDArray

from pipeline.data.dataset import Dataset
from pipeline.data.table.messages import clip, listed, naming
from pipeline.data.table.names import find
from pipeline.data.table.recipe import feature_names, matrix, numeric_recipe
from pipeline.data.table.sheet import Sheet
from pipeline.data.table.summaries import is_total
from pipeline.support.errors import GdsweepError
from pipeline.support.words import counted

_USED_BY_DEFAULT = ("number", "category")
_PASSED_OVER = ("index", "row numbers", "empty", "mostly empty", "beside the table")  # as the default target
_NEVER_USED = {
    "empty": "has no values",
    "date": "holds dates",
    "nested or binary": "holds nested or binary values",
}


def select(sheet: Sheet, target: str | None, features: Sequence[str] | None) -> Dataset:
    with naming(sheet.name):
        goal = _target(sheet, target)
        chosen, left_out = _features(sheet, goal, features)
        complete = np.ones(sheet.rows, bool)
        for position in (goal, *chosen):
            complete &= ~np.isnan(_values(sheet, position))
        incomplete = sheet.rows - int(complete.sum())
        totals = _totals(sheet, [goal, *chosen], complete)
        complete[totals] = False
        rows = np.flatnonzero(complete)
        if len(rows) < 2:
            gaps = sorted((goal, *chosen), key=lambda position: -np.isnan(_values(sheet, position)).sum())
            advice = f" Most are missing in {sheet.columns[gaps[0]].name!r}; see data.features."
            raise GdsweepError(
                f"it has {counted(len(rows), 'row')} with all the used cells, too few to fit."
                + advice * (len(rows) < sheet.rows)
            )

        names = sheet.names
        categories = {names[i]: _levels(sheet, i, rows)[0] for i in chosen if _is_labels(sheet, i)}
        constant = {name: "one category" for name, levels in categories.items() if len(levels) == 1}
        left_out |= constant
        chosen = [i for i in chosen if names[i] not in constant]
        if not chosen:
            why = f" Left out: {_reasons(left_out)}. Name columns in data.features." if left_out else ""
            hint = " If it has more columns than one, set data.separator." * (len(names) == 1)
            raise GdsweepError(f"it has no usable feature beside the target {names[goal]!r}.{why}{hint}")

        recipe = numeric_recipe([names[i] for i in chosen], names[goal]) | {
            "categories": {name: levels for name, levels in categories.items() if name not in constant},
            "left_out": left_out,
            "positions": None if sheet.has_header else names,
            "decimal": sheet.decimal,
        }
        x = matrix([sheet.columns[i] for i in chosen], recipe, rows)
        classes, y = _levels(sheet, goal, rows) if _is_labels(sheet, goal) else ([], _values(sheet, goal)[rows])
        expanded = feature_names(recipe)
        stem = PurePath(re.sub(r"(?i)\.(gz|bz2|xz|zst|zip)$", "", sheet.name)).stem
        skipped = [
            f"{counted(incomplete, 'row')} with missing cells" if incomplete else "",
            *(f"a {'last' if position else 'first'} row of totals" for position in totals),
            _reasons(left_out),
            *sheet.notes,
        ]
        summary = _summary(sheet, len(rows), names[goal], len(classes), expanded, skipped)
        source = (rows, sheet.rows) if len(rows) < sheet.rows else (None, 0)
        return Dataset(stem, x, y, tuple(expanded), names[goal], tuple(classes), summary, recipe, *source)


def _target(sheet: Sheet, name: str | None) -> int:
    if name is not None:
        return _named(sheet, [name], "data.target")[0]
    kinds = _kinds(sheet, max(column.filled for column in sheet.columns))
    last = max((i for i, kind in enumerate(kinds) if kind not in _PASSED_OVER), default=0)
    final = max((i for i, kind in enumerate(kinds) if i > last and kind == "mostly empty"), default=None)
    if final is not None and sheet.kinds[final] == "number":
        raise GdsweepError(
            f"the last column, {sheet.columns[final].name!r}, is mostly empty, so it may or may not be the target. "
            f"Set data.target to one of: {listed(sheet.names, 60)}."
        )
    if sheet.kinds[last] not in _USED_BY_DEFAULT:
        raise GdsweepError(
            f"the last column, {sheet.columns[last].name!r}, is no target ({sheet.kinds[last]}). "
            f"Set data.target to one of: {listed(sheet.names, 60)}."
            + " If these are not its columns, set data.separator."
            * (len(sheet.columns) == 1)
        )
    return last


def _features(sheet: Sheet, goal: int, names: Sequence[str] | None) -> tuple[list[int], dict[str, str]]:
    """The positions of the features, and why each other column is left out."""
    others = [i for i in range(len(sheet.columns)) if i != goal]
    if names is None:
        kinds = _kinds(sheet, sheet.columns[goal].filled)
        unused = {sheet.columns[i].name: kinds[i] for i in others if kinds[i] not in _USED_BY_DEFAULT}
        return [i for i in others if kinds[i] in _USED_BY_DEFAULT], unused
    chosen = dict.fromkeys(_named(sheet, names, "data.features"))
    if goal in chosen:
        raise GdsweepError(
            f"{sheet.columns[goal].name!r} is the target and is in data.features too. Take it out, or set data.target."
        )
    return list(chosen), {sheet.columns[i].name: "not in data.features" for i in others if i not in chosen}


def _kinds(sheet: Sheet, rows: int) -> list[str]:
    """Remarks and side calculations would cost most of these rows, as only complete ones are fitted."""
    return [
        "beside the table" if i in sheet.aside else "mostly empty" if 0 < 2 * column.filled < rows else kind
        for i, (column, kind) in enumerate(zip(sheet.columns, sheet.kinds, strict=True))
    ]


def _named(sheet: Sheet, names: Sequence[str], key: str) -> list[int]:
    positions = find(names, sheet.names, key)
    for i in positions:
        if problem := _NEVER_USED.get(sheet.kinds[i]):
            raise GdsweepError(f"column {sheet.columns[i].name!r} {problem}, so it cannot be in {key}.")
    return positions


def _is_labels(sheet: Sheet, position: int) -> bool:
    kind = sheet.kinds[position]
    return kind in ("category", "free text") or (kind == "index" and not sheet.columns[position].is_parsed)


def _values(sheet: Sheet, position: int) -> NDArray[np.float64]:
    column = sheet.columns[position]
    return column.labels[1] if _is_labels(sheet, position) else column.numbers


def _levels(sheet: Sheet, position: int, rows: NDArray[np.intp]) -> tuple[list[str], NDArray[np.float64]]:
    """The labels that occur in these rows, and each row's position in them."""
    labels, codes = sheet.columns[position].labels
    present, positions = np.unique(codes[rows], return_inverse=True)
    return [labels[int(code)] for code in present], positions.astype(np.float64)


def _totals(sheet: Sheet, used: list[int], complete: NDArray[np.bool_]) -> list[int]:
    """Which of the first and the last row add up the others."""
    numbers = [_values(sheet, i) for i in used if not _is_labels(sheet, i)]
    texts = [column.cells for column in sheet.columns if not column.is_parsed]
    return [i for i in (0, -1) if complete[i] and is_total(i, numbers, [cells[i] for cells in texts])]


def _reasons(left_out: dict[str, str]) -> str:
    reasons = dict.fromkeys(left_out.values())
    return "; ".join(f"{listed([n for n in left_out if left_out[n] == why], 4)} ({why})" for why in reasons)


def _summary(sheet: Sheet, rows: int, target: str, classes: int, features: list[str], skipped: list[str]) -> str:
    read = (
        f"{sheet.name}: {counted(rows, 'row')}{'' if sheet.has_header else ', no header'}; "
        f"target {clip(target)}{f' ({classes} classes)' if classes else ''}; "
        f"{counted(len(features), 'feature')}: {listed(features, 6)}."
    )
    return f"{read}\nLeft out: {'; '.join(filter(None, skipped))}." if any(skipped) else read
