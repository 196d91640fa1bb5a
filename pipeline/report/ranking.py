"""Which setting won. docs/comparing.md gives the rules, and contests.py says who may be compared with whom."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from pipeline.data.base import NO_DATA
from pipeline.descent.history import HELD_OUT_CURVES
from pipeline.jobs.keys import is_of_problem
from pipeline.report.contests import grouped, with_rivals
from pipeline.report.frames import runs_frame
from pipeline.report.measures import METRICS, NEEDED, aggregated, measured
from pipeline.report.ordering import best_first, by_problem
from pipeline.report.settings import differing, full_name, labels, setting_keys
from pipeline.support.errors import GdsweepError
from pipeline.support.metrics import HELD_OUT
from pipeline.support.statuses import WRECKED
from pipeline.tracking.store import StoredRun

NO_KEY = "none"  # as `best_per`, it leaves out the table of each optimizer's best


@dataclass(frozen=True)
class Ranking:
    """The order of an experiment's settings, and of their runs."""

    runs: pd.DataFrame  # each with its `setting`, its `evals` to the common accuracy, and its `place` from 1
    table: pd.DataFrame  # a row a setting, indexed by it and best first, with a `label` and its `rank` in its problem
    keys: list[str]  # the settings that differ
    refits: pd.DataFrame  # runs of its settings on all the training rows. They are not ranked.
    by: str | None = None  # the metric that was asked to give the order
    per: str | None = None  # the key whose values are compared, each at its best setting

    @property
    def problem_keys(self) -> list[str]:
        return [key for key in self.keys if is_of_problem(key)]

    @cached_property
    def problems(self) -> int:
        return self.table["problem"].nunique()

    @cached_property
    def score(self) -> str | None:
        """The held-out score, where it decides: with folds, between problems, or within one with no known optimum."""
        contests = self.table.groupby("contest")["problem"]
        decides = (contests.transform("nunique") > 1) | (~self.table["known"] & (contests.transform("size") > 1))
        rows = self.table[decides | self.table["folded"]]
        return next((name for name in HELD_OUT if rows[name].notna().any()), None)

    @cached_property
    def refit_of(self) -> pd.DataFrame:
        """The latest refit of each setting that has one, indexed as `table` is."""
        return self.refits.drop_duplicates("setting", keep="last").set_index("setting")

    @property
    def statuses(self) -> list[str]:
        return [*self.runs["status"], *self.refits["status"]]

    @property
    def repeats(self) -> str:
        """What the runs of one setting differ in, in words."""
        folded = self.runs[self.runs["folded"]]
        if folded.empty:
            return "seeds"
        return "folds and seeds" if folded.duplicated(["setting", "data.fold"]).any() else "folds"

    def cost_unit(self, count: float = 2) -> str:
        """What `evals` counts, as it is written after that number."""
        if (self.runs["data"] == NO_DATA.name).all():
            return "evaluation" if count == 1 else "evaluations"
        return "pass over the rows" if count == 1 else "passes over the rows"

    @property
    def measure(self) -> str:
        """The column of `table` and `runs` that decides the order: `by`, `score`, or else as `speed` says."""
        return self.by or self.score or self.speed

    @property
    def speed(self) -> str:
        """What tells optimizers apart on the training rows: evals, gap or loss."""
        table = self.table
        converged = table[table["evals"].notna()]
        if table["known"].any():
            return "evals" if len(converged) else "gap"
        one_minimum = len(converged) and converged.groupby("problem")["tier"].nunique().max() == 1
        return "evals" if one_minimum else "loss"

    @cached_property
    def leaders(self) -> pd.DataFrame:
        """The rows of `table` at which each value of `per` does best in each contest; without `per`, all."""
        if not self.per:
            return self.table
        best = self.table.sort_values("broken", kind="stable").drop_duplicates(["contest", self.per])
        best = self.table[self.table.index.isin(best.index)]
        return best.assign(rank=_ranks(best, "contest"))

    @property
    def winners(self) -> pd.DataFrame:
        """The first row of each contest. One in which every setting is broken has none."""
        table = self.complete.table
        return table[~table["broken"]].drop_duplicates("contest")

    @cached_property
    def complete(self) -> "Ranking":
        """Without the settings that lack a fold, as after an interruption, if others have been through all theirs."""
        table = self.table[~self.table["lacks_folds"]]
        if len(table) == len(self.table) or not table["folded"].any():
            return self
        return replace(self, table=table, runs=self.runs[self.runs["setting"].isin(table.index)])

    @property
    def scored_rivals(self) -> pd.DataFrame:
        """The rows that the held-out score chooses among: each problem's best, or the settings of the only one."""
        rivals = self.table.drop_duplicates("problem") if self.problems > 1 else self.table
        return rivals[rivals["score"].notna()]

    def of_problem(self, problem: str) -> "Ranking":
        table = self.table[self.table["problem"] == problem]
        keys, runs = differing(table, self.keys), self.runs[self.runs["problem"] == problem]
        per = self.per if self.per in keys else None
        return replace(self, runs=runs, table=_labelled(table, keys), keys=keys, by=_if_known(table, self.by), per=per)


