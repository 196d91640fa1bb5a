"""Whole records into another store, without computing."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from pipeline.engine.commands import store_word
from pipeline.engine.exporting import model_files
from pipeline.engine.lookup import mark_written, recorded_runs, sought_in, with_sought, writable_experiment
from pipeline.engine.view import renew_if_outdated
from pipeline.engine.writer import Writer
from pipeline.record.copies import copy_of
from pipeline.record.description import Commands
from pipeline.record.kept import keep_file, kept_names, sound_kept_file
from pipeline.record.listing import checked
from pipeline.record.reading import DamagedRecordError, read_records, sound, tried_records
from pipeline.record.record import Record
from pipeline.support.errors import GdsweepError, Interrupted
from pipeline.support.observer import Observer
from pipeline.support.words import listed
from pipeline.tracking.address import Address
from pipeline.tracking.store import Experiment, Store, StoredRun

RUNS_AT_ONCE = 50


@dataclass(frozen=True)
class Copied:
    """What `copy` did."""

    experiment: str
    to: Address
    copied: int
    already_there: int
    damaged: int  # and so left behind


class Copier:
    def __init__(self, source: Store, target: Store, address: Address, observer: Observer) -> None:
        self._source, self._target, self._address, self._observer = source, target, address, observer
        self._commands = Commands("", store_word(address), stood_in=False)
        self._kept: dict[str, bool] = {}  # by name, whether the source has it
        self._lacking: dict[str, None] = {}  # the users' files that a rerun will ask for

    def copy(self, experiment: Experiment, runs: Sequence[StoredRun], artifacts: str | None) -> Copied:
        """The runs are oldest first. A job that the target has keeps its run there, unless only that one failed."""
        self._home = writable_experiment(self._target, experiment.name, artifacts)
        mark_written(self._target, self._home)
        present = recorded_runs(self._target, self._home, self._observer)
        self._present, self._writer = {run.job_id: run for run in present}, Writer(self._target, self._home)
        todo, damaged = [run for run in runs if _improves(run, self._present.get(run.job_id))], []
        try:
            for start in range(0, len(todo), RUNS_AT_ONCE):
                for done, record in enumerate(tried_records(self._source, todo[start : start + RUNS_AT_ONCE]), start):
                    self._observer.progress(done, len(todo))
                    if error := record if isinstance(record, DamagedRecordError) else self._add(record):
                        damaged.append(error)
            self._writer.commit()
            self._copy_models(experiment, runs)
        except KeyboardInterrupt:
            with suppress(KeyboardInterrupt, GdsweepError):
                self._writer.commit(hurry=True)
            raise Interrupted("Stopped. What is copied is whole; the same command copies the rest.") from None
        sound(damaged, self._observer, "It is not copied.")
        if self._lacking:
            self._observer.note(f"The runs keep no copy of {listed(list(self._lacking))}. Reruns will need it.")
        self._finish(experiment)
        return Copied(experiment.name, self._address, len(todo) - len(damaged), len(runs) - len(todo), len(damaged))

    def _add(self, record: Record) -> DamagedRecordError | None:
        try:
            self._keep_inputs(record)  # first, so that no run is there without them
            new = copy_of(self._source, record, self._commands, self._parent_of(record), self._observer)
        except DamagedRecordError as error:
            return error
        failed = self._present.get(record.job_id)
        self._writer.add([replace(new, replaces=frozenset([failed.id] if failed else []))])
        return None

    def _copy_models(self, experiment: Experiment, runs: Sequence[StoredRun]) -> None:
        """Each is made again from its run's copy, since it names that run."""
        exported = set(self._source.upkeep.models(experiment).values())
        copies = {**self._present, **self._writer.stored}
        runs = [run for run in runs if run.id in exported and run.job_id in copies]
        for run in runs:
            try:
                (record,) = read_records(self._target, [copies[run.job_id]], with_history=False)
                self._target.models.log(record.run, model_files(self._target, self._address, record))
            except GdsweepError as error:
                self._observer.note(f"The model of run {run.label} is not copied. {error}")
        registered = self._source.upkeep.registered() if runs else {}
        if versions := [registered[run.id] for run in runs if run.id in registered]:
            self._observer.note(f"The registry is not copied. To register {listed(versions)} there, use export.")

    def _keep_inputs(self, record: Record) -> None:
        """A run that held its data back does not give it away, even where another run had it kept."""
        for users_file, names in kept_names(record).items():
            for name in [name for name in names if record.keep_data and name not in self._kept]:
                if file := sound_kept_file(self._source, record, name):
                    keep_file(self._target, self._home, name, file)
                self._kept[name] = bool(file)
            if not any(map(self._kept.get, names)):
                self._lacking[users_file] = None

    def _parent_of(self, record: Record) -> str | None:
        """The id in the target of the job that it varies."""
        found = self._source.find(record.parent, 1) if record.parent and record.parent.isalnum() else []
        for parent in checked(self._source, found, Observer()):
            if parent.job_id not in self._present and parent.job_id not in self._writer.stored:
                self._writer.commit()
            if copy := self._writer.stored.get(parent.job_id) or self._present.get(parent.job_id):
                return copy.id
        return None

    def _finish(self, experiment: Experiment) -> None:
        """The experiment's own description and tags come along, where the target has none."""
        self._target.tidy(self._home, {})
        new = {key: text for key, text in experiment.tags.items() if key not in self._home.tags}
        self._target.tag_experiment(self._home, {key: text for key, text in new.items() if "gdsweep" not in key})
        home = with_sought(self._target, self._home, sought_in(self._home) or sought_in(experiment))
        renew_if_outdated(self._target, home)


def _improves(run: StoredRun, present: StoredRun | None) -> bool:
    return present is None or (present.status == "failed" and run.status != "failed")
