"""Plug-in optimizers that take the oracle."""

from pathlib import Path

import numpy as np
import pytest
from scipy import special

import pipeline
from pipeline.support.errors import GdsweepError
from tests.helpers import ROOT, admitted, bits, dataset, result, results, theta, with_ones

DOCS = ROOT / "docs" / "plugins"
LOGISTIC = "data=classification", "data.n_samples=30", "data.n_features=3", "model=logistic", "model.l2=0.3"
SOURCE = """
import numpy as np

class Svrg:
    def step(self, theta, oracle, state, lr):
        snapshot, mean = theta, oracle.gradient(theta)
        for row in oracle.rng.permutation(oracle.n_rows):
            theta = theta - (oracle.gradient(theta, row) - oracle.gradient(snapshot, row) + mean) / (3 * oracle.row_L)
        return theta, state

class Saga:
    proximal = True

    def init(self, theta, oracle):
        return np.array([oracle.gradient(theta, row) for row in range(oracle.n_rows)])

    def step(self, theta, oracle, table, lr):
        lr = 1 / (3 * oracle.row_L)
        for row in oracle.rng.integers(oracle.n_rows, size=7):
            new = oracle.gradient(theta, [row])
            theta = oracle.proximal(theta - lr * (new - table[row] + table.mean(axis=0)), lr)
            table[row] = new
        return theta, table

class Wolfe:
    def step(self, theta, oracle, state, lr):
        gradient, short, long = oracle.gradient(theta), 0, np.inf
        slope = gradient @ gradient
        while True:
            trial = theta - lr * gradient
            if oracle.loss(trial) > oracle.loss(theta) - 0.1 * lr * slope:
                long = lr
            elif oracle.gradient(trial) @ gradient > 0.5 * slope:
                short = lr
            else:
                return trial, state
            lr = min(2 * lr, (short + long) / 2)

class Newton:
    def step(self, theta, oracle, state, lr):
        hessian = [oracle.hessian_times(theta, unit) for unit in np.eye(len(theta))]
        return theta - np.linalg.solve(hessian, oracle.gradient(theta)), state

class Sgd:
    def step(self, theta, oracle, state, lr):
        for rows in oracle.batches():
            theta = theta - lr * oracle.gradient(theta, rows)
        return theta, state

class Averaging:
    def init(self, theta):
        return theta, 0

    def step(self, mean, oracle, state, lr):
        own, count = state[0] - lr * oracle.gradient(state[0]), state[1] + 1
        return mean + (own - mean) / count, (own, count)

class Facts:
    def step(self, theta, oracle, state, lr):
        return [oracle.L, oracle.optimum_loss, oracle.loss(theta, slice(5)), oracle.gap(theta)], state

class Careless(Sgd):
    proximal = True

class Short:
    def step(self, theta, oracle, state, lr):
        return theta[1:], state

class Warming:
    def __init__(self, warmup=7):
        self.warmup = warmup

    def update(self, theta, gradient, state, lr):
        return theta + self.warmup, state
"""


@pytest.fixture(autouse=True)
def plugins(empty_folder):
    Path("own.py").write_text(SOURCE)


def own(name):
    return f"+optimizer._target_=own.{name}"


@pytest.mark.parametrize("problem", [LOGISTIC, ("data=conditioned", "data.condition=20"), ("model=himmelblau",)])
def test_the_docs_polyak_has_the_curve_and_cost_of_ours(problem):
    assert len((DOCS / "optimizer" / "my_polyak.py").read_text().splitlines()) < 30
    ours, theirs = results(*problem, "optimizer=polyak,my_polyak", config_dir=DOCS).values()
    assert ours.status == "converged" and ours.steps > 10
    assert bits(theirs) == bits(ours) and theirs.reached == ours.reached


