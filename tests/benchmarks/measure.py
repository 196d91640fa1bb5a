"""Timing whole processes, and reading back what they stored."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tests.helpers import GDSWEEP, sql

SCRIPT = [sys.executable, str(Path(__file__).with_name("plain_script.py"))]
TWO_WORKERS = ["-m", "hydra/launcher=joblib", "hydra.launcher.n_jobs=2"]
FIXED = ["init=uniform", "stop=iterations"]
LOSS_ONLY = "tracking.series=[loss]"
_SCRATCH = tempfile.TemporaryDirectory(prefix="gdsweep-benchmark-")


class Cost(NamedTuple):
    seconds: float
    megabytes: float  # the peak of the largest process
    output: str = ""

    def __str__(self):
        return f"{self.seconds:.2f} s, {self.megabytes:.0f} MB"


def timed(*command, code=0):
    # Through a small go-between, since a child's peak memory starts from its parent's.
    meter = (
        "import os, subprocess, sys, time; start = time.perf_counter(); child = subprocess.Popen(sys.argv[1:]); "
        "_, status, usage = os.wait4(child.pid, 0); "
        "print('\\n', time.perf_counter() - start, usage.ru_maxrss, os.waitstatus_to_exitcode(status))"
    )
    environment = {**os.environ, "MLFLOW_DISABLE_TELEMETRY": "true"}
    done = subprocess.run([sys.executable, "-c", meter, *command], capture_output=True, text=True, env=environment)
    output, _, last = done.stdout.rstrip().rpartition("\n")
    seconds, peak, exit_code = map(float, last.split())
    assert exit_code == code, done.stderr[-2000:]
    return Cost(seconds, peak / (1e6 if sys.platform == "darwin" else 1e3), output)


def ours(*arguments, code=0):
    return timed(*GDSWEEP, *arguments, code=code)


def median(measure, times=3):
    return sorted(measure() for _ in range(times))[times // 2]


def stopwatch(work):
    start = time.perf_counter()
    value = work()
    return time.perf_counter() - start, value


@contextmanager
def fresh_stores():
    """A working directory in which both sides' stores exist, with no runs."""
    before = Path.cwd()
    with tempfile.TemporaryDirectory(dir=_SCRATCH.name) as folder:
        shutil.copytree(_empty_stores(), folder, dirs_exist_ok=True)
        os.chdir(folder)
        try:
            yield
        finally:
            os.chdir(before)


@cache
def _empty_stores():
    from pipeline.tracking.sqlite_file import create_database

    folder = Path(_SCRATCH.name, "empty")
    create_database(folder / "runs" / "mlflow.db")
    make = "from mlflow import MlflowClient; MlflowClient('sqlite:///baseline.db').search_experiments()"
    environment = {**os.environ, "MLFLOW_DISABLE_TELEMETRY": "true"}
    subprocess.run([sys.executable, "-c", make], cwd=folder, env=environment, check=True, capture_output=True)
    return folder


def curves(file, experiments="%"):
    """Each stored loss curve, by its run's rate and seeds."""
    runs = sql(
        """SELECT run_uuid, (SELECT group_concat(value + 0.0) FROM (SELECT value FROM params
        WHERE run_uuid = runs.run_uuid AND key IN ('optimizer.lr', 'init.seed', 'data.seed') ORDER BY key)) FROM runs
        JOIN experiments USING (experiment_id) WHERE experiments.name LIKE ?""",
        experiments,
        file=file,
    )
    query = "SELECT value FROM metrics WHERE run_uuid = ? AND key = 'loss' ORDER BY step"
    return {key: np.ravel(sql(query, run, file=file)) for run, key in runs}


def assert_same_answers(mine, theirs):
    """The script stores the loss before each update, and gdsweep the one after the last too."""
    assert mine.keys() == theirs.keys() and mine
    for key, curve in theirs.items():
        assert len(mine[key]) == len(curve) + 1
        np.testing.assert_allclose(mine[key][:-1], curve, rtol=1e-9, atol=1e-20 * curve[0])  # an exact fit is rounding


def report(work, mine, theirs, ratio, target=""):
    print(f"| {work} | {mine} | {theirs} | {ratio} | {target} |", flush=True)
