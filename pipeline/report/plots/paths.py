"""The ways that many runs took, over the contours of their problem."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from pipeline.report.colours import distinct_colour, setting_colours
from pipeline.report.contours import Surface, draw_contours
from pipeline.report.plots import marks
from pipeline.report.ranking import Ranking
from pipeline.report.sources import Sources
from pipeline.report.style import Entries, sampled_steps

MAX_PATHS, MAX_POINTS, DOTTED_STEPS = 20, 300, 12
DIVERGED_STEPS = 2  # that are kept in sight: the first steps show why, and the last would show nothing else


def drawable_runs(ranking: Ranking) -> pd.DataFrame:
    """The runs with two parameters that met the best run's rows, so that one set of contours is true for all."""
    runs = ranking.runs[ranking.runs["status"] != "failed"].sort_values("place")
    runs = runs[runs.filter(regex="^theta/").count(axis=1) == 2]
    same = [key for key in ("problem", "data.seed", "data.fold") if key in runs]
    return runs[runs.groupby(same, dropna=False, sort=False).ngroup() == 0]


def paths(ranking: Ranking, sources: Sources, surface: Surface, problem: str, axes: Axes) -> Entries:
    runs = drawable_runs(ranking)
    shown = marks.some_settings(ranking.leaders[ranking.leaders.index.isin(runs["setting"])])
    runs = runs[runs["setting"].isin(shown.index)].sort_values([key for key in ("init.seed", "place") if key in runs])
    runs = runs.groupby("setting").head(max(MAX_PATHS // len(shown), 1))
    thetas, colours = sources.thetas(list(runs["run_id"])), setting_colours(shown, ranking.keys)
    lines, in_sight = {}, []
    for number, (run, theta) in enumerate(zip(runs.to_dict("records"), thetas, strict=True)):
        diverged = run["status"] == "diverged"
        colour = colours[run["setting"]] if len(shown) > 1 else distinct_colour(number)
        kept = theta[: 4 * DIVERGED_STEPS] if diverged else theta[sampled_steps(len(theta), MAX_POINTS)]
        mark = marks.run_mark(run["run_id"], shown["run_id"][run["setting"]])
        style: Any = {"linestyle": ":" if diverged else "-", "linewidth": 1.1, "marker": ".", "markersize": 3}
        (line,) = axes.plot(*kept.clip(-1e100, 1e100).T, color=colour, gid=mark, **style)
        line.set_markevery(slice(DOTTED_STEPS))
        line.set_zorder(marks.layer(list(shown.index).index(run["setting"])))
        lines[run["setting"]] = line
        if not diverged:
            marks.mark_unconverged(axes, theta[-1:, 0], theta[-1:, 1], [run["status"]], colour)
        in_sight.append(theta[: DIVERGED_STEPS if shown["broken"].all() else 1] if diverged else theta)
    draw_contours(axes, surface, np.vstack(in_sight))
    entries: Entries = [(lines[setting], name) for setting, name in marks.legend_names(ranking, shown).items()]
    entries += marks.line_status_entries(runs["status"])
    starts = np.array([theta[0] for theta in thetas])
    entries.append((axes.plot(*starts.T, "o", color="black", markersize=4, zorder=5)[0], "start"))
    if surface.optima:
        optima = np.transpose(surface.optima)
        entries.append((axes.plot(*optima, "P", color="black", mec="white", ms=9, zorder=5)[0], "optimum"))
    axes.xaxis.set_major_locator(MaxNLocator(5))
    some = f"{len(runs)} of {len(ranking.runs):,} runs" if len(runs) < len(ranking.runs) else ""
    marks.set_title(axes, "Paths over the loss", problem, f"each {ranking.per} at its best" if ranking.per else some)
    return entries
