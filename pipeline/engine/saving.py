"""Where a launch keeps its jobs' checkpoints, and where it finds them."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager

from pipeline.engine.checkpoints import Offer
from pipeline.engine.progress import Update
from pipeline.jobs.job import Job
from pipeline.record.display import params_of
from pipeline.record.files import STATE
from pipeline.support.errors import GdsweepError
from pipeline.support.observer import Observer
from pipeline.tracking.checkpoint_file import CheckpointFile
from pipeline.tracking.store import Store, StoredRun

BUDGET = "stop.max_iter"


class Saving:
    """A fault here costs no result, so it is noted, and the launch goes on."""

    def __init__(self, file: CheckpointFile, store: Store, parents: Sequence[StoredRun], observer: Observer) -> None:
        self.saved: set[str] = set()  # the ids of the jobs that have a checkpoint
        self._unsaved: dict[str, dict[str, bytes]] = {}  # parts by job id, kept until a save succeeds
        self._file, self._store, self._observer = file, store, observer
        self._parents, self._noted = {run.id: run for run in parents}, set[str]()

    def offers(self, jobs: Sequence[Job]) -> dict[str, Offer]:
        """What each job may go on from, by its id."""
        own: Mapping[str, dict[str, bytes]] = {}
        with self._noting("Interrupted runs start again."):
            own = self._file.read([job.id for job in jobs])
        self.saved.update(own)
        parents = {job.id: run for job in jobs if (run := self._parents.get(job.parent or "")) and _extends(job, run)}
        ends: dict[str, bytes | None] = {}
        with self._noting("The runs start from the beginning."):
            ends = dict(zip(parents, self._store.artifacts(list(parents.values()), STATE), strict=True))
        return {job.id: Offer(own.get(job.id), ends.get(job.id)) for job in jobs if job.id in own or ends.get(job.id)}

    def save(self, updates: Mapping[str, Update]) -> None:
        self._unsaved |= {id: {**self._unsaved.get(id, {}), **one.parts} for id, one in updates.items() if one.parts}
        with self._noting("If interrupted, the runs lose their progress."):
            if updates:
                self._file.save(self._unsaved)
                self.saved.update(self._unsaved)
                self._unsaved = {}

    def drop(self, stored: Collection[str]) -> None:
        """Removes the checkpoints that this launch knows of, for jobs whose records are stored."""
        if ended := [id for id in self.saved if id in stored]:
            self.drop_all(ended)

    def drop_all(self, job_ids: Collection[str]) -> None:
        """Removes these jobs' checkpoints, also those of a launch that was killed just after storing their runs."""
        self.saved.difference_update(job_ids)
        with self._noting("The checkpoints of finished runs stay."):
            self._file.drop(job_ids)

    @contextmanager
    def _noting(self, consequence: str) -> Iterator[None]:
        try:
            yield
        except GdsweepError as error:
            if consequence not in self._noted:
                self._noted.add(consequence)
                self._observer.note(f"{error} {consequence}")


def _extends(job: Job, run: StoredRun) -> bool:
    """Whether it only gives the run more steps. What was `auto` may still come to another value."""
    params = params_of(job.settings)
    same = all(value == run.params.get(key) for key, value in params.items() if key not in (BUDGET, "data.path"))
    return same and job.stop.max_iter > run.metrics.get("iterations", 0)
