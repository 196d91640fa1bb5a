"""What is compared of each run, and of each setting over its seeds and folds."""

import numpy as np
import pandas as pd

from pipeline.descent.result import ACCURACY_LEVELS
from pipeline.report.contests import column_of
from pipeline.report.settings import numbers_of
from pipeline.support.baselines import baseline_name
from pipeline.support.metrics import HELD_OUT
from pipeline.support.statuses import STATUSES

PENALTIES = {"converged": 0, "early_stop": 0, "max_iter": 1, "stalled": 1, "diverged": 2, "failed": 3}
METRICS = {"gap": "final_gap", "loss": "final_loss", "steps": "iterations", "rate": "lr"}  # by their short names
_OPTIMUM_SCORES = tuple(f"optimum_{name}" for name in HELD_OUT)
_SCORES = (*HELD_OUT, "val_auc", "test_auc", "val_loss", "test_loss")
SCORES_AND_BASELINES = tuple(name for score in _SCORES for name in (score, baseline_name(score)))
_MEDIANS = (*SCORES_AND_BASELINES, "gap_scale", "loss_scale", "stability_limit", "best_lr")
NEEDED = (*METRICS.values(), *_MEDIANS, *_OPTIMUM_SCORES, "gradient_evals")


def measured(runs: pd.DataFrame) -> pd.DataFrame:
    """With what is compared of each run. How far a diverged run got before it was stopped says nothing about it."""
    penalty = runs["status"].map(PENALTIES)
    sound = penalty < PENALTIES["diverged"]
    stopped_early = runs["status"] == "early_stop"
    # A run without a gap, among runs with one, has shown that their optimum is none.
    has_gap = runs["final_gap"].notna()
    known = runs["problem"].isin(runs["problem"][has_gap]) & ~runs["problem"].isin(runs["problem"][sound & ~has_gap])
    runs = runs.assign(
        penalty=penalty,
        wrecked=~sound,
        troubled=(penalty > 0) | (stopped_early & runs["status_reason"].str.contains("; try ", regex=False)),
        known=known,
        gap=runs["final_gap"].where(sound & known),
        loss=runs["final_loss"].where(sound),
        steps=runs["iterations"],
        rate=runs["lr"],
        score=runs[list(HELD_OUT)].max(axis=1),
        optimum_score=runs[list(_OPTIMUM_SCORES)].max(axis=1),
    )
    levels = _common_levels(runs)
    spent = runs["gradient_evals"].where((runs["status"] == "converged") & (levels == 0))
    evals = [
        reached[level - 1] if 0 < level <= len(reached) else all_evals
        for reached, level, all_evals in zip(runs["reached"], levels, spent, strict=True)
    ]
    costs = pd.Series(evals, runs.index, dtype=float).mask(stopped_early, runs["gradient_evals"])
    # Past the finishing line, it does not matter that a stricter stop rule was still to be met.
    has_finished = (runs["status"] == "max_iter") & costs.notna()
    return runs.assign(level=levels, evals=costs, penalty=penalty.mask(has_finished, PENALTIES["converged"]))


def never_free(costs: "pd.Series[float]") -> "pd.Series[float]":
    """For ratios and logarithms. A run that began at the optimum gets one pass, or the least that another took."""
    return costs.mask(costs == 0, min([1.0, *costs[costs > 0].nsmallest(1)]))


def common_baseline(table: pd.DataFrame, measure: str) -> float:
    """NaN unless these settings have one, and all the same. Other rows have another, and so do other losses."""
    values = table.reindex(columns=[baseline_name(measure)]).to_numpy(float).ravel()
    values = values[~np.isnan(values)]
    return float(values[0]) if len(values) and np.allclose(values, values[0], atol=0) else np.nan


def cost_text(cost: float, grouping: str = "") -> str:
    """A fraction of a pass shows only where it matters."""
    return f"{cost:.3g}" if cost < 100 else f"{cost:{grouping}.0f}"


def _common_levels(runs: pd.DataFrame) -> "pd.Series[int]":
    """The tightest power of ten of the gap that all of a problem's converged runs reached; 0 where there is none."""
    depth = runs["reached"].map(len).where(runs["known"], 0)
    counts = ((runs["status"] == "converged") & (depth > 0)) | (depth == len(ACCURACY_LEVELS))
    return depth.where(counts).groupby(runs["problem"]).transform("min").fillna(0).astype(int)


def aggregated(runs: pd.DataFrame, keys: list[str], by: str | None) -> pd.DataFrame:
    """A row a setting, from runs that are best first within each."""
    groups = runs.groupby("setting")
    columns = dict.fromkeys([*keys, "problem", "contest", "known", "level", "run_id"])
    table = groups.head(1).set_index("setting").sort_index()[list(columns)]
    counts = groups["status"].value_counts().unstack(fill_value=0).reindex(columns=list(STATUSES), fill_value=0)
    asked = [name for name in (by, baseline_name(by)) if name in runs] if by else []
    medians = dict.fromkeys([*METRICS, *_MEDIANS, "score", "optimum_score", *asked])
    by_trouble = runs.sort_values(["penalty", "troubled"], kind="stable").groupby("setting")
    worst = by_trouble[["status", "status_reason", "run_id"]].last()
    # A seed that never got there counts as the dearest.
    evals = runs["evals"].fillna(np.inf).groupby(runs["setting"]).median().replace(np.inf, np.nan)
    folded, typical = groups["folded"].all(), groups[list(medians)].median()
    fold, folds = (numbers_of(column_of(runs, key)) for key in ("data.fold", "data.folds"))
    # The folds that went well say too little of a setting that also diverged.
    broken = groups["wrecked"].all() | (folded & groups["wrecked"].any())
    scores = [name for name in medians if name.endswith("score") or "val_" in name]
    # Each fold counts once, though it may have had more seeds than another.
    by_fold = runs.groupby(["setting", fold])[scores].mean()
    typical.loc[folded, scores] = by_fold.groupby("setting").mean().reindex(table.index).mask(broken, axis=0)[folded]
    return table.join(typical).assign(
        folded=folded,
        lacks_folds=folded & (fold.groupby(runs["setting"]).nunique() < folds.groupby(runs["setting"]).first()),
        runs=groups.size(),
        converged=counts["converged"],
        status=counts.iloc[:, ::-1].idxmax(axis=1),  # the commonest, and the worse in a tie
        agreeing=counts.max(axis=1),
        worst=worst["status"],
        worst_id=worst["run_id"],
        reason=worst["status_reason"],
        troubled=groups["troubled"].any(),
        penalty=groups["penalty"].mean(),
        wrecked=groups["wrecked"].mean(),  # the share that diverged or failed
        broken=broken,
        evals=evals,
        evals_low=groups["evals"].min(),
        evals_high=groups["evals"].max(),
        score_low=groups["score"].min(),
        score_high=groups["score"].max(),
        score_sd=groups["score"].std(ddof=0).where(folded & ~broken),
    )
