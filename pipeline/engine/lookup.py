"""The experiment or run that a user means."""

import os
import re
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

from pipeline.jobs.job import Job
from pipeline.record.display import params_of
from pipeline.record.listing import checked, one_a_job
from pipeline.record.old_costs import with_todays_costs
from pipeline.support.errors import GdsweepError, nearest
from pipeline.support.metrics import SOUGHT
from pipeline.support.observer import Observer
from pipeline.tracking.address import Address, NoStoreError
from pipeline.tracking.opening import open_store
from pipeline.tracking.store import LAUNCH_TAG, SOUGHT_TAG, WRITTEN_TAG, Experiment, LiveRun, Params, Store, StoredRun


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
    ours = [one for one in active if WRITTEN_TAG in one.tags] or [one for one in active if store.runs(one)]
    if not ours:
        raise NoStoreError(address)
    if name is None:
        return max(ours, key=last_written)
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
            f"or restore it with the store's own MLflow: mlflow experiments restore -x {found.id}"
        )
    experiment = found or store.create_experiment(name, artifacts)
    store.check_files(experiment, artifacts)
    return experiment


def mark_written(store: Store, experiment: Experiment) -> None:
    """Makes it the one that commands take by default."""
    store.tag_experiment(experiment, {WRITTEN_TAG: str(time.time_ns())})


def with_sought(store: Store, experiment: Experiment, score: str | None) -> Experiment:
    """Makes that score give its order from now on. With none, the order is the usual one."""
    tags = {SOUGHT_TAG: score or ""}
    if experiment.tags.get(SOUGHT_TAG, "") != tags[SOUGHT_TAG]:
        store.tag_experiment(experiment, tags)
    return replace(experiment, tags={**experiment.tags, **tags})


def sought_in(experiment: Experiment) -> str | None:
    return score if (score := experiment.tags.get(SOUGHT_TAG)) in SOUGHT else None


def recorded_runs(store: Store, experiment: Experiment, observer: Observer) -> list[StoredRun]:
    """One for each job, as it was recorded."""
    return one_a_job(checked(store, store.runs(experiment), observer))


def counted_runs(store: Store, experiment: Experiment, observer: Observer) -> list[StoredRun]:
    """The recorded ones, ready to be ranked."""
    return with_todays_costs(store, recorded_runs(store, experiment, observer), observer)


def shared_params(jobs: Iterable[Job]) -> Params:
    """What each run of these jobs has, whatever was done to its tags. A plug-in's name is no part of a job."""
    shared: dict[str, set[str]] | None = None
    for job in jobs:
        renamable = {key for plugin in job.plugins for key in (plugin.group, f"{plugin.group}._target_")}
        params = params_of({key: value for key, value in job.deciding_settings.items() if key not in renamable})
        if shared is None:
            shared = {key: set() for key in params}
        shared = {key: values for key, values in shared.items() if key in params}
        for key, values in shared.items():
            values.add(params[key])
    return shared or {}


def runs_of(store: Store, experiment: Experiment, jobs: Sequence[Job]) -> list[StoredRun]:
    """All that these jobs have, oldest first, at a cost that hardly grows with the experiment."""
    ids = {job.id for job in jobs}
    candidates = store.runs_with(experiment, shared_params(jobs)) if jobs else []
    return [run for run in checked(store, candidates, Observer()) if run.job_id in ids]


def experiment_runs(store: Store, experiment: Experiment, observer: Observer) -> list[StoredRun]:
    return _at_least_one(store, experiment, counted_runs(store, experiment, observer))


def unfinished_runs(store: Store, experiment: Experiment) -> list[tuple[StoredRun, str]]:
    """Ours that are live or half written, or were when they were stopped, each with its state in MLflow."""
    found = store.upkeep.unfinished(experiment)
    return [(run, state) for run, state in found if LAUNCH_TAG in run.tags or run.summary.is_checked]


def find_run(store: Store, address: Address, prefix: str) -> StoredRun:
    found = store.find(prefix.lower(), 6) if re.fullmatch(r"[0-9a-fA-F]+", prefix) else []
    if len(found) == 1:
        return next(iter(checked(store, found, Observer())), found[0])  # reading its record names any damage
    if found:
        raise GdsweepError(f"Several runs begin with {prefix}: {_listed(found)}. Give more digits.")
    for run in store.live.find([one for one in store.experiments() if not one.deleted]):
        if run.id.startswith(prefix.lower()):
            raise GdsweepError(f"{_why_no_result(run)} It has no result yet.")
    if not (some := store.find("", 2000)):
        raise NoStoreError(address)
    by_text = {text: run for run in some for text in (run.id[: max(len(prefix), 8)], run.uncut_name)}
    close = [by_text[text] for text in nearest(prefix, by_text, 3, 0)]
    raise GdsweepError(f"There is no run {prefix}. The nearest: {_listed(close)}.")


def chosen_runs(
    store: Store, address: Address, run_ids: Sequence[str], experiment: str | None, observer: Observer
) -> list[StoredRun]:
    if bool(run_ids) == (experiment is not None):
        raise GdsweepError("Name the runs to rerun, or else an --experiment.")
    if experiment is not None:
        found = find_experiment(store, address, experiment)
        return _at_least_one(store, found, recorded_runs(store, found, observer))
    return list({run.id: run for run in (find_run(store, address, prefix) for prefix in run_ids)}.values())


def _at_least_one(store: Store, experiment: Experiment, runs: list[StoredRun]) -> list[StoredRun]:
    if runs:
        return runs
    if live := store.live.find([experiment]):
        raise GdsweepError(f"The experiment '{experiment.name}' has no result yet. {_why_no_result(live[-1])}")
    raise GdsweepError(
        f"The experiment '{experiment.name}' has no runs of gdsweep. Try: gdsweep run experiment=learning_rates"
    )


def _why_no_result(run: LiveRun) -> str:
    if run.state == "RUNNING":
        return f"Run {run.id[:8]} is RUNNING, and `gdsweep ui` shows its curves."
    return f"Run {run.id[:8]} was interrupted, and the command that began it goes on with it."


def last_written(experiment: Experiment) -> int:
    written = experiment.tags.get(WRITTEN_TAG, "")
    return int(written) if re.fullmatch(r"[0-9]{1,19}", written) else 0


def _listed(runs: list[StoredRun]) -> str:
    return ", ".join(f"{run.id[:12]} ({run.uncut_name})" for run in runs)
