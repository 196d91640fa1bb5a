"""The SQLite file itself: making it, connecting to it, and saying what went wrong with it."""

import shutil
import sqlite3
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from pipeline.support.disk import locked
from pipeline.support.errors import GdsweepError
from pipeline.tracking.empty_database import make_empty_database

# Without them, SQLite finds one run's curve for MLflow by scanning every run's.
_PLANNER_HINTS = """ANALYZE sqlite_master; INSERT INTO sqlite_stat1 VALUES
    ('metrics', 'sqlite_autoindex_metrics_1', '1000000 500000 1000 1 1 1 1'),
    ('metrics', 'index_metrics_run_uuid_key_step', '1000000 2000 100 1'),
    ('metrics', 'index_metrics_run_uuid', '1000000 2000')"""
SECONDS_TO_WAIT = 60  # for another program that holds the database
SECONDS_BETWEEN_LOOKS = 0.1


class Database(sqlite3.Connection):
    """Waits for other programs in Python, where Ctrl-C can reach it, and not in SQLite's busy handler."""

    patience: float = SECONDS_TO_WAIT

    def execute(self, sql: str, parameters: Any = (), /) -> sqlite3.Cursor:
        deadline = time.monotonic() + self.patience
        while True:
            try:
                return super().execute(sql, parameters)
            except sqlite3.OperationalError as error:
                if not error.sqlite_errorname.startswith("SQLITE_BUSY"):
                    raise
                if time.monotonic() > deadline:
                    raise TimeoutError(f"another program has held it for {self.patience:g} seconds") from None


def connect(file: Path) -> Database:
    """Never creates the file. Readers open it for writing too, to roll back what a killed writer left."""
    uri = f"{file.as_uri()}?mode=rw"
    return sqlite3.connect(uri, SECONDS_BETWEEN_LOOKS, isolation_level=None, factory=Database, uri=True)


@contextmanager
def explained(file: Path, action: str, what: str = "the store") -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        cause = getattr(error, "strerror", None) or error
        raise GdsweepError(f"Cannot {action} {what} {file}: {cause}.") from None


def create_database(file: Path) -> None:
    """Makes it under another name and a lock, since a half-made store never opens again."""
    with explained(file, "create"):
        file.parent.mkdir(parents=True, exist_ok=True)
        with locked(file):
            if file.exists() and file.stat().st_size and not file.is_dir():
                return
            prefix = f".{file.name}.new-"
            for stale in [entry for entry in file.parent.iterdir() if entry.name.startswith(prefix)]:
                shutil.rmtree(stale, ignore_errors=True)
            with tempfile.TemporaryDirectory(prefix=prefix, dir=file.parent) as folder:
                _make(Path(folder), file.parent / "artifacts").replace(file)


def _make(folder: Path, artifacts: Path) -> Path:
    make_empty_database(new := folder / "new.db")
    with closing(connect(new)) as database:
        database.execute(
            "UPDATE experiments SET artifact_location = :uri, creation_time = :now, last_update_time = :now",
            {"uri": (artifacts / "0").as_uri(), "now": time.time_ns() // 10**6},
        )
        database.executescript(_PLANNER_HINTS)
        database.executescript("PRAGMA page_size = 16384; VACUUM")  # metrics go in a fifth faster
    return new
