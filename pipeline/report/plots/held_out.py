"""The loss on held-out rows beside that on the training rows, step by step, in which overfitting shows."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from pipeline.descent.history import HELD_OUT_CURVES
from pipeline.report.colours import setting_colours
from pipeline.report.measures import common_baseline
from pipeline.report.palette import GREY
from pipeline.report.plots import marks
from pipeline.report.plots.curves import MAX_POINTS, MAX_SEEDS, scale_costs, scale_values
from pipeline.report.ranking import Ranking
from pipeline.report.sources import Curve, Sources
from pipeline.report.style import Entries, close_in, sampled_steps
from pipeline.support.arrays import Array
from pipeline.support.baselines import BASELINES, ROWS

MOST_SHOWN = 4  # settings, of two lines each
_LOWEST: Any = {"marker": "D", "markersize": 4}


def held_out_curve(ranking: Ranking) -> str | None:
    """The name of the one that these runs have: the validation loss, if there are both."""
    runs = _drawable(ranking)
    return next((name for name in HELD_OUT_CURVES if name in runs and runs[name].notna().any()), None)


def held_out(ranking: Ranking, sources: Sources, name: str, axes: Axes) -> Entries:
    """Draws the losses of the best setting, and of a spread of those that held out the same rows."""
    runs = _drawable(ranking).dropna(subset=name)
    rows = ranking.leaders[ranking.leaders.index.isin(runs["setting"])]
    rows = rows[rows["contest"] == rows["contest"].iloc[0]]
    shown = rows.iloc[np.linspace(0, len(rows) - 1, min(len(rows), MOST_SHOWN)).round().astype(int)]
    own = [runs[runs["setting"] == setting][:MAX_SEEDS] for setting in shown.index]
    drawn, entries = [_mean_curves(sources, some, name) for some in own], Entries()
    looks = zip(shown["run_id"], marks.legend_names(ranking, shown), setting_colours(shown, ranking.keys), strict=True)
    for (cost, (training, held)), (run_id, label, colour) in zip(drawn, looks, strict=True):
        style: Any = {"color": colour, "zorder": marks.layer(len(entries)), "gid": marks.run_mark(run_id)}
        axes.plot(cost, training, linestyle="--", linewidth=1, **style)
        axes.plot(cost, held, linewidth=1.6, markevery=[int(np.argmin(held))], **_LOWEST, **style)
        entries.append((Line2D([], [], color=colour, linewidth=1.6), label))
    entries += [marks.guide("-", f"{ROWS[name.removesuffix('loss')]} rows"), marks.guide("--", "training rows")]
    entries.append((Line2D([], [], color=GREY, linestyle="none", **_LOWEST), "lowest"))
    if np.isfinite(baseline := common_baseline(shown, name)):
        axes.axhline(baseline, color=GREY, linestyle=":", linewidth=1.3)
        entries.append(marks.guide(":", BASELINES["loss"]))
    finite = [Curve(cost, values[np.isfinite(values).all(axis=1)]) for cost, values in drawn]
    scale_values(axes, finite, [False] * len(drawn))
    close_in(axes, baseline, [curve.values for curve in drawn])
    scale_costs(axes, [curve.cost[-1] + 1 for curve in drawn])
    means = f"means of {count} runs" if (count := max(map(len, own))) > 1 else ""
    marks.set_title(axes, "Held-out loss", marks.which_settings(ranking, shown), means)
    axes.set(xlabel=ranking.cost_unit(), ylabel="loss")
    return entries


def _drawable(ranking: Ranking) -> pd.DataFrame:
    runs = ranking.runs
    return runs[runs["setting"].isin(ranking.leaders.index) & ~runs["wrecked"]]


def _mean_curves(sources: Sources, runs: pd.DataFrame, name: str) -> Curve:
    """The training loss and the held-out one. A run that has ended stays where it got to, whichever theta it kept."""
    ids, went_back = list(runs["run_id"]), runs.get("best_step", runs["iterations"]) < runs["iterations"]
    both = sources.curves(ids, "loss"), sources.curves(ids, name)
    dearest = max(both[0], key=lambda curve: curve.cost[-1]).cost
    cost = dearest[sampled_steps(len(dearest), MAX_POINTS)]

    def at_costs(curve: Curve, went_back: bool) -> Array:
        last = len(curve.cost) - (2 if went_back else 1)
        return curve.values[np.clip(curve.cost.searchsorted(cost, "right") - 1, 0, last)]

    return Curve(cost, np.array([np.mean(list(map(at_costs, curves, went_back)), axis=0) for curves in both]))
