"""The one path: jobs to batches to records to the store. The command and the Python API both take it."""

from collections.abc import Mapping, Sequence, Set
from contextlib import closing, suppress
from dataclasses import replace

from pipeline.data.dataset import Dataset
from pipeline.data.library import DataLibrary
from pipeline.engine.backfill import add_from_histories, add_from_recomputed
from pipeline.engine.batches import batches
from pipeline.engine.commands import commands_of
from pipeline.engine.executors import executor_for
from pipeline.engine.live import Live
from pipeline.engine.lookup import (
    experiment_in_environment,
    mark_written,
    runs_of,
    shared_params,
    sought_in,
    with_sought,
    writable_experiment,
)
from pipeline.engine.outcome import Outcome
from pipeline.engine.preflight import Preflight
from pipeline.engine.saving import Saving
from pipeline.engine.solve import Executor
from pipeline.engine.space import Allowance
from pipeline.engine.view import mark_outdated, most_ranked_by_launch, renew_after_launch
from pipeline.engine.writer import Writer
from pipeline.jobs.job import Job
from pipeline.jobs.pairing import notes_on
from pipeline.jobs.plan import Plan, Rounds
from pipeline.record import kept
from pipeline.record.display import Display
from pipeline.record.labels import labelling, tags_of
from pipeline.record.listing import checked, one_a_job
from pipeline.record.old_costs import with_todays_costs
from pipeline.record.record import Record
from pipeline.support.errors import GdsweepError, Interrupted
from pipeline.support.observer import Observer
from pipeline.support.plugin import FAULTS, describe
from pipeline.tracking.address import Address, NoStoreError
from pipeline.tracking.checkpoint_file import CheckpointFile
from pipeline.tracking.keys import MAX_NAME, clipped
from pipeline.tracking.opening import open_store
from pipeline.tracking.presence import Presence
from pipeline.tracking.store import Experiment, Store, StoredRun

MOST_RIVALS = 1000  # earlier runs that a sweep's winner is held against, besides those that the launch would rank


def sweep(
    plan: Plan, rounds: Rounds, observer: Observer, library: DataLibrary, parents: Sequence[StoredRun] = ()
) -> Outcome:
    """`parents` are the runs that its jobs vary."""
    tracking, address = plan.tracking, Address.of(plan.tracking.uri)
    address.refuse_artifacts(tracking.artifacts, "tracking.artifacts")
    labels = tags_of(tracking)
    preflight = Preflight(library, whole_path="theta" in tracking.series, parents=parents)
    with closing(rounds):
        jobs = preflight.admit(next(rounds))
        if not plan.search.learns and len({job.data.unprepared for job in jobs}) == 1:
            library.files.forget()  # the library keeps its only dataset, so the cells would be a second copy
        name = _experiment_name(plan, jobs, address)
        for note in [*preflight.summaries, *preflight.untested.values(), *notes_on(plan.passed_over)]:
            observer.note(note)
        if plan.switches.dry_run:
            if any(job.data.validates for job in jobs):
                observer.note("After these jobs, the winner is fitted again on all training rows.")
            runs, todo = _resumed(jobs, _runs_if_any(address, name, jobs), plan.switches.force)
            return Outcome(name, address, list(runs.values()), todo, preflight.sizes, tracking.series, dry_run=True)
        with executor_for(plan, observer) as executor, open_store(address, create=True) as store:
            experiment = writable_experiment(store, name, tracking.artifacts)
            if plan.search.learns:
                experiment = with_sought(store, experiment, plan.search.ranks_by)
            display = Display(
                tracking.series, commands_of(plan, address, stood_in=bool(library.files.stand_ins)), labels
            )
            saving = Saving(CheckpointFile(address, experiment.id), store, parents, observer)
            with closing(Live(store, experiment, Presence(address), display, observer)) as live:
                launch = _Launch(plan, observer, preflight, executor, store, experiment, display, live, saving)
                while True:
                    launch.complete(jobs)
                    try:
                        jobs = preflight.admit(rounds.send(launch.badness(jobs)))
                    except StopIteration:
                        break
                launch.refit()
                earlier = launch.finish()
    finished, sought = list(launch.runs.values()), sought_in(experiment)
    return Outcome(
        name, address, finished, launch.computed, preflight.sizes, tracking.series, earlier=earlier, sought=sought
    )


def _resumed(jobs: Sequence[Job], earlier: Sequence[StoredRun], force: bool) -> tuple[dict[str, StoredRun], list[Job]]:
    """The runs that these jobs have already, by job id, and each other job once."""
    finished = {} if force else {run.job_id: run for run in earlier if run.status != "failed"}
    distinct: dict[str, Job] = {}
    for job in jobs:
        distinct.setdefault(job.id, job)
    stored = {id: finished[id] for id in distinct if id in finished}
    return stored, [job for id, job in distinct.items() if id not in stored]


