"""The checkpoints of one store's unfinished jobs, in a local SQLite file, where a save is whole or not at all."""

import hashlib
import json
import sqlite3
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from pipeline.support.disk import locked
from pipeline.support.errors import GdsweepError
from pipeline.tracking.address import DEFAULT, Address
from pipeline.tracking.sqlite_file import explained

SECONDS_TO_WAIT = 10  # for another launch, which may have been suspended while it saved
_SETUP = """PRAGMA auto_vacuum = FULL; PRAGMA trusted_schema = OFF; PRAGMA secure_delete = OFF;
    CREATE TABLE IF NOT EXISTS parts (experiment, job, name, content, PRIMARY KEY (experiment, job, name))"""
_OF_JOBS = "FROM parts WHERE experiment = ? AND job IN (SELECT value FROM json_each(?))"
_DAMAGE = ("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR")


def store_key(address: Address) -> str:
    """What the files that are kept for a store are named."""
    return address.file.name if address.file else hashlib.sha256(address.public.encode()).hexdigest()[:12]


def checkpoint_folder(address: Address) -> Path:
    return (address.file or DEFAULT.absolute()).parent / "checkpoints"


class CheckpointFile:
    """It is there only while it holds some."""

    def __init__(self, address: Address, experiment_id: str) -> None:
        self.file = checkpoint_folder(address) / f"{store_key(address)}.checkpoints"
        self._experiment = experiment_id

    def save(self, checkpoints: Mapping[str, Mapping[str, bytes]]) -> None:
        """Parts by job id. Each replaces the job's part of that name."""
        rows = [(self._experiment, job, *part) for job, parts in checkpoints.items() for part in parts.items()]
        if rows:
            with self._opened() as database:
                database.executemany("REPLACE INTO parts VALUES (?, ?, ?, ?)", rows)

    def read(self, job_ids: Collection[str]) -> dict[str, dict[str, bytes]]:
        found: dict[str, dict[str, bytes]] = {}
        if self.file.exists():
            with self._opened() as database:
                for job, name, content in database.execute(f"SELECT job, name, content {_OF_JOBS}", self._of(job_ids)):
                    found.setdefault(job, {})[name] = content
        return found

    def size(self, job_ids: Collection[str]) -> int:
        """The room that theirs take; none where the file cannot be used."""
        if job_ids and self.file.exists():
            with suppress(GdsweepError), self._opened() as database:
                (size,) = database.execute(f"SELECT total(length(content)) {_OF_JOBS}", self._of(job_ids)).fetchone()
                return int(size)
        return 0

    def drop(self, job_ids: Collection[str] | None = None) -> None:
        """Removes these jobs' checkpoints, or by default all of its experiment's."""
        if self.file.exists():
            with self._opened() as database:
                if job_ids is None:
                    database.execute("DELETE FROM parts WHERE experiment = ?", [self._experiment])
                else:
                    database.execute(f"DELETE {_OF_JOBS}", self._of(job_ids))

    def _of(self, job_ids: Collection[str]) -> tuple[str, str]:
        return self._experiment, json.dumps(list(job_ids))

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        """One transaction. A file that it leaves empty, or finds damaged, is removed."""
        with explained(self.file, "use", "the checkpoints in"):
            self.file.parent.mkdir(parents=True, exist_ok=True)
            with locked(self.file, SECONDS_TO_WAIT):
                is_useless = False
                try:
                    with closing(sqlite3.connect(self.file)) as database, database:
                        database.executescript(_SETUP)
                        yield database
                        is_useless = not database.execute("SELECT 1 FROM parts").fetchone()
                except sqlite3.DatabaseError as error:
                    is_useless = getattr(error, "sqlite_errorname", "").startswith(_DAMAGE)
                    raise
                finally:
                    if is_useless:
                        with suppress(OSError):
                            self.file.unlink()
