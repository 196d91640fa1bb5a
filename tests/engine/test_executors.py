"""Dask and Hydra's launchers give the records that one machine does."""

import os
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import numpy as np
import pytest

import pipeline
from tests.helpers import GDSWEEP, ROOT, fingerprint, free_port, shell, sql, wait_until, write_table
from tests.servers import dask_cluster, family, is_alive, kill

MIXED = (
    "model=huber,poisson",
    "optimizer=gd,averaged",
    "optimizer.lr=0.05,5",
    "stop.max_iter=60",
    "--config-dir",
    "mine",
)


@pytest.fixture
def sweep(store, cli):
    """On a user's table and plug-ins, which the workers cannot see."""
    shutil.copytree(ROOT / "docs" / "plugins", "mine")
    rng = np.random.default_rng(0)
    arguments = "run", *write_table("t.csv", rng.normal(size=(3000, 3)), rng.poisson(2, 3000)), *MIXED
    cli(*arguments, "tracking.experiment=here")
    return arguments


@pytest.mark.parametrize(
    "place", ["cluster.address=local", "hydra/launcher=joblib hydra.launcher.n_jobs=2", "hydra/launcher=submitit_local"]
)
def test_the_same_records_anywhere(sweep, place):
    Path("pipeline.py").write_text("raise SystemExit('the wrong pipeline')")
    done = shell(*sweep, *place.split(), "tracking.uri=sqlite:///runs/mlflow.db?password=hunter22")
    assert (done.returncode, done.stderr) == (0, "")
    assert fingerprint(pipeline.load("t")) == fingerprint(pipeline.load("here"))
    assert not any(b"hunter22" in file.read_bytes() for file in Path().rglob("*") if file.is_file())


def test_a_dask_cluster_gives_the_same_records_and_outlives_a_worker(sweep, cli):
    long = "init=normal", "init.seed=range(8)", "data.n_samples=4000", "optimizer.batch_size=1", "stop=iterations"
    long += ("stop.max_iter=1,2500", "tracking.series=[]")
    finished = "SELECT count(*) FROM runs WHERE status = 'FINISHED'"
    with dask_cluster() as (address, workers):
        cli(*sweep, f"cluster.address={address}")
        assert fingerprint(pipeline.load("t")) == fingerprint(pipeline.load("here"))
        before = sql(finished)[0][0]
        with subprocess.Popen(
            [*GDSWEEP, "run", *long, f"cluster.address={address}"], stdout=subprocess.DEVNULL
        ) as process:
            wait_until(lambda: sql(finished)[0][0] > before)
            kill(workers[0])
            assert sql(finished)[0][0] < before + 16
        assert process.returncode == 0
    assert fingerprint(pipeline.load("regression")) == fingerprint(pipeline.run(*long, "tracking.experiment=local"))


def test_a_missing_scheduler_is_reported_before_anything_is_stored(cli):
    assert "no Dask scheduler answers" in cli("run", f"cluster.address=tcp://127.0.0.1:{free_port()}", code=2).text
    assert not list(Path().iterdir())


def test_a_port_that_is_no_schedulers(cli):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        assert "no Dask scheduler" in cli("run", f"cluster.address=127.0.0.1:{silent.getsockname()[1]}", code=2).text


@pytest.mark.parametrize("place", ["hydra/launcher=joblib", "hydra/launcher=submitit_local", "cluster.address=local"])
def test_ctrl_c_keeps_finished_jobs_and_ends_the_workers(store, place):
    command = [*GDSWEEP, "run", "model=mlp", "stop=iterations", "stop.max_iter=10,20,30,3000000", place]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, process_group=0) as process:
        wait_until(lambda: sql("SELECT count(*) FROM runs")[0][0] >= 2)
        members = family(process)
        os.killpg(process.pid, signal.SIGINT)
        message = process.communicate(timeout=60)[1]
    assert process.returncode == 130 and message.count("\n") == 1, message
    wait_until(lambda: not any(map(is_alive, members)), 30)
