"""Removing runs for good. Each step leaves the store sound, and the same command goes on from any of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pipeline.engine.lookup import counted_runs, unfinished_runs
from pipeline.engine.space import stored_bytes
from pipeline.engine.view import forget_runs, renew
from pipeline.record.listing import checked, one_a_job
from pipeline.record.old_costs import with_todays_costs
from pipeline.support.errors import GdsweepError, Interrupted
from pipeline.support.observer import Observer
from pipeline.support.redaction import redact
from pipeline.support.words import counted, in_bytes, listed
from pipeline.tracking.address import Address
from pipeline.tracking.checkpoint_file import CheckpointFile
from pipeline.tracking.presence import Presence
from pipeline.tracking.store import WRITTEN_TAG, Experiment, Store, StoredRun

Choice = Callable[[Sequence[StoredRun]], list[StoredRun]]


@dataclass(frozen=True)
class Deleted:
    """What `delete` did."""

    experiment: str
    runs: int
    kept_files: int  # the tables and plug-ins that went with them


class Deletion:
    """It is planned when it is made, so that no run goes that the user was not asked about."""

    def __init__(
        self,
        store: Store,
        address: Address,
        experiment: Experiment,
        choose: Choice | None,
        only_unfinished: bool,
        observer: Observer,
    ) -> None:
        self._store, self._address, self._experiment, self._observer = store, address, experiment, observer
        self._checkpoints = CheckpointFile(address, experiment.id)
        finished = [] if only_unfinished else store.upkeep.runs(experiment)
        whole = [run for run in checked(store, finished, observer) if self._is_left(run)]
        self._job_ids = {run.job_id for run in choose(_standing_for_jobs(store, whole))} if choose and whole else None
        self._registered = store.upkeep.registered()
        self._whole = [run for run in whole if self._is_chosen(run) and run.id not in self._registered]
        self._in_use = [run for run in whole if self._is_chosen(run) and run.id in self._registered]
        self._stopped, self._running = self._unfinished()
        if self._in_use and not self._whole + self._stopped:
            raise GdsweepError(f"Nothing was deleted. {self._why_in_use()}")
        if choose and not whole and self._stopped:
            raise GdsweepError(
                f"The runs of '{experiment.name}' are all unfinished, and no filter reads those. Leave it out."
            )
        is_partial = choose or only_unfinished or self._running
        if not self._whole + self._stopped and (is_partial or not self._may_have_kept_files()):
            kind = "unfinished runs" if only_unfinished else "runs of gdsweep"
            going = " that have ended. Stop their launch first" if self._running else ""
            raise GdsweepError(f"The experiment '{experiment.name}' has no {kind}{going}.")
        self._owned = {run.id for run in store.upkeep.owned(experiment, self._whole + self._stopped)}

    @property
    def question(self) -> str:
        runs, hidden = self._whole + self._stopped, sum(run.deleted for run in self._whole)
        if not runs:
            place = f"{self._experiment.name} in {self._address}"
            return f"{place} has no runs. Delete for good any kept data and plug-ins that no run needs?"
        parts = {"deleted in MLflow or replaced": hidden, "unfinished": len(self._stopped)}
        among = ", ".join(f"{count:,} {kind}" for kind, count in parts.items() if count)
        users = listed(sorted({run.tags.get("mlflow.user", "unknown") for run in runs}))
        ids = {run.id for run in runs}
        models = sum(run_id in ids for run_id in self._store.upkeep.models(self._experiment).values())
        size = stored_bytes(self._store, self._whole) + self._checkpoints.size({run.job_id for run in runs})
        lines = [
            f"{self._experiment.name} in {self._address}: {counted(len(runs), 'run')}{among and f' ({among})'} "
            f"by {users}, about {in_bytes(size)}.",
            *([f"They have {counted(models, 'exported model')}, which will go too."] if models else []),
            *self._exceptions(),
            "Delete them for good, with the data and plug-ins that no other run needs?",
        ]
        return "\n".join(lines)

    def carry_out(self) -> Deleted:
        upkeep, experiment = self._store.upkeep, self._experiment
        stopped, running = self._unfinished()  # a launch may have taken one up while the user was asked
        still_stopped = {run.id for run in stopped}
        registered = upkeep.registered()  # or somebody may have registered one
        runs = [run for run in self._whole if run.id not in registered]
        runs += [run for run in self._stopped if run.id in still_stopped]
        owned = [run for run in runs if run.id in self._owned]
        try:
            upkeep.hide(runs)  # first, so that no run that counts is without its files
            self._drop_checkpoints(runs, running)
            swept = upkeep.sweep_kept(experiment, owned)
            upkeep.remove_files(experiment, owned)
            if upkeep.erases:
                upkeep.erase(experiment, runs)
        except GdsweepError as error:
            raise GdsweepError(f"{error} The same command deletes the rest.") from None
        except KeyboardInterrupt:
            raise Interrupted("Stopped. The same command deletes the rest.") from None
        self._tidy_up()
        if swept.claimed:
            self._observer.note(
                f"A launch may still be using {listed(swept.claimed)}, so that stays for a later delete."
            )
        if runs and not upkeep.erases:
            self._observer.note(
                "The server still holds their params and metrics, marked as deleted. Only its owner can free that "
                f"space: mlflow gc --tracking-uri {self._address.public} --backend-store-uri ITS_DATABASE"
            )
        return Deleted(experiment.name, len(runs), len(swept.removed))

    def _may_have_kept_files(self) -> bool:
        """They outlast its runs where a launch claimed them, or was stopped before it had stored a run."""
        return WRITTEN_TAG in self._experiment.tags and bool(self._store.upkeep.kept_bytes(self._experiment))

    def _exceptions(self) -> list[str]:
        notes = []
        if foreign := [run for run in self._whole if run.id not in self._owned]:
            notes.append(
                f"The files of {counted(len(foreign), 'run')} stay, as they are outside this store, behind a link, or "
                f"may be another store's too. The first are in {redact(foreign[0].artifact_uri)}"
            )
        if self._in_use:
            notes.append(self._why_in_use())
        if self._running:
            notes.append(f"A launch is still writing {counted(len(self._running), 'more run')}, which will stay.")
        return notes

    def _why_in_use(self) -> str:
        versions = listed([f"{run.label} as {self._registered[run.id]}" for run in self._in_use])
        return f"A run stays while its model is registered: {versions}. To free it, delete that version in MLflow."

    def tell_exceptions(self) -> None:
        """Notes what will stay, for a user who is not asked."""
        for note in self._exceptions():
            self._observer.note(note)

    def _drop_checkpoints(self, runs: Sequence[StoredRun], running: Sequence[StoredRun]) -> None:
        job_ids = {run.job_id for run in runs} - {run.job_id for run in running}
        takes_all = self._job_ids is None and not running
        self._checkpoints.drop(None if takes_all else job_ids)

    def _tidy_up(self) -> None:
        try:
            if not self._experiment.deleted:
                if runs := counted_runs(self._store, self._experiment, Observer()):
                    renew(self._store, self._experiment, runs)
                else:
                    forget_runs(self._store, self._experiment)
            self._store.upkeep.compact()
        except GdsweepError as error:
            self._observer.note(f"The runs are deleted, but the store is not tidied after them. {error}")

    def _unfinished(self) -> tuple[list[StoredRun], list[StoredRun]]:
        """Our chosen runs that were stopped on their way, and those that are still being written."""
        stopped: list[StoredRun] = []
        running: list[StoredRun] = []
        Presence(self._address).mark_abandoned(self._store)
        for run, state in unfinished_runs(self._store, self._experiment):
            if self._is_chosen(run) and self._is_left(run):
                (stopped if run.deleted or state == "KILLED" else running).append(run)
        return stopped, running

    def _is_chosen(self, run: StoredRun) -> bool:
        return self._job_ids is None or run.job_id in self._job_ids

    def _is_left(self, run: StoredRun) -> bool:
        """A server goes on listing the runs that were deleted here before."""
        return self._store.upkeep.erases or not run.deleted or bool(self._store.upkeep.files(run))


def _standing_for_jobs(store: Store, runs: Sequence[StoredRun]) -> list[StoredRun]:
    """A job's run that counts, or else its last, with the costs that `compare` would filter it by."""
    counting = one_a_job([run for run in runs if not run.deleted])
    return with_todays_costs(store, list({run.job_id: run for run in [*runs, *counting]}.values()), Observer())
