"""The share of the problems that each optimizer solves within a multiple of the lowest cost."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from pipeline.report.colours import setting_colours
from pipeline.report.overall import cost_ratios, overall_order, rival_keys
from pipeline.report.plots import marks
from pipeline.report.ranking import Ranking
from pipeline.report.settings import labels
from pipeline.report.style import Entries, logarithmic


def profile(ranking: Ranking, problem: str, axes: Axes) -> Entries:
    ratios, keys = cost_ratios(ranking), rival_keys(ranking)
    names = list(overall_order(ratios)["setting"][: marks.MAX_SETTINGS])
    rivals = ranking.table.set_index(pd.Index(labels(ranking.table, keys)))
    colours = setting_colours(rivals[~rivals.index.duplicated()].loc[names], keys)
    end, entries = 2 * float(np.nanmax(ratios[np.isfinite(ratios)])), []
    for place, name in enumerate(names):
        solved = np.sort(ratios[name][np.isfinite(ratios[name])])
        shares = np.array([0, *range(1, len(solved) + 1), len(solved)]) / len(ratios)
        # Lines often run together, so each is thinner than the one beneath it.
        width = 3.2 - 2 * place / len(names)
        entries.append((axes.step([1, *solved, end], shares, where="post", color=colours[name], lw=width)[0], name))
    axes.set(xlim=(0.93, end), ylim=(-0.03, 1.03), xlabel="cost, as a multiple of the lowest", ylabel="problems solved")
    axes.yaxis.set_major_formatter("{x:.0%}")
    logarithmic(axes, "x")
    some = f"the best {len(names)} of {ratios.shape[1]:,}" if len(names) < ratios.shape[1] else ""
    marks.set_title(axes, f"Performance profile over {len(ratios):,} problems", some)
    return entries
