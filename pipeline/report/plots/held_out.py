"""The loss on held-out rows beside that on the training rows, step by step, in which overfitting shows."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from pipeline.descent.history import HELD_OUT_CURVES
from pipeline.report.colours import setting_colours
from pipeline.report.palette import GREY
from pipeline.report.plots import marks
from pipeline.report.plots.curves import MAX_POINTS, MAX_SEEDS, scale_costs, scale_values
from pipeline.report.ranking import Ranking
from pipeline.report.sources import Curve, Sources
from pipeline.report.style import Entries, sampled_steps
from pipeline.support.baselines import BASELINES, ROWS, baseline_name

MOST_SHOWN = 4  # settings, of two lines each


def held_out_curve(ranking: Ranking) -> str | None:
    """The name of the one that these runs have: the validation loss, if there are both."""
    runs = ranking.runs[ranking.runs["setting"].isin(ranking.leaders.index)]
    return next((name for name in HELD_OUT_CURVES if name in runs and runs[name].notna().any()), None)


def held_out(ranking: Ranking, sources: Sources, name: str, axes: Axes) -> Entries:
    """Of the best setting, and of a spread of those that held out the same rows."""
    runs = ranking.runs.dropna(subset=name)
    rows = ranking.leaders[ranking.leaders.index.isin(runs["setting"])]
    rows = rows[rows["contest"] == rows["contest"].iloc[0]]
    shown = rows.iloc[np.linspace(0, len(rows) - 1, min(len(rows), MOST_SHOWN)).round().astype(int)]
    looks = zip(shown.index, marks.legend_names(ranking, shown), setting_colours(shown, ranking.keys), strict=True)
    entries, drawn, baselines = Entries(), [], set()
    for place, (setting, label, colour) in enumerate(looks):
        own = runs[runs["setting"] == setting][:MAX_SEEDS]
        drawn.append(curve := _mean_curves(sources, own, name))
        cost, (training, held) = curve
        style: Any = {"color": colour, "zorder": marks.layer(place), "gid": marks.run_mark(shown["run_id"][setting])}
        axes.plot(cost, training, linestyle="--", linewidth=1, **style)
        lowest = [int(np.argmin(np.nan_to_num(held, nan=np.inf)))]
        axes.plot(cost, held, linewidth=1.6, marker="o", markersize=5, markevery=lowest, **style)
        entries.append((Line2D([], [], color=colour, linewidth=1.6), label))
        baselines.add(own.reindex(columns=[baseline_name(name)]).iloc[:, 0].mean().round(9))
    rows_name = ROWS[name.removesuffix("loss")]
    entries += [marks.guide("-", f"{rows_name} rows"), marks.guide("--", "training rows")]
    entries.append((Line2D([], [], color=GREY, marker="o", markersize=5, linestyle="none"), "lowest"))
    if len(baselines) == 1 and np.isfinite(baseline := baselines.pop()):
        axes.axhline(baseline, color=GREY, linestyle=":", linewidth=1.3)
        entries.append(marks.guide(":", BASELINES["loss"]))
    scale_values(
        axes, [Curve(cost, values[np.isfinite(values).all(axis=1)]) for cost, values in drawn], [False] * len(drawn)
    )
    scale_costs(axes, [curve.cost[-1] + 1 for curve in drawn])
    count = min(shown["runs"].max(), MAX_SEEDS)
    marks.set_title(
        axes, "Held-out loss", marks.which_settings(ranking, shown), f"means of {count} runs" if count > 1 else ""
    )
    axes.set(xlabel=ranking.cost_unit(), ylabel="loss; on training rows with any penalty")
    return entries


def _mean_curves(sources: Sources, runs: pd.DataFrame, name: str) -> Curve:
    """The training loss and the held-out one. A run that has ended stays where it got to, whichever theta it kept."""
    ids, went_back = list(runs["run_id"]), runs.get("best_step", runs["iterations"]) < runs["iterations"]
    both = sources.curves(ids, "loss"), sources.curves(ids, name)
    dearest = max(both[0], key=lambda curve: curve.cost[-1]).cost
    cost = dearest[sampled_steps(len(dearest), MAX_POINTS)]

    def at_costs(curve: Curve, went_back: bool) -> np.ndarray:
        return curve.values[np.clip(curve.cost.searchsorted(cost, "right") - 1, 0, len(curve.cost) - 1 - went_back)]

    return Curve(cost, np.array([np.mean(list(map(at_costs, curves, went_back)), axis=0) for curves in both]))