def rank(frame: pd.DataFrame, by: str | None = None, best_per: str | None = None, sought: str | None = None) -> Ranking:
    """Rank the runs of `runs_frame`.

    `by` names a metric that gives another order. `best_per` names a key whose values are each taken at their best
    setting; by default that is the optimizer, where optimizers and their keys are both swept. `sought` is the score of
    a search, which stands in for `by` if any run has it.
    """
    by = by and _metric(frame, by)
    lacking = {name: np.nan for name in NEEDED if name not in frame}
    runs, refits, keys = grouped(frame.reset_index(drop=True).assign(**lacking))
    if by and by.startswith("test_") and runs["folded"].all():
        raise GdsweepError(
            f"Only the refit meets the test rows, so {by} cannot order these settings. Try val_{by[5:]}."
        )
    by = by or _if_known(runs, sought) or _held_out_loss(runs)
    runs, shown = best_first(measured(runs), "setting", by), differing(runs, keys)
    table = by_problem(best_first(aggregated(runs, keys, by), "problem", by), shown, by)
    within = "contest" if table["folded"].all() and table["problem"].is_unique else "problem"
    table = _labelled(table, shown).assign(rank=_ranks(table, within))
    rows = runs["setting"].map(pd.Series(range(len(table)), table.index))
    runs = runs.assign(place=rows.rank(method="first").astype(int)).sort_index()
    return Ranking(runs, table, shown, refits, by, _compared_key(frame, table, shown, best_per))


def rank_with_rivals(runs: Sequence[StoredRun], earlier: Sequence[StoredRun], sought: str | None) -> Ranking:
    """A launch's runs, with the experiment's others that they compete with. Its own refits are the latest."""
    ranking = rank(with_rivals(runs_frame([*runs, *earlier]), len(runs)), sought=sought)
    is_own = ranking.refits["run_id"].isin([run.id for run in runs])
    return replace(ranking, refits=pd.concat([ranking.refits[~is_own], ranking.refits[is_own]]))


def _if_known(rows: pd.DataFrame, metric: str | None) -> str | None:
    return metric if metric and rows[metric].notna().any() else None


def _held_out_loss(runs: pd.DataFrame) -> str | None:
    """The metric that stands in where a score should decide and no run has one, as a plug-in may predict nothing."""
    should_decide = runs["folded"].any() or runs["problem"].nunique() > runs["contest"].nunique()
    if not should_decide or runs[list(HELD_OUT)].notna().any(axis=None):
        return None
    sound = runs[~runs["status"].isin(WRECKED)]
    return next((name for name in HELD_OUT_CURVES if sound[name].notna().any()), None)


def _metric(frame: pd.DataFrame, name: str) -> str:
    short = {metric: short for short, metric in METRICS.items()}
    metrics = [key for key in frame.select_dtypes("number") if key not in setting_keys(frame)]
    return full_name(short.get(name, name), ["evals", *(short.get(str(key), str(key)) for key in metrics)], "metric")


def _compared_key(frame: pd.DataFrame, table: pd.DataFrame, shown: list[str], asked: str | None) -> str | None:
    if asked == NO_KEY:
        return None
    if asked:
        differs = asked in shown or any(key.endswith(f".{asked}") for key in shown)
        seedless = [key for key in setting_keys(frame) if key in table]
        return full_name(asked, shown if differs else seedless, "setting")
    tuned = any(key.startswith("optimizer.") for key in shown) and table.duplicated(["problem", "optimizer"]).any()
    return "optimizer" if tuned and "optimizer" in shown else None


def _ranks(table: pd.DataFrame, within: str) -> "pd.Series[int]":
    """From 1. Where every run of the group diverged or failed, none has a rank."""
    groups = table.groupby(within)
    return (groups.cumcount() + 1).astype("Int64").mask(groups["broken"].transform("all"))


def _labelled(table: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    names = labels(table, keys)
    return table.assign(label=names.where(names != "", table["optimizer"]))
