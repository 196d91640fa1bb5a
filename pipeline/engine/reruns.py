"""Computing stored runs again, from their records alone."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from pipeline.data.dataset import name_of
from pipeline.data.library import DataLibrary
from pipeline.engine.batches import batches
from pipeline.engine.inputs import Inputs
from pipeline.engine.outcome import Outcome
from pipeline.engine.preflight import Preflight
from pipeline.engine.progress import Progress
from pipeline.engine.recorded_tables import MissingInputError, RecordedTables
from pipeline.engine.replay import Case, looked_into
from pipeline.engine.solve import Solver
from pipeline.engine.sweep import sweep
from pipeline.jobs.app import launch
from pipeline.jobs.job import Job
from pipeline.jobs.keys import JOB_GROUPS
from pipeline.jobs.overrides import literal
from pipeline.jobs.plan import Plan, Rounds
from pipeline.record.checking import Check, Rerun, check
from pipeline.record.files import CONFIG
from pipeline.record.kept import holds_back
from pipeline.record.reading import DamagedRecordError, sound, tried_records
from pipeline.record.record import Record
from pipeline.support.errors import GdsweepError
from pipeline.support.observer import Observer
from pipeline.support.plugin import Plugin
from pipeline.tracking.address import Address
from pipeline.tracking.store import Store, StoredRun

STEPS_AT_ONCE = 2_000_000  # of the records held in memory
STEPS_OF_A_RECORD = 1000  # what it takes there besides its history


def verify(store: Store, runs: Sequence[StoredRun], inputs: Inputs, observer: Observer) -> list[Check]:
    """Computes the runs again, and holds each against its record. It writes nothing."""
    whole = [run for run in runs if run.status != "failed"]
    if not whole:
        raise GdsweepError("A failed run has no result to check. Launch its sweep again, which redoes it.")
    if len(whole) < len(runs):
        observer.note(f"Passing over {len(runs) - len(whole):,} failed runs, which have no result to check.")
    checks: dict[str, Check] = {}
    for chunk in _chunks(whole):
        for done, progress in _checks(store, chunk, inputs):
            checks |= {one.run_id: one for one in done}
            observer.progress(len(checks), len(whole), progress.under_way, progress.front)
    return [checks[run.id] for run in whole]


def _chunks(runs: Sequence[StoredRun]) -> Iterator[list[StoredRun]]:
    waiting = list(reversed(runs))
    while waiting:
        chunk, steps = [], 0.0
        while waiting and steps < STEPS_AT_ONCE:
            chunk.append(waiting.pop())
            steps += chunk[-1].metrics.get("iterations", 0) + STEPS_OF_A_RECORD
        yield chunk


def _checks(store: Store, runs: Sequence[StoredRun], inputs: Inputs) -> Iterator[tuple[list[Check], Progress]]:
    """Some at a time, with how far the others are."""
    by_table: dict[Preflight, dict[str | None, tuple[Job, Record]]] = {}
    tried = list(tried_records(store, runs))
    inputs.require(record for record in tried if isinstance(record, Record))
    for record in tried:
        job = record if isinstance(record, DamagedRecordError) else _admitted(record, inputs)
        if isinstance(job, Job) and isinstance(record, Record):
            by_table.setdefault(inputs.preflight(record), {})[job.parent] = job, record
        else:
            yield [Check(record.run.id, record.run.uncut_name, "different", str(job))], Progress([])
    for preflight, cases in by_table.items():
        doubtful: list[Case] = []
        for progress in Solver().solve_all(batches([job for job, _ in cases.values()], preflight)):
            reruns = [(cases[one.parent][0], Rerun(cases[one.parent][1], one)) for one in progress.records]
            doubtful += [(job, rerun) for job, rerun in reruns if rerun.is_in_doubt]
            yield [check(store, rerun) for _, rerun in reruns if not rerun.is_in_doubt], progress
        for rerun in looked_into(doubtful, preflight):
            yield [check(store, rerun)], Progress([])


def _admitted(record: Record, inputs: Inputs) -> Job | DamagedRecordError:
    edits: list[str] = []
    try:
        job = replace(inputs.job(record), parent=record.run.id)
        edits = record.edits({plugin.group: plugin for plugin in job.plugins})
        return inputs.preflight(record).admit([job])[0]
    except MissingInputError:
        raise
    except DamagedRecordError as error:
        return error
    except GdsweepError as error:
        fault = f"cannot be computed from its {CONFIG}: {str(error).removesuffix('.')}"
        return DamagedRecordError(record.run, "; ".join([fault, *edits]))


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
    tried = list(tried_records(store, runs, with_history=False))
    if isinstance(tried[0], DamagedRecordError) and not any(isinstance(one, Record) for one in tried):
        raise tried[0]
    records = sound(tried, observer, "It is not varied.")
    keys = {override.partition("=")[0].lstrip("+") for override in overrides}
    if "experiment" in keys:
        raise GdsweepError("A rerun takes no preset. To store the new runs elsewhere, set tracking.experiment.")
    inputs.require(records, [group for group in JOB_GROUPS if not keys & {group, f"{group}._target_"}])
    tables = RecordedTables(store)
    polynomials_first = sorted(records, key=lambda record: record.settings.get("data.degree", 1) == 1)
    for record in polynomials_first if not keys & {"data", "data.path"} else []:
        if (table := inputs.table(record)) and not tables.add(table, record):
            terms = ", or differ in data.products" if any(one.has_all_products for one in records) else ""
            name = name_of(table.path, record.file.from_python if record.file else ())
            raise GdsweepError(
                f"These runs read different versions of {name}{terms}. Rerun them one version at a time."
            )
    home = next(experiment for experiment in store.experiments() if experiment.id == runs[0].experiment_id)
    defaults = {"tracking.uri": address.uri, "tracking.experiment": home.name}
    lines = [f"{key}={literal(value)}" for key, value in defaults.items() if key not in keys]
    if "tracking.keep_data" not in keys and any(holds_back(store, record) for record in records):
        lines.append("tracking.keep_data=false")

    def task(plan: Plan) -> Outcome:
        find_anew = plan.find_plugin

        @cache
        def find_plugin(target: str, group: str) -> Plugin:
            if group in keys or f"{group}._target_" in keys:
                return find_anew(target, group)
            record = next(one for one in records if one.settings.get(f"{group}._target_") == target)
            plugin = inputs.plugin(record, target, group)
            for edit in record.edits({group: plugin}):
                observer.note(f"Since run {record.label}, {edit}")
            return plugin

        plan.find_plugin = find_plugin
        return sweep(plan, _variations(plan, records), observer, DataLibrary(load=tables.load), runs)

    return launch(task, [*lines, *overrides], config_dir)


def _variations(plan: Plan, records: Sequence[Record]) -> Rounds:
    if len(records) > 1 and plan.search.learns:
        raise GdsweepError(f"search={plan.search.name} starts from one run. Name just one.")
    for record in records:
        plan.job_at_first(record.asked)  # a key need only apply to some of the runs
    searches = [plan.rounds(record.asked) for record in records]
    jobs = [
        replace(job, parent=record.run.id)
        for record, search in zip(records, searches, strict=True)
        for job in next(search)
    ]
    try:
        while True:
            jobs = [replace(job, parent=records[0].run.id) for job in searches[0].send((yield jobs))]
    except StopIteration:
        return
