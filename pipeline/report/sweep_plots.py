"""The plots of a sweep."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from pipeline.report.grid_plots import scores, status_map
from pipeline.report.ranking import Ranking
from pipeline.report.settings import label
from pipeline.report.style import (
    COLOURS,
    GREY,
    STATUS_COLOURS,
    Array,
    Picture,
    legend,
    logarithmic,
    picture,
    sampled_steps,
)

Curves = Callable[[Sequence[str], str], list[Array]]  # run ids and a curve's name -> each run's values

MAX_CURVES, MAX_SEEDS, MAX_LINES = 14, 100, 6


def draw_sweep(ranking: Ranking, curves: Curves, only: Sequence[str] = ()) -> dict[str, Picture]:
    runs, plots = ranking.runs[ranking.runs["status"] != "failed"], {}
    if len(runs):
        plots["curves"] = partial(_curves, ranking, runs, curves)
    if "optimizer.lr" in ranking.keys and runs["lr"].nunique() > 1:
        plots["rates"] = partial(_steps_by_rate, ranking, runs)
    if len(ranking.keys) > 1:
        plots["map"] = partial(status_map, ranking)
    if ranking.score and ranking.problems > 1:
        plots["scores"] = partial(scores, ranking)
    return {name: picture(draw, wide=True) for name, draw in plots.items() if name in only or not only}


def _curves(ranking: Ranking, runs: pd.DataFrame, curves: Curves, axes: Axes) -> None:
    name = "gap" if runs["final_gap"].notna().any() else "loss"
    runs = runs[runs[f"final_{name}"].notna()]
    table = ranking.table[ranking.table.index.isin(runs["setting"])]
    # The best few, then a spread of the rest, so that slow and diverged settings show too.
    places = np.unique(
        [*range(min(4, len(table))), *np.linspace(0, len(table) - 1, MAX_CURVES - 3).round().astype(int)]
    )
    shown = table if len(table) <= MAX_CURVES else table.iloc[places]
    # Its spikes would hide the minima that restarts are drawn to show.
    lowest = name == "loss" and bool((runs["optimizer"] == "barzilai_borwein").all())
    entries, starts, lengths, lows = [], [], [], []
    for place, (setting, row) in enumerate(shown.iterrows()):
        seeds = curves(list(runs.loc[runs["setting"] == setting, "run_id"][:MAX_SEEDS]), name)
        seeds = list(map(np.minimum.accumulate, seeds)) if lowest else seeds
        steps = sampled_steps(max(map(len, seeds)), 600)
        values = np.array([curve[np.minimum(steps, len(curve) - 1)] for curve in seeds])  # an ended run stays put
        colour, dashes = (
            COLOURS[place % len(COLOURS)],
            ":" if row["status"] == "diverged" else "-" if place < len(COLOURS) else "--",
        )
        marker = "o" if len(steps) == 1 else ""
        (line,) = axes.plot(
            steps, np.median(values, axis=0), dashes, color=colour, marker=marker, zorder=3 + (place == 0)
        )
        axes.fill_between(steps, values.min(axis=0), values.max(axis=0), color=colour, alpha=0.16, linewidth=0)
        entries.append((line, ranking.label(row) + f" ({row['status']})" * (row["status"] == "diverged")))
        starts.append(values[:, 0].max())
        lengths.append(steps[-1] + 1)
        lows.append(values.min())
    if min(lows) > 0:
        everything_diverged = (shown["status"] == "diverged").all()
        top = min(axes.dataLim.y1 * 3, max(starts) * (1e6 if everything_diverged else 300 if name == "gap" else 3))
        axes.set_ylim(min(lows) / (3 if name == "gap" else 1.3), top)
        logarithmic(axes, "y")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    if max(lengths) > 100 and max(lengths) > 15 * min(lengths[:4]):  # else the best would be a line along the axis
        axes.set_xscale("symlog", linthresh=1, linscale=0.3)
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.set_xlim(0, max(lengths))
    bands = ": median and range over seeds" * bool(shown["runs"].max() > 1)
    some = f" ({len(shown)} of {len(ranking.table):,} settings)" * (len(shown) < len(ranking.table))
    title = "Gap to the optimum" if name == "gap" else "Lowest loss so far" if lowest else "Loss"
    axes.set(title=title + bands + some, xlabel="step", ylabel="loss minus the optimum's" if name == "gap" else "loss")
    legend(axes, entries, outside=True)


def _steps_by_rate(ranking: Ranking, runs: pd.DataFrame, axes: Axes) -> None:
    others = [key for key in ranking.keys if key != "optimizer.lr"]
    runs = runs.assign(iterations=runs["iterations"].clip(lower=1))
    groups = [group for _, group in runs.groupby(others, dropna=False, sort=False)] if others else [runs]
    if mixed := len(groups) > MAX_LINES:  # too many for a line each, and no one limit holds for all
        groups, others = [runs], []
    entries: list[tuple[Any, str]] = []
    marks: dict[str, Any] = {}
    for place, group in enumerate(groups):
        colour, size = COLOURS[place], 7 if group["lr"].nunique() < 60 else 3.5
        by_status = {status: part.groupby("lr")["iterations"] for status, part in group.groupby("status")}
        line = Line2D([], [], color=colour, marker="o", markersize=size, linestyle="none" if mixed else "-")
        if done := by_status.get("converged"):
            line.set_data(done.median().index, done.median())
            axes.add_line(line)
            axes.vlines(done.min().index, done.min(), done.max(), color=colour, linewidth=1.5)
        if done or others:
            entries.append((line, label(group.iloc[0].to_dict(), others) or "converged"))
        for status, marker in (("max_iter", "^"), ("stalled", "s"), ("diverged", "x")):
            if status in by_status:
                style: Any = {"marker": marker, "linestyle": "none", "fillstyle": "none", "markeredgewidth": size / 4}
                shade = colour if others else STATUS_COLOURS[status]
                axes.plot(by_status[status].median(), color=shade, markersize=size + 1, **style)
                marks[status] = Line2D([], [], color=GREY if others else shade, **style)
        for key, name, dashes in (
            ("stability_limit", "stability limit", "--"),
            ("best_lr", "best rate in theory", ":"),
        ):
            if not mixed and key in group and group[key].notna().any():
                axes.axvline(rate := group[key].median(), color=colour, linestyle=dashes, linewidth=1.5)
                marks[name if others else f"{name} {rate:.3g}"] = Line2D([], [], color=GREY, ls=dashes)
    axes.set(xscale="log", yscale="log", xlabel="learning rate", ylabel="steps until the run ended")
    axes.set_title("Steps against learning rate")
    logarithmic(axes, "x")
    logarithmic(axes, "y")
    legend(axes, entries + [(handle, name) for name, handle in marks.items()], outside=True)
