"""The winners of cross-validation, and what became of them on all the training rows."""

import math
from typing import Any

import pandas as pd

from pipeline.data.base import REFIT
from pipeline.report.ranking import Ranking
from pipeline.support.baselines import against
from pipeline.support.metrics import TESTED
from pipeline.support.statuses import ENDED_WELL, WRECKED
from pipeline.support.words import counted

MAX_TOLD = 4


def validated_winners(ranking: Ranking) -> pd.DataFrame:
    """Those that have been through all their folds."""
    return ranking.winners[ranking.winners["folded"] & ~ranking.winners["lacks_folds"]]


def typical_best_step(folds: pd.DataFrame) -> int | None:
    """Where they stopped early. A descent takes one step at the least."""
    if "best_step" not in folds or folds["best_step"].isna().all():
        return None
    return max(math.ceil(folds["best_step"].median()), 1)


def refit_notes(ranking: Ranking) -> list[str]:
    """A sentence for each winner: its refit, or else how to make that."""
    winners, notes = validated_winners(ranking), []
    for setting, winner in winners.head(MAX_TOLD).iterrows():
        name = "the winner" if len(ranking.winners) == 1 == ranking.table["contest"].nunique() else winner["label"]
        if setting in ranking.refit_of.index:
            notes.append(_outcome(name, ranking.refit_of.loc[[setting]].iloc[0].dropna().to_dict(), ranking.by))
        else:
            step = typical_best_step(ranking.runs[ranking.runs["setting"] == setting])
            changes = f"data.fold={REFIT}" + (f" stop.best_step={step}" if step else "")
            notes.append(f"`gdsweep rerun {winner['run_id'][:8]} {changes}` fits {name} on all training rows.")
    if len(winners) > MAX_TOLD:
        notes.append(f'`gdsweep compare --where "fold = {REFIT}"` lists the refits of all {len(winners):,} winners.')
    return notes


def _outcome(name: str, refit: dict[Any, Any], by: str | None) -> str:
    steps = f" for {counted(int(refit['stop.best_step']), 'step')}" if "stop.best_step" in refit else ""
    lead, run = f"Fitted again on all training rows{steps}, {name}", f"run {refit['run_id'][:8]}"
    if refit["status"] in WRECKED:
        return f"{lead} {refit['status']} ({run}): {refit['status_reason']}."
    status = "" if refit["status"] in ENDED_WELL else f", status {refit['status']}"
    asked = [by.replace("val_", "test_")] if by and by.startswith("val_") else []
    for score in (score for score in (*asked, *TESTED) if score in refit):
        return f"{lead} scores {score} {refit[score]:.4g}{against(score, refit)} ({run}{status})."
    return f"{lead} is {run}{status}."
