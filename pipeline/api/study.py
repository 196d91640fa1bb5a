"""A study: some runs of one experiment, ranked, drawn and exported."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import pandas as pd

from pipeline.engine.lookup import experiment_runs, find_experiment
from pipeline.record.reading import read_histories
from pipeline.report.frames import histories_frame, runs_frame
from pipeline.report.ranking import HELD_OUT, Ranking, rank
from pipeline.report.spreadsheet import csv_text
from pipeline.report.where import where as filtered
from pipeline.report.wording import Cells, cells, tally, troubles, winner
from pipeline.tracking.address import Address, Uri
from pipeline.tracking.opening import open_store
from pipeline.tracking.store import StoredRun

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from pipeline.report.sweep_plots import Curves


@dataclass(frozen=True, repr=False)
class Study:
    """Some runs of one experiment."""

    name: str
    address: Address
    stored: Sequence[StoredRun]

    @cached_property
    def runs(self) -> pd.DataFrame:
        """A row a run: id, name, status, settings and final metrics."""
        return self._frame.drop(columns="reached")

    @cached_property
    def ranked(self) -> Ranking:
        return rank(self._frame)

    def ranking(self) -> pd.DataFrame:
        """A row a setting, with its seeds aggregated, best first within each problem."""
        table = self.ranked.table
        results = ["status", "runs", "converged", "evals", "evals_low", "evals_high", "steps", "gap", "loss"]
        scores = [name for name in HELD_OUT if table[name].notna().any()]
        return table[["rank", *self.ranked.keys, *results, *scores, "problem", "run_id", "reason"]].reset_index(
            drop=True
        )

    def where(self, condition: str) -> "Study":
        """The runs that pass a filter such as "optimizer = gd and lr < 0.1"."""
        if not condition:
            return self
        kept = set(filtered(self.runs, condition)["run_id"])
        return Study(self.name, self.address, [run for run in self.stored if run.id in kept])

    def histories(self, theta: bool = False) -> pd.DataFrame:
        """A row a step of each run: run_id, step, loss, gap and grad_norm, and theta if asked for."""
        with open_store(self.address) as store:
            return histories_frame(store, self.stored, theta)

    def figures(self) -> dict[str, "Figure"]:
        """Those of the report."""
        from pipeline.report.page import sweep_figures

        with self._curves() as curves:
            return dict(sweep_figures(self.ranked, curves))

    def report(self) -> str:
        """One self-contained HTML page."""
        from pipeline.report.page import page

        best = self.ranked.table.iloc[0]
        modules = {str(value).rpartition(".")[0] for key, value in best.items() if str(key).endswith("._target_")} - {
            ""
        }
        options = self.address.as_option() + "".join(f" --allow {shlex.quote(module)}" for module in sorted(modules))
        with self._curves() as curves:
            return page(self.name, self.ranked, curves, options)

    def csv(self) -> str:
        """Every run, as text that a spreadsheet opens safely."""
        return csv_text(self.runs)

    @property
    def tally(self) -> str:
        """How many runs have each status."""
        return tally([run.status for run in self.stored])

    @property
    def winner(self) -> str:
        """A sentence on which setting is best."""
        return winner(self.ranked)

    def cells(self, most: int, brief: bool = False) -> Cells:
        """The best rows of the ranking, as text."""
        return cells(self.ranked, most, brief)

    def troubles(self, most: int) -> list[tuple[str, str, str]]:
        """The label, status and reason of some settings that did not converge."""
        return troubles(self.ranked, most)

    def __repr__(self) -> str:
        return f"<Study {self.name!r}: {self.tally}. {self.winner}>"

    @cached_property
    def _frame(self) -> pd.DataFrame:
        return runs_frame(self.stored)

    @contextmanager
    def _curves(self) -> Iterator["Curves"]:
        by_id = {run.id: run for run in self.stored}
        with open_store(self.address) as store:
            yield lambda ids, name: [
                history[name] for history in read_histories(store, [by_id[id] for id in ids], [name])
            ]


def load(experiment: str | None = None, *, uri: Uri = None) -> Study:
    """All runs of an experiment: by default, of the last one written."""
    address = Address.of(uri)
    with open_store(address) as store:
        found = find_experiment(store, address, experiment)
        return Study(found.name, address, experiment_runs(store, found))
