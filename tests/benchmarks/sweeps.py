"""Whole processes beside the plain script."""

import time
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from tests.benchmarks.measure import (
    FIXED,
    LOSS_ONLY,
    SCRIPT,
    TWO_WORKERS,
    assert_same_answers,
    curves,
    fresh_stores,
    median,
    ours,
    report,
    stopwatch,
    timed,
)
from tests.helpers import GDSWEEP, sql
from tests.servers import MlflowServer, postgres

RATES = "optimizer.lr=0.001,0.002,0.005,0.01,0.02,0.05,0.1,0.2,0.5,1.0"
THOUSAND = [RATES, "init.seed=range(100)", "stop.max_iter=1000"]
THIRTY_TWO = ["optimizer.lr=0.01,0.02,0.05,0.1", "init.seed=range(8)"]


def side_by_side(work, shared, target="", mine=(), theirs=(), workers=TWO_WORKERS):
    with fresh_stores():
        script, answers = timed(*SCRIPT, *workers, *shared, *theirs), curves("baseline.db")

    def once():
        with fresh_stores():
            cost = ours("run", *FIXED, LOSS_ONLY, *shared, *mine)
            assert_same_answers(curves("runs/mlflow.db"), answers)
        return cost

    cost = median(once)
    report(work, cost, script, f"{script.seconds / cost.seconds:.1f}x", target)
    return script, answers


@cache
def script_one_run():
    with fresh_stores():
        return median(lambda: timed(*SCRIPT))


def beside_one_run(work, cost, target):
    report(work, cost, script_one_run(), f"{cost.seconds / script_one_run().seconds:.2f} of it", target)


def sweep():
    script, answers = side_by_side("1,000 runs x 1,000 steps, 100 rows", THOUSAND, "30x, 50x")
    with fresh_stores():
        cost = ours("run", *FIXED, *THOUSAND)
        assert_same_answers(curves("runs/mlflow.db"), answers)
    report("the same with the default series", cost, script, f"{script.seconds / cost.seconds:.1f}x", "10x, 20x")


def least_squares():
    shape = ["data.n_samples=200000", "data.n_features=100", "stop.max_iter=300"]
    side_by_side("32 runs x 300 steps, least squares, 200,000 x 100", [*THIRTY_TWO, *shape], "20x, 40x")


def logistic():
    shape = [*THIRTY_TWO, "data.n_samples=100000", "data.n_features=50", "stop.max_iter=200"]
    work = "32 runs x 200 steps, logistic, 100,000 x 50"
    side_by_side(work, shape, "8x, 12x", mine=["data=classification", "model=logistic"], theirs=["loss=logistic"])


def one_run():
    def once():
        with fresh_stores():
            cost = ours("run", *FIXED, LOSS_ONLY, "optimizer.lr=0.01", "stop.max_iter=1000")
            assert len(list(Path("runs").rglob("*.png"))) == 4
        return cost

    cost = median(once)
    ratio = f"{script_one_run().seconds / cost.seconds:.1f}x"
    report("one small run with its plots", cost, script_one_run(), ratio, "0.9x, 2x")
    with fresh_stores():
        for words, code in ((["--help"], 0), (["run", "--help"], 0), (["run", "optimizer.lrr=1"], 2)):
            cost = median(lambda words=words, code=code: ours(*words, code=code), 5)
            beside_one_run(f"`gdsweep {' '.join(words)}`", cost, "0.2, 0.1")


def scale():
    def launch(seeds):
        with fresh_stores():
            cost = ours("run", *FIXED, LOSS_ONLY, RATES, f"init.seed=range({seeds})", "stop.max_iter=1000")
            assert sql("SELECT count(*) FROM metrics WHERE key = 'loss'") == [(seeds * 10 * 1001,)]
        return cost

    small, large = launch(100), launch(1000)
    report("10,000 runs beside our own 1,000", large, small, f"{large.seconds / small.seconds:.1f} times", "12, 10")


