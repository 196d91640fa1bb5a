"""What MLflow shows of a ranking: each run's rank, name and colour, and the experiment's description."""

from dataclasses import dataclass

import pandas as pd

from pipeline.data.base import REFIT
from pipeline.report.colours import run_colours
from pipeline.report.names import run_names
from pipeline.report.ranking import Ranking
from pipeline.report.settings import REPEATS
from pipeline.report.sheets import ReportSheet, sheets
from pipeline.report.wording import tally, winner
from pipeline.support import markdown
from pipeline.support.words import counted
from pipeline.tracking.keys import MAX_NAME, clipped

ROWS_DESCRIBED, RUNNERS_UP = 10, 2
MAX_DESCRIPTION, MAX_SENTENCE = 4000, 500  # an older MLflow holds 5,000 characters


@dataclass(frozen=True)
class Standing:
    rank: str
    name: str  # empty for an experiment's only run
    uncut_name: str
    colour: str
    evals: float | None


def standings(ranking: Ranking) -> dict[str, Standing]:
    """By run id."""
    runs, colours = ranking.runs, run_colours(ranking)
    keys = differing_keys(ranking)
    names, uncut_names = run_names(runs, keys), run_names(runs, keys, cut_to_fit=False)
    rows = zip(runs["run_id"], _ranks(ranking), names, uncut_names, runs["evals"], strict=True)
    found = {
        run_id: Standing(rank, name, uncut_name, colours[run_id], None if pd.isna(evals) else float(evals))
        for run_id, rank, name, uncut_name, evals in rows
    }
    for run_id, setting in zip(ranking.refits["run_id"], ranking.refits["setting"], strict=True):
        best = ranking.table.loc[setting]  # it stands above the folds of its setting
        fold, name = found[best["run_id"]], clipped(f"{REFIT} {best['label']}", MAX_NAME)
        found[run_id] = Standing(f"{fold.rank.partition('.')[0]}.0", name, name, fold.colour, None)
    return found


def differing_keys(ranking: Ranking) -> list[str]:
    """The ranking's keys, and the seeds and folds that tell a setting's runs apart."""
    runs, keys = ranking.runs, list(ranking.keys)
    for seed in sorted(set(REPEATS).intersection(runs).difference(keys), key=lambda seed: (seed != "init.seed", seed)):
        told_by = ["setting", *(key for key in keys if key in REPEATS)]
        if runs.groupby(told_by, dropna=False)[seed].nunique().max() > 1:
            keys.append(seed)
    return keys


def description(ranking: Ranking) -> str:
    """MLflow shows its first line, and the rest at a click."""
    first = f"**{markdown.prose(clipped(winner(ranking), MAX_SENTENCE))}**"
    leaders = ranking.leaders[~ranking.leaders["broken"]]
    if len(ranking.winners) == 1 < len(leaders):
        lead = "Then, each at its best" if ranking.per else "Then"
        others = "; ".join(leaders["label"].iloc[1 : 1 + RUNNERS_UP])
        first += " " + markdown.prose(clipped(f"{lead}: {others}.", MAX_SENTENCE))
    parts = [first, f"{counted(len(ranking.statuses), 'run')}: {tally(ranking.statuses)}."]
    for sheet in sheets(ranking, ROWS_DESCRIBED):
        if sum(map(len, parts)) + len(text := _sheet(sheet)) < MAX_DESCRIPTION:
            parts.append(text)
    return "\n\n".join(parts)


def _ranks(ranking: Ranking) -> list[str]:
    """Such as 04.2, for the second best seed of the fourth setting. MLflow sorts them as text, hence the zeros."""
    runs = ranking.runs
    rows = runs["setting"].map(pd.Series(range(1, len(ranking.table) + 1), ranking.table.index))
    seeds = runs.groupby("setting")["place"].rank().astype(int)
    parts = [rows, seeds] if seeds.max() > 1 else [rows]
    texts = [part.astype(str).str.zfill(len(str(part.max()))) for part in parts]
    return list(map(".".join, zip(*texts, strict=True)))


def _sheet(sheet: ReportSheet) -> str:
    rows = [[column.header for column in sheet.columns], *(row.cells for row in sheet.rows)]
    notes = markdown.prose(f"{sheet.omitted} {sheet.legend}")
    return f"**{markdown.prose(sheet.title)}**\n\n{markdown.table(rows)}\n\n{notes}"
