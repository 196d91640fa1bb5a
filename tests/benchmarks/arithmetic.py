"""The descent alone, beside JAX with Optax and beside scikit-learn. Neither side's compiling counts."""

import statistics
import warnings
from functools import partial

import numpy as np

from pipeline.engine.batches import batches as batches_of
from pipeline.engine.solve import Solver
from tests.benchmarks.measure import fresh_stores, median, report, stopwatch
from tests.helpers import admitted, documents, solved, theta, with_ones, write_libsvm

LONG = 2.0  # seconds; what takes less is timed five times


def sweep(model, rows, features, steps, runs=1, lr=0.01, more=""):
    """The runs differ in their rates, from a quarter of `lr` up to it."""
    data = "regression" if model.split()[0] in ("linear", "huber") else "classification"
    rates = ",".join(f"{rate:.6g}" for rate in np.geomspace(lr, lr / 4, runs))
    shape = f"data={data} data.n_samples={rows} data.n_features={features}"
    return f"{shape} model={model} optimizer.lr={rates} init=uniform stop=iterations stop.max_iter={steps} {more}"


def batches(size, optimizer="gd"):
    return f"optimizer={optimizer} optimizer.batch_size={size}"


# Adam gets rates at which it does not arrive: there it turns chaotic, and no two programs would agree.
ADAM, TEN_CLASSES = "optimizer=adam", "softmax data.n_classes=10"
SIXTEEN_STOCHASTIC = sweep("logistic", 20_000, 20, 10, 16, more=batches(1))
EIGHT_KINDS = {
    "logistic 20,000 x 20, batches of 1, 10 epochs, 1 run": sweep("logistic", 20_000, 20, 10, more=batches(1)),
    "the same, 16 runs": SIXTEEN_STOCHASTIC,
    "the same, adam, batches of 32, 50 epochs": sweep("logistic", 20_000, 20, 50, 16, more=batches(32, "adam")),
    "logistic 500 x 10, adam, 50,000 steps, 1 run": sweep("logistic", 500, 10, 50_000, lr=2e-5, more=ADAM),
    "the same, 2,000 steps, 200 runs": sweep("logistic", 500, 10, 2000, 200, 1e-3, ADAM),
    "logistic 100,000 x 50, 200 steps, 1 run": sweep("logistic", 100_000, 50, 200),
    "softmax 10,000 x 64, 10 classes, 100 steps, 16 runs": sweep(TEN_CLASSES, 10_000, 64, 100, 16),
    "mlp 2,000 x 20, 32 units, 300 steps, 16 runs": sweep("mlp model.hidden=32", 2000, 20, 300, 16),
}
LARGE = {
    "logistic 100,000 x 50, 200 steps, 32 runs": (sweep("logistic", 100_000, 50, 200, 32), "5x, 8x"),
    "least squares 200,000 x 100, 300 steps, 32 runs": (sweep("linear", 200_000, 100, 300, 32), "20x, 50x"),
}
SEEDS = " optimizer.seed=range(12)"
OTHER_SHAPES = {
    "least squares 300 x 5, momentum, 200,000 steps, 1 run": sweep(
        "linear", 300, 5, 200_000, lr=1e-6, more="optimizer=momentum"
    ),
    "least squares 50,000 x 8, batches of 10, 20 epochs, 6 runs": sweep("linear", 50_000, 8, 20, 6, 1e-4, batches(10)),
    "logistic 30,000 x 30, batches of 1, 5 epochs, 12 shuffles": sweep(
        "logistic", 30_000, 30, 5, more=batches(1) + SEEDS
    ),
    "logistic 3,000 x 400, nesterov, 500 steps, 3 runs": sweep(
        "logistic", 3000, 400, 500, 3, 1e-4, "optimizer=nesterov"
    ),
    "logistic 500,000 x 3, 100 steps, 2 runs": sweep("logistic", 500_000, 3, 100, 2),
    "svm 64,000 x 100, rmsprop, batches of 256, 10 epochs, 4 runs": sweep(
        "svm", 64_000, 100, 10, 4, 1e-4, batches(256, "rmsprop")
    ),
    "huber 8,000 x 15, cosine, 3,000 steps, 5 runs": sweep(
        "huber model.delta=10", 8000, 15, 3000, 5, more="optimizer.schedule=cosine"
    ),
    "softmax 150 x 4, 3 classes, 20,000 steps, 40 runs": sweep("softmax data.n_classes=3", 150, 4, 20_000, 40),
    "softmax 20,000 x 100, 40 classes, batches of 100, 10 epochs, 1 run": sweep(
        "softmax data.n_classes=40", 20_000, 100, 10, more=batches(100)
    ),
    "mlp 12,800 x 50, 128 units, 10 classes, adam, batches of 64, 10 epochs, 2 runs": sweep(
        "mlp model.hidden=128 data.n_classes=10", 12_800, 50, 10, 2, 1e-4, batches(64, "adam")
    ),
    "mlp 200 x 2, 5 units, 30,000 steps, 1 run": sweep("mlp model.hidden=5", 200, 2, 30_000),
    "logistic 7,000 x 70, momentum, 400 steps, 7 runs": sweep("logistic", 7000, 70, 400, 7, 1e-3, "optimizer=momentum"),
    "huber 40,000 x 25, adam, batches of 50, 8 epochs, 3 runs": sweep(
        "huber model.delta=10", 40000, 25, 8, 3, 1e-4, batches(50, "adam")
    ),
    "svm 900 x 33, nesterov, 5,000 steps, 11 runs": sweep("svm", 900, 33, 5000, 11, 1e-4, "optimizer=nesterov"),
    "softmax 6,000 x 17, 7 classes, batches of 4, 12 epochs, 5 runs": sweep(
        "softmax data.n_classes=7", 6000, 17, 12, 5, 1e-3, batches(4)
    ),
    "mlp 5,000 x 9, 20 units, 5 classes, rmsprop, 200 steps, 3 runs": sweep(
        "mlp model.hidden=20 data.n_classes=5", 5000, 9, 200, 3, 1e-4, "optimizer=rmsprop"
    ),
    "logistic 12,000 x 250, batches of 120, 20 epochs, 10 runs": sweep(
        "logistic", 12000, 250, 20, 10, 1e-3, batches(120)
    ),
}


