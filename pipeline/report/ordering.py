"""The order of runs, of settings and of problems."""

import numpy as np
import pandas as pd

from pipeline.jobs.keys import is_of_problem
from pipeline.report.settings import in_order
from pipeline.support.metrics import HELD_OUT, higher_is_better

COSTS = ("evals", "steps", "evals_to_converge", "gradient_evals", "loss_evals", "seconds")
WITHIN_A_PROBLEM = ("loss", "gap")  # they say nothing of another problem

# Two runs are at the same minimum if their losses differ by less than these shares of the loss and of its scale,
SAME_LOSS, ROUNDING = 1e-5, 1e-10
SAME_SCORE = 1e-3  # or their held-out scores by less than this share of what they lack of 1.
LEVEL_SCORES = 5e-5  # print alike, to four digits. Validation scores are level only within this.
SCORE_DECIMALS = 8  # past which the scores of two problems differ by rounding alone


def best_first(rows: pd.DataFrame, within: str, by: str | None) -> pd.DataFrame:
    """Runs within their setting, or settings within their problem."""
    rows, order = rows.assign(tier=_tiers(rows, within)), ["tier", "penalty", "evals", "gap", "loss", "rate"]
    if by:
        rows = rows.assign(asked=-rows[by] if higher_is_better(by) else rows[by])
        order = ["wrecked", *_asked_order(by), *order]
    return rows.sort_values(order, kind="stable")


def by_problem(table: pd.DataFrame, keys: list[str], by: str | None) -> pd.DataFrame:
    """Contests stand in the order of their settings, and the problems of each by the score of their best row."""
    best = in_order(table.drop_duplicates("problem"), [key for key in keys if is_of_problem(key)])
    best = best.assign(
        lost=best.groupby("contest")["broken"].transform("all") | best["lacks_folds"],
        turn=pd.factorize(best["contest"])[0],
        lack=-lasting_score(best).round(SCORE_DECIMALS),
        auc_lack=-best["val_auc"].round(SCORE_DECIMALS),  # accuracies are often level, above all with a rare class
    )
    order = ["lost", "turn", "broken", "lack", "penalty", "auc_lack"]
    if by in HELD_OUT:
        order = ["lost", "turn", "broken", "asked"]
    elif by and by not in WITHIN_A_PROBLEM:
        best = best.sort_values(["lost", "broken", *_asked_order(by), *order], kind="stable")
        best, order = best.assign(turn=pd.factorize(best["contest"])[0]), ["turn"]
    places = pd.Series(range(len(best)), best.sort_values(order, kind="stable")["problem"])
    return table.iloc[np.argsort(table["problem"].map(places), kind="stable")]


def lasting_score(table: pd.DataFrame) -> "pd.Series[float]":
    """A model gets no credit for a score that descent met on its way, and that its optimum does not have."""
    is_unproven = (table["status"] != "converged") & ~table["folded"]  # a refit stops where its folds did
    return table[["score", "optimum_score"]].min(axis=1).where(is_unproven, table["score"])


def _asked_order(by: str) -> list[str]:
    """A run that ended early without converging is cheap, and no better for it."""
    return ["penalty", "asked"] if by in COSTS else ["asked"]


def _tiers(rows: pd.DataFrame, within: str) -> "pd.Series[int]":
    """Numbers that rise from the best rows to the worst, and are equal where only the cost is left to decide.

    With a known optimum that is the status. Without one, or with folds, it is the held-out score, or else the status
    and the loss.
    """
    groups, lack = rows.groupby(within), 1 - rows["score"]
    scored = (groups["score"].transform("count") > 0) & (~rows["known"] | rows["folded"])
    scale = rows["loss_scale"].fillna(rows["loss"].abs()).groupby(rows[within]).transform("max")
    level = (SAME_SCORE * lack + ROUNDING).mask(rows["folded"], LEVEL_SCORES)
    facts = {
        "group": rows[within],
        "fault": np.where(scored, rows["wrecked"], rows["penalty"]),
        "badness": lack.where(scored, rows["loss"]).fillna(np.inf).mask(rows["known"] & ~scored, 0),
        "slack": level.where(scored, SAME_LOSS * rows["loss"].abs() + ROUNDING * scale),
    }
    ordered = pd.DataFrame(facts).fillna({"slack": 0}).sort_values(["group", "fault", "badness"])
    tiers, tier, current, limit = [], 0, None, -np.inf
    for group, fault, badness, slack in zip(*(ordered[name].tolist() for name in facts), strict=True):
        if (group, fault) != current or badness > limit:
            tier, current, limit = tier + 1, (group, fault), badness + slack
        tiers.append(tier)
    return pd.Series(tiers, ordered.index)