class _Launch:
    def __init__(
        self,
        plan: Plan,
        observer: Observer,
        preflight: Preflight,
        executor: Executor,
        store: Store,
        experiment: Experiment,
        display: Display,
        live: Live,
        saving: Saving,
    ):
        self.runs: dict[str, StoredRun] = {}  # by job id
        self.computed: list[Job] = []
        self._plan, self._observer, self._preflight, self._executor = plan, observer, preflight, executor
        self._store, self._experiment, self._series = store, experiment, plan.tracking.series
        self._jobs: list[Job] = []
        self._run_ids: dict[str, list[str]] = {}  # of the earlier runs, by job id
        self._display, self._writer = display, Writer(store, experiment)
        self._live, self._saving, self._noted = live, saving, set[str]()
        self._settled = 0  # how many of the stored jobs
        self._allowance = Allowance(Address.of(plan.tracking.uri), self._series, observer)
        self._kept: set[str] = set()  # by digest
        mark_written(store, experiment)  # a read-only store fails before any work
        live.mark_abandoned()

    def complete(self, jobs: Sequence[Job]) -> None:
        new = {job.id: job for job in jobs if job.id not in self.runs}
        self._jobs += new.values()
        earlier = runs_of(self._store, self._experiment, list(new.values()))
        for run in earlier:
            self._run_ids.setdefault(run.job_id, []).append(run.id)
        stored, todo = _resumed([job for job in jobs if job.id in new], earlier, self._plan.switches.force)
        self._allowance.check(todo, self._preflight.sizes, self._plan.jobs_to_come)
        todo += [new[id] for id in add_from_histories(self._store, list(stored.values()), self._series, self._observer)]
        if self._plan.tracking.keep_data:
            self._keep_inputs([job for job in todo if job.id not in stored])
        try:
            self._compute(todo, stored, alone=len(self._jobs) == 1 and not self._plan.search.learns)
        except (KeyboardInterrupt, GdsweepError) as error:
            with suppress(KeyboardInterrupt, GdsweepError):
                self._writer.commit(hurry=True)
                self._saving.drop(self._writer.stored)
            advice = self._how_to_go_on(new.keys() - stored.keys())
            if isinstance(error, GdsweepError):
                raise GdsweepError(f"{error} {advice}") from None
            raise Interrupted(f"Stopped. {advice}") from None
        self.runs |= {id: stored.get(id) or self._writer.stored[id] for id in new}
        self.computed += todo

    def badness(self, jobs: Sequence[Job]) -> list[float]:
        runs = [(job, self.runs[job.id]) for job in jobs]
        return [self._plan.search.badness(job, run.status, run.metrics) for job, run in runs]

    def refit(self) -> None:
        """Fit the winners of cross-validation on all the training rows."""
        if not (jobs := {job.id: job for job in self._jobs if job.data.validates}):
            return
        from pipeline.engine.refits import refits

        whole = one_a_job(checked(self._store, self._all_runs() or [], Observer()))
        earlier = [run for run in whole if run.job_id not in self.runs]
        if winners := refits(jobs, [self.runs[id] for id in jobs], earlier, sought_in(self._experiment)):
            self.complete(self._preflight.admit(winners))

    def finish(self) -> list[StoredRun] | None:
        """Gives the experiment's runs of other jobs, or none where they are too many for this launch to read."""
        store, experiment, count = self._store, self._experiment, len(self.runs)
        self._live.settle(self.runs)
        self._saving.drop_all(self.runs)
        self._adopt(store.tidy(experiment, shared_params(self._jobs)))
        self._label()
        whole = self._all_runs()
        runs = one_a_job(checked(store, whole or list(self.runs.values()), self._observer))
        if whole and len(runs) < len(whole):  # left by a user who may not delete runs
            store.tidy(experiment, {})
        runs = with_todays_costs(store, runs, self._observer)
        try:
            if whole is not None:
                runs = renew_after_launch(store, experiment, runs, count)
            elif self.computed:
                mark_outdated(store, experiment)
        except GdsweepError as error:
            self._observer.note(f"The runs are stored, but MLflow's view of them is not renewed. {error}")
        self._adopt(runs)
        return None if whole is None else [run for run in runs if run.job_id not in self.runs]

    def _all_runs(self) -> list[StoredRun] | None:
        count = len(self.runs)
        most = most_ranked_by_launch(count) + (MOST_RIVALS if count > 1 else 0)
        return self._store.runs_if_few(self._experiment, most)

    def _label(self) -> None:
        """The runs that were stored already get the user's tags and note too."""
        edits = [labelling(run, self._display.labels) for run in self.runs.values()]
        if edits := [edit for edit in edits if edit.tags]:
            self._store.edit(edits)
            self._adopt([edit.applied() for edit in edits])

    def _adopt(self, runs: Sequence[StoredRun]) -> None:
        self.runs |= {run.job_id: run for run in runs if run.job_id in self.runs}

    def _compute(self, jobs: Sequence[Job], stored: Mapping[str, StoredRun], alone: bool) -> None:
        done, by_id = len(self.computed), {job.id: job for job in jobs}
        total = done + len(jobs) + self._plan.jobs_to_come
        going = {id: job for id, job in by_id.items() if id not in stored}
        cut = batches(jobs, self._preflight, self._executor.parts)
        offered = (replace(batch, offers=self._saving.offers(batch.jobs)) for batch in cut)
        with closing(self._executor.run(offered)) as steps:
            for progress in steps:
                under_way = progress.under_way + len(progress.records)  # these count until they are handed on
                self._observer.progress(done, total, under_way, progress.front)
                for note in progress.notes:
                    self._note_once(note)
                self._saving.save({id: update for id, update in progress.updates.items() if id in going})
                self._live.show(progress.updates, going)
                again = [
                    (stored[one.job_id], by_id[one.job_id], one) for one in progress.records if one.job_id in stored
                ]
                if again:
                    add_from_recomputed(self._store, again, self._preflight, self._series, self._observer)
                for record in progress.records:
                    if going.pop(record.job_id, None):
                        self._store_soon(record, self._plots(jobs[0], record) if alone else {})
                    done, under_way = done + 1, under_way - 1
                    self._observer.progress(done, total, under_way, progress.front)
                self._writer.add([])
                self._settle()
        self._writer.commit()
        self._settle()

    def _store_soon(self, record: Record, plots: Mapping[str, bytes]) -> None:
        final, id = replace(record, keep_data=self._plan.tracking.keep_data), record.job_id
        self._writer.add([self._display.new_run(final, self._run_ids.get(id, []), plots, self._live.runs.get(id))])

    def _settle(self) -> None:
        """Clear away what the jobs that are stored by now had on their way."""
        if len(self._writer.stored) > self._settled:
            self._settled = len(self._writer.stored)
            self._saving.drop(self._writer.stored)
            self._live.settle(self._writer.stored)

    def _note_once(self, note: str) -> None:
        if note not in self._noted:
            self._noted.add(note)
            self._observer.note(note)

    def _how_to_go_on(self, new: Set[str]) -> str:
        """It counts a search's earlier rounds too. Its later ones may find some of their jobs stored."""
        to_come = self._plan.jobs_to_come
        total = len(self._writer.stored.keys() | new) + to_come
        count = f"{len(self._writer.stored):,} or more of {'up to ' if to_come else ''}{total:,}"
        if self._plan.switches.force:
            return f"{count} runs are replaced, and the rest are kept; the same command redoes them all."
        saved = ", and long runs go on from their checkpoints" if self._saving.saved else ""
        return f"What is stored is whole ({count} new runs); the same command does the rest{saved}."

    def _keep_inputs(self, jobs: Sequence[Job]) -> None:
        """Only for new runs, so that a launch which finds its runs stored gives away nothing that they held back."""
        for plugin in {plugin.digest: plugin for job in jobs for plugin in job.plugins}.values():
            if plugin.digest not in self._kept:
                self._kept.add(plugin.digest)
                kept.keep_source(self._store, self._experiment, plugin)
        for table, path in {job.data.unprepared: job.data.users_file for job in jobs if job.data.users_file}.items():
            if (dataset := self._preflight.library.load(table)).digest not in self._kept:
                self._kept.add(dataset.digest)
                if not kept.keep_dataset(self._store, self._experiment, dataset):
                    size = f"over {kept.MAX_BYTES // 10**6} MB"
                    name = self._preflight.library.files.name_of(path)
                    self._observer.note(f"The numbers of {name} take {size} and are not copied: keep it for reruns.")

    def _plots(self, job: Job, record: Record) -> dict[str, bytes]:
        dataset = self._preflight.data(job.data)
        if record.result.status == "failed" or not isinstance(dataset, Dataset):
            return {}
        from pipeline.engine.pictures import run_figures, scene_of

        try:
            figures = run_figures(record.result, scene_of(job.model, job.data, dataset))
            return {f"{name}.png": figure.png() for name, figure in figures.items()}
        except FAULTS as error:  # a picture must not cost the result
            self._observer.note(f"The plots could not be drawn: {describe(error, job.plugins)}")
            return {}


def _experiment_name(plan: Plan, jobs: Sequence[Job], address: Address) -> str:
    if name := plan.tracking.experiment or experiment_in_environment(address):
        if not name.strip() or clipped(name, MAX_NAME) != name:
            raise GdsweepError(f"tracking.experiment must be text of 1 to {MAX_NAME} characters.")
        return name
    return clipped(plan.preset or "+".join(sorted({job.title for job in jobs})), MAX_NAME)


def _runs_if_any(address: Address, name: str, jobs: Sequence[Job]) -> list[StoredRun]:
    """Without making the store or the experiment."""
    with suppress(NoStoreError), open_store(address) as store:
        return [run for one in store.experiments() if one.name == name for run in runs_of(store, one, jobs)]
    return []
