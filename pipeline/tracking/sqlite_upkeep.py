"""Upkeep of a SQLite store. Files are removed by their place beside the database, never by a URI that it holds."""

import json
import os
import shutil
import sqlite3
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, suppress
from pathlib import Path
from typing import Any

from pipeline.support.disk import locked
from pipeline.tracking.sqlite_file import SECONDS_TO_WAIT, Database, explained
from pipeline.tracking.sqlite_folder import ArtifactFolder
from pipeline.tracking.sqlite_rows import AMONG, TAGS, mark_deleted
from pipeline.tracking.store import MODEL_TYPE, Experiment, StoredRun, Swept, now
from pipeline.tracking.upkeep import ERASE_DATASETS, ERASE_RUN, MODEL_ID, NAMING_FILE, unneeded

WORTH_COMPACTING = 0.05  # the share of the file that is free. Less is left for later runs to fill.
_SQLITE_HEADER = b"SQLite format 3\0"


class SqliteUpkeep:
    erases = True

    def __init__(
        self,
        file: Path,
        read: Callable[..., list[Any]],
        writing: Callable[[], AbstractContextManager[Database]],
        runs_where: Callable[..., list[StoredRun]],
        names_elsewhere: Callable[[str], list[str]],
        closers: ExitStack,
    ) -> None:
        self._file, self._read, self._writing, self._runs_where = file, read, writing, runs_where
        self._folder, self._names_elsewhere, self._closers = ArtifactFolder(file), names_elsewhere, closers
        self._tables, self._claims = self._folder.kept(""), self._folder.root / ".claims"

    def runs(self, experiment: Experiment) -> list[StoredRun]:
        return self._runs_where("experiment_id = ? ORDER BY start_time", experiment.id)

    def unfinished(self, experiment: Experiment) -> list[tuple[StoredRun, str]]:
        rows = self._read(
            f"""SELECT run_uuid, start_time, artifact_uri, lifecycle_stage = 'deleted', status,
            {TAGS}
            FROM runs WHERE experiment_id = ? AND status NOT IN ('FINISHED', 'FAILED')""",
            experiment.id,
        )
        return [
            (StoredRun(id, experiment.id, started, {}, json.loads(tags), {}, uri, bool(gone)), state)
            for id, started, uri, gone, state, tags in rows
        ]

    def ended(self, run: StoredRun) -> int | None:
        return next((time for (time,) in self._read("SELECT end_time FROM runs WHERE run_uuid = ?", run.id)), None)

    def points(self, run: StoredRun, key: str) -> dict[int, float]:
        query = "SELECT step, value FROM metrics WHERE run_uuid = ? AND key = ? AND NOT is_nan ORDER BY step, timestamp"
        return dict(self._read(query, run.id, key))

    def files(self, run: StoredRun) -> list[str]:
        if not (folder := self._folder.of(run)).is_dir():
            return self._names_elsewhere(self._folder.elsewhere(run))
        with explained(self._file, "read the files of"), os.scandir(folder) as entries:
            return [entry.name if entry.is_file(follow_symlinks=False) else f"{entry.name}/" for entry in entries]

    def file_bytes(self, runs: Sequence[StoredRun]) -> int:
        return sum(size for run in runs for size in _sizes(self._folder.of(run)).values())

    def kept_bytes(self, experiment: Experiment) -> dict[str, int]:
        return _sizes(self._tables)

    def models(self, experiment: Experiment) -> dict[str, str]:
        query = """SELECT model_id, source_run_id FROM logged_models
            WHERE experiment_id = ? AND model_type = ? AND lifecycle_stage = 'active'"""
        return dict(self._read(query, experiment.id, MODEL_TYPE))

    def registered(self) -> dict[str, str]:
        query = "SELECT run_id, name || '/' || version FROM model_versions WHERE current_stage != 'Deleted_Internal'"
        return dict(self._read(query))

    def claim(self, experiment: Experiment, name: str) -> None:
        """Claims it by a lock, which the system frees however the process ends."""
        claim = self._claims / f"{name}.{uuid.uuid4().hex}"
        with explained(self._file, "write the files of"):
            self._claims.mkdir(parents=True, exist_ok=True)
            with locked(self._claims):
                self._closers.callback(_unlink_if_possible, Path(f"{claim}.lock"))
                self._closers.enter_context(locked(claim, 0))

    def owned(self, experiment: Experiment, runs: Sequence[StoredRun]) -> list[StoredRun]:
        with explained(self._file, "read the databases beside"):
            shared = {id for neighbour in self._neighbours() for id in _run_ids(neighbour)}
        return [run for run in runs if run.id not in shared and self._has_files_here(run)]

    def hide(self, runs: Sequence[StoredRun]) -> None:
        with self._writing() as db:
            mark_deleted(db, [run.id for run in runs], now())

    def sweep_kept(self, experiment: Experiment, going: Sequence[StoredRun]) -> Swept:
        """Every run's folder counts, since databases in one folder share their kept files."""
        if not (self._tables.is_dir() and self._is_inside(self._tables) and self._is_inside(self._claims)):
            return Swept()
        with explained(self._file, "remove the files of"), locked(self._claims):
            claimed = self._claimed()  # first, so that the runs of a launch that ends meanwhile are seen
            names = unneeded(_sizes(self._tables), self._naming_files({run.id for run in going}))
            removed = [name for name in names if name not in claimed]
            for name in removed:
                (self._tables / name).unlink()
        return Swept(removed, [name for name in names if name in claimed])

    def remove_files(self, experiment: Experiment, runs: Sequence[StoredRun]) -> None:
        with explained(self._file, "remove the files of"):
            for folder in [*self._model_folders(experiment, runs), *map(self._folder.of, runs)]:
                if self._is_inside(folder):
                    with suppress(FileNotFoundError):
                        shutil.rmtree(folder.parent)  # it removes links, and follows none

    def erase(self, experiment: Experiment, runs: Sequence[StoredRun]) -> None:
        self._read("PRAGMA foreign_keys = ON")  # for what else MLflow has tied to a run
        with self._writing() as db:
            for statement in ERASE_RUN:
                db.executemany(statement, [{"id": run.id} for run in runs])
            db.execute(ERASE_DATASETS, {"id": experiment.id})

    def compact(self) -> None:
        ((free, pages),) = self._read("SELECT * FROM pragma_freelist_count, pragma_page_count")
        if free > WORTH_COMPACTING * pages:
            with explained(self._file, "compact"), locked(self._file):
                self._read("PRAGMA temp_store = FILE")  # it makes a copy of all that stays
                self._read("VACUUM")

    def _model_folders(self, experiment: Experiment, runs: Sequence[StoredRun]) -> list[Path]:
        """Of those that were deleted in MLflow too."""
        query = f"SELECT model_id FROM logged_models WHERE model_type = ? AND source_run_id {AMONG}"
        ids = [id for (id,) in self._read(query, MODEL_TYPE, json.dumps([run.id for run in runs]))]
        return [self._folder.root / experiment.id / "models" / id / "artifacts" for id in ids if MODEL_ID.fullmatch(id)]

    def _has_files_here(self, run: StoredRun) -> bool:
        folder = self._folder.of(run)
        has_no_others = folder.parent.is_dir() or run.artifact_uri == self._folder.uri_of(run.experiment_id, run.id)
        return has_no_others and self._is_inside(folder)

    def _is_inside(self, path: Path) -> bool:
        """With no link on the way from the database's folder. In a copy of a store, one would lead to the original."""
        home = self._file.parent
        return Path(os.path.realpath(path)) == home.resolve() / path.relative_to(home)

    def _neighbours(self) -> Iterator[Path]:
        """The other SQLite files of its folder, such as a backup."""
        for file in self._file.parent.iterdir():
            if file.is_file() and not file.samefile(self._file) and os.access(file, os.R_OK):
                with file.open("rb") as content:
                    is_sqlite = content.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER
                if is_sqlite:
                    yield file

    def _claimed(self) -> set[str]:
        names = set()
        for lock in self._claims.glob("*.lock"):
            try:
                with locked(lock.with_suffix(""), 0):
                    _unlink_if_possible(lock)  # its launch was killed
            except OSError:  # it is held, or another user's
                names.add(lock.stem.rpartition(".")[0])
        return names

    def _naming_files(self, passed_over: set[str]) -> Iterator[bytes]:
        """A folder or file that may not be read is an error, since its run may need anything."""
        for experiment in self._folder.root.iterdir():
            for run in experiment.iterdir() if experiment.is_dir() else ():
                if run.name not in passed_over:
                    with suppress(FileNotFoundError, NotADirectoryError):
                        yield (run / "artifacts" / NAMING_FILE).read_bytes()


def _run_ids(file: Path) -> list[str]:
    with closing(sqlite3.connect(f"{file.as_uri()}?mode=ro", SECONDS_TO_WAIT, uri=True)) as database:
        is_a_store = database.execute("SELECT 1 FROM pragma_table_info('runs') WHERE name = 'run_uuid'").fetchall()
        return [id for (id,) in database.execute("SELECT run_uuid FROM runs")] if is_a_store else []


def _sizes(folder: Path) -> dict[str, int]:
    """The sizes of its files, by name."""
    with suppress(OSError), os.scandir(folder) as entries:
        return {entry.name: entry.stat().st_size for entry in entries if entry.is_file(follow_symlinks=False)}
    return {}


def _unlink_if_possible(file: Path) -> None:
    with suppress(OSError):
        file.unlink()
