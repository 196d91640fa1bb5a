"""A ranking as tables of text, the same in the terminal, on the page and in LaTeX."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from pipeline.data.base import NO_DATA
from pipeline.report.measures import common_baseline, cost_text
from pipeline.report.ordering import SCORE_DECIMALS
from pipeline.report.overall import cost_ratios, overall_order
from pipeline.report.ranking import Ranking
from pipeline.report.settings import setting_texts
from pipeline.report.wording import tally
from pipeline.support.baselines import baseline_name, baseline_words
from pipeline.support.metrics import HELD_OUT, TESTED
from pipeline.support.statuses import ENDED_WELL
from pipeline.support.words import counted, short_names

_FORMATS = {"score_sd": ".2g", "gap": ".1e", "loss": ".5g", "steps": ".0f", "gradient_evals": ".8g"}


@dataclass(frozen=True)
class SheetColumn:
    header: str
    kind: Literal["rank", "setting", "status", "number", "run"]
    deciding: bool = False
    is_text: bool = False  # though it may look like a number, as a feature called 1e5 does

    @property
    def aligns_right(self) -> bool:
        return self.kind in ("rank", "number")


@dataclass(frozen=True)
class SheetRow:
    cells: list[str]
    label: str  # its settings in one cell, for where there is no room for more
    status: str = ""
    run_id: str = ""
    opens_group: bool = False


@dataclass(frozen=True)
class ReportSheet:
    title: str
    columns: list[SheetColumn]
    rows: list[SheetRow]
    legend: str
    omitted: str = ""


def sheets(ranking: Ranking, most: int, every_setting: bool = True, brief: bool = False) -> list[ReportSheet]:
    """Each value of `ranking.per` at its best, the order over all problems, and every setting; those that apply.

    Each has at most `most` rows. Brief ones have no range of evals, and no gap or loss beside a score.
    """
    found = []
    if ranking.per:
        found.append(_settings(ranking, ranking.leaders, f"Each {ranking.per} at its best", "contest", most, brief))
    if not (ratios := cost_ratios(ranking)).empty:
        found.append(_overall(overall_order(ratios), most))
    if not ranking.per:
        found.insert(0, _settings(ranking, ranking.table, "Ranking", "problem", most, brief))
    elif every_setting:
        found.append(_settings(ranking, ranking.table, "Every setting", "problem", most, brief))
    return found


def _settings(ranking: Ranking, table: pd.DataFrame, title: str, group: str, most: int, brief: bool) -> ReportSheet:
    """Rows are numbered within their group, or within their contest where each group has one row."""
    if table[group].is_unique:
        group = "contest"
        table = table.assign(rank=table.groupby(group).cumcount() + 1)
    share = max(most // table[group].nunique(), 1)
    shown = table if len(table) <= most else table[table.groupby(group).cumcount() < share].head(most)
    numbered = not table[group].is_unique
    firsts = ~shown[group].duplicated()
    texts = [setting_texts(ranking.table[key])[shown.index].tolist() for key in ranking.keys]
    measures, rows = _measures(ranking, brief), []
    for place, (row, first) in enumerate(zip(shown.to_dict("records"), firsts, strict=True)):
        rank = "-" if row["broken"] else str(row["rank"])
        results = [_status(row), _evals(row, brief), *(_number(row[name], name) for name in measures.values())]
        cells = [rank if numbered else "", *(text[place] for text in texts), *results, row["run_id"][:8]]
        rows.append(SheetRow(cells, row["label"], row["status"], row["run_id"], numbered and first and place > 0))
    columns = [
        SheetColumn("#", "rank"),
        *(
            SheetColumn(name, "setting", is_text=_is_text(table[key]))
            for key, name in short_names(ranking.keys).items()
        ),
        SheetColumn("status", "status"),
        *(SheetColumn(name, "number", name == ranking.measure) for name in ["evals", *measures]),
        SheetColumn("run", "run"),
    ]
    rest = table.drop(shown.index)
    omitted = f"{counted(len(rest), 'more setting')}: {tally(list(rest['status']))}." if len(rest) else ""
    return ReportSheet(title, columns, rows, _legend(ranking, "optimum's" in measures, brief), omitted)


def _measures(ranking: Ranking, brief: bool) -> dict[str, str]:
    """The columns of the ranking's table that follow evals, by their headers."""
    table = ranking.table
    scores = [name for name in HELD_OUT if table[name].notna().any()]
    training = {"gap": table["gap"].notna(), "loss": table["gap"].isna() & table["loss"].notna()}
    names = [] if brief and scores else [name for name, present in training.items() if present.any()]
    measures = {name: name for name in [*names, *scores] if name not in TESTED}
    if table["folded"].any():
        measures["sd"] = "score_sd"
    measures |= {name: name for name in [*scores, ranking.measure] if name != "evals"}
    differ = [name for name in _with_baselines(ranking) if np.isnan(common_baseline(table, name))]
    measures |= {f"{name} baseline" if len(differ) > 1 else "baseline": baseline_name(name) for name in differ}
    unfinished = table[~table["status"].isin(ENDED_WELL)]
    if brief:  # with folds it decides nothing
        unfinished = unfinished[~unfinished["folded"]]
    if (unfinished["score"] - unfinished["optimum_score"]).round(SCORE_DECIMALS).abs().sum():
        measures["optimum's"] = "optimum_score"
    return measures