def reading():
    from mlflow import MlflowClient

    import pipeline

    with fresh_stores():
        launch = ["run", *FIXED, LOSS_ONLY, *THOUSAND]
        ours(*launch)
        beside_one_run("relaunching a finished 1,000-run sweep", median(lambda: ours(*launch)), "1.5")
        beside_one_run("`compare`, 1,000 runs", median(lambda: ours("compare")), "1")
        cost = median(lambda: ours("report", "--out", "report.html"))
        beside_one_run(f"`report`, 1,000 runs ({Path('report.html').stat().st_size / 1e6:.1f} MB)", cost, "3")
        beside_one_run("`rerun` of 1,000 runs", ours("rerun", "--experiment", "regression"), "")
        study, client = pipeline.load(), MlflowClient(f"sqlite:///{Path('runs/mlflow.db').absolute()}")
        mine, frame = stopwatch(lambda: pipeline.load().histories())
        theirs, points = stopwatch(lambda: [client.get_metric_history(run, "loss") for run in study.runs["run_id"]])
        assert list(frame["loss"]) == [point.value for run in points for point in run]
        work = "1,000 histories as a frame, beside `get_metric_history`"
        report(work, f"{mine:.2f} s", f"{theirs:.2f} s", f"{theirs / mine:.0f}x", "10x")
        ours("run", *FIXED, LOSS_ONLY, RATES, "init.seed=range(100,2000)", "stop.max_iter=20")
        cost = median(lambda: ours(*launch))
        assert "1,000 already stored" in " ".join(cost.output.split())
        beside_one_run("relaunching it in an experiment of 20,000 runs", cost, "1.5")
        large, empty = [], []
        for rate in (0.3, 0.31, 0.32, 0.33, 0.34):
            large.append(ours("run", f"optimizer.lr={rate}"))
            with fresh_stores():
                empty.append(ours("run", f"optimizer.lr={rate}"))
        cost, alone = sorted(large)[2], sorted(empty)[2]
        work = "one new run in an experiment of 20,000, beside one in an empty store"
        report(work, cost, alone, f"{cost.seconds / alone.seconds:.2f} times", "1.5, 1.1")
        beside_one_run("`compare`, 20,000 runs", ours("compare"), "")


def table():
    rng, costs = np.random.default_rng(0), {}
    for rows in (100_000, 1_000_000):
        with fresh_stores():
            x = rng.normal(size=(rows, 19))
            frame = pd.DataFrame(x).add_prefix("x").assign(y=x @ rng.normal(size=19) + rng.normal(size=rows))
            frame.to_csv("table.csv", index=False, float_format="%.8g")
            launch = ["run", "data=table", "data.path=table.csv", "init=uniform", *THIRTY_TWO, "force=true"]
            costs[rows] = median(lambda launch=launch: ours(*launch))
            pandas = median(lambda: stopwatch(lambda: pd.read_csv("table.csv"))[0])
            start_up = ours("run", "optimizer.lr=0.1,0.2").megabytes
    cost, allowed = costs[1_000_000], 2 * pandas + script_one_run().seconds
    theirs = f"2 x {pandas:.2f} s of `read_csv` + {script_one_run().seconds:.2f} s"
    memory = f"{(cost.megabytes - start_up) / 160:.1f} x the numbers"
    report("32 runs on a CSV of 1,000,000 x 20", cost, theirs, f"{cost.seconds / allowed:.2f} of it; {memory}", "1; 4")
    growth = f"{cost.seconds / costs[100_000].seconds:.1f} times"
    report("the same beside our own 100,000 rows", cost, costs[100_000], growth, "10")


def server():
    shared = [RATES, "init.seed=range(10)", "stop.max_iter=1000"]

    def against(team, *command):
        before = team.cpu_seconds()
        cost = timed(*command, *shared, f"tracking.uri={team.uri}")
        return cost, f"{cost}; the server took {team.cpu_seconds() - before:.1f} s of CPU"

    for workers, kind, target in ((4, "its default 4 workers", "1.5x"), (1, "1 worker", "")):
        with fresh_stores(), MlflowServer(Path("server"), workers) as team:
            time.sleep(20)  # it answers before all its workers have started
            script, theirs = against(team, *SCRIPT, *TWO_WORKERS)
            cost, mine = against(team, *GDSWEEP, "run", *FIXED, LOSS_ONLY)
            assert_same_answers(curves(team.file, "regression"), curves(team.file, "Default"))
        work = f"100 runs x 1,000 steps on an MLflow server with {kind}"
        report(work, mine, theirs, f"{script.seconds / cost.seconds:.1f}x", target)


def writers():
    """What a run and a point cost in each store, from the differences between three sweeps."""

    def rates(name, uri, runs):
        def seconds(count, steps):
            sweep = "optimizer.lr=0.01", f"init.seed=range({count})", f"stop.max_iter={steps}", LOSS_ONLY
            return ours("run", *FIXED, *sweep, f"tracking.uri={uri}", f"tracking.experiment={count}x{steps}").seconds

        seconds(3, 1)  # makes the tables
        start_up, short, long = seconds(2, 1), seconds(runs + 2, 1), seconds(runs + 2, 1001)
        a_run, a_point = (short - start_up) / runs, (long - short) / (runs + 2) / 1000
        report(f"writing to {name}", f"{a_run * 1e3:.1f} ms a run, {a_point * 1e6:.1f} us a point", "", "")

    with fresh_stores():
        rates("SQLite", "runs/mlflow.db", 2000)
        with MlflowServer(Path("server")) as team:
            rates("an MLflow server on SQLite", team.uri, 80)
        with postgres("benchmark") as uri:
            rates("PostgreSQL", uri, 80)
