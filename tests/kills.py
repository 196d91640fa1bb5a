"""kill -9 at random moments, each followed by the same command: python -m tests.kills {short,long} [--count N]"""

import argparse
import multiprocessing
import os
import random
import re
import signal
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import chdir, suppress
from pathlib import Path

from tests.helpers import GDSWEEP, results, shell, sql, wait_until
from tests.long_runs import stored_bits

SWEEP = (
    "optimizer.lr=0.01,0.02,0.05,0.1",
    "init=uniform",
    "init.seed=range(50)",
    "stop=iterations",
    "stop.max_iter=1000",
)
JOBS = 200
LONG_SWEEP = (
    *("data=classification", "data.n_samples=500", "data.n_features=10", "model=logistic", "optimizer=adam"),
    *("optimizer.lr=0.001,0.003", "optimizer.batch_size=null,4", "stop=iterations"),
)
LONG_JOBS, KILLS_IN_A_ROW = 4, 5
# So that short runs are long ones, and many kills fall into a save.
SECONDS_BETWEEN_UPDATES, SECONDS_A_WINDOW, WINDOW = 0.03, 0.01, 10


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


def kill_short_runs(count, rng):
    killed = 0
    with tempfile.TemporaryDirectory() as scratch:
        start = time.monotonic()
        shell("run", *SWEEP, cwd=scratch)
        whole = time.monotonic() - start
    while killed < count:
        with tempfile.TemporaryDirectory() as scratch:
            delay = rng.uniform(0, whole)
            killed += kill_and_resume(Path(scratch), delay)
            print(f"{killed}: killed after {delay:.2f} s of {whole:.2f}, and the store came out right", flush=True)


def hurried_launch(overrides, output, is_live):
    from pipeline.cli import main
    from pipeline.descent.loop import Descent
    from pipeline.engine import following, live

    def window_length(descent, usual=Descent._window_length):
        time.sleep(SECONDS_A_WINDOW)
        return min(usual(descent), WINDOW)

    def show(*arguments, usual=live.Live.show):
        usual(*arguments)
        if arguments[0].runs:
            is_live.touch()

    following.SECONDS_BETWEEN_UPDATES = following.MOST_SECONDS_BETWEEN_UPDATES = SECONDS_BETWEEN_UPDATES
    Descent._window_length = window_length
    live.Live.show, sys.stdout = show, output.open("w", buffering=1)
    sys.exit(main(["run", *overrides]))


class LongSweep:
    """In a new experiment."""

    def __init__(self, client, steps):
        self.client, self.steps, self.name = client, steps, uuid.uuid4().hex
        self.resumed = []  # the steps from which its launches went on
        self.id = client.create_experiment(self.name, Path("files", self.name).absolute().as_uri())

    def runs(self):
        return self.client.search_runs([self.id])

    def launch(self, kill_after=None):
        """Counts from its first live run. Gives the seconds from then, and whether it was killed."""
        before = self.runs()
        live = [run.info.run_id for run in before if run.info.status != "FINISHED"]
        shown = [point.step for run_id in live for point in self.client.get_metric_history(run_id, "loss")]
        shown = [] if self.steps in shown else shown  # else its record was being written
        keys = f"tracking.uri={self.client.tracking_uri}", f"tracking.experiment={self.name}"
        overrides, output, is_live = [*LONG_SWEEP, f"stop.max_iter={self.steps}", *keys], Path("output"), Path("live")
        is_live.unlink(missing_ok=True)
        process = multiprocessing.get_context("fork").Process(target=hurried_launch, args=[overrides, output, is_live])
        process.start()
        wait_until(lambda: is_live.exists() or not process.is_alive())
        start = time.monotonic()
        process.join(kill_after)
        process.kill()
        process.join()
        printed = output.read_text()
        assert process.exitcode in (0, -signal.SIGKILL) and "passed over" not in printed, printed
        resumed = [int(step.replace(",", "")) for step in re.findall(r"Going on from step ([\d,]+)", printed)]
        self.resumed += resumed
        if shown and not process.exitcode:  # no step that MLflow showed is lost
            assert max(resumed) >= max(shown), printed
        return time.monotonic() - start, process.exitcode != 0

    def checked_bits(self):
        runs = self.runs()
        assert [run.info.status for run in runs] == ["FINISHED"] * LONG_JOBS
        for run in runs:
            steps = sorted(point.step for point in self.client.get_metric_history(run.info.run_id, "loss"))
            assert steps == list(range(self.steps + 1))
        return stored_bits(self.name, self.client.tracking_uri)


def kill_long_runs(count, rng, uri, steps):
    from mlflow import MlflowClient

    import pipeline.cli.outcome  # noqa: F401

    results(*LONG_SWEEP, f"stop.max_iter={steps}")  # launches are forked from here, with all imported and compiled
    killed = 0
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        client = MlflowClient(uri.replace("postgresql:", "postgresql+psycopg2:") or f"sqlite:///{scratch}/mlflow.db")
        whole, _ = (unbroken := LongSweep(client, steps)).launch()
        assert list(Path().rglob("state.bin")) or uri, "the runs are too short: give more --steps"
        expected = unbroken.checked_bits()
        while killed < count:
            sweep, left, delays = LongSweep(client, steps), whole, []
            while len(delays) < min(KILLS_IN_A_ROW, count - killed):
                seconds, was_killed = sweep.launch(rng.uniform(0, left) * rng.choice([0.2, 0.2, 0.8]))
                if not was_killed:
                    break
                delays.append(round(seconds, 2))
                left = max(left - seconds, whole / 10)
            else:
                sweep.launch()
            assert sweep.checked_bits() == expected
            killed += len(delays)
            print(
                f"{killed}: killed after {delays} s of {whole:.2f}, went on from {sweep.resumed}; same bits", flush=True
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", choices=["short", "long"])
    parser.add_argument("--count", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--uri", default="", help="for long runs: a server or PostgreSQL database that can be spoilt")
    parser.add_argument("--steps", type=int, default=400, help="of each long run")
    options = parser.parse_args()
    if options.runs == "short":
        kill_short_runs(options.count, random.Random(options.seed))
    else:
        kill_long_runs(options.count, random.Random(options.seed), options.uri, options.steps)
