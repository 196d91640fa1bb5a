"""The gap or the loss of each setting, against its cost."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FixedLocator, MaxNLocator

from pipeline.report.colours import setting_colours
from pipeline.report.plots import marks
from pipeline.report.ranking import Ranking
from pipeline.report.sources import Curve, Sources
from pipeline.report.style import Entries, log_tick, logarithmic, sampled_steps
from pipeline.support.arrays import Array

MAX_SEEDS, MAX_POINTS = 50, 400


def curves(ranking: Ranking, sources: Sources, problem: str, axes: Axes) -> Entries:
    drawable = ranking.leaders[ranking.leaders["status"] != "failed"]
    name = "gap" if drawable["known"].any() else "loss"
    shown = marks.some_settings(drawable[drawable["known"]] if name == "gap" else drawable)
    # The gaps of different problems have nothing in common, until each is divided by its own scale.
    relative = name == "gap" and ranking.problems > 1 and bool(shown["gap_scale"].notna().all())
    colours = setting_colours(shown, ranking.keys).to_dict()
    entries: Entries = []
    starts, lows, highs, lengths = [], [], [], []
    for setting, row in shown.iterrows():
        runs = ranking.runs[(ranking.runs["setting"] == setting) & (ranking.runs["status"] != "failed")][:MAX_SEEDS]
        cost, values = _on_common_costs(sources.curves(list(runs["run_id"]), name), lowest_so_far=name == "loss")
        values = values / runs[["gap_scale"]].to_numpy() if relative else values
        middle, colour = np.median(values, axis=0), colours[setting]
        style: Any = {"linestyle": ":" if row["status"] == "diverged" else "-", "marker": "o" if len(cost) == 1 else ""}
        (line,) = axes.plot(cost, middle, color=colour, linewidth=1.6, gid=marks.run_mark(row["run_id"]), **style)
        line.set_zorder(3 - len(entries) / 100)  # the better ones lie on top
        if len(runs) > 1:
            axes.fill_between(cost, values.min(axis=0), values.max(axis=0), color=colour, alpha=0.16, linewidth=0)
        if row["status"] != "diverged":
            marks.mark_unconverged(axes, cost[-1:], middle[-1:], [row["status"]], colour)
        entries.append((line, row["label"]))
        if setting == shown.index[0]:
            best_end = cost[-1], middle[-1]
        starts.append(values[:, 0].max())
        lows.append(values.min())
        highs.append(values.max())
        lengths.append(cost[-1] + 1)
    _scale_values(axes, min(lows), max(starts), max(highs), bool((shown["status"] == "diverged").all()))
    _scale_costs(axes, lengths)
    entries += marks.status_entries(set(shown["status"]) - {"diverged"})
    if (shown["status"] == "diverged").any():
        entries.append(marks.guide(":", "diverged"))
    entries += _mark_the_finish(axes, ranking, shown, relative, best_end)
    title = "Gap to the optimum" if name == "gap" else "Loss"
    marks.set_title(axes, title, problem, marks.which_settings(ranking, shown))
    quantity = "lowest loss so far" if name == "loss" else "gap, as a share of its scale" if relative else "gap"
    if (seeds := min(shown["runs"].max(), MAX_SEEDS)) > 1:
        quantity += f"\nmedian and range of {seeds} seeds"
    axes.set(xlabel=marks.measure_name("evals"), ylabel=quantity)
    return entries


def _on_common_costs(seeds: list[Curve], lowest_so_far: bool) -> tuple[Array, Array]:
    """The costs of the dearest seed, thinned out, and each seed's value at them. One that has ended stays put."""
    dearest = max(seeds, key=lambda seed: seed.cost[-1]).cost
    cost = dearest[sampled_steps(len(dearest), MAX_POINTS)]
    rows = []
    for seed in seeds:
        # A line search's spikes would hide the minima that a plot of the loss is there to show.
        values = (
            np.minimum.accumulate(seed.values) if lowest_so_far and seed.values[-1] <= seed.values[0] else seed.values
        )
        rows.append(values[np.maximum(np.searchsorted(seed.cost, cost, side="right") - 1, 0)])
    return cost, np.array(rows)


def _mark_the_finish(
    axes: Axes, ranking: Ranking, shown: pd.DataFrame, relative: bool, best_end: tuple[float, float]
) -> Entries:
    """The accuracy at which costs are compared, and the winner: where it gets there, or else where it ends."""
    best, entries = shown.iloc[0], []
    line = 10.0 ** -best["level"] * (1 if relative else best["gap_scale"])
    has_line = best["level"] and shown["level"].nunique() == 1 and (relative or ranking.problems == 1)
    if has_line and np.isfinite(line):
        axes.axhline(line, color="#444444", linestyle="--", linewidth=1)
        entries.append(marks.guide("--", "ranked at this gap"))
        if np.isfinite(best["evals"]) and ranking.measure == "evals":
            best_end = best["evals"], line
    if list(ranking.winners.index) == [best.name] and ranking.table["contest"].nunique() == 1 < len(shown):
        entries.append(marks.mark_best(axes, *best_end))
    return entries


def _scale_values(axes: Axes, low: float, start: float, high: float, all_diverged: bool) -> None:
    """Up to a little above the start, so that a diverging run does not flatten the others."""
    if low > 0:
        top = min(high, start * (1e6 if all_diverged else max(3, (start / low) ** 0.15)))
        margin = max((top / low) ** 0.04, 1.001)
        axes.set_ylim(low / margin, top * margin)
        logarithmic(axes, "y")


def _scale_costs(axes: Axes, lengths: list[float]) -> None:
    longest = max(lengths)
    if longest > 100 and longest > 15 * min(lengths[:4]):  # else the best would be a line along the axis
        axes.set_xscale("symlog", linthresh=1, linscale=0.3)
        axes.xaxis.set_major_locator(FixedLocator([0, *10.0 ** np.arange(np.ceil(np.log10(longest)) + 1)]))
        axes.set_xlim(0, 1.3 * longest)
    else:
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(lambda value, _: log_tick(value) or "0")
