"""Cases that the fast path was not built around."""

import sys

from tests.benchmarks.measure import FIXED, LOSS_ONLY, fresh_stores, ours, report, stopwatch, timed
from tests.benchmarks.sweeps import side_by_side

LOGISTIC = {"mine": ["data=classification", "model=logistic"], "theirs": ["loss=logistic"]}
CLASSES = "data=classification data.n_features=10 model.l2=0.01"
RATES = "optimizer.lr=tag(log,interval(1e-3,1))"
# Each with a size to fill in, and the two sizes. The second is ten times the work.
GROWTH = {
    "data seeds": ("data.seed=range({}) data.n_features=5", 100, 1000),
    "data seeds, logistic": (CLASSES + " model=logistic data.seed=range({})", 100, 1000),
    "values of l2": ("model.l2=interval(0,1) search.points={} data.n_features=5", 100, 1000),
    "values of l2, logistic": (CLASSES + " model=logistic model.l2=interval(0.01,1) search.points={}", 100, 1000),
    "rows, every optimizer": (CLASSES + " model=logistic optimizer=glob(*) data.n_samples={}", 10_000, 100_000),
    "rows, every model": (
        CLASSES + " model=linear,logistic,adaline,huber,svm,softmax,mlp data.n_samples={}",
        10_000,
        100_000,
    ),
    "rows, 8 runs in batches of 32": ("init.seed=range(8) optimizer.batch_size=32 data.n_samples={}", 1000, 10_000),
    "seeds, in batches of 1": ("init.seed=range({}) optimizer.batch_size=1", 10, 100),
    "trials of random": (RATES + " search=random search.trials={}", 100, 1000),
    "points of zip": (RATES + " search=zip search.points={} model.l2=interval(0,1)", 100, 1000),
    "trials of tpe": (RATES + " search=tpe search.trials={}", 32, 320),
}


def wide():
    shape = ["optimizer.lr=0.01", "data.n_samples=5000", "data.n_features=2000", "stop.max_iter=300"]
    side_by_side("one run x 300 steps, least squares, 5,000 x 2,000", shape, "1.3x, 2x", workers=[])
    side_by_side("one run x 300 steps, logistic, 5,000 x 2,000", shape, "1.3x, 2x", workers=[], **LOGISTIC)
    side_by_side("one run x 300 steps, least squares, 200 x 2,000", [*shape, "data.n_samples=200"], workers=[])


def hard():
    """Where batching helps least."""
    rate = "optimizer.lr=0.01"
    side_by_side("one run of 1,000,000 steps", [rate, "stop.max_iter=1000000"], workers=[])
    tall = [rate, "data.n_samples=300000", "data.n_features=20", "stop.max_iter=300"]
    side_by_side("one run x 300 steps, logistic, 300,000 x 20", tall, workers=[], **LOGISTIC)
    seeds = [rate, "data.seed=range(50)", "data.n_samples=3000", "data.n_features=10", "stop.max_iter=500"]
    side_by_side("50 data seeds x 500 steps, logistic, 3,000 x 10", seeds, **LOGISTIC)


def growth():
    for name, (overrides, *sizes) in GROWTH.items():
        costs = []
        for size in sizes:
            words = [*FIXED, LOSS_ONLY, "stop.max_iter=200"]
            words += {word.partition("=")[0]: word for word in overrides.format(size).split()}.values()
            with fresh_stores():
                costs.append(ours("run", *words))
        ratio = f"{costs[1].seconds / costs[0].seconds:.1f} times"
        report(f"{sizes[1]:,} {name}, beside our own {sizes[0]:,}", costs[1], costs[0], ratio, "10")


def python():
    """Calls in a process that has made one already, as in a notebook."""
    import numpy as np

    import pipeline

    with fresh_stores():
        report(
            "`import pipeline` and a first run", timed(sys.executable, "-c", "import pipeline; pipeline.run()"), "", ""
        )
        pipeline.run("optimizer.lr=0.1")
        x = np.random.default_rng(0).normal(size=(500_000, 20))
        study = pipeline.run(RATES, "search.points=40", "tracking.experiment=forty")
        calls = {
            "`run`, one job": lambda: pipeline.run("optimizer.lr=0.2"),
            "`run`, 1,000 jobs x 1,000 steps": lambda: pipeline.run(
                *FIXED, LOSS_ONLY, RATES, "init.seed=range(100)", "stop.max_iter=1000"
            ),
            "`run`, 10 jobs on arrays of 500,000 x 20": lambda: pipeline.run(
                RATES, "stop.max_iter=1000", data=(x, x.sum(axis=1))
            ),
            "`load` and `ranking`, 1,000 runs": lambda: pipeline.load("regression").ranking(),
            "`figures` of 40 runs": study.figures,
            "`rerun`, one run": lambda: pipeline.rerun(study.runs["run_id"][0]),
            "`predict`, 500,000 rows": lambda: pipeline.predict(study.runs["run_id"][0], x[:, :1]),
        }
        for name, call in calls.items():
            report(name, f"{stopwatch(call)[0]:.2f} s", "", "")
