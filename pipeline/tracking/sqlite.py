"""The default store, read and written in bulk. It relies on the shape of MLflow's private tables."""

import filecmp
import json
import shutil
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.support.disk import flush, locked
from pipeline.tracking.address import Address
from pipeline.tracking.connection import reported
from pipeline.tracking.repositories import Repositories, open_repositories
from pipeline.tracking.sqlite_file import SECONDS_TO_WAIT, Database, connect, explained
from pipeline.tracking.sqlite_folder import ArtifactFolder
from pipeline.tracking.sqlite_live import SqliteLiveRuns
from pipeline.tracking.sqlite_rows import (
    AMONG,
    TAGS,
    insert_metrics,
    insert_points,
    insert_record,
    mark_deleted,
    set_tags,
)
from pipeline.tracking.sqlite_upkeep import SqliteUpkeep
from pipeline.tracking.store import (
    MARKS,
    NAME_TAG,
    SECONDS_IN_A_HURRY,
    SERIES_TAG,
    Edit,
    Experiment,
    Models,
    NewRun,
    Params,
    Series,
    StoredRun,
    now,
)

RUNS_SAMPLED = 100  # to find which params rule out the most runs

_OURS = f"""SELECT run_uuid, experiment_id, start_time, artifact_uri, lifecycle_stage = 'deleted',
    (SELECT json_group_object(key, value) FROM params WHERE run_uuid = runs.run_uuid),
    {TAGS}
    FROM runs WHERE status IN ('FINISHED', 'FAILED')
    AND (SELECT count(*) FROM params WHERE key IN {MARKS} AND run_uuid = runs.run_uuid) = {len(MARKS)}"""
_MODEL_URIS = [
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
]
_ACTIVE = "experiment_id = ? AND lifecycle_stage = 'active'"
_HAS_PARAM = f"(SELECT value FROM params WHERE key = ? AND run_uuid = runs.run_uuid) {AMONG}"


