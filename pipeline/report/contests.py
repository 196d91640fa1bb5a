"""Which runs may be compared with which.

A setting is the runs that differ only in seeds. A problem is the settings with the same data and model. A contest
is the problems that were scored on the same held-out rows, or else one problem alone.
"""

import pandas as pd

from pipeline.report.settings import SEEDS, differing, setting_keys, value_text

HELD_OUT = ("test_accuracy", "test_r2")
# They change how the rows are fitted, and not which are held out. A table's lost rows show in its data.digest.
_KEEP_THE_ROWS = ("data.degree", "data.standardize", "data.features")


def grouped(runs: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """The runs with their `setting`, `problem` and `contest`, and the keys that make a setting."""
    keys = [key for key in setting_keys(runs) if key not in SEEDS]
    if runs["final_gap"].isna().all() and "init.seed" in runs and not differing(runs, keys):
        keys.append("init.seed")  # restarts: each may have found a minimum of its own
    runs = runs.assign(setting=runs.groupby(keys, dropna=False, sort=False).ngroup())
    if (seeds := _unequal_data_seeds(runs)) is not None:
        runs = runs.assign(**{"data.seeds": seeds, "problem": runs["problem"] + seeds})
        keys.append("data.seeds")
    return runs.assign(contest=_contests(runs)), keys


def with_rivals(runs: pd.DataFrame, count: int) -> pd.DataFrame:
    """The first `count` runs, and those of the rest that share a problem or held-out rows with them."""
    rows = _held_out_rows(runs)
    problems = runs["problem"][rows.isin(set(rows[:count]) - {""})]
    return runs[runs["problem"].isin({*runs["problem"][:count], *problems})]


def _unequal_data_seeds(runs: pd.DataFrame) -> "pd.Series[str] | None":
    """The data seeds of each run's setting, unless all settings met the same."""
    if "data.seed" not in runs or runs["data.seed"].nunique() < 2:
        return None
    by_setting = runs.groupby("setting")["data.seed"]
    seeds = runs["setting"].map(by_setting.agg(lambda seeds: ",".join(map(value_text, sorted(set(seeds.dropna()))))))
    same = seeds.groupby(runs["problem"]).nunique().max() == 1 and seeds[seeds != ""].nunique() == 1
    return None if same else seeds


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
    names = {problem: repr((kind[problem], sorted(rows))) if rows else problem for problem, rows in tested.items()}
    return pd.Series(pd.factorize(runs["problem"].map(names))[0], runs.index)


def _held_out_rows(runs: pd.DataFrame) -> "pd.Series[str]":
    """Text that is equal where the same rows were held out, and empty where none were."""
    digests = runs.reindex(columns=["held_out"])["held_out"].astype(object).fillna("")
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
