"""The experiment or run that a user means."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress

from pipeline.support.errors import GdsweepError, nearest
from pipeline.tracking.address import Address, NoStoreError
from pipeline.tracking.opening import open_store
from pipeline.tracking.store import WRITTEN_TAG, Experiment, Store, StoredRun


def experiment_in_environment(address: Address) -> str | None:
    """The name of the one that MLflow's variables choose, if they do."""
    name, id = os.environ.get("MLFLOW_EXPERIMENT_NAME"), os.environ.get("MLFLOW_EXPERIMENT_ID")
    if not id:
        return name or None
    advice = "Unset it, or name the experiment."
    # mlflow.set_experiment() sets it too, and the same id in another store is another experiment.
    if not os.environ.get("MLFLOW_TRACKING_URI") or str(Address.of(None)) != str(address):
        raise GdsweepError(f"MLFLOW_EXPERIMENT_ID holds only in the store that MLFLOW_TRACKING_URI names. {advice}")
    with suppress(NoStoreError), open_store(address) as store:
        for experiment in store.experiments():
            if experiment.id == id and experiment.name == (name or experiment.name):
                return experiment.name
    named = f" named '{name}', as MLFLOW_EXPERIMENT_NAME asks" if name else ""
    raise GdsweepError(f"MLFLOW_EXPERIMENT_ID={id} is no experiment of {address}{named}. {advice}")


def find_experiment(store: Store, address: Address, name: str | None) -> Experiment:
    """By default, the one that MLflow's variables choose, or else the last one written."""
    name = name or experiment_in_environment(address)
    active = [experiment for experiment in store.experiments() if not experiment.deleted]
    ours = [experiment for experiment in active if WRITTEN_TAG in experiment.tags]
    if not ours:
        raise NoStoreError(address)
    if name is None:
        return max(ours, key=lambda experiment: int(experiment.tags[WRITTEN_TAG]))
    for experiment in active:
        if experiment.name == name:
            return experiment
    close = nearest(name, (experiment.name for experiment in ours), 5, 0)
    raise GdsweepError(f"There is no experiment '{name}'. The nearest: {', '.join(close)}.")


def writable_experiment(store: Store, name: str, artifacts: str | None) -> Experiment:
    """Made, where there is none of that name."""
    found = next((experiment for experiment in store.experiments() if experiment.name == name), None)
    if found and found.deleted:
        raise GdsweepError(
            f"The experiment '{name}' is deleted, and MLflow keeps its name. Choose another tracking.experiment, "
            f"or restore it: mlflow experiments restore -x {found.id}"
        )
    experiment = found or store.create_experiment(name, artifacts)
    store.check_files(experiment, artifacts)
    return experiment


def experiment_runs(store: Store, experiment: Experiment) -> list[StoredRun]:
    if runs := store.runs(experiment):
        return runs
    raise GdsweepError(
        f"The experiment '{experiment.name}' has no runs of gdsweep. Try: gdsweep run experiment=learning_rates"
    )


def find_run(store: Store, address: Address, prefix: str) -> StoredRun:
    found = store.find(prefix.lower(), 6) if re.fullmatch(r"[0-9a-fA-F]+", prefix) else []
    if len(found) == 1:
        return found[0]
    if found:
        raise GdsweepError(f"Several runs begin with {prefix}: {_listed(found)}. Give more digits.")
    if not (some := store.find("", 2000)):
        raise NoStoreError(address)
    by_text = {text: run for run in some for text in (run.id[: max(len(prefix), 8)], run.name)}
    close = [by_text[text] for text in nearest(prefix, by_text, 3, 0)]
    raise GdsweepError(f"There is no run {prefix}. The nearest: {_listed(close)}.")


def chosen_runs(store: Store, address: Address, run_ids: Sequence[str], experiment: str | None) -> list[StoredRun]:
    if bool(run_ids) == (experiment is not None):
        raise GdsweepError("Name the runs to rerun, or else an --experiment.")
    if experiment is not None:
        return experiment_runs(store, find_experiment(store, address, experiment))
    return list({run.id: run for run in (find_run(store, address, prefix) for prefix in run_ids)}.values())


def _listed(runs: list[StoredRun]) -> str:
    return ", ".join(f"{run.id[:12]} ({run.name})" for run in runs)
