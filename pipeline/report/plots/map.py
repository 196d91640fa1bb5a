"""The deciding measure over two settings."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, LogNorm, Normalize, to_rgba
from matplotlib.patches import Patch

from pipeline.report.measures import cost_text, never_free
from pipeline.report.palette import GREY, RED
from pipeline.report.plots import marks
from pipeline.report.ranking import Ranking
from pipeline.report.settings import numbers_of, setting_texts
from pipeline.report.style import Entries, log_ticks, plain
from pipeline.support.arrays import Array
from pipeline.support.metrics import higher_is_better
from pipeline.support.statuses import WRECKED
from pipeline.support.words import short

MAX_CELLS_A_SIDE = 40  # with more values, each setting is a dot
MANY_DOTS = 300  # from which they are drawn smaller
MAX_NUMBERED = 8  # columns or rows whose cells have room for a number
WRECKED_COLOUR = "#f6cfc8"
LUMINANCE = (0.3, 0.6, 0.1)  # how bright red, green and blue look
_GREYS = ListedColormap(colormaps["Greys"](np.linspace(0.55, 0.18, 64)))


def setting_map(ranking: Ranking, problem: str, axes: Axes) -> Entries:
    table = ranking.table.sort_values("broken", kind="stable")
    across, up = sorted(ranking.keys, key=lambda key: (key != "optimizer.lr", -table[key].nunique()))[:2]
    table = table.drop_duplicates([across, up])
    table = table.assign(best=table.index.isin(ranking.winners.index) & (len(ranking.winners) <= MAX_NUMBERED))
    draw = _draw_cells if _is_grid(table[across], table[up]) else _draw_dots
    entries = draw(axes, ranking, table, across, up, _colours(axes, table, ranking.measure))
    if table["broken"].any():
        entries.append((Patch(color=WRECKED_COLOUR), " or ".join(sorted(set(table["status"][table["broken"]])))))
    hidden = "the best of the other settings" if len(table) < len(ranking.table) else ""
    baseline = marks.baseline_remark(table, ranking.measure)
    marks.set_title(axes, f"{marks.measure_title(ranking.measure)} by setting", problem, hidden, baseline)
    axes.set(xlabel=plain(across), ylabel=plain(up))
    return entries


def _is_grid(across: "pd.Series[Any]", up: "pd.Series[Any]") -> bool:
    """A search draws each value once, and would leave most cells empty."""
    longest = max(across.nunique(), up.nunique())
    return longest <= (marks.MAX_NAMES if longest == len(across) else MAX_CELLS_A_SIDE)


def _draw_dots(axes: Axes, ranking: Ranking, table: pd.DataFrame, across: str, up: str, colours: Array) -> Entries:
    x, y = marks.along(axes, "x", table[across]), marks.along(axes, "y", table[up])
    markers = table["status"].map(marks.MARKERS).mask(table["status"].isin(WRECKED)).fillna("o").to_numpy()
    for marker in sorted(set(markers)):
        chosen, size = markers == marker, 36 if len(table) < MANY_DOTS else 12
        axes.scatter(x[chosen], y[chosen], size, colours[chosen], marker=marker, edgecolors=GREY, linewidths=0.4)
    marks.fit_scale(axes, "x", table[across])
    marks.fit_scale(axes, "y", table[up])
    entries = marks.status_entries(table["status"][~table["status"].isin(WRECKED)])
    if table["best"].any():
        entries.append(marks.mark_best(axes, x[table["best"]], y[table["best"]]))
    if len(ranking.keys) == 2 and x.equals(table["rate"]):
        limits = _limits(ranking, up, y)
        boundary = limits.to_numpy(), limits.index.to_numpy()
        entries += _draw_boundary(axes, *(boundary if marks.is_continuous(table[up]) else _row_by_row(*boundary)))
    return entries


def _draw_cells(axes: Axes, ranking: Ranking, table: pd.DataFrame, across: str, up: str, colours: Array) -> Entries:
    (x, column_names), (y, row_names) = marks.levels(table[across]), marks.levels(table[up])
    grid = np.zeros((len(row_names), len(column_names), 4))
    grid[y, x] = colours
    sides = [np.arange(len(names) + 1) - 0.5 for names in (column_names, row_names)]
    axes.pcolormesh(*sides, grid, edgecolors="white", linewidth=0.4)
    axes.set(xlim=sides[0][[0, -1]], ylim=sides[1][[0, -1]])
    marks.name_ticks(axes, "x", column_names)
    marks.name_ticks(axes, "y", row_names)
    axes.grid(False)
    numbered = max(grid.shape[:2]) <= MAX_NUMBERED
    if numbered:
        _write_numbers(axes, x, y, table[ranking.measure].mask(table["broken"]), colours)
    corner = 0.32 if numbered else 0  # marks make way for the numbers
    statuses = table["status"][~table["status"].isin(WRECKED)]
    at = x[statuses.index] + corner, y[statuses.index] + corner
    marks.mark_unconverged(axes, *at, statuses, "#444444", 5 if numbered else 3)
    entries = marks.status_entries(statuses)
    if table["best"].any():
        entries.append(marks.mark_best(axes, x[table["best"]] - corner, y[table["best"]] + corner))
    rates = numbers_of(table[across]).groupby(x).first().dropna()
    if across == "optimizer.lr" and len(rates):
        along_edges = numbered or bool(numbers_of(table[up]).isna().any())
        entries += _draw_boundary(axes, *_among_cells(_limits(ranking, up, y), rates, along_edges))
    return entries


def _colours(axes: Axes, table: pd.DataFrame, measure: str) -> Array:
    """A row's colour shows its measure. One that has no cost is grey, by its final gap."""
    colours = np.tile(to_rgba(WRECKED_COLOUR), (len(table), 1))
    sound = ~table["broken"]
    colours[sound] = _GREYS(0.5)
    valued = table[measure].where(sound).dropna()
    shades = colormaps["viridis" if higher_is_better(measure) else "viridis_r"]
    scales = [(measure, valued, shades)]
    if measure == "evals":
        scales = [(measure, never_free(valued), shades), ("gap", table["gap"].drop(valued.index).dropna(), _GREYS)]
    scales = [scale for scale in scales if len(scale[1])]
    for place, (name, values, shades) in enumerate(scales):
        painter = ScalarMappable(_norm(values, name), shades)
        colours[table.index.get_indexer(values.index)] = painter.to_rgba(values.to_numpy())
        height = 1 if len(scales) == 1 else 0.46
        bar = axes.inset_axes((1.03, (1 - height) * (1 - place), 0.04, height))
        axes.figure.colorbar(painter, bar, label=marks.measure_name(name))
        if values.nunique() == 1:
            bar.set_yticks([values.min()], [short(values.min())])
        elif isinstance(painter.norm, LogNorm):
            log_ticks(bar.yaxis, most=4 if len(scales) > 1 else 8)
    return colours


