"""Resuming, and losing nothing."""

import os
import random
import resource
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from platformdirs import user_cache_path

import pipeline
from pipeline.api.launching import launch_sweep
from pipeline.support.errors import Interrupted
from pipeline.support.observer import Observer
from tests.helpers import GDSWEEP, shell, sql, wait_until, write_table
from tests.kills import SWEEP, assert_exactly, kill_and_resume

SLOW = "optimizer.lr=0.1,1e-9", "init=normal", "init.seed=range(3)", "stop.max_iter=5000000"


def active():
    return {run for (run,) in sql("SELECT run_uuid FROM runs WHERE lifecycle_stage = 'active'")}


def test_a_wider_sweep_computes_only_what_is_lacking(cli, store):
    cli("run", "optimizer.lr=0.1,0.2")
    first = active()
    assert "3 runs (2 already stored)" in cli("run", "optimizer.lr=0.3,0.2,0.1,0.1").text
    assert first < active() and len(active()) == 3
    assert list(pipeline.run("optimizer.lr=0.2,0.4,0.1").runs["optimizer.lr"]) == [0.2, 0.4, 0.1]


def test_deleted_runs_are_redone_and_force_replaces(cli, client):
    first, second = pipeline.run("optimizer.lr=0.1,0.2").runs["run_id"]
    client.delete_run(first)
    cli("run", "optimizer.lr=0.1,0.2")
    assert len(active()) == 2 and active() & {first, second} == {second}
    cli("run", "optimizer.lr=0.1,0.2", "force=true")
    assert len(active()) == 2 and client.get_run(second).info.lifecycle_stage == "deleted"


def test_a_table_counts_by_its_content(cli, store):
    x, y = np.arange(12.0)[:, None] / 3, np.arange(12.0) ** 2 / 7
    sweep = "optimizer.lr=0.1,0.2", "tracking.experiment=t"
    cli("run", *write_table("a.csv", x, y), *sweep)
    assert "2 already stored" in cli("run", *write_table("b.csv", x, y), *sweep).text
    assert "already" not in cli("run", *write_table("a.csv", x, y + 1), *sweep).text
    assert len(list(Path("runs/artifacts/tables").iterdir())) == 2
    assert "2 different problems" in cli("compare").text


@pytest.mark.parametrize("steps", [30, 5000], ids=["from the history", "recomputed"])
def test_a_missing_series_is_added(cli, client, steps):
    sweep = "optimizer.lr=1e-4,2e-4", "stop=iterations", f"stop.max_iter={steps}"
    cli("run", *sweep, "tracking.series=[loss]")
    before = active()
    for _ in range(2):
        cli("run", *sweep, "tracking.series=[gap,grad_norm,theta]")
    assert active() == before
    for key in ("loss", "gap", "grad_norm", "theta/x1"):
        assert sorted(point.step for point in client.get_metric_history(min(before), key)) == list(range(steps + 1))
    cli("rerun", *before)


def test_a_dry_run_writes_nothing(cli):
    sweep = "optimizer.lr=0.1,0.2", "stop=iterations", "stop.max_iter=999"
    assert "2 to run. About 4,000 metric points" in cli("run", *sweep, "dry_run=true").text
    assert not list(Path().iterdir())


def test_a_dry_run_knows_what_is_stored(cli, store):
    cli("run", "optimizer.lr=0.1,0.2")
    before = store.read_bytes()
    assert "stored lr=0.1 new lr=0.3" in cli("run", "optimizer.lr=0.1,0.3", "dry_run=true").text
    assert store.read_bytes() == before


def test_a_deleted_experiment_is_refused(cli, client):
    client.delete_experiment(client.create_experiment("regression"))
    assert "restore" in cli("run", code=2).text


def test_an_interrupted_search_counts_the_runs_of_all_its_rounds(store):
    class Impatient(Observer):
        def progress(self, ended, total, under_way=0, front=None):
            counts.append((ended, total))
            if ended == 11:
                raise KeyboardInterrupt

    search, counts = ["search=tpe", "search.trials=20", "optimizer.lr=interval(0.1,0.9)"], []
    with pytest.raises(Interrupted, match=r"\(11 or more of up to 20 new runs\)"):
        launch_sweep(search, Impatient())
    assert len(active()) == 11 and counts == sorted(counts) and {total for _, total in counts} == {20}
    assert len(launch_sweep(search, Observer()).computed) == 9


