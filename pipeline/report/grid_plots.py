"""The plots whose axes are settings."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.patches import Patch

from pipeline.jobs.keys import is_of_problem
from pipeline.report.ranking import STATUSES, Ranking
from pipeline.report.settings import differing, label, setting_text
from pipeline.report.style import BLUE, COLOURS, STATUS_COLOURS, Array, legend, logarithmic, plain

MAX_CELLS_A_SIDE = 30


def status_map(ranking: Ranking, axes: Axes) -> None:
    runs = ranking.runs.reset_index(drop=True)

    def telling(key: str) -> tuple[int, int]:
        """How many runs' status follows from this setting alone, and how many values it has."""
        return int(pd.crosstab(_levels(runs[key])[0], runs["status"]).max(axis=1).sum()), runs[key].nunique(
            dropna=False
        )

    up, across = sorted(sorted(ranking.keys, key=telling)[-2:], key=lambda key: runs[key].nunique(dropna=False))
    if runs[across].nunique() > MAX_CELLS_A_SIDE and pd.api.types.is_numeric_dtype(runs[across]):
        _status_dots(runs, across, up, axes)
    else:
        _status_cells(runs, across, up, axes)
    numbers = ", with gradient evaluations" * any("/" not in text.get_text() for text in axes.texts)
    axes.set(title=f"Status{numbers}", xlabel=plain(across), ylabel=plain(up))
    present = [status for status in STATUSES if (runs["status"] == status).any()]
    legend(axes, [(Patch(color=STATUS_COLOURS[status], alpha=0.85), status) for status in present], outside=True)


def _status_cells(runs: pd.DataFrame, across: str, up: str, axes: Axes) -> None:
    (columns, column_names), (rows, row_names) = _levels(runs[across]), _levels(runs[up])
    colours = np.zeros((len(row_names), len(column_names), 4))
    for _, cell in runs.groupby([rows, columns]):
        row, column, statuses = rows[cell.index[0]], columns[cell.index[0]], list(cell["status"])
        status = max(reversed(STATUSES), key=statuses.count)  # the worse one, in a tie
        mixed, evals = len(set(statuses)) > 1, cell["evals"].median()
        colours[row, column] = to_rgba(STATUS_COLOURS[status], 0.5 if mixed else 0.85)
        costed = status == "converged" and cell["setting"].nunique() == 1 and np.isfinite(evals)
        if max(colours.shape[:2]) <= 12 and (mixed or costed):
            text, ink = (f"{statuses.count(status)}/{len(cell)}", "black") if mixed else (f"{evals:.0f}", "white")
            axes.text(column, row, text, ha="center", va="center", fontsize=11, color=ink)
    edges = [np.arange(len(names) + 1) - 0.5 for names in (column_names, row_names)]
    axes.pcolormesh(*edges, colours, edgecolors="white", linewidth=1.5 if len(column_names) <= 30 else 0)
    _name_ticks(axes.set_xticks, column_names, rotation=40 if sum(map(len, column_names)) > 55 else 0)
    _name_ticks(axes.set_yticks, row_names)
    axes.grid(False)


def _status_dots(runs: pd.DataFrame, across: str, up: str, axes: Axes) -> None:
    x, y = _along(axes, "x", runs[across]), _along(axes, "y", runs[up])
    axes.scatter(x, y, 40 if len(runs) < 300 else 12, list(runs["status"].map(STATUS_COLOURS)), linewidths=0)
    _scale_to(axes, "x", runs[across])
    _scale_to(axes, "y", runs[up])


def scores(ranking: Ranking, axes: Axes) -> None:
    best = ranking.table[ranking.table["rank"] == 1].dropna(subset=[ranking.score])
    keys = differing(best, [key for key in ranking.keys if is_of_problem(key)]) or ranking.keys[:1]
    across = max(keys, key=lambda key: best[key].nunique())
    others = [key for key in keys if key != across]
    best = best.assign(place=_along(axes, "x", best[across])).sort_values("place")
    groups = [group for _, group in best.groupby(others, dropna=False, sort=False)] if others else [best]
    entries = []
    for place, group in enumerate(groups[: len(COLOURS)]):
        joined = "o-" if pd.api.types.is_numeric_dtype(best[across]) else "o"
        (line,) = axes.plot(group["place"], group[ranking.score], joined, color=COLOURS[place] if others else BLUE)
        entries.append((line, label(group.iloc[0].to_dict(), others)))
    _scale_to(axes, "x", best[across])
    if axes.get_ylim()[0] < -1 < best[ranking.score].max():  # R squared has no lower bound
        axes.set_ylim(-1, 1.05)
    if others:
        legend(axes, entries, outside=True)
    axes.set(title="Held-out score", xlabel=plain(across), ylabel=ranking.score)


def _levels(values: "pd.Series[Any]") -> tuple[Array, list[str]]:
    """Each value's place among the distinct ones, numbers first and in order, and their names."""
    texts = values.map(lambda value: setting_text(str(values.name), value))
    order = {
        text: (0, value) if pd.notna(value) and not isinstance(value, str) else (1, 0)
        for text, value in zip(texts, values, strict=True)
    }
    names = sorted(order, key=lambda text: (order[text], text))
    return texts.map({text: place for place, text in enumerate(names)}).to_numpy(), [name or "none" for name in names]


def _along(axes: Axes, which: str, values: "pd.Series[Any]") -> Array:
    # A few values that start at 0, as l2's do, have no place on a log axis and pile up on a linear one.
    if _is_numeric(values) and (values.min() > 0 or values.nunique() > 12):
        return values.to_numpy()
    places, names = _levels(values)
    _name_ticks(axes.set_xticks if which == "x" else axes.set_yticks, names)
    return places


def _is_numeric(values: "pd.Series[Any]") -> bool:
    return bool(pd.api.types.is_numeric_dtype(values) and values.notna().all())


def _scale_to(axes: Axes, which: str, values: "pd.Series[Any]") -> None:
    if _is_numeric(values) and 0 < values.min() <= values.median() < values.max() / 5:
        axes.set(**{f"{which}scale": "log"})
        logarithmic(axes, which)


def _name_ticks(set_ticks: Callable[..., Any], names: Sequence[str], **style: Any) -> None:
    places = range(0, len(names), -(-len(names) // 20))
    set_ticks(places, [plain(names[place], 22) for place in places], **style)