def typical(work):
    """The seconds that it takes once it has run before, and what it gives."""
    seconds, value = stopwatch(work)
    return median(lambda: stopwatch(work)[0], 5 if seconds < LONG else 1), value


def our_side(overrides):
    """It includes laying out the data, the shuffles, the optimum and the verdicts."""
    jobs, preflight = admitted(*overrides.split())
    data = preflight.data(jobs[0].data)
    return jobs, data, *typical(lambda: list(solved(jobs, preflight).values()))


def once_prepared(overrides):
    """The seconds that are left where the data is laid out and the optimum is known, as they are for a second sweep."""
    solver, sweep = Solver(), admitted(*overrides.split())
    return typical(lambda: list(solver.solve_all(batches_of(*sweep))))[0]


def beside_jax(work, overrides, target):
    from tests.benchmarks.jax_loop import compiled_sweep

    jobs, data, mine, results = our_side(overrides)
    starts = np.array([result.history.theta[0] for result in results])
    classes = getattr(jobs[0].data, "n_classes", 0)
    theirs, losses = typical(compiled_sweep(jobs, with_ones(data.x), data.y, classes, starts))
    logged = slice(1, None) if jobs[0].optimizer.batch_size else slice(-1)
    np.testing.assert_allclose([result.history.loss[logged] for result in results], losses, rtol=1e-9)
    ours = f"{mine:.3f} s ({once_prepared(overrides):.3f} s)"
    report(work, ours, f"{theirs:.3f} s", f"{theirs / mine:.1f}x", target)
    return theirs / mine


def jax():
    targets = ["0.5x, 1x", *["1.3x, 2x"] * 7]
    ratios = list(map(beside_jax, EIGHT_KINDS, EIGHT_KINDS.values(), targets))
    report("the geometric mean of those eight", "", "", f"{statistics.geometric_mean(ratios):.1f}x", "2.5x, 4x")


def jax_large():
    for work, (overrides, target) in LARGE.items():
        beside_jax(work, overrides, target)


def jax_shapes():
    ratios = [beside_jax(work, overrides, "1.3x, 2x") for work, overrides in OTHER_SHAPES.items()]
    report("the geometric mean of those", "", "", f"{statistics.geometric_mean(ratios):.1f}x", "2.5x, 4x")


def sgd():
    """It shuffles in its own way, so the answers are compared on a further fit, with the rows in our order."""
    from sklearn.linear_model import SGDClassifier

    jobs, data, mine, results = our_side(SIXTEEN_STOCHASTIC)

    def fitted(job, result, rows=slice(None), **keys):
        options = {"penalty": None, "learning_rate": "constant", "eta0": job.optimizer.lr, "tol": None}
        start = result.history.theta[0].copy()
        return SGDClassifier("log_loss", **options, **keys).fit(data.x[rows], data.y[rows], start[1:], start[:1])

    theirs, _ = typical(lambda: [fitted(*pair, max_iter=10) for pair in zip(jobs, results, strict=True)])
    shuffler = np.random.default_rng(jobs[0].optimizer.seed)
    order = np.concatenate([shuffler.permutation(len(data.y)) for _ in range(10)])
    same = fitted(jobs[0], results[0], order, max_iter=1, shuffle=False)
    np.testing.assert_allclose(theta(results[0]), [*same.intercept_, *same.coef_[0]], rtol=1e-6)
    report(
        "16 stochastic runs beside scikit-learn's SGD",
        f"{mine:.3f} s",
        f"{theirs:.3f} s",
        f"{theirs / mine:.1f}x",
        "3x, 6x",
    )


def saga():
    """An epoch's cost is the difference between runs of 45 and of 5. Ours includes the loss that it logs."""
    from sklearn.linear_model import LogisticRegression

    x, scores = documents(20_000, 50_000, 1_560_000)
    for name, l1, l2 in (("l2", 0, 1e-5), ("l1", 1e-5, 0)):
        with fresh_stores():
            words = *write_libsvm("rows.svm", x, np.sign(scores)), "model=logistic", f"model.l1={l1}", f"model.l2={l2}"
            sweeps = [admitted(*words, "optimizer=saga", "stop=iterations", f"stop.max_iter={k}") for k in (5, 45)]
            short, long = (typical(partial(solved, *sweep))[0] for sweep in sweeps)
        mine = (long - short) / 40
        keys = {"solver": "saga", "C": 1 / ((l1 + l2) * len(scores)), "l1_ratio": l1 / (l1 + l2), "tol": 0}
        with warnings.catch_warnings(action="ignore"):
            fits = [partial(LogisticRegression(max_iter=k, **keys).fit, x, np.sign(scores)) for k in (5, 45)]
            short, long = (stopwatch(fit)[0] for fit in fits)
        theirs, work = (long - short) / 40, f"a sparse `saga` epoch with {name}, beside scikit-learn's"
        report(work, f"{mine * 1e3:.0f} ms", f"{theirs * 1e3:.0f} ms", f"{theirs / mine:.1f}x", "1x")