def test_tpe_finds_a_good_rate_and_resumes(store):
    search = "search=tpe", "optimizer.lr=tag(log,interval(1e-4,100))", "stop.max_iter=500", "stop.tol=9e-13"
    first = pipeline.run(*search, "search.trials=16").runs
    longer = pipeline.run(*search, "search.trials=40").runs
    assert list(longer["run_id"][: len(first)]) == list(first["run_id"]) and len(active()) == len(longer)
    assert longer.query("status == 'converged'")["iterations"].min() < 25
    assert (longer["status"][-16:] == "converged").mean() > (longer["status"][:8] == "converged").mean()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_keeps_the_finished_jobs(store, number):
    def finished():
        return set(sql("SELECT run_uuid FROM runs WHERE status = 'FINISHED'"))

    with subprocess.Popen([*GDSWEEP, "run", *SLOW], stderr=subprocess.PIPE, text=True) as process:
        wait_until(finished)  # committed while other jobs are still running
        kept = finished()
        process.send_signal(number)
        message = process.communicate(timeout=60)[1]
    assert process.returncode == 128 + number
    assert "the same command" in message and "Traceback" not in message
    assert kept <= finished() and len(finished()) < 6
    # The others are in the store only if the signal came late enough for them to be shown live.
    assert not sql("SELECT run_uuid FROM runs WHERE status NOT IN ('FINISHED', 'KILLED')")


@pytest.mark.parametrize("moment", ["creation", "files", "random"])
def test_kill_then_the_same_command(empty_store, moment, monkeypatch):
    if moment == "creation":  # by MLflow, as a copy from the cache is too quick to hit
        monkeypatch.setenv("NUMBA_CACHE_DIR", os.environ.get("NUMBA_CACHE_DIR") or str(user_cache_path()))
        monkeypatch.setenv("XDG_CACHE_HOME", str(Path("cache").absolute()))
    else:
        Path("runs").mkdir()
        shutil.copy(empty_store, "runs")
    marks = {"creation": "runs/.mlflow.db.new-*/new.db", "files": "runs/artifacts/*/*/artifacts"}
    kill_and_resume(Path(), random.Random(0).uniform(0.5, 1) * (moment == "random"), marks.get(moment))


def test_four_sweeps_at_once_on_a_new_store():
    rates = ["0.01,0.02", "0.02,0.05", "0.05,0.1", "0.1,0.01"]
    processes = [
        subprocess.Popen([*GDSWEEP, "run", *SWEEP[1:], f"optimizer.lr={some}"], stdout=subprocess.DEVNULL)
        for some in rates
    ]
    assert [process.wait(timeout=300) for process in processes] == [0] * 4
    assert sql("SELECT name FROM experiments ORDER BY name") == [("Default",), ("regression",)]
    assert_exactly(Path())


def test_a_full_disk_leaves_the_store_sound(cli, store):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size := store.stat().st_size + 10**6, size))

    done = shell("run", *SWEEP, preexec_fn=limit_file_size)
    assert done.returncode == 2 and "Cannot write to the store" in done.stderr and "Traceback" not in done.stderr
    cli("run", *SWEEP)
    assert_exactly(Path())


def test_a_read_only_store_can_be_read_but_not_written(cli, store):
    cli("run", "optimizer.lr=0.1,0.2")
    for path in [store.parent, *store.parent.rglob("*")]:
        path.chmod(0o555 if path.is_dir() else 0o444)
    # Root may write anywhere, until it gives up that right.
    prefix = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    if prefix and not shutil.which("setpriv"):
        pytest.skip("as root, this needs setpriv")

    def run(*arguments):
        return subprocess.run([*prefix, *GDSWEEP, *arguments], capture_output=True, text=True)

    refused = run("run", "optimizer.lr=0.3")
    assert refused.returncode == 2 and "Cannot write the files of the store" in refused.stderr
    assert run("compare").returncode == run("rerun", "--experiment", "regression").returncode == 0
