"""The marks and axes that the figures of a sweep share."""

import math
import textwrap
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from pipeline.report.measures import common_baseline
from pipeline.report.palette import GREY
from pipeline.report.ranking import Ranking
from pipeline.report.settings import differing, in_order, labels, numbers_of, rounded, setting_texts
from pipeline.report.style import Entries, logarithmic, plain
from pipeline.support.baselines import baseline_words
from pipeline.support.metrics import HELD_OUT

MARKERS = {"early_stop": "o", "max_iter": "^", "stalled": "s", "diverged": "x", "failed": "+"}
PATTERNS = ("-", "--", "-.")  # dots are for what diverged
MAX_LINES = 8  # that can be told apart where they cross
MAX_SETTINGS, MAX_SHADES = 14, 8  # in one legend, and of one colour
TITLE_CHARACTERS, AXIS_CHARACTERS, MAX_NAMES = 48, 40, 14  # what fits above a panel, beneath it, and beside it
_AXIS_NAMES = {"gap": "final gap", "loss": "final loss"}


def run_mark(run_id: str, row: str = "") -> str:
    """Names what is drawn of a run, for the page to find. `row` is the run that stands for its setting in the table."""
    return f"run-{run_id}-row-{row or run_id}"


def measure_name(measure: str) -> str:
    return plain(_AXIS_NAMES.get(measure, measure), AXIS_CHARACTERS)


def measure_title(measure: str) -> str:
    titles = {"evals": "Cost", "gap": "Final gap", "loss": "Final loss"} | dict.fromkeys(HELD_OUT, "Held-out score")
    return titles.get(measure) or measure_name(measure)


def baseline_remark(table: pd.DataFrame, measure: str) -> str:
    baseline = common_baseline(table, measure)
    return "" if np.isnan(baseline) else f"{baseline_words(measure)}: {baseline:.3g}"


def set_title(axes: Axes, title: str, *remarks: str) -> None:
    remark = textwrap.wrap(plain("; ".join(filter(None, remarks)), 2 * TITLE_CHARACTERS), TITLE_CHARACTERS)
    axes.set_title("\n".join([title, *remark]), fontsize="medium")


def mark_unconverged(axes: Axes, x: Any, y: Any, statuses: Any, colour: Any, size: float = 6, **style: Any) -> None:
    x, y, statuses = map(np.asarray, (x, y, statuses))
    for status in MARKERS:
        if (chosen := statuses == status).any():
            axes.plot(x[chosen], y[chosen], **_status_style(status, colour, size), zorder=4, **style)


def status_entries(statuses: Any) -> Entries:
    present = set(statuses)
    return [(Line2D([], [], **_status_style(status, "#444444", 6)), status) for status in MARKERS if status in present]


def line_status_entries(statuses: Any) -> Entries:
    """A line that diverged is dotted, as its end is out of sight."""
    present = set(statuses)
    return status_entries(present - {"diverged"}) + ([guide(":", "diverged")] if "diverged" in present else [])


def layer(place: int) -> float:
    """The z-order that puts a better setting's line on top."""
    return 3 - place / 100


def mark_best(axes: Axes, x: Any, y: Any) -> tuple[Any, str]:
    return axes.plot(x, y, "*", color="gold", markeredgecolor="black", markeredgewidth=0.8, ms=13, zorder=6)[0], "best"


def guide(dashes: Any, name: str) -> tuple[Any, str]:
    """A legend's entry for lines of this pattern, whatever their colours."""
    return Line2D([], [], color=GREY, linestyle=dashes, linewidth=1.3), name


def some_settings(table: pd.DataFrame) -> pd.DataFrame:
    """The best few, then a spread of the rest, so that slow and diverged settings show too."""
    if len(table) <= MAX_SETTINGS:
        return table
    most, best = min(MAX_SETTINGS, MAX_SHADES * table["optimizer"].nunique()), 3
    return table.iloc[[*range(best), *np.linspace(best, len(table) - 1, most - best).round().astype(int)]]


def legend_names(ranking: Ranking, shown: pd.DataFrame) -> "pd.Series[str]":
    names = labels(shown[ranking.keys].apply(rounded), ranking.keys)
    return names.where(names != "", shown["label"])


def line_patterns(ranking: Ranking, shown: pd.DataFrame) -> "pd.Series[str]":
    """Shades follow the rate, and cannot show a second key too. A few values of one get a pattern each."""
    others = [key for key in differing(shown, ranking.keys) if key != "optimizer.lr"]
    patterns = pd.Series("-", shown.index)
    if len(others) == 1 and others[0].startswith("optimizer.") and shown["rate"].nunique() > 1:
        places, names = levels(shown[others[0]])
        if len(names) <= len(PATTERNS):
            patterns = places.map(dict(enumerate(PATTERNS)))
    return patterns.mask(shown["status"] == "diverged", ":")


def which_settings(ranking: Ranking, shown: pd.DataFrame) -> str:
    """A remark for the title, where not all are drawn."""
    some = f"{len(shown)} of {len(ranking.leaders):,} settings" if len(shown) < len(ranking.leaders) else ""
    return ", ".join(filter(None, [ranking.per and f"each {ranking.per} at its best", some]))


def levels(values: "pd.Series[Any]") -> tuple["pd.Series[int]", list[str]]:
    """Each value's place among the distinct ones, numbers first and in order, and their names."""
    texts = setting_texts(rounded(values))
    names = list(texts[in_order(values.to_frame(), [str(values.name)]).index].unique())
    return texts.map({name: place for place, name in enumerate(names)}), [name or "none" for name in names]


def name_ticks(axes: Axes, which: str, names: list[str]) -> None:
    """They are thinned out and tilted until they fit."""
    names = [plain(name, 18) for name in names]
    places = range(0, len(names), math.ceil(len(names) / MAX_NAMES))
    widest = max((len(names[left] + names[right]) / 2 + 1 for left, right in pairwise(places)), default=0)
    tilted = which == "x" and widest * len(places) > AXIS_CHARACTERS
    style: Any = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if tilted else {}
    (axes.xaxis if which == "x" else axes.yaxis).set_ticks(places, [names[place] for place in places], **style)


def along(axes: Axes, which: str, values: "pd.Series[Any]") -> "pd.Series[Any]":
    """Where a key's values lie on an axis. Call `fit_scale` once they are drawn."""
    if is_continuous(values):
        return numbers_of(values)
    places, names = levels(values)
    name_ticks(axes, which, names)
    return places


def fit_scale(axes: Axes, which: str, values: "pd.Series[Any]") -> None:
    if not is_continuous(values):
        axes.set(**{f"{which}lim": (-0.5, levels(values)[0].max() + 0.5)})
        return
    numbers = numbers_of(values)
    if 0 < numbers.min() <= numbers.median() < numbers.max() / 5:
        axes.set(**{f"{which}scale": "log"})
        logarithmic(axes, which)
    else:
        (axes.xaxis if which == "x" else axes.yaxis).set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))


def is_continuous(values: "pd.Series[Any]") -> bool:
    """A few values stand evenly apart: those of l2 start at 0, which no log axis has, and pile up on a linear one."""
    return bool(numbers_of(values).notna().all() and values.nunique() > MAX_NAMES)


def _status_style(status: str, colour: Any, size: float) -> dict[str, Any]:
    edge = {"markeredgecolor": colour, "markeredgewidth": size / 5, "markerfacecolor": "white"}
    return {"marker": MARKERS[status], "linestyle": "none", "markersize": size, **edge}
