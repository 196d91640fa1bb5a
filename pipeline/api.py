"""The Python API. The commands are thin layers over the same functions and modules."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
from numpy.typing import ArrayLike

from pipeline.data.in_memory import Table, as_file, as_frame
from pipeline.data.library import Library
from pipeline.frames import histories_frame, runs_frame
from pipeline.lookup import experiment_runs, find_experiment, find_run
from pipeline.observer import Observer
from pipeline.record.reading import read_histories, read_records
from pipeline.report.ranking import HELD_OUT, Ranking, rank
from pipeline.report.where import where as filtered
from pipeline.report.wording import tally, winner
from pipeline.tracking.address import Address
from pipeline.tracking.store import StoredRun

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from pipeline.report.sweep_plots import Curves

Uri = str | Path | None


@dataclass(frozen=True, repr=False)
class Study:
    """Some runs of one experiment."""

    name: str
    address: Address
    stored: Sequence[StoredRun]

    @cached_property
    def runs(self) -> pd.DataFrame:
        """A row a run: id, name, status, settings and final metrics."""
        return runs_frame(self.stored).drop(columns="reached")

    @cached_property
    def ranked(self) -> Ranking:
        return rank(runs_frame(self.stored))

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
        with self.address.open() as store:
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

    def __repr__(self) -> str:
        return f"<Study {self.name!r}: {tally([run.status for run in self.stored])}. {winner(self.ranked)}>"

    @contextmanager
    def _curves(self) -> Iterator["Curves"]:
        by_id = {run.id: run for run in self.stored}
        with self.address.open() as store:
            yield lambda ids, name: [
                history[name] for history in read_histories(store, [by_id[id] for id in ids], [name])
            ]


def run(*overrides: str, data: Table | None = None, uri: Uri = None, config_dir: str | Path | None = None) -> Study:
    """Run a sweep, with the overrides of `gdsweep run`, and give its runs.

    `data` is a DataFrame, whose last column is the target unless `data.target` says otherwise, or a pair (x, y).
    Jobs that fail are among the runs, with the status `failed`.
    """
    from pipeline.jobs.app import launch
    from pipeline.jobs.overrides import literal
    from pipeline.sweep import sweep

    lines = [f"tracking.uri={literal(str(uri))}"] if uri else []
    with as_file(data) as stand_ins:
        lines += [line for name in stand_ins for line in ("data=table", f"data.path={name}")]
        outcome = launch(lambda plan: sweep(plan, Observer(), stand_ins), [*lines, *overrides], config_dir)
    return Study(outcome.experiment, outcome.address, outcome.runs)


def load(experiment: str | None = None, *, uri: Uri = None) -> Study:
    """All runs of an experiment: by default, of the last one written."""
    address = Address.of(uri)
    with address.open() as store:
        found = find_experiment(store, address, experiment)
        return Study(found.name, address, experiment_runs(store, found))


def rerun(
    *run_ids: str, experiment: str | None = None, uri: Uri = None, allow: Sequence[str | Path] = ()
) -> pd.DataFrame:
    """Recompute runs and check them. A row a run: run_id, name, verdict and detail."""
    from pipeline.record.inputs import Inputs
    from pipeline.reruns import chosen_runs, verify

    address = Address.of(uri)
    with address.open() as store:
        checks = verify(store, chosen_runs(store, address, run_ids, experiment), Inputs(store, allow), Observer())
    return pd.DataFrame(map(asdict, checks))


def vary(run_id: str, *overrides: str, uri: Uri = None, allow: Sequence[str | Path] = ()) -> Study:
    """Store new runs that differ from a stored one by these overrides, and are linked to it."""
    from pipeline import reruns
    from pipeline.record.inputs import Inputs

    address = Address.of(uri)
    with address.open() as store:
        runs = [find_run(store, address, run_id)]
        outcome = reruns.vary(store, address, runs, overrides, Inputs(store, allow), Observer(), None)
    return Study(outcome.experiment, outcome.address, outcome.runs)


def figures(run_id: str, *, uri: Uri = None, allow: Sequence[str | Path] = ()) -> dict[str, "Figure"]:
    """One run's plots: loss, gradient, fit, and path where there are two parameters."""
    from pipeline.pictures import recorded_figures
    from pipeline.record.inputs import Inputs

    address = Address.of(uri)
    with address.open() as store:
        (recorded,) = read_records(store, [find_run(store, address, run_id)])
        return dict(recorded_figures(recorded, Inputs(store, allow), Observer()))


def predict(
    run_id: str, rows: pd.DataFrame | ArrayLike | Path, *, uri: Uri = None, allow: Sequence[str | Path] = ()
) -> pd.DataFrame:
    """New rows, as a DataFrame, an array or a file, with a run's prediction beside each."""
    from pipeline.prediction import predictions, source_columns
    from pipeline.record.inputs import Inputs

    address = Address.of(uri)
    with address.open() as store:
        (recorded,) = read_records(store, [find_run(store, address, run_id)])
        if isinstance(rows, str | Path):
            sheet = Library().sheet(str(rows), {})
            frame = sheet.frame()
        else:
            frame = as_frame(rows, source_columns(recorded))
            with as_file(frame) as files:
                sheet = Library(files).sheet(next(iter(files)), {})
        predicted = predictions(recorded, Inputs(store, allow), sheet, frame.columns)
    return pd.concat([frame, predicted.set_axis(frame.index)], axis=1)