def test_svrg_pays_three_passes_an_epoch_and_newton_one_for_each_product():
    for name, rows in ("Svrg", 89), ("Newton", 150):  # an epoch's first row is asked for twice at one theta
        outcome = result(*LOGISTIC, own(name))
        assert outcome.status == "converged" and outcome.steps < {"Svrg": 100, "Newton": 7}[name]
        assert list(outcome.history.evals) == list(rows * np.arange(outcome.steps + 1) / 30)


def test_a_line_search_pays_once_for_each_point_that_it_tries():
    outcome = result(own("Wolfe"), "optimizer.lr=8/L", "model.intercept=false", "stop.max_iter=1")
    assert (outcome.metrics["gradient_evals"], outcome.metrics["loss_evals"]) == (4, 4)  # 8, 4, 2 and 1 over L
    assert outcome.status == "converged"


def test_mini_batches_are_those_of_gd():
    fixed = *LOGISTIC, "optimizer.batch_size=10", "optimizer.seed=3", "stop.max_iter=5"
    ours, theirs = result(*fixed), result(*fixed, own("Sgd"))
    np.testing.assert_allclose(theirs.history.theta, ours.history.theta, rtol=1e-12)
    assert theirs.metrics["gradient_evals"] == ours.metrics["gradient_evals"] == 5


def test_it_chooses_the_point_that_is_reported():
    path, means = (result(*LOGISTIC, *more, "stop.max_iter=6").history.theta for more in ([], [own("Averaging")]))
    np.testing.assert_allclose(means[1:], path[1:].cumsum(axis=0) / np.arange(1, 7)[:, None])


def test_what_the_oracle_tells():
    data, outcome = dataset(*LOGISTIC), result(*LOGISTIC, own("Facts"), "init=ones", "stop.max_iter=1")
    x, best = with_ones(data.x), np.array(outcome.optimum)

    def loss(weights, rows=slice(None)):
        scores = (x @ weights * (2 * data.y - 1))[rows]
        return -special.log_expit(scores).mean() + 0.15 * weights[1:] @ weights[1:]

    steepest = np.linalg.eigvalsh(x.T @ x / 120 + np.diag([0, 0.3, 0.3, 0.3]))[-1]
    expected = [steepest, loss(best), loss(np.ones(4), slice(5)), loss(np.ones(4)) - loss(best)]
    np.testing.assert_allclose(theta(outcome), expected)
    assert outcome.metrics["gradient_evals"] == 35 / 30


def test_fractions_of_a_pass_are_recorded_ranked_drawn_and_rerun(cli, store):
    study = pipeline.run(*LOGISTIC, "model.l1=0.05", own("Saga"), "optimizer.seed=1,2")
    costs = sorted(run.summary.reached[-1] for run in study.stored)
    assert set(study.runs["status"]) == {"converged"} and any(cost % 1 for cost in costs)
    np.testing.assert_allclose(study.runs["gradient_evals"], 1 + study.runs["iterations"] * 7 / 30)
    assert list(study.ranking().iloc[0][["evals_low", "evals_high"]]) == costs
    assert f"({costs[0]:.3g}-{costs[1]:.3g})" in cli("compare").text
    cli("plot", "--out", "curves.svg")
    assert cli("rerun", "--experiment", "classification", "--allow", "own").text.endswith("2 identical")


def test_mistakes_are_named():
    with pytest.raises(GdsweepError, match=r"own.Short .* step\(\) returned shape \(1,\)"):
        admitted(own("Short"))
    with pytest.raises(GdsweepError, match="takes no proximal steps"):
        admitted(own("Sgd"), "model.l1=1")
    assert "outside the bounds" in result(own("Careless"), "model.upper=1").reason
    assert "this problem has no data (" in result(own("Facts"), "model=rosenbrock", "model.dimension=4").reason


def test_an_older_plug_in_keeps_its_own_warmup():
    assert list(theta(result(own("Warming"), "stop.max_iter=1"))) == [7, 7]
    assert list(theta(result(own("Warming"), "optimizer.warmup=0.5", "stop.max_iter=1"))) == [0.5, 0.5]
