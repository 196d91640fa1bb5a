"""Computing stored runs again, from their records alone."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pipeline.engine.batches import batches
from pipeline.engine.executors import here
from pipeline.engine.plugins import Plugin, targets
from pipeline.engine.sweep import Outcome, sweep
from pipeline.engine.tasks import Task, Tasks
from pipeline.jobs.app import launch
from pipeline.jobs.job import Job
from pipeline.jobs.overrides import literal
from pipeline.jobs.plan import Plan, Rounds
from pipeline.record.checking import Check, check
from pipeline.record.inputs import Inputs
from pipeline.record.reading import DamagedRecordError, Recorded, read_records
from pipeline.support.errors import GdsweepError
from pipeline.support.observer import Observer
from pipeline.tracking.address import Address
from pipeline.tracking.store import Store, StoredRun

STEPS_AT_ONCE = 2_000_000  # of the records held in memory


def verify(store: Store, runs: Sequence[StoredRun], inputs: Inputs, observer: Observer) -> list[Check]:
    """Writes nothing."""
    whole = [run for run in runs if run.status != "failed"]
    if not whole:
        raise GdsweepError("A failed run has no result to check. Launch its sweep again, which redoes it.")
    if len(whole) < len(runs):
        observer.note(f"Passing over {len(runs) - len(whole):,} failed runs, which have no result to check.")
    checks: dict[str, Check] = {}
    executor, waiting = here(), whole[::-1]
    while waiting:
        chunk, steps = [], 0.0
        while waiting and steps < STEPS_AT_ONCE:
            chunk.append(waiting.pop())
            steps += chunk[-1].metrics.get("iterations", 0) + 1000
        records: dict[str, Recorded] = {}
        while chunk:
            try:
                for recorded in read_records(store, chunk):
                    records[recorded.run.id] = recorded
                break
            except DamagedRecordError as error:  # the others still get their verdicts
                checks[error.run.id] = Check(error.run.id, error.run.name, "different", str(error))
                chunk = chunk[chunk.index(error.run) + 1 :]
        by_maker: dict[Tasks, list[Task]] = {}
        for recorded in records.values():
            _refuse_changed_table(inputs, recorded)
            maker = inputs.maker(recorded)
            by_maker.setdefault(maker, []).extend(
                maker.of([Job(recorded.run.name, recorded.settings, recorded.run.id)])
            )
        for maker, tasks in by_maker.items():
            for progress in executor.run(batches(tasks, maker)):
                for solved in progress.solved:
                    original = records[str(solved.task.parent)]
                    checks[original.run.id] = check(store, original, solved)
                observer.progress(len(checks) + progress.under_way, len(whole))
    return [checks[run.id] for run in whole]


def vary(
    store: Store,
    address: Address,
    runs: Sequence[StoredRun],
    overrides: Sequence[str],
    inputs: Inputs,
    observer: Observer,
    config_dir: str | Path | None,
) -> Outcome:
    """Store new runs: each record with the overrides, linked to its original."""
    records = [
        replace(one, result=replace(one.result, history={}, whole_path=None)) for one in read_records(store, runs)
    ]
    keys = {override.partition("=")[0].lstrip("+") for override in overrides}
    if "experiment" in keys:
        raise GdsweepError("A rerun takes no preset. To store the new runs elsewhere, set tracking.experiment.")
    tables: dict[str, Path] = {}
    for recorded in records if not keys & {"data", "data.path"} else []:
        _refuse_changed_table(inputs, recorded)
        for typed, file in inputs.maker(recorded).library.stand_ins.items():
            if tables.setdefault(typed, file) != file:
                raise GdsweepError(f"These runs read different versions of {typed}. Rerun them one version at a time.")
    home = next(experiment for experiment in store.experiments() if experiment.id == runs[0].experiment_id)
    copies = {(one.data.get("file") or {}).get("copy") for one in records}
    kept = all(file.name in copies for file in tables.values())
    defaults = {"tracking.uri": address.uri, "tracking.experiment": home.name}
    lines = [f"{key}={literal(value)}" for key, value in defaults.items() if key not in keys]
    if not kept and "tracking.keep_data" not in keys:
        lines.append("tracking.keep_data=false")  # the original's user chose not to copy the table

    def task(plan: Plan) -> Outcome:
        def find_plugin(target: str, group: str) -> Plugin:
            if group in keys or f"{group}._target_" in keys:
                return Plugin.find(target, group, plan.folders)
            recorded = next(one for one in records if targets(one.settings).get(group) == target)
            plugin = inputs.plugin(recorded, group)
            if plugin.digest != recorded.plugins.get(group, {}).get("digest"):
                observer.note(f"The plug-in {plugin.file} has changed since run {recorded.run.id[:8]}.")
            return plugin

        return sweep(plan, _variations(plan, records), observer, tables, find_plugin)

    return launch(task, [*lines, *overrides], config_dir)


def _variations(plan: Plan, records: Sequence[Recorded]) -> Rounds:
    if len(records) > 1 and plan.options["search"] == "tpe":
        raise GdsweepError("search=tpe starts from one run. Name just one.")
    for recorded in records:
        plan.job_at_first(recorded.settings)  # a key need only apply to some of the runs
    searches = [plan.rounds(recorded.settings) for recorded in records]
    jobs = [
        replace(job, parent=recorded.run.id)
        for recorded, search in zip(records, searches, strict=True)
        for job in next(search)
    ]
    try:
        while True:
            jobs = [replace(job, parent=records[0].run.id) for job in searches[0].send((yield jobs))]
    except StopIteration:
        return


def _refuse_changed_table(inputs: Inputs, recorded: Recorded) -> None:
    if recorded.settings["data"] == "table":
        inputs.dataset(recorded)