def _with_baselines(ranking: Ranking) -> list[str]:
    """The scores shown that have one. It stands in the legend if all rows have the same, and else in a column."""
    table, names = ranking.table, dict.fromkeys([*HELD_OUT, ranking.measure])
    return [name for name in names if baseline_name(name) in table and table[baseline_name(name)].notna().any()]


def _overall(order: pd.DataFrame, most: int) -> ReportSheet:
    columns = [SheetColumn("#", "rank"), SheetColumn("setting", "setting")]
    columns += [
        SheetColumn("solved", "number"),
        SheetColumn("cheapest on", "number"),
        SheetColumn("cost ratio", "number", True),
    ]
    rows = []
    for place, row in enumerate(order.head(most).to_dict("records"), 1):
        results = f"{row['solved']}/{row['problems']}", str(row["cheapest"]), _number(row["cost_ratio"], "cost_ratio")
        rows.append(SheetRow([str(place) if row["solved"] else "-", row["setting"], *results], row["setting"]))
    legend = "cost ratio: evals as a multiple of the lowest on each problem; the geometric mean over those it solved."
    omitted = f"{counted(len(order) - most, 'more setting')}." if len(order) > most else ""
    return ReportSheet(f"Over {order['problems'].iloc[0]:,} problems", columns, rows, legend, omitted)


def _yardstick(runs: pd.DataFrame) -> str:
    if runs["gap_scale"].isna().all():  # record format 1
        return "that at theta = 0"
    kinds = {False: "what the features explain", True: "that at the function's own start"}
    return ", or of ".join(kinds[is_function] for is_function in sorted(set(runs["data"] == NO_DATA.name)))


def _legend(ranking: Ranking, optimum_scores: bool, brief: bool) -> str:
    table = ranking.table
    levels, goal = set(table["level"]) - {0}, "to converge"
    if levels:
        share = f"1e-{min(levels)}" if len(levels) == 1 else "a common share"
        goal = f"to cut the gap to {share} of {_yardstick(ranking.runs)}"
    if (stopped_early := ranking.runs["status"] == "early_stop").any():
        goal = "until it stopped" if stopped_early.all() else f"{goal}, or to stop early"
    notes = [f"evals: {ranking.cost_unit()} {goal}"]
    for name in _with_baselines(ranking):
        baseline, words = common_baseline(table, name), baseline_words(name)
        notes.append(f"baseline: the {name} of {words}" if np.isnan(baseline) else f"{words} has {name} {baseline:.4g}")
    if optimum_scores:
        notes.append("optimum's: the held-out score of the exact solution")
    if table["folded"].any():
        notes.append(f"validation scores are means over {ranking.repeats}, with their sd, and the rest medians")
    elif table["runs"].max() > 1:
        has_range = not brief and (table["evals_low"] < table["evals_high"]).any()
        notes.append("medians over seeds, with the range" if has_range else "medians over seeds")
    return f"{'; '.join(notes)}."


def _is_text(values: "pd.Series[Any]") -> bool:
    return all(isinstance(value, str) for value in values.dropna().unique())


def _status(row: dict[Any, Any]) -> str:
    if row["runs"] == 1:
        return str(row["status"])
    if row["converged"]:
        return f"converged {row['converged']}/{row['runs']}"
    return f"{row['status']} {row['agreeing']}/{row['runs']}"


def _evals(row: dict[Any, Any], brief: bool) -> str:
    if pd.isna(row["evals"]):
        return "-"
    if brief or row["evals_low"] == row["evals_high"]:
        return cost_text(row["evals"])
    return f"{cost_text(row['evals'])} ({cost_text(row['evals_low'])}-{cost_text(row['evals_high'])})"


def _number(value: float, name: str) -> str:
    return "-" if pd.isna(value) else format(value, _FORMATS.get(name, ".4g"))
