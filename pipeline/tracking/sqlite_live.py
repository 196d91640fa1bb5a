"""Runs that are still going, in a SQLite store."""

import json
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

from pipeline.tracking.sqlite_file import Database
from pipeline.tracking.sqlite_folder import ArtifactFolder
from pipeline.tracking.sqlite_rows import TAGS, insert_points, insert_run, set_tags
from pipeline.tracking.store import LAUNCH_TAG, Experiment, LiveRun, Points, StoredRun, now
from pipeline.tracking.upkeep import RUN_TABLES

_UNFINISHED = "status IN ('RUNNING', 'KILLED') AND lifecycle_stage = 'active'"


class SqliteLiveRuns:
    def __init__(
        self,
        read: Callable[..., list[Any]],
        writing: Callable[..., AbstractContextManager[Database]],
        folder: ArtifactFolder,
    ) -> None:
        self._read, self._writing, self._folder = read, writing, folder

    def find(self, experiments: Sequence[Experiment]) -> list[LiveRun]:
        rows = self._read(
            f"""SELECT run_uuid, CAST(experiment_id AS TEXT), start_time, status,
            {TAGS}
            FROM runs WHERE run_uuid IN (SELECT run_uuid FROM tags WHERE key = ?) AND {_UNFINISHED}""",
            LAUNCH_TAG,
        )
        ids = {experiment.id for experiment in experiments}
        runs = [LiveRun(id, home, started, {}, json.loads(tags), state) for id, home, started, state, tags in rows]
        return [run for run in runs if run.experiment_id in ids]

    def begin(self, runs: Sequence[LiveRun]) -> list[LiveRun]:
        runs = [replace(run, id=uuid.uuid4().hex) for run in runs]
        with self._writing() as db:
            for run in runs:
                insert_run(db, self._as_stored(run), "RUNNING", None)
        return runs

    def is_open(self, run: LiveRun) -> bool:
        return bool(self._read(f"SELECT 1 FROM runs WHERE run_uuid = ? AND {_UNFINISHED}", run.id))

    def grow(self, additions: Sequence[tuple[LiveRun, Points]], tags: Mapping[str, str]) -> None:
        with self._writing() as db:
            for run, points in additions:
                if self.is_open(run):
                    db.execute("UPDATE runs SET status = 'RUNNING', end_time = NULL WHERE run_uuid = ?", [run.id])
                    set_tags(db, run.id, tags)
                    insert_points(db, run.id, points, run.started)

    def kill(self, runs: Sequence[LiveRun], hurry: bool = False) -> None:
        if runs:
            with self._writing(hurry) as db:
                db.executemany(
                    "UPDATE runs SET status = 'KILLED', end_time = ? WHERE run_uuid = ? AND status = 'RUNNING'",
                    [(now(), run.id) for run in runs],
                )

    def discard(self, runs: Sequence[LiveRun]) -> None:
        """Removes them for good, since all that they hold is in the job's next run too."""
        if runs:
            with self._writing() as db:
                for run in filter(self.is_open, runs):
                    self._folder.remove(self._as_stored(run))
                    for table in RUN_TABLES:
                        db.execute(f"DELETE FROM {table} WHERE run_uuid = ?", [run.id])

    def _as_stored(self, run: LiveRun) -> StoredRun:
        uri = self._folder.uri_of(run.experiment_id, run.id)
        return StoredRun(run.id, run.experiment_id, run.started, run.params, run.tags, {}, uri)
