"""Choosing the target, the features and the complete rows of a sheet, and saying what was chosen."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from pipeline.data.dataset import Dataset
from pipeline.data.table.column import Column
from pipeline.data.table.numerals import is_number, is_word
from pipeline.data.table.recipe import feature_names, matrix, numeric_recipe
from pipeline.data.table.sheet import Sheet
from pipeline.data.table.summaries import ask_about_totals, remarks_on_summaries
from pipeline.data.table.wording import clip, find, folded, listed, naming, quotes_in, stem_of
from pipeline.support.errors import GdsweepError
from pipeline.support.words import counted

USED_BY_DEFAULT = ("number", "category")
_NO_DEFAULT_TARGET = ("index", "row numbers", "empty", "beside the table", "one category")
_NEVER_USED = {"empty": "has no values", "date": "holds dates", "nested or binary": "holds nested or binary values"}


def select(sheet: Sheet, target: str | None, features: Sequence[str] | None) -> Dataset:
    columns = sheet.columns
    with naming(sheet.name):
        (goal,) = _named(sheet, [_default_target(sheet) if target is None else target], "data.target")
        if features is None:
            reasons = _default_roles(sheet, goal)
            chosen = [name for name, kind in reasons.items() if kind in USED_BY_DEFAULT and name != goal]
        else:
            reasons, chosen = dict.fromkeys(columns, "not in data.features"), _named(sheet, features, "data.features")
        if goal in chosen:
            raise GdsweepError(f"{goal!r} is the target and is in data.features too. Take it out, or set data.target.")
        numbers = {name: columns[name].numbers() for name in (*chosen, goal) if not _is_labels(sheet, name)}
        ask_about_totals(sheet, [] if sheet.grid.from_python else list(numbers.values()))
        rows, lost = _complete_rows({goal: columns[goal].missing} | {n: np.isnan(v) for n, v in numbers.items()})
        levels = {name: columns[name].levels(rows) for name in (*chosen, goal) if name not in numbers}
        sources = numbers | {name: columns[name].codes(levels[name]) for name in levels}
        classes = levels.pop(goal, [])

        left_out = {name: why for name, why in reasons.items() if name not in sources}
        left_out |= {name: "one category" for name in levels if len(levels[name]) == 1}
        if not (chosen := [name for name in chosen if name not in left_out]):
            why = f" Left out: {'; '.join(_reasons(left_out))}." if left_out else ""
            hint = " Name columns in data.features." if set(left_out.values()) - {*_NEVER_USED, "one category"} else ""
            hint += " If it has more columns than one, set data.separator." if len(columns) == 1 else ""
            raise GdsweepError(f"it has no usable feature beside the target {goal!r}.{why}{hint}")
        typed = {str(label).strip(): label for label in reversed(sheet.grid.as_typed)}  # of repeats, the first
        recipe = numeric_recipe(chosen, goal) | {
            "categories": {name: levels[name] for name in chosen if name in levels},
            "left_out": left_out,
            "positions": None if any(columns[name].heading for name in chosen) else sheet.names,
            "decimal": sheet.grid.marks.common,
            "spellings": {name: typed[name] for name in chosen if typed.get(name, name) != name},
        }
        x, names = matrix([sources[name] for name in chosen], recipe, rows), tuple(feature_names(recipe))
    skipped = "; ".join([*lost, *_reasons(left_out), *sheet.grid.left_out])
    remarks, labelled = remarks_on_summaries(sheet), [columns[n] for n in (*chosen, goal) if n not in numbers]
    summary = [
        f"{sheet.name}: {counted(len(rows), 'row')}{'' if sheet.grid.header else ', no header'}; "
        f"target {clip(goal)}{f' ({len(classes)} classes)' if classes else ''}; "
        f"{counted(len(names), 'feature')}: {listed(names, 6)}.",
        *([f"Left out: {skipped}."] if skipped else []),
        *remarks,
        *(line for column in labelled if not column.declared for line in _remarks_on_labels(column)),
    ]
    stem = stem_of(sheet.name)
    kept, count = (rows, sheet.rows) if lost else (None, 0)
    quotes = quotes_in(sheet.grid.left_out, remarks)
    y, text = sources[goal][rows], "\n".join(summary)
    return Dataset(stem, x, y, names, goal, tuple(classes), text, recipe, kept, count, quotes=tuple(quotes))


def _default_target(sheet: Sheet) -> str:
    """The last column, but for those that trail a table in a file: empty ones, sparse remarks, side calculations."""
    fullest = max(column.filled for column in sheet.columns.values())
    for name, kind in reversed(sheet.kinds.items()):
        sparse = 2 * sheet.columns[name].filled < fullest
        if sheet.grid.from_python or (kind in USED_BY_DEFAULT and not sparse):
            return name
        if kind not in _NO_DEFAULT_TARGET and (kind == "number" or not sparse):
            doubt = "is mostly empty, so it may or may not be the target" if sparse else f"is no target ({kind})"
            hint = " If these are not its columns, set data.separator." if len(sheet.columns) == 1 else ""
            choices = listed([other for other in sheet.names if sheet.kinds[other] not in _NEVER_USED])
            raise GdsweepError(f"the last column, {name!r}, {doubt}. Set data.target to one of: {choices}.{hint}")
    return sheet.names[0]


def _default_roles(sheet: Sheet, goal: str) -> dict[str, str]:
    """Each column's kind, unless it is numbers in a file whose gaps would cost most of the target's rows."""
    kinds, columns = sheet.kinds, sheet.columns
    if not sheet.grid.from_python:
        sparse = (name for name in kinds if kinds[name] == "number" and 2 * columns[name].filled < columns[goal].filled)
        return kinds | dict.fromkeys(sparse, "mostly empty")
    for name in (name for name in kinds if kinds[name] == "free text" and name != goal):
        if 2 * np.isfinite(columns[name].values).sum() > columns[name].filled:
            raise GdsweepError(f"{name!r} holds numbers as strings. Use pd.to_numeric, or make it a Categorical.")
    return kinds


def _named(sheet: Sheet, wanted: Sequence[str], key: str) -> list[str]:
    names = list(dict.fromkeys(find(wanted, sheet.names, key)))
    for name in names:
        if problem := _NEVER_USED.get(sheet.kinds[name]):
            raise GdsweepError(f"column {name!r} {problem}, so it cannot be in {key}.")
    return names


def _is_labels(sheet: Sheet, name: str) -> bool:
    if sheet.kinds[name] in ("index", "beside the table"):
        return any(map(is_word, sheet.columns[name].tally))
    return sheet.kinds[name] in ("category", "one category", "free text")


def _complete_rows(missing: dict[str, NDArray[np.bool_]]) -> tuple[NDArray[np.intp], list[str]]:
    """The rows that lack no used cell. If there are others, a phrase that names the columns which cost them."""
    incomplete = np.logical_or.reduce(list(missing.values()))
    costs = +Counter({name: int(gaps.sum()) for name, gaps in missing.items()})
    culprits = listed([f"{clip(name, 25)} ({count:,})" for name, count in costs.most_common()], 6)
    if len(rows := np.flatnonzero(~incomplete)) < 2:
        advice = f" Cells are missing in {culprits}; see data.features." if costs else ""
        raise GdsweepError(f"it has {counted(len(rows), 'row')} with all the used cells, too few to fit.{advice}")
    return rows, [f"{counted(incomplete.sum(), 'row')} with missing cells in {culprits}"] if costs else []


def _reasons(left_out: dict[str, str]) -> list[str]:
    reasons = dict.fromkeys(left_out.values())
    return [f"{listed([name for name in left_out if left_out[name] == why], 4)} ({why})" for why in reasons]


def _remarks_on_labels(column: Column) -> Iterator[str]:
    """Each merge of spellings, each near miss, and numbers that were taken for categories."""
    name, labels = clip(column.name), column.label_of
    spellings = Counter(labels.values())
    if merged := [cell for cell, label in labels.items() if spellings[label] > 1 and cell != label]:
        yield f"In {name}, read {', '.join(f'{cell} as {labels[cell]}' for cell in merged)}."
    looks = {label: folded(label).strip(".\"'") for label in spellings}
    alike = Counter(looks.values())
    if near := [label for label in spellings if alike[looks[label]] > 1]:
        yield f"In {name}, these are different categories: {listed(sorted(near), 6)}."
    if any(map(is_number, labels)) and (words := list(filter(is_word, labels))):
        yield f"In {name}, the numbers are categories too, since it holds {listed(words, 3)}."
