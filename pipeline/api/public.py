"""The functions of `import pipeline`, which take and give pandas frames."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
from numpy.typing import ArrayLike

from pipeline.api.arguments import checks_arguments
from pipeline.api.exporting import Exported, export_run
from pipeline.api.housekeeping import Copied, Deleted, copy_runs, delete_runs, list_experiments
from pipeline.api.in_memory import Data, as_files, overrides_for
from pipeline.api.launching import launch_sweep
from pipeline.api.predicting import predict_rows
from pipeline.api.runs import Allowed, check_runs, open_run, vary_runs
from pipeline.api.study import Study, launched, load
from pipeline.jobs.overrides import literal
from pipeline.support.asking import agrees
from pipeline.support.progress import watching
from pipeline.tracking.address import Uri

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = ["Study", "copy", "delete", "experiments", "export", "figures", "load", "predict", "rerun", "run", "vary"]


@checks_arguments
def run(
    *overrides: str,
    data: Data | None = None,
    test_data: Data | None = None,
    uri: Uri = None,
    config_dir: str | Path | None = None,
) -> Study:
    """Run a sweep, and store its runs. Jobs that the store has already are not computed again.

    Args:
        *overrides: The settings, one a string, as for `gdsweep run`. "optimizer.lr=0.1,0.5" sweeps two rates.
        data: A pair (x, y), or a DataFrame, whose last column is the target unless "data.target=NAME" says otherwise.
            x may be a SciPy sparse matrix, which stays sparse. The columns that are fitted are copied to the store.
        test_data: Rows to test on, in the same form as `data`. It is the twin of data.test_path.
        uri: The store: a folder, a SQLite file or a URI. By default MLFLOW_TRACKING_URI, else runs/mlflow.db.
        config_dir: Your own folder of configs and plug-ins.

    Returns:
        A `Study` of the sweep's runs. Jobs that fail are among them, with the status `failed`.

    Example:
        >>> import pipeline as gd
        >>> x, y = [[0], [1], [2], [3]], [1, 3, 5, 7]
        >>> study = gd.run("optimizer.lr=0.5,3", data=(x, y))
        >>> study.runs["status"].tolist()
        ['converged', 'diverged']
    """
    lines = [f"tracking.uri={literal(str(uri))}"] if uri else []
    with as_files(data, test_data) as stand_ins, watching(aside=True) as observer:
        lines += [line for name in stand_ins for line in overrides_for(name)]
        outcome = launch_sweep([*lines, *overrides], observer, config_dir, stand_ins=stand_ins)
    return launched(outcome)


@checks_arguments
def rerun(*run_ids: str, experiment: str | None = None, uri: Uri = None, allow: Allowed = ()) -> pd.DataFrame:
    """Compute runs again from their records, and check that they come out the same. Nothing is stored.

    Args:
        *run_ids: The runs' ids, or enough of their beginnings to tell them apart.
        experiment: In place of ids, the name of an experiment, for all its runs.
        uri: The store: a folder, a SQLite file or a URI. By default MLFLOW_TRACKING_URI, else runs/mlflow.db.
        allow: The plug-ins that may run, each by its module, its file or its digest.

    Returns:
        A row a run: `run_id`, `name`, `verdict` (identical, within tolerance or different) and `detail`.

    Example:
        >>> import pipeline as gd
        >>> run_id = gd.run().runs["run_id"][0]
        >>> gd.rerun(run_id)["verdict"].tolist()
        ['identical']
    """
    with watching(aside=True) as observer:
        return pd.DataFrame(map(asdict, check_runs(run_ids, experiment, observer, uri, allow)))


@checks_arguments
def vary(run_id: str, *overrides: str, uri: Uri = None, allow: Allowed = ()) -> Study:
    """Store new runs that differ from a stored one by some settings, and are linked to it.

    Args:
        run_id: The run's id, or enough of its beginning to tell it apart.
        *overrides: The settings that change, as for `run`. All others keep their recorded values.
        uri: The store: a folder, a SQLite file or a URI. By default MLFLOW_TRACKING_URI, else runs/mlflow.db.
        allow: The plug-ins that may run, each by its module, its file or its digest.

    Returns:
        A `Study` of the new runs.

    Example:
        >>> import pipeline as gd
        >>> run_id = gd.run().runs["run_id"][0]
        >>> gd.vary(run_id, "model.l2=0.01,0.1").runs["model.l2"].tolist()
        [0.01, 0.1]
    """
    with watching(aside=True) as observer:
        outcome = vary_runs([run_id], None, overrides, observer, uri, allow)
    return launched(outcome)


@checks_arguments
def figures(run_id: str, *, uri: Uri = None, allow: Allowed = ()) -> dict[str, "Figure"]:
    """Draw one run. For the figures of a whole sweep, see `Study.plot`.

    Args:
        run_id: The run's id, or enough of its beginning to tell it apart.
        uri: The store: a folder, a SQLite file or a URI. By default MLFLOW_TRACKING_URI, else runs/mlflow.db.
        allow: The plug-ins that may run, each by its module, its file or its digest.

    Returns:
        Matplotlib figures by name: loss, gradient, fit, and path where there are two parameters.

    Example:
        >>> import pipeline as gd
        >>> run_id = gd.run().runs["run_id"][0]
        >>> gd.figures(run_id)["loss"].savefig("loss.svg")
    """
    with open_run(run_id, uri, allow) as opened, watching(aside=True) as observer:
        return dict(opened.figures(observer))


@checks_arguments
def predict(
    run_id: str, rows: pd.DataFrame | ArrayLike | str | Path, *, uri: Uri = None, allow: Allowed = ()
) -> pd.DataFrame:
    """Apply what a run has fitted to new rows.

    Args:
        run_id: The run's id, or enough of its beginning to tell it apart.
        rows: A DataFrame or a file, with the run's columns by name. Or an array or a sparse matrix, with them in order.
        uri: The store: a folder, a SQLite file or a URI. By default MLFLOW_TRACKING_URI, else runs/mlflow.db.
        allow: The plug-ins that may run, each by its module, its file or its digest.

    Returns:
        The rows with a `prediction` column, and each class's probability where the model gives one.

    Example:
        >>> import pipeline as gd
        >>> x, y = [[0], [1], [2], [3]], [1, 3, 5, 7]
        >>> run_id = gd.run("optimizer.lr=0.5", data=(x, y)).runs["run_id"][0]
        >>> gd.predict(run_id, [[10]])["prediction"].round(3).tolist()
        [21.0]
    """
    with open_run(run_id, uri, allow, with_history=False) as opened, watching(aside=True) as observer:
        return predict_rows(opened, rows, observer)


@checks_arguments
def export(run_id: str, *, out: str | Path | None = None, register: str | None = None, uri: Uri = None) -> Exported:
    """Make a run an MLflow model, which is linked to the run, and loads without gdsweep. It is safe to repeat.

    Args:
        run_id: The run's id, or enough of its beginning to tell it apart.
        out: A new or empty folder, for a copy of the model that needs no store.
        register: A name in the store's model registry, of which the model becomes the latest version.
        uri: The store: a folder, a SQLite file or a URI. By default MLFLOW_TRACKING_URI, else runs/mlflow.db.

    Returns:
        Where the model is: its `folder`, and its `model_uri` and `registered_uri` in the store at `tracking_uri`.

    Example:
        >>> import mlflow, pandas as pd, pipeline as gd
        >>> rows = pd.DataFrame({"hours": [0, 1, 2, 3], "marks": [1, 3, 5, 7]})
        >>> run_id = gd.run("optimizer.lr=0.5", data=rows).runs["run_id"][0]
        >>> model = mlflow.pyfunc.load_model(gd.export(run_id, out="marks").folder)
        >>> model.predict({"hours": [10]})["prediction"].round(3).tolist()
        [21.0]
    """
    with watching(aside=True) as observer:
        return export_run(run_id, out, register, uri, observer)


@checks_arguments
def experiments(*, uri: Uri = None) -> pd.DataFrame:
    """List a store's experiments, the last launched first.

    Args:
        uri: The store: a folder, a SQLite file or a URI. By default MLFLOW_TRACKING_URI, else runs/mlflow.db.

    Returns:
        A row an experiment: its name, its counts of runs, its winner, its estimated bytes and its last launch.

    Example:
        >>> import pipeline as gd
        >>> study = gd.run("tracking.experiment=demo")
        >>> gd.experiments()["experiment"][0]
        'demo'
    """
    with watching(aside=True) as observer:
        return pd.DataFrame(list_experiments(uri, observer))


@checks_arguments
def copy(
    experiment: str, to: str | Path, *, where: str | None = None, uri: Uri = None, artifacts: str | None = None
) -> Copied:
    """Copy whole runs, with their data and plug-ins, into another store. Nothing is computed, and it is safe to repeat.

    Args:
        experiment: The experiment's name, which it keeps in the other store.
        to: The other store: a folder, a SQLite file or a URI.
        where: A filter such as "status = converged". By default every run is copied.
        uri: The store to copy from. By default MLFLOW_TRACKING_URI, else runs/mlflow.db.
        artifacts: The folder where a new experiment in PostgreSQL keeps its files.

    Returns:
        How many runs were `copied`, `already_there` and `damaged`.

    Example:
        >>> import pipeline as gd
        >>> study = gd.run("optimizer.lr=0.5,3", "tracking.experiment=to_share")
        >>> gd.copy("to_share", "for-review", where="status = converged").copied
        1
    """
    with watching(aside=True) as observer:
        return copy_runs(experiment, where, to, uri, artifacts, observer)


@checks_arguments
def delete(
    experiment: str, *, where: str | None = None, unfinished: bool = False, yes: bool = False, uri: Uri = None
) -> Deleted | None:
    """Remove runs for good, with the data and plug-ins that no other run needs.

    Args:
        experiment: The experiment's name.
        where: A filter such as "status = diverged". By default every run goes.
        unfinished: Whether only the interrupted runs go, with their checkpoints.
        yes: Whether to go ahead without asking.
        uri: The store: a folder, a SQLite file or a URI. By default MLFLOW_TRACKING_URI, else runs/mlflow.db.

    Returns:
        How many `runs` and `kept_files` went, or None where the answer was no.

    Example:
        >>> import pipeline as gd
        >>> study = gd.run("optimizer.lr=0.5,3", "tracking.experiment=to_tidy")
        >>> gd.delete("to_tidy", where="status = diverged", yes=True).runs
        1
    """
    with watching(aside=True) as observer:
        ask = None if yes else partial(agrees, way_around="yes=True")
        return delete_runs(experiment, where, unfinished, uri, ask, observer)
