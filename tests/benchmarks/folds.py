"""Cross-validation of a penalty, beside scikit-learn's GridSearchCV on the same folds and on both cores."""

import json
import sys

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from pipeline.api.study import load
from pipeline.data.splits import folds_of
from tests.benchmarks.measure import fresh_stores, median, ours, report, timed
from tests.helpers import dataset

DATA = ["data=classification", "data.n_samples=50000", "data.n_features=50", "model=logistic"]
PENALTIES = [float(f"{l2:.3g}") for l2 in np.geomspace(1e-5, 1, 20)]
FOLDS = 5
ACCURACY = 1e-8  # the share of its starting gap that every fit of either side may have left
# Each side gets there with these, and scikit-learn's lbfgs does not with its default of 1e-4.
OUR_TOLERANCE, THEIR_TOLERANCES = 1e-5, {"lbfgs": 1e-5, "newton-cholesky": 1e-4}

GRID_SEARCH = """
import json, sys
import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, PredefinedSplit

data = np.load("data.npz")
grid = {"C": list(1 / (data["l2"] * np.count_nonzero(data["folds"])))}
model = LogisticRegression(solver=sys.argv[1], tol=float(sys.argv[2]), max_iter=1000)
search = GridSearchCV(model, grid, cv=PredefinedSplit(data["folds"]), n_jobs=2).fit(data["x"], data["y"])
print(json.dumps(list(search.cv_results_["mean_test_score"])))
"""


def _loss_reached(x, y, l2, solver, tolerance):
    model = LogisticRegression(C=1 / (l2 * len(y)), solver=solver, tol=tolerance).fit(x, y)
    return log_loss(y, model.predict_proba(x)) + l2 / 2 * np.square(model.coef_).sum()


def folds():
    data = dataset(*DATA)
    parts = folds_of(data.y, FOLDS, seed=0)

    def launch():
        sweep = f"model.l2={','.join(map(str, PENALTIES))}", f"data.folds={FOLDS}"
        with fresh_stores():
            cost = ours("run", *DATA, *sweep, "optimizer=lbfgs", f"stop.tol={OUR_TOLERANCE}")
            study = load()
        assert len(study.runs) == len(PENALTIES) * FOLDS + 1
        assert (study.runs["final_gap"] < ACCURACY * (np.log(2) - study.runs["final_loss"])).all()
        return cost._replace(output=study.ranking().sort_values("model.l2")["val_accuracy"].to_json(orient="values"))

    mine = median(launch)
    for solver, tolerance in THEIR_TOLERANCES.items():
        for l2 in PENALTIES[::6]:
            rows = data.x[parts > 0], data.y[parts > 0], l2
            least = _loss_reached(*rows, "newton-cholesky", 1e-12)
            assert _loss_reached(*rows, solver, tolerance) - least < ACCURACY * (np.log(2) - least)
    with fresh_stores():
        np.savez("data.npz", x=data.x, y=data.y, folds=parts, l2=PENALTIES)
        for solver, tolerance in THEIR_TOLERANCES.items():
            command = sys.executable, "-c", GRID_SEARCH, solver, str(tolerance)
            theirs = median(lambda command=command: timed(*command))
            np.testing.assert_allclose(json.loads(mine.output), json.loads(theirs.output), atol=1e-4)
            work = f"20 values of l2 x 5 folds, logistic, 50,000 x 50, beside `GridSearchCV` with {solver}"
            report(work, mine, theirs, f"{theirs.seconds / mine.seconds:.1f}x", "1x, 2x")
