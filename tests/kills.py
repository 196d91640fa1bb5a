"""kill -9 at random moments, each followed by the same command: python -m tests.kills [COUNT]"""

import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from tests.helpers import GDSWEEP, shell, sql, wait_until

SWEEP = (
    "optimizer.lr=0.01,0.02,0.05,0.1",
    "init=uniform",
    "init.seed=range(50)",
    "stop=iterations",
    "stop.max_iter=1000",
)
JOBS = 200


def assert_exactly(folder):
    def ask(query):
        return sql(query, file=folder / "runs" / "mlflow.db")

    assert ask("PRAGMA integrity_check") == [("ok",)]
    assert ask("SELECT status, lifecycle_stage, count(*) FROM runs GROUP BY 1, 2") == [("FINISHED", "active", JOBS)]
    assert ask("SELECT count(DISTINCT value) FROM tags WHERE key = 'job_id'") == [(JOBS,)]
    assert ask("SELECT DISTINCT count(*) FROM metrics WHERE key = 'loss' GROUP BY run_uuid") == [(1001,)]
    assert {run.name for run in folder.glob("runs/artifacts/*/*")} == {
        run for (run,) in ask("SELECT run_uuid FROM runs")
    }
    assert f"{JOBS} identical" in shell("rerun", "--experiment", "regression", cwd=folder).stdout


def kill_and_resume(folder, delay, once_exists=None):
    """Gives whether the kill came before the sweep's end."""
    with subprocess.Popen([*GDSWEEP, "run", *SWEEP], cwd=folder, stdout=subprocess.DEVNULL, process_group=0) as process:
        wait_until(lambda: not once_exists or any(folder.glob(once_exists)))
        time.sleep(delay)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    assert shell("run", *SWEEP, cwd=folder).returncode == 0
    assert_exactly(folder)
    return process.returncode != 0


if __name__ == "__main__":
    wanted, killed, rng = int(sys.argv[1]) if sys.argv[1:] else 50, 0, random.Random(0)
    with tempfile.TemporaryDirectory() as scratch:
        start = time.monotonic()
        shell("run", *SWEEP, cwd=scratch)
        whole = time.monotonic() - start
    while killed < wanted:
        with tempfile.TemporaryDirectory() as scratch:
            delay = rng.uniform(0, whole)
            killed += kill_and_resume(Path(scratch), delay)
            print(f"{killed}: killed after {delay:.2f} s of {whole:.2f}, and the store came out right", flush=True)
