"""Logistic regression on 20,000 x 50,000 sparse rows, beside scikit-learn."""

import warnings
from functools import partial

import numpy as np

from tests.benchmarks.measure import fresh_stores, median, ours, report, stopwatch
from tests.helpers import admitted, documents, solved, write_libsvm

GAP = 1e-8
PENALTIES = np.geomspace(1e-6, 1e-1, 16).round(10)
# Its sag and saga are left out, as they take many times longer here.
SOLVERS = {
    "dual liblinear": {"solver": "liblinear", "dual": True, "random_state": 0},
    "lbfgs": {"solver": "lbfgs"},
    "newton-cg": {"solver": "newton-cg"},
    "liblinear": {"solver": "liblinear"},
}


def sparse():
    """Each side gets the loosest power of ten as its tolerance at which all its fits are within the gap."""
    x, scores = documents(20_000, 50_000, 1_560_000)
    y = np.sign(scores)
    with fresh_stores():
        words = *write_libsvm("rows.svm", x, y), "model=logistic", "model.intercept=false", "optimizer=lbfgs"
        cost = ours("run", *words, "model.l2=1e-4")
        assert "converged" in cost.output
        report(f"one run on {x.nnz:,} non-zeros, with its optimum", cost, "", "", "1 GB")
        mine, optima = _our_sweep((*words, "optimizer.precondition=true", "optimizer.history_size=5"))
    theirs = {}
    for name, options in SOLVERS.items():
        theirs[name] = _their_fits(x, y, optima, options, min(theirs.values(), default=np.inf))
    fastest = min(theirs, key=theirs.__getitem__)
    ratio, other = f"{theirs[fastest] / mine:.2f}x", f"{theirs[fastest]:.2f} s, by {fastest}"
    report("16 values of l2 to a gap of 1e-8, with their optima", f"{mine:.2f} s", other, ratio, "1x, 2x")


def _our_sweep(words):
    for tol in 10.0 ** -np.arange(3, 9):
        sweep = admitted(*words, f"model.l2={','.join(map(str, PENALTIES))}", f"stop.tol={tol}")
        results = list(solved(*sweep).values())
        if all(result.metrics["final_gap"] <= GAP for result in results):
            optima = [result.history.loss[0] - result.history.gap[0] for result in results]
            return median(lambda: stopwatch(lambda: solved(*sweep))[0]), optima  # noqa: B023
    raise AssertionError("no tolerance reaches the gap")


def _their_fits(x, y, optima, options, to_beat):
    from sklearn.linear_model import LogisticRegression

    def fit(l2, tol):
        model = LogisticRegression(C=1 / (l2 * len(y)), fit_intercept=False, tol=tol, max_iter=5000, **options)
        with warnings.catch_warnings(action="ignore"):
            return model.fit(x, y).coef_[0]

    for tol in 10.0 ** -np.arange(1, 12):
        seconds = 0.0
        for l2, optimum in zip(PENALTIES, optima, strict=True):
            taken, weights = stopwatch(partial(fit, l2, tol))
            gap, seconds = (
                np.logaddexp(0, -y * (x @ weights)).mean() + l2 / 2 * weights @ weights - optimum,
                seconds + taken,
            )
            assert gap > -1e-13, "scikit-learn went below the optimum"
            if seconds > to_beat:  # and a tighter tolerance would be no quicker
                return np.inf
            if gap > GAP:
                break
        else:
            return seconds
    return np.inf
