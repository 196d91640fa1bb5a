"""The held-out score of each model or setting, beside that of its optimum."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from pipeline.report.colours import setting_colours
from pipeline.report.measures import common_baseline
from pipeline.report.palette import BLUE, GREY
from pipeline.report.plots import marks
from pipeline.report.ranking import Ranking
from pipeline.report.settings import differing, in_order, labels, numbers_of
from pipeline.report.style import Entries, plain
from pipeline.support.words import short

_OPTIMUM: Any = {"marker": "D", "markersize": 4, "linestyle": "none"}


def scores(ranking: Ranking, problem: str, axes: Axes) -> Entries:
    assert ranking.score
    rows = ranking.scored_rivals.dropna(subset=ranking.score)
    keys = differing(rows, ranking.problem_keys if ranking.problems > 1 else ranking.keys) or ranking.keys[:1]
    # Optimizers are told apart by their colours.
    across = max(keys, key=lambda key: (key != "optimizer", rows.groupby("contest")[key].nunique().max()))
    others = [key for key in keys if key != across or key == "optimizer"]
    if labels(rows, others).nunique() > marks.MAX_LINES:
        others = []
    rows = rows.assign(x=marks.along(axes, "x", rows[across]), line=labels(rows, others))
    # R squared has no lower bound, and one bad model would flatten the rest.
    floor = min(0.0, rows["score"].max() - 1) if (rows[["score", "optimum_score"]] < -1).any(axis=None) else None
    heads, entries = in_order(rows.drop_duplicates("line"), others), []
    for name, colour in zip(heads["line"], setting_colours(heads, others) if others else [BLUE], strict=True):
        points = rows[rows["line"] == name].sort_values("x")
        joined = numbers_of(points[across]).notna().all() and points["x"].is_unique and not across.endswith("seed")
        line = _draw_line(axes, points, colour, bool(joined), floor)
        if name:
            entries.append((line, name))
    entries += marks.status_entries(rows["status"])
    if (rows["optimum_score"] - rows["score"])[rows["status"] != "converged"].abs().sum():
        entries.append((Line2D([], [], color=GREY, **_OPTIMUM), "its optimum"))
    best = rows[rows.index.isin(ranking.winners.index)]
    entries.append(marks.mark_best(axes, best["x"], best["score"].clip(lower=floor)))
    marks.fit_scale(axes, "x", rows[across])
    seeds = (
        f"{'mean' if rows['folded'].any() else 'median'} and range over {ranking.repeats}"
        if rows["runs"].max() > 1
        else ""
    )
    marks.set_title(axes, "Validation score" if rows["folded"].all() else "Held-out score", problem, seeds)
    axes.set(xlabel=plain(across), ylabel=ranking.score)
    axes.margins(x=0.08, y=0.08)
    return [*entries, *_mark_baseline(axes, rows, ranking.score)]


def _mark_baseline(axes: Axes, rows: pd.DataFrame, score: str) -> Entries:
    """One that is far below is only named, as it would flatten the differences."""
    if not (remark := marks.baseline_remark(rows, score)):
        return []
    baseline, (low, high) = common_baseline(rows, score), axes.get_ylim()
    if baseline < low - (high - low):
        return [(Line2D([], [], linestyle="none"), remark)]
    return [(axes.axhline(baseline, color=GREY, linestyle="--", linewidth=1.2, zorder=1), remark)]


def _draw_line(axes: Axes, points: pd.DataFrame, colour: str, joined: bool, floor: float | None) -> Line2D:
    drawn = points[["score", "optimum_score", "score_low", "score_high"]].clip(lower=floor)
    unfinished, x = points["status"] != "converged", points["x"]
    style: Any = {"color": colour, "linewidth": 1.5, "markersize": 5 if len(points) < 40 else 3}
    (line,) = axes.plot(x, drawn["score"], "o-" if joined else "o", markevery=list(~unfinished), **style)
    axes.vlines(x, drawn["score_low"], drawn["score_high"], colour, linewidth=1.2, alpha=0.5)
    marks.mark_unconverged(axes, x, drawn["score"], points["status"], colour)
    # The dotted line from a run to its optimum is the optimizer's doing; where the optimum lies is the model's.
    axes.vlines(x[unfinished], drawn["score"][unfinished], drawn["optimum_score"][unfinished], colour, ":", lw=1.2)
    axes.plot(x[unfinished], drawn["optimum_score"][unfinished], color=colour, **_OPTIMUM)
    if floor is not None:
        lowest = points["score"].where(~unfinished, points[["score", "optimum_score"]].min(axis=1))
        for at, value in list(zip(x[lowest < floor], lowest[lowest < floor], strict=True))[: marks.MAX_LINES]:
            axes.annotate(
                f"↓ {short(value)}", (at, floor), (-5, 0), textcoords="offset points", ha="right", va="center"
            )
    return line
