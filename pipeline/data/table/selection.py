"""Choosing the target, the features and the complete rows of a sheet, and saying what was chosen."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import PurePath

import numpy as np
from numpy.typing import NDArray

from pipeline.data.dataset import Dataset
from pipeline.data.table.column import Column
from pipeline.data.table.kinds import is_free_text
from pipeline.data.table.numerals import is_number, is_word
from pipeline.data.table.recipe import feature_names, matrix, numeric_recipe
from pipeline.data.table.sheet import Sheet
from pipeline.data.table.summaries import ask_about_totals
from pipeline.data.table.wording import clip, find, folded, listed, naming
from pipeline.support.errors import GdsweepError
from pipeline.support.words import counted

_USED_BY_DEFAULT = ("number", "category", "text")
_NO_DEFAULT_TARGET = ("index", "row numbers", "empty", "beside the table")
_NEVER_USED = {"empty": "has no values", "date": "holds dates", "nested or binary": "holds nested or binary values"}


def select(sheet: Sheet, target: str | None, features: Sequence[str] | None) -> Dataset:
    with naming(sheet.name):
        columns, kinds = (
            dict(zip(sheet.names, sheet.columns, strict=True)),
            dict(zip(sheet.names, sheet.kinds, strict=True)),
        )
        goal = _named(sheet, [_default_target(sheet) if target is None else target], "data.target")[0]
        chosen = _default_features(sheet, goal) if features is None else _named(sheet, features, "data.features")
        if goal in chosen:
            raise GdsweepError(f"{goal!r} is the target and is in data.features too. Take it out, or set data.target.")
        numbers = {
            name: columns[name].numbers for name in (*chosen, goal) if not _is_labels(columns[name], kinds[name])
        }
        if not sheet.from_python:
            ask_about_totals(sheet, list(numbers.values()))
        missing = {name: np.isnan(values) for name, values in numbers.items()}
        if goal not in numbers:
            texts, positions = columns[goal].spellings
            missing[goal] = np.array([columns[goal].is_missing(text) for text in texts])[positions]
        rows, lost = _complete_rows(sheet, missing)

        levels = {name: columns[name].levels(rows)[0] for name in chosen if name not in numbers}
        unused = (name for name in columns if name != goal and name not in chosen)
        left_out = {name: kinds[name] if features is None else "not in data.features" for name in unused}
        left_out |= {name: "one category" for name in levels if len(levels[name]) == 1}
        if not (chosen := [name for name in chosen if name not in left_out]):
            why = f" Left out: {_reasons(left_out)}. Name columns in data.features." if left_out else ""
            hint = " If it has more columns than one, set data.separator." if len(columns) == 1 else ""
            raise GdsweepError(f"it has no usable feature beside the target {goal!r}.{why}{hint}")
        recipe = numeric_recipe(chosen, goal) | {
            "categories": {name: levels[name] for name in chosen if name in levels},
            "left_out": left_out,
            "positions": None if sheet.has_header else sheet.names,
            "decimal": columns[goal].marks.common,
        }
        x = matrix(
            [columns[name].codes(levels[name]) if name in levels else numbers[name] for name in chosen], recipe, rows
        )
    classes, y = ([], numbers[goal][rows]) if goal in numbers else columns[goal].levels(rows)
    expanded = feature_names(recipe)
    skipped = "; ".join(filter(None, [lost, _reasons(left_out), *sheet.left_out]))
    summary = [
        f"{sheet.name}: {counted(len(rows), 'row')}{'' if sheet.has_header else ', no header'}; "
        f"target {clip(goal)}{f' ({len(classes)} classes)' if classes else ''}; "
        f"{counted(len(expanded), 'feature')}: {listed(expanded, 6)}.",
        *([f"Left out: {skipped}."] if skipped else []),
        *sheet.remarks,
        *(line for name in (*chosen, goal) if name not in numbers for line in _remarks_on_labels(columns[name])),
    ]
    stem = PurePath(re.sub(r"(?i)\.(gz|bz2|xz|zst|zip)$", "", sheet.name)).stem
    source = (rows, sheet.rows) if len(rows) < sheet.rows else (None, 0)
    return Dataset(stem, x, y, tuple(expanded), goal, tuple(classes), "\n".join(summary), recipe, *source)


def _default_target(sheet: Sheet) -> str:
    """The last column, but for those that trail a table in a file: empty ones, sparse remarks, side calculations."""
    fullest = max(column.filled for column in sheet.columns)
    for column, kind in zip(sheet.columns[::-1], sheet.kinds[::-1], strict=True):
        sparse = 2 * column.filled < fullest
        if sheet.from_python or (kind in _USED_BY_DEFAULT and not sparse):
            return column.name
        if kind not in _NO_DEFAULT_TARGET and (kind == "number" or not sparse):
            doubt = "is mostly empty, so it may or may not be the target" if sparse else f"is no target ({kind})"
            hint = " If these are not its columns, set data.separator." if len(sheet.columns) == 1 else ""
            choices = f"Set data.target to one of: {listed(sheet.names)}."
            raise GdsweepError(f"the last column, {column.name!r}, {doubt}. {choices}{hint}")
    return sheet.names[0]


def _default_features(sheet: Sheet, goal: str) -> list[str]:
    """Asks about a column that would cost most of the rows, or give nearly each row a feature of its own."""
    pairs = [(c, kind) for c, kind in zip(sheet.columns, sheet.kinds, strict=True) if c.name != goal and c.filled]
    names, rows = (
        [c.name for c, kind in pairs if kind in _USED_BY_DEFAULT],
        sheet.columns[sheet.names.index(goal)].filled,
    )
    if sheet.from_python:
        doubtful = [
            c.name for c, kind in pairs if kind == "text" and is_free_text(len(c.tally), sheet.rows, sheet.rows)
        ]
        problem = "the texts are mostly different. Drop such a column, or make it a Categorical"
    else:
        doubtful = [c.name for c, kind in pairs if kind == "number" and 2 * c.filled < rows]
        others = ",".join(name if name.isidentifier() else f'"{name}"' for name in names if name not in doubtful)
        key = f"'data.features=[{others}]'" if others and len(names) < 60 else "data.features"
        problem = f"most numbers are missing, which would cost their rows. Name the features, with or without: {key}"
    if doubtful:
        raise GdsweepError(f"in {listed(doubtful)}, {problem}.")
    return names


def _named(sheet: Sheet, names: Sequence[str], key: str) -> list[str]:
    positions = dict.fromkeys(find(names, sheet.names, key))
    for i in positions:
        if problem := _NEVER_USED.get(sheet.kinds[i]):
            raise GdsweepError(f"column {sheet.columns[i].name!r} {problem}, so it cannot be in {key}.")
    return [sheet.columns[i].name for i in positions]


def _is_labels(column: Column, kind: str) -> bool:
    if kind == "beside the table":
        return any(map(is_word, column.tally))
    return kind in ("category", "text", "free text") or (kind == "index" and column.texts is not None)


def _complete_rows(sheet: Sheet, missing: dict[str, NDArray[np.bool_]]) -> tuple[NDArray[np.intp], str]:
    """The rows that lack no used cell, and a phrase that names the columns which cost the others."""
    rows = np.flatnonzero(~np.logical_or.reduce(list(missing.values())))
    costs = sorted(((int(gaps.sum()), name) for name, gaps in missing.items() if gaps.any()), key=lambda cost: -cost[0])
    culprits = listed([f"{clip(name, 25)} ({count:,})" for count, name in costs], 6)
    if len(rows) < 2:
        advice = f" Cells are missing in {culprits}; see data.features." if costs else ""
        raise GdsweepError(f"it has {counted(len(rows), 'row')} with all the used cells, too few to fit.{advice}")
    return rows, f"{counted(sheet.rows - len(rows), 'row')} with missing cells in {culprits}" if costs else ""


def _reasons(left_out: dict[str, str]) -> str:
    reasons = dict.fromkeys(left_out.values())
    return "; ".join(f"{listed([n for n in left_out if left_out[n] == why], 4)} ({why})" for why in reasons)


def _remarks_on_labels(column: Column) -> Iterator[str]:
    """Each merge of spellings, each near miss, and numbers that were taken for categories."""
    if column.declared:
        return
    name, alike = clip(column.name), defaultdict(list)
    spellings = Counter(column.label_of.values())
    if merges := [
        f"{cell} as {label}" for cell, label in column.label_of.items() if spellings[label] > 1 and cell != label
    ]:
        yield f"In {name}, read {', '.join(merges)}."
    for label in dict.fromkeys(column.label_of.values()):
        alike[folded(label).strip(".\0\"'")].append(repr(label))
    if near := [" and ".join(labels) for labels in alike.values() if len(labels) > 1]:
        yield f"In {name}, these are different categories: {listed(near, 6)}."
    if any(map(is_number, column.tally)) and (words := list(filter(is_word, column.tally))):
        yield f"In {name}, the numbers are categories too, since it holds {listed(words, 3)}."
