"""Rows that sum up the others, known by their labels or by their arithmetic."""

import re
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from pipeline.data.table.grid import Row

_SURE = (
    r"(grand |sub-?)?totals?|sum|summe|gesamt|mean|average|avg|mittelwert|median|minimum|maximum|variance"
    r"|std|st(d|andard)?\.? ?(dev(iation)?|err(or)?)"
)
_DOUBTFUL = r"min|max|s\.?[de]|sem|var|n|count|range|mode|\d\d%"  # also people, states and codes
_SUMMARY, _STATISTIC = (
    re.compile(rf"({words})\.?( ?\(.*\))?:?", re.IGNORECASE) for words in (_SURE, f"{_SURE}|{_DOUBTFUL}")
)
_WHOLE = re.compile(r"\b(totals?|sum|all|overall|gesamt)\b", re.IGNORECASE)


def labelled(rows: list[Row]) -> set[int]:
    """The positions of rows like Total. Max is one only after such a row, or with Min before it."""
    labels, found = [row.label for row in rows], set[int]()
    named = [bool(_STATISTIC.fullmatch(label)) and labels.count(label) == 1 for label in labels]
    for _, group in groupby(range(len(rows)), named.__getitem__):
        run = list(group)
        if sure := [i for i in run if named[i] and _SUMMARY.fullmatch(labels[i])]:
            # At the top, what follows a total is data; at the bottom, so is one doubtful row before it.
            found.update(sure if sure[0] == 0 else run[sure[0] == run[0] + 1 :])
    return found


def is_total(position: int, columns: list[NDArray[np.float64]], texts: list[str]) -> bool:
    """Whether a row is the rounded sum of most columns or, with a text like `All regions`, about that of one."""
    with np.errstate(all="ignore"):
        telling = [values for values in columns if values[position] and (np.abs(values) > 0).sum() > 5]
        pairs = [(values[position], np.nansum(values) - values[position]) for values in telling]
        if any(map(_WHOLE.search, texts)) and any(np.isclose(cell, rest, 0.01, 0) for cell, rest in pairs):
            return True
        sums = sum(np.isclose(cell, [np.round(rest, n) for n in range(7)], 1e-6, 0).any() for cell, rest in pairs)
    return bool(sums > max(1, len(columns) / 2))
