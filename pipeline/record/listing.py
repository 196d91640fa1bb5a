"""An experiment's runs as they were recorded, whatever was done to them in MLflow since."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from pipeline.record.reading import DamagedRecordError, sound, tried_records
from pipeline.record.record import Record
from pipeline.support.errors import GdsweepError
from pipeline.support.observer import Observer
from pipeline.support.statuses import STATUSES
from pipeline.tracking.store import Store, StoredRun


def checked(store: Store, runs: Sequence[StoredRun], observer: Observer) -> list[StoredRun]:
    """Each with the summary of its files, where no checksum vouches for its tags.

    Where the files cannot be read, the tags are all there is. A run whose tags make no sense either is left out.
    """
    doubtful = [run for run in runs if not run.summary.is_checked]
    records = sound(_records(store, doubtful, observer), observer, "Only its tags are known.")
    recorded = {record.run.id: replace(record.run, from_files=record.summary) for record in records}
    runs = [recorded.get(run.id, run) for run in runs]
    return [run for run in runs if run.status in STATUSES and run.job_id]


def one_a_job(runs: Sequence[StoredRun]) -> list[StoredRun]:
    """Each job's newest run, of runs that are oldest first. A failed one counts only where the job has no other.

    A job has several where one was restored, or could not be deleted.
    """
    newest = {run.job_id: run for run in runs} | {run.job_id: run for run in runs if run.status != "failed"}
    return [run for run in runs if newest[run.job_id] is run]


def _records(store: Store, runs: Sequence[StoredRun], observer: Observer) -> Iterator[Record | DamagedRecordError]:
    try:
        yield from tried_records(store, runs, with_history=False)
    except GdsweepError as error:
        observer.note(f"The tags of some runs cannot be held against their files. {error}")