def _norm(values: "pd.Series[float]", measure: str) -> Normalize:
    low, high = values.min(), values.max()
    if higher_is_better(measure):
        return Normalize(max(low, 0) if high > 0 else low, high)  # R squared has no lower bound
    if low > 0 and high > 3 * low:
        return LogNorm(low, high)
    return Normalize(low, high if high > low else low + abs(low) / 2)


def _write_numbers(axes: Axes, x: Any, y: Any, values: "pd.Series[float]", colours: Array) -> None:
    for column, row, value, colour in zip(x, y, values, colours, strict=True):
        if np.isfinite(value):
            whole = values.name == "evals" or 100 <= value < 1e4
            texts = [cost_text(value) if whole else short(value, 3), short(value, 2), short(value, 1)]
            text = next((text for text in texts if len(text) * (x.max() + 1) <= marks.AXIS_CHARACTERS), texts[-1])
            ink = "white" if colour[:3] @ LUMINANCE < 0.5 else "black"
            axes.text(column, row, text, ha="center", va="center", fontsize="small", color=ink)


def _limits(ranking: Ranking, up: str, heights: "pd.Series[Any]") -> "pd.Series[float]":
    """By height, the rate above which theory says that runs diverge; NaN where a row's settings have no one limit."""
    texts = setting_texts(ranking.table[up])
    height_of = dict(zip(texts[heights.index], heights, strict=True))
    limits = ranking.table["stability_limit"].groupby(texts.map(height_of))
    return limits.min().where(np.isclose(limits.min(), limits.max(), atol=0))


def _among_cells(limits: "pd.Series[float]", rates: "pd.Series[float]", along_edges: bool) -> tuple[Array, Array]:
    """Each limit lies between the columns as it does between their rates, or else on the edge that parts them."""
    x, y = np.interp(np.log(limits), np.log(rates), rates.index, np.nan, np.nan), limits.index.to_numpy(float)
    return _row_by_row(np.floor(x) + 0.5, y) if along_edges else (x, y)


def _row_by_row(x: Array, y: Array) -> tuple[Array, Array]:
    return np.repeat(x, 2), np.column_stack([y - 0.5, y + 0.5]).ravel()


def _draw_boundary(axes: Axes, x: Array, y: Array) -> Entries:
    if np.isnan(x).all():
        return []
    return [(axes.plot(x, y, color=RED, linewidth=1.8, scalex=False, scaley=False)[0], "stability limit")]
