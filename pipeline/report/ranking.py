"""Which setting won. Seeds are aggregated, and different problems are never ranked by their training loss."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pipeline.jobs.keys import is_of_problem
from pipeline.report.settings import SEEDS, differing, label, setting_keys, value_text

STATUSES = ("converged", "max_iter", "stalled", "diverged", "failed")
PENALTIES = {"converged": 0, "max_iter": 1, "stalled": 1, "diverged": 2, "failed": 3}
HELD_OUT = ("test_accuracy", "test_r2")


@dataclass(frozen=True)
class Ranking:
    runs: pd.DataFrame  # with each run's `setting`, and its `evals` to the common accuracy
    table: pd.DataFrame  # a row a setting, indexed by it, and best first within each problem
    keys: list[str]  # the settings that differ
    score: str | None  # the held-out score that the problems are ordered by

    @property
    def problem_keys(self) -> list[str]:
        return [key for key in self.keys if is_of_problem(key)]

    @property
    def problems(self) -> int:
        return self.table["problem"].nunique()

    def label(self, row: "pd.Series[Any]") -> str:
        return label(row.to_dict(), self.keys) or str(row["optimizer"])


def rank(runs: pd.DataFrame) -> Ranking:
    needed = ("final_gap", "final_loss", "gradient_evals", "iterations", "lr", *HELD_OUT)
    runs = runs.reset_index(drop=True).assign(**{name: np.nan for name in needed if name not in runs})
    keys = [key for key in setting_keys(runs) if key not in SEEDS]
    if runs["final_gap"].isna().all() and not differing(runs, keys) and "init.seed" in runs:
        keys.append("init.seed")  # restarts: each may have found a minimum of its own
    runs["setting"] = runs.groupby(keys, dropna=False, sort=False).ngroup()
    keys += _part_by_data_seeds(runs)
    runs["level"], runs["evals"] = _evals_to_common_accuracy(runs)
    runs["penalty"] = runs["status"].map(PENALTIES)
    # How far a diverged run got before it was stopped says nothing about it.
    runs["gap"], runs["loss"] = (runs[name].where(runs["penalty"] < 2) for name in ("final_gap", "final_loss"))
    # Only where no optimum is known does the loss come before the cost: there, converged runs do not tie.
    unknown = runs["final_gap"].isna().groupby(runs["problem"]).transform("all")
    runs["minimum"] = runs["loss"].map(lambda loss: float(f"{loss:.5g}")).where(unknown)
    table = _aggregated(runs, keys).sort_values(["penalty", "minimum", "evals", "gap", "rate"], kind="stable")
    table["rank"] = table.groupby("problem").cumcount() + 1
    shown = differing(runs, keys)
    score = _comparable_score(runs, shown)
    best = table[table["rank"] == 1]
    order = [key for key in shown if is_of_problem(key)]
    best = best.sort_values(order, key=_sortable) if order else best
    if score:
        best = best.sort_values([score, "penalty"], ascending=[False, True], kind="stable")
    places = {problem: place for place, problem in enumerate(best["problem"])}
    return Ranking(runs, table.sort_values("problem", key=lambda ids: ids.map(places), kind="stable"), shown, score)


def _part_by_data_seeds(runs: pd.DataFrame) -> list[str]:
    """Settings that met different data are no rivals. Gives the key that tells them apart, where one is needed."""
    if "data.seed" not in runs or runs["data.seed"].nunique() < 2:
        return []
    seeds = runs.groupby("setting")["data.seed"].agg(
        lambda seeds: ",".join(map(value_text, sorted(set(seeds.dropna()))))
    )
    if (runs["setting"].map(seeds).groupby(runs["problem"]).nunique() == 1).all() and seeds[seeds != ""].nunique() == 1:
        return []
    runs["data.seeds"] = runs["setting"].map(seeds)
    runs["problem"] += runs["data.seeds"]
    return ["data.seeds"]


def _evals_to_common_accuracy(runs: pd.DataFrame) -> tuple["pd.Series[int]", list[float]]:
    """The accuracy is the tightest power of ten that all of a problem's converged runs reached."""
    depth, problems = runs["reached"].map(len), runs["problem"]
    common = depth.where((runs["status"] == "converged") & (depth > 0)).groupby(problems).transform("min")
    levels = common.fillna(0).astype(int)
    spent = runs["gradient_evals"].where(runs["status"] == "converged").fillna(np.inf)
    evals = [
        reached[level - 1] if 0 < level <= len(reached) else np.inf if level else all_evals
        for reached, level, all_evals in zip(runs["reached"], levels, spent, strict=True)
    ]
    return levels, evals


def _aggregated(runs: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    ordered = runs.sort_values(["penalty", "minimum", "evals", "gap"], kind="stable")
    groups = ordered.groupby("setting")
    table = groups.head(1).set_index("setting").sort_index()[[*keys, "problem", "level", "run_id"]]
    # The commonest status speaks for a setting, and a run that ended otherwise than converged says why.
    counts = pd.crosstab(runs["setting"], runs["status"]).reindex(columns=list(STATUSES), fill_value=0)
    finite = ordered["evals"].replace(np.inf, np.nan).groupby(ordered["setting"])
    summary = {
        "runs": groups.size(),
        "converged": counts["converged"],
        "status": counts.iloc[:, ::-1].idxmax(axis=1),
        "agreeing": counts.max(axis=1),
        "reason": groups["status_reason"].last(),
        "worst": groups["status"].last(),
        "penalty": groups["penalty"].mean(),
        "minimum": groups["minimum"].median(),
        "evals": ordered["evals"].clip(upper=1e300).groupby(ordered["setting"]).median().where(lambda n: n < 1e200),
        "evals_low": finite.min(),
        "evals_high": finite.max(),
        "steps": groups["iterations"].median(),
        "gap": groups["gap"].median(),
        "loss": groups["loss"].median(),
        "rate": groups["lr"].median(),
        **{name: groups[name].median() for name in HELD_OUT},
        "score_low": groups[list(HELD_OUT)].min().min(axis=1),
        "score_high": groups[list(HELD_OUT)].max().max(axis=1),
    }
    return table.assign(**summary)


def _comparable_score(runs: pd.DataFrame, keys: list[str]) -> str | None:
    """Held-out scores compare models, penalties and features, but not different rows or targets."""
    fair = ("data.degree", "data.standardize", "data.features")
    scores = [name for name in HELD_OUT if runs[name].notna().any()]
    if len(scores) != 1:
        return None
    scored = runs[runs[scores[0]].notna()]
    return scores[0] if all(key in fair or not key.startswith("data") for key in differing(scored, keys)) else None


def _sortable(values: "pd.Series[Any]") -> "pd.Series[Any]":
    return values if pd.api.types.is_numeric_dtype(values) else values.astype(str)
