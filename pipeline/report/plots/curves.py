"""The gap or the loss of each setting, against its cost."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import FixedLocator, MaxNLocator

from pipeline.report.colours import setting_colours
from pipeline.report.plots import marks
from pipeline.report.ranking import Ranking
from pipeline.report.sources import Curve, Sources
from pipeline.report.style import MARGIN, Entries, log_tick, logarithmic, sampled_steps
from pipeline.support.words import listed

MAX_SEEDS, MAX_POINTS = 50, 400
HEADROOM = 0.15  # above the curves' start, as a share of their fall
DIVERGED_RISE = 1e6  # that is shown where there is nothing else to see


def curves(ranking: Ranking, sources: Sources, problem: str, axes: Axes) -> Entries:
    drawable = ranking.leaders[ranking.leaders["status"] != "failed"]
    name = "gap" if drawable["known"].any() else "loss"
    shown = marks.some_settings(drawable[drawable["known"]] if name == "gap" else drawable)
    # The gaps of different problems have nothing in common, until each is divided by its own scale.
    relative = name == "gap" and ranking.problems > 1 and bool(shown["gap_scale"].notna().all())
    drawn = [_over_seeds(ranking, sources, setting, name, relative) for setting in shown.index]
    shown = shown.assign(label=marks.legend_names(ranking, shown), pattern=marks.line_patterns(ranking, shown))
    entries: Entries = []
    for (_, row), curve, colour in zip(shown.iterrows(), drawn, setting_colours(shown, ranking.keys), strict=True):
        entries.append((_draw_curve(axes, row, curve, colour, depth=len(entries)), row["label"]))
    scale_values(axes, drawn, list(shown["status"] == "diverged"))
    scale_costs(axes, [curve.cost[-1] + 1 for curve in drawn])
    entries += marks.line_status_entries(shown["status"])
    entries += _mark_the_finish(axes, ranking, shown, relative, (drawn[0].cost[-1], np.median(drawn[0].values[:, -1])))
    title = "Gap to the optimum" if name == "gap" else "Loss"
    gapless = list(drawable["label"][~drawable["known"]]) if name == "gap" else []
    left_out = f"no optimum is known for {listed(gapless, 1)}" if gapless else ""
    marks.set_title(axes, title, problem, marks.which_settings(ranking, shown), left_out)
    quantity = "lowest loss so far" if name == "loss" else "gap, as a share of its scale" if relative else "gap"
    if (seeds := min(shown["runs"].max(), MAX_SEEDS)) > 1:
        quantity += f"\nmedian and range of {seeds} {ranking.repeats}"
    axes.set(xlabel=ranking.cost_unit(), ylabel=quantity)
    return entries


def _over_seeds(ranking: Ranking, sources: Sources, setting: int, name: str, relative: bool) -> Curve:
    """The costs of the dearest seed, thinned out, with a row of values for each seed. One that has ended stays put."""
    runs = ranking.runs[(ranking.runs["setting"] == setting) & (ranking.runs["status"] != "failed")][:MAX_SEEDS]
    seeds = sources.curves(list(runs["run_id"]), name)
    dearest = max(seeds, key=lambda seed: seed.cost[-1]).cost
    cost, rows = dearest[sampled_steps(len(dearest), MAX_POINTS)], []
    for (spent, values), status in zip(seeds, runs["status"], strict=True):
        if name == "loss" and status != "diverged":  # a line search's spikes would hide the minima
            values = np.minimum.accumulate(values)
        rows.append(values[np.maximum(np.searchsorted(spent, cost, side="right") - 1, 0)])
    return Curve(cost, np.array(rows) / (runs[["gap_scale"]].to_numpy() if relative else 1))


def _draw_curve(axes: Axes, row: "pd.Series[Any]", curve: Curve, colour: str, depth: int) -> Line2D:
    cost, middle, diverged = curve.cost, np.median(curve.values, axis=0), row["status"] == "diverged"
    style: Any = {"linestyle": row["pattern"], "marker": "o" if len(cost) == 1 else "", "linewidth": 1.6}
    (line,) = axes.plot(
        cost, middle, color=colour, zorder=marks.layer(depth), gid=marks.run_mark(row["run_id"]), **style
    )
    if len(curve.values) > 1:
        axes.fill_between(cost, curve.values.min(axis=0), curve.values.max(axis=0), color=colour, alpha=0.16, lw=0)
    if not diverged:
        marks.mark_unconverged(axes, cost[-1:], middle[-1:], [row["status"]], colour)
    return line


def _mark_the_finish(
    axes: Axes, ranking: Ranking, shown: pd.DataFrame, relative: bool, best_end: tuple[float, float]
) -> Entries:
    """The accuracy at which costs are compared, and the winner: where it gets there, or else where it ends."""
    best, entries = shown.iloc[0], []
    line = 10.0 ** -best["level"] * (1 if relative else best["gap_scale"])
    has_line = best["level"] and shown["level"].nunique() == 1 and (relative or ranking.problems == 1)
    if has_line and np.isfinite(line) and ranking.measure == "evals":
        axes.axhline(line, color="#444444", linestyle="--", linewidth=1)
        entries.append(marks.guide("--", "ranked at this gap"))
        if np.isfinite(best["evals"]):
            best_end = best["evals"], line
    if list(ranking.winners.index) == [best.name] and ranking.table["contest"].nunique() == 1 < len(shown):
        entries.append(marks.mark_best(axes, *best_end))
    return entries


def scale_values(axes: Axes, drawn: list[Curve], diverged: list[bool]) -> None:
    """Sets the y axis from the lowest that a sound run got to just above the start, so none flattens the rest."""
    sound = [curve for curve, lost in zip(drawn, diverged, strict=True) if not lost] or drawn
    low, high = min(curve.values.min() for curve in sound), max(curve.values.max() for curve in drawn)
    start = max(curve.values[:, 0].max() for curve in drawn)
    if low > 0:
        top = min(high, start * (DIVERGED_RISE if all(diverged) else max(3, (start / low) ** HEADROOM)))
        margin = max((top / low) ** MARGIN, 1.001)
        axes.set_ylim(low / margin, top * margin)
        logarithmic(axes, "y")
    elif start > low:
        axes.set_ylim(low - MARGIN * (start - low), start + HEADROOM * (start - low))


def scale_costs(axes: Axes, lengths: list[float]) -> None:
    longest = max(lengths)
    if longest > 100 and longest > 15 * min(lengths[:4]):  # else the best would be a line along the axis
        axes.set_xscale("symlog", linthresh=1, linscale=0.3)
        axes.xaxis.set_major_locator(FixedLocator([0, *10.0 ** np.arange(np.ceil(np.log10(longest)) + 1)]))
        axes.set_xlim(0, 1.3 * longest)
    else:
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(lambda value, _: log_tick(value) or "0")
