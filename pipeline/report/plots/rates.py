"""The deciding measure against the learning rate."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from pipeline.report.colours import setting_colours
from pipeline.report.measures import never_free
from pipeline.report.plots import marks
from pipeline.report.ranking import Ranking
from pipeline.report.settings import in_order, is_per_curvature, labels
from pipeline.report.style import Entries, logarithmic
from pipeline.support.metrics import higher_is_better

STRIP = 0.18  # the share of the height, at the top, for the settings that have no value
RIM = 0.025  # of that, what is left free above and below, so that no marker is cut
_THEORY = (("stability_limit", "stability limit", "--"), ("best_lr", "best rate in theory", ":"))


def rates(ranking: Ranking, problem: str, axes: Axes) -> Entries:
    measure = ranking.measure if ranking.problems == 1 else ranking.speed
    table = ranking.table[ranking.table["rate"].notna()].sort_values("broken", kind="stable")
    table = table.assign(value=never_free(table[measure]) if measure == "evals" else table[measure])
    others = [key for key in ranking.keys if key != "optimizer.lr"]
    if crowded := labels(table, others).nunique() > marks.MAX_LINES:
        others = [key for key in others if key == "optimizer"]
    table = table.assign(line=labels(table, others))
    hidden = crowded and bool(table.duplicated(["line", "rate"]).any())
    table = table.drop_duplicates(["line", "rate"])
    is_grid = bool(table["rate"].duplicated().any())
    colours = setting_colours(in_order(table.drop_duplicates("line"), others).set_index("line"), others)
    entries: Entries = []
    for place, (name, colour) in enumerate(colours.items()):
        points = table[table["line"] == name].sort_values("rate")
        joined = hidden or is_grid or not crowded  # a line through a random search's rates would mean nothing
        lane = 1 - RIM - (STRIP - 2 * RIM) * (place + 0.5) / len(colours)
        entries.append((_draw_line(axes, points, colour, joined, lane), str(name) or points["optimizer"].iloc[0]))
    entries += marks.status_entries(table["status"])
    if not crowded:
        entries += _draw_theory(axes, table, colours)
    if len(best := table[table.index.isin(ranking.winners.index)].dropna(subset="value")):
        entries.append(marks.mark_best(axes, best["rate"], best["value"]))
    axes.set_xscale("log")
    logarithmic(axes, "x")
    _scale_values(axes, table["value"], higher_is_better(measure))
    title, baseline = marks.measure_title(measure), marks.baseline_remark(table, measure)
    marks.set_title(
        axes, f"{title} against learning rate", problem, "the best at each rate" if hidden else "", baseline
    )
    unit = ", in units of 1/L" if is_per_curvature(table) else ""
    quantity = ranking.cost_unit() if measure == "evals" else marks.measure_name(measure)
    axes.set(xlabel=f"learning rate{unit}", ylabel=quantity)
    return entries


def _draw_line(axes: Axes, points: pd.DataFrame, colour: str, joined: bool, lane: float) -> object:
    size, dots = 6 if len(points) < 40 else 3.5, list(points["status"] == "converged")
    style: Any = {"color": colour, "linewidth": 1.5, "markersize": size - 1}
    (line,) = axes.plot(points["rate"], points["value"], "o-" if joined else "o", markevery=dots, **style)
    valued, rest = points[points["value"].notna()], points[points["value"].isna()]
    if valued["value"].equals(never_free(valued["evals"])) and valued["runs"].max() > 1:
        axes.vlines(valued["rate"], never_free(valued["evals_low"]), valued["evals_high"], colour, linewidth=1.2)
    marks.mark_unconverged(axes, valued["rate"], valued["value"], valued["status"], colour, size)
    strip = axes.get_xaxis_transform()
    marks.mark_unconverged(axes, rest["rate"], [lane] * len(rest), rest["status"], colour, size, transform=strip)
    return line


def _draw_theory(axes: Axes, table: pd.DataFrame, colours: "pd.Series[str]") -> Entries:
    entries = []
    for metric, name, dashes in _THEORY:
        limits = table.groupby("line")[metric].median().dropna()
        for colour, rate in zip(colours[limits.index], limits, strict=True):
            axes.axvline(rate, color=colour, linestyle=dashes, linewidth=1.2)
        if len(limits):
            entries.append(marks.guide(dashes, f"{name} {limits.iloc[0]:.3g}" if len(colours) == 1 else name))
    return entries


def _scale_values(axes: Axes, values: "pd.Series[float]", linear: bool) -> None:
    if values.isna().all():
        axes.set_yticks([])
    elif not linear and values.min() > 0 and values.max() > 3 * values.min():
        axes.set_yscale("log")
        logarithmic(axes, "y")
    if values.isna().any():
        _add_strip(axes)


def _add_strip(axes: Axes) -> None:
    (low, high), scale = axes.get_ylim(), axes.yaxis.get_transform()
    axes.set_yticks([tick for tick in axes.get_yticks() if low <= tick <= high])
    bottom, edge = scale.transform(np.array([low, high]))
    axes.set_ylim(low, scale.inverted().transform(np.array([bottom + (edge - bottom) / (1 - STRIP)]))[0])
    axes.fill_between([0, 1], 1 - STRIP, 1, transform=axes.transAxes, color="#f1f2f4", zorder=1.6, linewidth=0)
    axes.text(-0.02, 1 - STRIP / 2, "none", transform=axes.transAxes, ha="right", va="center", style="italic")
