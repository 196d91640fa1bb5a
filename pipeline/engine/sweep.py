"""The one path: jobs to batches to results to the store. The command and the Python API both take it."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pipeline.data.library import MAX_KEPT_BYTES, Library
from pipeline.engine.backfill import add_from_histories, add_from_recomputed
from pipeline.engine.batches import batches
from pipeline.engine.executors import Executor, executor_for
from pipeline.engine.lookup import writable_experiment
from pipeline.engine.plugins import Plugin
from pipeline.engine.solve import Solved
from pipeline.engine.tasks import Task, Tasks
from pipeline.engine.writer import Writer
from pipeline.jobs.plan import Plan, Rounds
from pipeline.jobs.search import badness
from pipeline.record import MAX_THETA_METRICS
from pipeline.record.reading import Recorded, read_records
from pipeline.record.writing import Recorder
from pipeline.report.view import view_tags
from pipeline.support.errors import GdsweepError, Interrupted
from pipeline.support.observer import Observer
from pipeline.tracking.address import Address, NoStoreError
from pipeline.tracking.keys import MAX_NAME, clipped
from pipeline.tracking.opening import open_store
from pipeline.tracking.store import WRITTEN_TAG, Experiment, Store, StoredRun

BYTES_A_POINT, BYTES_A_RUN = 290, 35_000  # in a SQLite store, with its indexes and files


@dataclass(frozen=True)
class Outcome:
    experiment: str
    address: Address
    runs: list[StoredRun]  # of the launch's jobs, stored earlier or now
    computed: list[Task]  # in a dry run, those that would be
    series: Sequence[str]
    dry_run: bool = False

    def only_record(self) -> Recorded:
        with open_store(self.address) as store:
            (record,) = read_records(store, self.runs)
        return record

    def expected_size(self) -> tuple[int, int, bool]:
        """The metric points and bytes of the computed jobs, and whether they are sure to take all their steps."""
        points = size = 0
        for task in self.computed:
            steps, parameters = task.settings["stop.max_iter"] + 1, task.shape.parameters
            points += steps * sum(min(parameters, MAX_THETA_METRICS) if name == "theta" else 1 for name in self.series)
            size += BYTES_A_RUN + 24 * steps + 16 * min(steps * parameters, 2**18)
        return (
            points,
            size + BYTES_A_POINT * points,
            all(task.settings["stop"] == "iterations" for task in self.computed),
        )


def sweep(
    plan: Plan,
    rounds: Rounds,
    observer: Observer,
    stand_ins: Mapping[str, Path] | None = None,
    find_plugin: Callable[[str, str], Plugin] | None = None,
) -> Outcome:
    options, address = plan.options, Address.of(plan.options["tracking.uri"])
    if address.file and options["tracking.artifacts"]:
        raise GdsweepError("tracking.artifacts is for shared stores. A SQLite store keeps its files beside itself.")
    find_plugin = find_plugin or (lambda target, group: Plugin.find(target, group, plan.folders))
    maker = Tasks(Library(stand_ins), find_plugin, whole_path="theta" in options["tracking.series"])
    with closing(rounds):
        tasks = maker.of(next(rounds))
        name = _experiment_name(plan, tasks)
        for summary in maker.summaries:
            observer.note(summary)
        if options["dry_run"]:
            return _dry_run(address, name, tasks, options)
        with executor_for(plan, observer) as executor, open_store(address, create=True) as store:
            experiment = writable_experiment(store, name, options["tracking.artifacts"])
            launch = _Launch(plan, observer, maker, executor, store, experiment)
            while True:
                launch.complete(tasks)
                try:
                    tasks = maker.of(rounds.send(launch.badness(tasks)))
                except StopIteration:
                    break
            launch.finish()
    return Outcome(name, address, list(launch.runs.values()), launch.computed, options["tracking.series"])


class _Launch:
    def __init__(
        self, plan: Plan, observer: Observer, maker: Tasks, executor: Executor, store: Store, experiment: Experiment
    ):
        self.runs: dict[str, StoredRun] = {}  # by job id
        self.computed: list[Task] = []
        self._options, self._observer, self._maker, self._executor = plan.options, observer, maker, executor
        self._store, self._experiment, self._series = store, experiment, plan.options["tracking.series"]
        self._earlier: dict[str, list[StoredRun]] = {}
        for run in (earlier := store.runs(experiment)):
            self._earlier.setdefault(run.job_id, []).append(run)
        self._recorder, self._writer = Recorder(self._series, maker.library.files, earlier), Writer(store, experiment)
        self._kept: set[Path] = set()
        store.tag_experiment(experiment, {WRITTEN_TAG: str(time.time_ns())})  # a read-only store fails before any work

    def complete(self, tasks: Sequence[Task]) -> None:
        new: dict[str, Task] = {}
        for task in tasks:
            if task.id not in self.runs:
                new.setdefault(task.id, task)
        if not self._options["force"]:
            self.runs |= {id: run for id in new if (run := _finished(self._earlier.get(id, [])))}
        lacking = add_from_histories(self._store, [self.runs[id] for id in new if id in self.runs], self._series)
        todo = [task for id, task in new.items() if id not in self.runs or id in lacking]
        self._keep_tables()
        try:
            self._compute(todo, alone=len(new) == 1 and self._options["search"] != "tpe")
        except (KeyboardInterrupt, GdsweepError) as error:
            with suppress(KeyboardInterrupt, GdsweepError):
                self._writer.commit(hurry=True)
            if isinstance(error, GdsweepError):
                raise GdsweepError(f"{error} {self._how_to_go_on(todo)}") from None
            raise Interrupted(f"Stopped. {self._how_to_go_on(todo)}") from None
        runs = self.runs | self._writer.stored
        self.runs = {id: run for id, run in self.runs.items() if id not in new} | {id: runs[id] for id in new}
        self.computed += todo

    def badness(self, tasks: Sequence[Task]) -> list[float]:
        metric = self._options.get("search.metric")
        return [badness(metric, self.runs[task.id].status, self.runs[task.id].metrics) for task in tasks if metric]

    def finish(self) -> None:
        self.runs |= {run.job_id: run for run in self._store.tidy(self._experiment) if run.job_id in self.runs}
        runs = {job: runs[-1] for job, runs in self._earlier.items()} | self.runs
        self._store.tag_experiment(self._experiment, view_tags(list(runs.values())))

    def _compute(self, tasks: Sequence[Task], alone: bool) -> None:
        done = 0
        with closing(self._executor.run(batches(tasks, self._maker, self._executor.parts))) as steps:
            for progress in steps:
                for solved in progress.solved:
                    self._keep(solved, alone)
                    done += 1
                    self._observer.progress(done, len(tasks))
                self._writer.add([])
                self._observer.progress(done + progress.under_way, len(tasks))
        self._writer.commit()

    def _keep(self, solved: Solved, alone: bool) -> None:
        if solved.task.id in self.runs:
            add_from_recomputed(self._store, self.runs[solved.task.id], solved.result, self._series)
        else:
            replaced = [run.id for run in self._earlier.get(solved.task.id, [])]
            self._writer.add([self._recorder.record(solved, replaced, self._plots(solved) if alone else {})])

    def _how_to_go_on(self, tasks: Sequence[Task]) -> str:
        count = f"{sum(task.id in self._writer.stored for task in tasks):,} or more of {len(tasks):,}"
        if self._options["force"]:
            return f"{count} runs are replaced, and the rest are kept; the same command redoes them all."
        return f"What is stored is whole ({count} new runs); the same command does the rest."

    def _keep_tables(self) -> None:
        for typed, file in self._maker.library.files.items():
            if self._options["tracking.keep_data"] and file.path not in self._kept:
                self._kept.add(file.path)
                if file.key:
                    self._store.keep_table(self._experiment, file.key, file.path)
                else:
                    self._observer.note(
                        f"{typed} is over {MAX_KEPT_BYTES // 10**6} MB and is not copied: keep it for reruns."
                    )

    def _plots(self, solved: Solved) -> dict[str, bytes]:
        if solved.result.status == "failed":
            return {}
        from pipeline.engine.pictures import run_figures

        task = solved.task
        try:
            figures = run_figures(
                task.settings, solved.result, self._maker.dataset(task.settings, task.plugins), task.plugins
            )
            return {f"{name}.png": figure.png() for name, figure in figures.items()}
        except Exception as error:  # a picture must not cost the result
            self._observer.note(f"The plots could not be drawn: {error}")
            return {}


def _finished(runs: Sequence[StoredRun]) -> StoredRun | None:
    return next((run for run in reversed(runs) if run.status != "failed"), None)


def _experiment_name(plan: Plan, tasks: Sequence[Task]) -> str:
    if name := plan.options["tracking.experiment"]:
        if not name.strip() or clipped(name, MAX_NAME) != name:
            raise GdsweepError(f"tracking.experiment must be text of 1 to {MAX_NAME} characters.")
        return name
    sources = {(task.settings["data"], task.settings.get("data.path", "")) for task in tasks}
    names = sorted(
        {Path(path).name.lstrip(".").partition(".")[0] if data == "table" else data for data, path in sources}
    )
    return clipped(plan.preset or "+".join(names), MAX_NAME)


def _dry_run(address: Address, name: str, tasks: Sequence[Task], options: Mapping[str, Any]) -> Outcome:
    unique, stored = {task.id: task for task in tasks}, {}
    with suppress(NoStoreError), open_store(address) as store:
        for experiment in store.experiments():
            if experiment.name == name and not options["force"]:
                stored = {run.job_id: run for run in store.runs(experiment) if run.status != "failed"}
    runs, new = [stored[id] for id in unique if id in stored], [task for id, task in unique.items() if id not in stored]
    return Outcome(name, address, runs, new, options["tracking.series"], dry_run=True)