class SqliteStore:
    rows_per_write = 600_000

    def __init__(self, file: Path, database: Database, closers: ExitStack) -> None:
        self.file, self._db, self._folder = file, database, ArtifactFolder(file)
        self._address, self._closers = Address(f"sqlite:///{file}", file), closers
        self.live = SqliteLiveRuns(self._read, self._writing, self._folder)
        self.upkeep = SqliteUpkeep(file, self._read, self._writing, self._runs, self._names_elsewhere, closers)

    @classmethod
    @contextmanager
    def open(cls, file: Path) -> Iterator["SqliteStore"]:
        with ExitStack() as closers:
            with explained(file, "read"):
                database = closers.enter_context(closing(connect(file)))
                database.execute("PRAGMA cache_size = -200000")
                database.execute("PRAGMA temp_store = MEMORY")
                database.execute("PRAGMA ignore_check_constraints = ON")  # a tenth of the time of inserting metrics
            yield cls(file, database, closers)

    @cached_property
    def models(self) -> Models:
        """It imports MLflow, which puts a model where the experiment's URI says."""
        with self._writing():
            self._follow_move()
        files = self._other_files  # first, for the settings of MLflow's import
        from pipeline.tracking.client_models import ClientModels
        from pipeline.tracking.database import client_for

        return ClientModels(client_for(self._address, create=False), self._address, files)

    def experiments(self) -> list[Experiment]:
        rows = self._read(
            """SELECT experiment_id, name, lifecycle_stage, artifact_location,
            (SELECT json_group_object(key, value) FROM experiment_tags WHERE experiment_id = experiments.experiment_id)
            FROM experiments WHERE workspace = 'default'"""
        )
        return [
            Experiment(str(id), name, json.loads(tags), stage == "deleted", uri) for id, name, stage, uri, tags in rows
        ]

    def create_experiment(self, name: str, artifacts: str | None) -> Experiment:
        with self._writing() as db:
            if all(experiment.name != name for experiment in self.experiments()):
                id = db.execute(
                    """INSERT INTO experiments (name, lifecycle_stage, creation_time, last_update_time)
                    VALUES (?1, 'active', ?2, ?2)""",
                    [name, now()],
                ).lastrowid
                location = f"{self._folder.uri}/{id}"
                db.execute("UPDATE experiments SET artifact_location = ? WHERE experiment_id = ?", [location, id])
        return next(experiment for experiment in self.experiments() if experiment.name == name)

    def check_files(self, experiment: Experiment, artifacts: str | None) -> None:
        with explained(self.file, "write the files of"):
            self._folder.check_writable(experiment.id)

    def tag_experiment(self, experiment: Experiment, tags: Mapping[str, str]) -> None:
        with self._writing() as db:
            self._follow_move()
            rows = [(*tag, experiment.id) for tag in tags.items()]
            db.executemany("INSERT OR REPLACE INTO experiment_tags (key, value, experiment_id) VALUES (?, ?, ?)", rows)

    def runs(self, experiment: Experiment) -> list[StoredRun]:
        return self.runs_with(experiment, {})

    def runs_with(self, experiment: Experiment, params: Params) -> list[StoredRun]:
        """No index holds the values, so the key that most runs fail is tried first."""
        sample = f"SELECT run_uuid FROM runs WHERE {_ACTIVE} ORDER BY run_uuid LIMIT {RUNS_SAMPLED}"  # ids are random
        passing = f"SELECT count(*) FROM ({sample}) AS runs WHERE {_HAS_PARAM}"
        tests = [(key, json.dumps(list(values))) for key, values in params.items()]
        tests.sort(key=lambda test: self._read(passing, experiment.id, *test))
        chosen = " AND ".join([_ACTIVE, *[_HAS_PARAM] * len(tests)])
        return self._runs(
            f"rowid IN (SELECT rowid FROM runs WHERE {chosen}) ORDER BY start_time", experiment.id, *chain(*tests)
        )

    def runs_if_few(self, experiment: Experiment, most: int) -> list[StoredRun] | None:
        beyond = self._read(f"SELECT 1 FROM runs WHERE {_ACTIVE} LIMIT 1 OFFSET ?", experiment.id, most)
        return None if beyond else self.runs(experiment)

    def find(self, prefix: str, most: int) -> list[StoredRun]:
        return self._runs("run_uuid >= ?1 AND run_uuid < ?1 || 'g' LIMIT ?2", prefix, most)

    def write(self, experiment: Experiment, new_runs: Sequence[NewRun], hurry: bool) -> list[StoredRun]:
        with self._writing(hurry) as db:
            rivals: dict[str, list[StoredRun]] = {}
            for run in self._runs(
                f"{_ACTIVE} AND run_uuid IN (SELECT run_uuid FROM tags WHERE key = 'job_id' AND value {AMONG})",
                experiment.id,
                json.dumps([new.tags["job_id"] for new in new_runs]),
            ):
                if run.summary.is_checked:  # an edited job_id must not pass one job off as another
                    rivals.setdefault(run.job_id, []).append(run)
            stored, added = [], []
            for new in new_runs:
                others = rivals.get(new.tags["job_id"], [])
                if kept := [run for run in others if run.id not in new.replaces and run.status != "failed"]:
                    stored.append(kept[0])
                    continue
                mark_deleted(db, {*new.replaces, *(run.id for run in others)}, new.started)
                if new.live and not self.live.is_open(new.live):
                    new = replace(new, live=None)
                run_id = new.live.id if new.live else uuid.uuid4().hex
                stored.append(new.stored_as(run_id, experiment, self._folder.uri_of(experiment.id, run_id)))
                added.append((stored[-1], new))
            with self._folder.adding([(run, new.artifacts) for run, new in added], self._has_run) as wait:
                for run, new in added:
                    insert_record(db, run, new)
                wait()  # a run is in the database only once it is whole
                db.execute("COMMIT")
        return stored

    def tidy(self, experiment: Experiment, params: Params) -> list[StoredRun]:
        return []  # writes are atomic here, and leave nothing to choose

    def add_series(self, additions: Sequence[tuple[StoredRun, Series, str]]) -> None:
        with self._writing() as db:
            for run, series, tag in additions:
                insert_metrics(db, run, {}, series, int(run.metrics["iterations"]))
                set_tags(db, run.id, {SERIES_TAG: tag})

    def edit(self, edits: Sequence[Edit]) -> None:
        names = [(edit.tags[NAME_TAG], edit.run.id) for edit in edits if NAME_TAG in edit.tags]
        with self._writing() as db:
            db.executemany("UPDATE runs SET name = ? WHERE run_uuid = ?", names)
            for edit in edits:
                set_tags(db, edit.run.id, edit.tags)
                insert_points(db, edit.run.id, edit.points, now())

    def series(self, run: StoredRun, key: str) -> NDArray[Any]:
        rows = self._read("SELECT value FROM metrics WHERE run_uuid = ? AND key = ? ORDER BY step", run.id, key)
        return np.array([value for (value,) in rows], dtype=float)

    def artifacts(self, runs: Sequence[StoredRun], name: str) -> Iterator[bytes | None]:
        with reported(self._address, "read the files of"):
            for run in runs:
                folder = self._folder.of(run)
                try:
                    yield (folder / name).read_bytes()
                except (FileNotFoundError, NotADirectoryError):
                    yield None if folder.is_dir() else self._other_files.read(self._folder.elsewhere(run), name)

    def keep_file(self, experiment: Experiment, key: str, file: Path) -> None:
        copy = self._folder.kept(key)
        with explained(self.file, "write to"), locked(self.file):
            if not (copy.exists() and filecmp.cmp(file, copy, shallow=False)):  # a damaged one is replaced
                copy.parent.mkdir(parents=True, exist_ok=True)
                partial = copy.with_name(f".{self.file.name}.partial")
                try:
                    flush([Path(shutil.copyfile(file, partial))])
                    flush([partial.replace(copy).parent])
                finally:
                    partial.unlink(missing_ok=True)

    def kept_file(self, run: StoredRun, key: str) -> Path | None:
        if self._folder.kept(key).is_file():
            return self._folder.kept(key)
        if run.artifact_uri.startswith("file:") and self._folder.of(run).is_dir():
            return None  # it would have been here
        with reported(self._address, "read the files of"):
            return self._other_files.kept_file(self._folder.elsewhere(run), key)

    def _names_elsewhere(self, uri: str) -> list[str]:
        with reported(self._address, "read the files of"):
            return list(self._other_files.sizes(uri))

    @cached_property
    def _other_files(self) -> Repositories:
        """For those that are not beside the database. It imports MLflow."""
        return self._closers.enter_context(open_repositories(self._address))

    @contextmanager
    def _writing(self, hurry: bool = False) -> Iterator[Database]:
        self._db.patience = SECONDS_IN_A_HURRY if hurry else SECONDS_TO_WAIT
        with explained(self.file, "write to"), locked(self.file, SECONDS_IN_A_HURRY if hurry else -1), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield self._db
            if self._db.in_transaction:
                self._db.execute("COMMIT")  # unlike commit(), this waits for readers

    def _follow_move(self) -> None:
        """Put right the absolute URIs that MLflow needs, for the runs whose files have come along with the database."""
        strays = self._read(
            """SELECT CAST(experiment_id AS TEXT), run_uuid, artifact_uri FROM runs WHERE instr(artifact_uri, ?) != 1
            AND artifact_uri LIKE 'file:%/artifacts/' || experiment_id || '/' || run_uuid || '/artifacts'""",
            f"{self._folder.uri}/",
        )
        old_roots = set()
        for experiment_id, run_id, old in strays:
            if (self._folder.root / experiment_id / run_id).is_dir():
                new = self._folder.uri_of(experiment_id, run_id)
                self._db.execute("UPDATE runs SET artifact_uri = ? WHERE run_uuid = ?", [new, run_id])
                old_roots.add(old.rsplit("/", 3)[0])
        moves = [(old, self._folder.uri) for old in old_roots]
        self._db.executemany(
            """UPDATE experiments SET artifact_location = ?2 || '/' || experiment_id
            WHERE artifact_location = ?1 || '/' || experiment_id""",
            moves,
        )
        for table, column in _MODEL_URIS:
            self._db.executemany(
                f"""UPDATE {table} SET {column} = ?2 || substr({column}, length(?1) + 1)
                WHERE instr({column}, ?1 || '/') = 1""",
                moves,
            )

    def _read(self, sql: str, *arguments: Any) -> list[Any]:
        with explained(self.file, "read"):
            return self._db.execute(sql, arguments).fetchall()

    def _has_run(self, run_id: str) -> bool:
        return bool(self._read("SELECT 1 FROM runs WHERE run_uuid = ?", run_id))

    def _runs(self, condition: str, *arguments: Any) -> list[StoredRun]:
        rows = self._read(f"{_OURS} AND {condition}", *arguments)
        metrics: dict[str, dict[str, float]] = {row[0]: {} for row in rows}
        latest = f"SELECT run_uuid, key, value FROM latest_metrics WHERE run_uuid {AMONG}"
        for run_id, key, value in self._read(latest, json.dumps(list(metrics))):
            metrics[run_id][key] = value
        return [
            StoredRun(id, str(experiment), started, json.loads(params), json.loads(tags), metrics[id], uri, bool(gone))
            for id, experiment, started, uri, gone, params, tags in rows
        ]
