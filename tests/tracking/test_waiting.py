"""While another program holds the database."""

import signal
import sqlite3
import subprocess
import threading
from contextlib import closing

import psutil
import psycopg2
import pytest

import pipeline
from pipeline.tracking import sqlite
from tests.helpers import GDSWEEP, sql, wait_until

SECONDS_TO_STOP = 30  # half of what a command waits for a SQLite file


def stops_on_ctrl_c(arguments, is_waiting):
    with subprocess.Popen([*GDSWEEP, *arguments], stderr=subprocess.PIPE, text=True) as process:
        try:
            wait_until(lambda: is_waiting(process))
            process.send_signal(signal.SIGINT)
            message = process.communicate(timeout=SECONDS_TO_STOP)[1]
        finally:
            process.kill()
    return process.returncode == 130 and "Stopped" in message and "Traceback" not in message


def has_open(suffix):
    return lambda process: any(file.path.endswith(suffix) for file in psutil.Process(process.pid).open_files())


@pytest.mark.parametrize(
    ("hold", "command", "file"),
    [
        ("BEGIN EXCLUSIVE", "compare", ".db"),
        ("BEGIN IMMEDIATE", "run", ".db.lock"),
        ("BEGIN; SELECT * FROM experiments", "run", ".db-journal"),
    ],
    ids=["a reader waits", "a writer waits to begin", "a writer waits to commit"],
)
def test_ctrl_c_on_a_file(store, hold, command, file):
    with closing(sqlite3.connect(store, isolation_level=None)) as holder:
        holder.executescript(hold)
        assert stops_on_ctrl_c([command], has_open(file))
    assert sql("PRAGMA integrity_check") == [("ok",)] and len(pipeline.run().stored) == 1


def test_ctrl_c_with_finished_runs_in_hand(store):
    sweep = "run", "init=normal", "init.seed=range(3000)", "stop=iterations", "stop.max_iter=500"
    with closing(sqlite3.connect(store, isolation_level=None, timeout=60)) as holder:

        def is_waiting(process):
            if not holder.in_transaction and sql("SELECT count(*) FROM experiment_tags") != [(0,)]:
                holder.execute("BEGIN IMMEDIATE")
            return holder.in_transaction and has_open(".db.lock")(process)

        assert stops_on_ctrl_c(sweep, is_waiting)


def test_ctrl_c_on_postgresql(database):
    pipeline.run("stop.max_iter=5", "optimizer.lr=0.1,0.2", uri=database)
    for hold in ("SELECT pg_advisory_lock(hashtext('gdsweep'))", "LOCK runs"):  # met on opening, and on reading
        with closing(psycopg2.connect(database)) as holder, holder.cursor() as cursor:

            def is_waiting(process):
                cursor.execute("SELECT count(*) FROM pg_locks WHERE NOT granted")
                return cursor.fetchone() != (0,)

            cursor.execute(hold)
            assert stops_on_ctrl_c(["compare", "--uri", database], is_waiting)


def test_a_short_hold_is_waited_for_and_a_long_one_is_named(cli, store, monkeypatch):
    with closing(sqlite3.connect(store, isolation_level=None, check_same_thread=False)) as holder:
        holder.execute("BEGIN EXCLUSIVE")
        threading.Timer(2, holder.rollback).start()
        cli("run", "optimizer.lr=0.1,0.2")
        holder.execute("BEGIN IMMEDIATE")
        monkeypatch.setattr(sqlite, "SECONDS_TO_WAIT", 0.2)
        assert "another program has held it for 0.2 seconds" in cli("run", code=2).text
