"""The functions of `import pipeline`, which take and give pandas frames."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
from numpy.typing import ArrayLike

from pipeline.api.housekeeping import Copied, Deleted, copy_runs, delete_runs, list_experiments
from pipeline.api.launching import launch_sweep
from pipeline.api.predicting import predict_rows
from pipeline.api.runs import Allowed, check_runs, open_run, vary_runs
from pipeline.api.study import Study, launched, load
from pipeline.data.in_memory import Table, as_file, overrides_for
from pipeline.jobs.overrides import literal
from pipeline.support.asking import agrees
from pipeline.support.progress import watching
from pipeline.tracking.address import Uri

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = ["Study", "copy", "delete", "experiments", "figures", "load", "predict", "rerun", "run", "vary"]


def run(*overrides: str, data: Table | None = None, uri: Uri = None, config_dir: str | Path | None = None) -> Study:
    """Run a sweep, with the overrides of `gdsweep run`, and give its runs.

    `data` is a DataFrame, whose last column is the target unless `data.target` says otherwise, or a pair (x, y).
    Its x may be a SciPy sparse matrix, which stays sparse.
    What was read and left out is printed to standard error.
    Jobs that fail are among the runs, with the status `failed`.
    """
    lines = [f"tracking.uri={literal(str(uri))}"] if uri else []
    with as_file(data) as stand_ins, watching(aside=True) as observer:
        lines += [line for name in stand_ins for line in overrides_for(name)]
        outcome = launch_sweep([*lines, *overrides], observer, config_dir, stand_ins=stand_ins)
    return launched(outcome)


def rerun(*run_ids: str, experiment: str | None = None, uri: Uri = None, allow: Allowed = ()) -> pd.DataFrame:
    """Recompute runs and check them. Gives a row a run: run_id, name, verdict and detail."""
    with watching(aside=True) as observer:
        return pd.DataFrame(map(asdict, check_runs(run_ids, experiment, observer, uri, allow)))


def vary(run_id: str, *overrides: str, uri: Uri = None, allow: Allowed = ()) -> Study:
    """Store new runs that differ from a stored one by these overrides, and are linked to it."""
    with watching(aside=True) as observer:
        outcome = vary_runs([run_id], None, overrides, observer, uri, allow)
    return launched(outcome)


def figures(run_id: str, *, uri: Uri = None, allow: Allowed = ()) -> dict[str, "Figure"]:
    """One run's plots: loss, gradient, fit, and path where there are two parameters."""
    with open_run(run_id, uri, allow) as opened, watching(aside=True) as observer:
        return dict(opened.figures(observer))


def predict(
    run_id: str, rows: pd.DataFrame | ArrayLike | Path, *, uri: Uri = None, allow: Allowed = ()
) -> pd.DataFrame:
    """New rows, as a DataFrame, an array, a sparse matrix or a file, with a run's prediction beside each."""
    with open_run(run_id, uri, allow, with_history=False) as opened, watching(aside=True) as observer:
        return predict_rows(opened, rows, observer)


def experiments(*, uri: Uri = None) -> pd.DataFrame:
    """A row an experiment, the last launched first: its runs, winner, estimated bytes and last launch."""
    with watching(aside=True) as observer:
        return pd.DataFrame(list_experiments(uri, observer))


def copy(
    experiment: str, to: str | Path, *, where: str | None = None, uri: Uri = None, artifacts: str | None = None
) -> Copied:
    """Copy whole runs, with their data and plug-ins, into another store or a folder. Safe to repeat.

    `where` is a filter such as "status = converged". Gives how many were `copied`, `already_there` and `damaged`.
    """
    with watching(aside=True) as observer:
        return copy_runs(experiment, where, to, uri, artifacts, observer)


def delete(experiment: str, *, where: str | None = None, yes: bool = False, uri: Uri = None) -> Deleted | None:
    """Remove runs for good, with the data and plug-ins that no other run needs. It asks first, unless `yes`.

    Gives how many `runs` and `kept_files` went, or None where the answer was no.
    """
    with watching(aside=True) as observer:
        return delete_runs(experiment, where, uri, None if yes else partial(agrees, way_around="yes=True"), observer)
