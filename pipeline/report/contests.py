"""Which runs may be compared with which.

A setting is the runs that differ only in seeds and folds. A problem is the settings with the same data and model.
A contest is the problems that were scored on the same held-out rows, or else one problem alone.
"""

from typing import Any

import pandas as pd

from pipeline.data.base import REFIT
from pipeline.data.sources import SOURCES
from pipeline.report.settings import REPEATS, differing, numbers_of, setting_keys, value_text
from pipeline.support.metrics import HELD_OUT
from pipeline.tracking.summary import PRODUCTS

_LISTS = {"data.seed": "data.seeds", "data.fold": "data.folds_run"}  # the columns that list a setting's values
# They change how the rows are fitted, and not which are held out. A table's lost rows show in its data.digest.
_KEEP_THE_ROWS = ("data.degree", "data.standardize", "data.features", PRODUCTS)


def grouped(runs: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
    """The runs with their `setting`, `problem` and `contest`; apart, the refits of those; and a setting's keys."""
    fold = column_of(runs, "data.fold")
    runs = runs.assign(folded=numbers_of(fold).notna())
    if PRODUCTS in runs and runs.groupby(["data.digest", "data.degree"])[PRODUCTS].nunique(dropna=False).max() == 1:
        runs = runs.drop(columns=PRODUCTS)  # it is named only where nothing else tells the problems apart
    if (splits := _splits(runs)).nunique() > 1:
        runs = runs.assign(**{"data.split": splits, "problem": runs["problem"] + splits.map(value_text)})
    keys = [key for key in setting_keys(runs) if key not in REPEATS]
    is_unvalidated = runs["final_gap"].isna().all() and not runs["folded"].any()
    if is_unvalidated and "init.seed" in runs and not differing(runs, keys):
        keys.append("init.seed")  # restarts: each may have found a minimum of its own
    setting = _numbered(runs, [key for key in keys if key != "stop.best_step"])  # which a refit takes from its folds
    is_refit = (fold == REFIT) & setting.isin(setting[runs["folded"]])
    if "stop.best_step" in keys:
        setting = setting.where(runs["folded"] | is_refit, len(runs) + _numbered(runs, keys))
    runs = runs.assign(setting=setting)
    runs, refits = runs[~is_refit], runs[is_refit]
    for key, column in _LISTS.items():
        if (values := _unequal(runs, key)) is not None:
            runs = runs.assign(**{column: values, "problem": runs["problem"] + values})
            keys.append(column)
    return runs.assign(contest=_contests(runs)), refits, keys


def with_rivals(runs: pd.DataFrame, count: int) -> pd.DataFrame:
    """The first `count` runs, and those of the rest that share a problem or held-out rows with them."""
    rows = _held_out_rows(runs).mask(column_of(runs, "data.fold") == REFIT, "")
    problems = runs["problem"][rows.isin(set(rows[:count]) - {""})]
    return runs[runs["problem"].isin({*runs["problem"][:count], *problems})]


def column_of(runs: pd.DataFrame, key: str) -> "pd.Series[Any]":
    return runs.reindex(columns=[key])[key]


def _numbered(runs: pd.DataFrame, keys: list[str]) -> "pd.Series[int]":
    return runs.groupby(keys, dropna=False, sort=False).ngroup()


def _splits(runs: pd.DataFrame) -> "pd.Series[Any]":
    """The seeds that must each choose a winner, as one's test rows are among another's validation rows."""
    same_rows = runs["data"].isin([name for name, source in SOURCES.items() if not source.is_random])
    tested = column_of(runs, "data.folds").notna() & (column_of(runs, "data.test_fraction") > 0)
    return column_of(runs, "data.seed").where(same_rows & tested)


def _unequal(runs: pd.DataFrame, key: str) -> "pd.Series[str] | None":
    """The values of this key in each run's setting, unless all settings met the same."""
    if key not in runs or runs[key].nunique() < 2:
        return None
    by_setting = runs.groupby("setting")[key]
    values = runs["setting"].map(by_setting.agg(lambda own: ",".join(map(value_text, sorted(set(own.dropna()))))))
    if key == "data.fold":  # data.folds tells a whole set of 3 from one of 5
        values = values.mask(values.str.count(",") + 1 == runs["data.folds"], "")
        return values if values.nunique() > 1 else None
    values = values.mask(column_of(runs, "data.split").notna(), "")
    if (values == "").all():
        return None
    same = values.groupby(runs["problem"]).nunique().max() == 1 and values[values != ""].nunique() == 1
    return None if same else values


def _contests(runs: pd.DataFrame) -> "pd.Series[int]":
    rows = _held_out_rows(runs)
    if (rows == "").all():
        return pd.Series(pd.factorize(runs["problem"])[0], runs.index)
    tested: dict[str, set[str]] = {problem: set() for problem in runs["problem"]}
    for problem, digest in zip(runs["problem"], rows, strict=True):
        if digest:
            tested[problem].add(digest)
    # An accuracy and an R squared are no rivals, even on the same rows. A problem with no score joins the commoner.
    kinds = runs[list(HELD_OUT)].notna().groupby(runs["problem"]).any()
    kind = kinds.idxmax(axis=1).where(kinds.any(axis=1), str(kinds.sum().idxmax())).to_dict()
    if not kinds.any(axis=None):  # then the held-out loss chooses, and only values of one loss can be compared
        of_the_loss = [key for key in setting_keys(runs) if key.startswith("model") and key != "model.l2"]
        kind = _numbered(runs, of_the_loss).astype(str).groupby(runs["problem"]).first().to_dict()
    names = {problem: repr((kind[problem], sorted(rows))) if rows else problem for problem, rows in tested.items()}
    return pd.Series(pd.factorize(runs["problem"].map(names))[0], runs.index)


def _held_out_rows(runs: pd.DataFrame) -> "pd.Series[str]":
    """Text that is equal where the same rows were held out, and empty where none were."""
    digests = column_of(runs, "held_out").astype(object).fillna("")
    if "data.test_fraction" not in runs:
        return digests
    # Record format 1 has no digest, so the settings must show that the rows were the same.
    lacking = (digests == "") & (runs["data.test_fraction"] > 0) & (runs["status"] != "failed")
    keys = [key for key in setting_keys(runs) if key.startswith("data") and key not in _KEEP_THE_ROWS]
    if not lacking.any():
        return digests
    alike = runs.groupby(keys, dropna=False).ngroup().astype(str)
    newer = digests[digests != ""].groupby(alike).first()
    return digests.mask(lacking, alike.map(newer.to_dict()).astype(object).fillna(alike))
