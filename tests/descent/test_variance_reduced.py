"""SVRG and SAGA against their textbook loops, which keep every row's whole gradient and put nothing off."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from pipeline.data.base import Source
from pipeline.data.dataset import Dataset, numbered
from pipeline.descent.loop import Descent
from pipeline.descent.rules import Iterations
from pipeline.jobs.automatic import fit_for, run_for
from pipeline.problems.penalty import Penalty
from pipeline.problems.registry import MODELS
from pipeline.problems.sample import Sample
from pipeline.support.errors import GdsweepError
from tests.compiled.test_agreement import KEYS, job_with, plain_point
from tests.helpers import jobs, result, results, with_ones
from tests.remedies import follow, remedy_of

EPOCHS = 3
SQUARES = """
class Squares:
    def loss(self, theta, x, y):
        return ((x @ theta - y) ** 2).mean() / 2

    def gradient(self, theta, x, y):
        return (x @ theta - y) @ x / len(y)
"""


def textbook(name, model, classes, x, y, run, penalty):
    theta, lr, n, size = run.start, run.optimizer.lr, len(y), min(run.optimizer.batch_size, len(y))
    is_weight, shuffler = run.problem.loss.is_weight(x.shape[1]) > 0, np.random.default_rng(run.optimizer.seed)

    def gradients(rows):
        return np.array([plain_point(model, classes, theta, x[[row]], y[[row]])[1] for row in rows])

    table = np.zeros((n, len(theta)))
    for _ in range(EPOCHS):
        table = gradients(range(n)) if name == "svrg" else table
        for rows in np.split(shuffler.permutation(n), range(size, n, size)):
            fresh, rate = gradients(rows), lr * len(rows) / size
            moved = theta - rate * ((fresh - table[rows]).mean(0) + table.mean(0) + penalty.l2 * is_weight * theta)
            shrunk = np.sign(moved) * np.maximum(np.abs(moved) - rate * penalty.l1, 0)
            theta = np.where(is_weight, np.clip(shrunk, penalty.lower, penalty.upper), moved)
            if name == "saga":
                table[rows] = fresh
    return theta


def descended(name, model, classes, x, y, penalty, size, lr):
    data = Dataset("", x, y, numbered(x.shape[1]), "y", has_class_numbers=bool(classes))
    problem = fit_for(Sample.of(MODELS[model](intercept=True, **KEYS.get(model, {})), Source(degree=1), data), penalty)
    job = job_with(name)
    keys = replace(job.optimizer, lr=lr, batch_size=size, seed=1)
    run = run_for(replace(job, optimizer=keys, stop=Iterations(max_iter=EPOCHS)), problem)
    run = replace(run, start=problem.within_bounds(run.start))
    (trace,) = (trace for ended in Descent([run]) for trace in ended.values())
    return run, trace


@pytest.mark.parametrize("name", ["saga", "svrg", "gd"])
@given(
    st.sampled_from([("linear", 0), ("logistic", 2), ("huber", 0), ("softmax", 3)]),
    st.builds(
        Penalty,
        l2=st.sampled_from([0.0, 0.05, 6.0]),
        l1=st.sampled_from([0.0, 0.01, 0.3]),
        lower=st.sampled_from([-np.inf, -0.2, 0.0, 0.1]),
        upper=st.sampled_from([np.inf, 0.4]),
    ),
    st.sampled_from([1, 1, 7, 1000]),
    st.sampled_from([0.05, 0.3, 1.0]),
    st.integers(0, 1000),
)
def test_steps_that_are_put_off_come_to_the_textbooks(name, kind, penalty, size, density, seed):
    (model, classes), rng = kind, np.random.default_rng(seed)
    x = rng.normal(size=(60, 12)) * (rng.random((60, 12)) < density) / 3
    y = np.arange(60) % classes * 1.0 if classes else rng.normal(size=60)
    run, trace = descended(name, model, classes, sparse.csr_array(x), y, penalty, size, lr=0.2)
    assert run.problem.design.is_sparse
    expected = textbook(name, model, classes, with_ones(x), y, run, penalty)
    np.testing.assert_allclose(trace.theta[-1], expected, rtol=1e-9, atol=1e-12)
    assert list(trace.theta[-1] == 0) == list(expected == 0)
    assert list(trace.curves.gradient_evals) == [(3 if name == "svrg" else 1) * step for step in range(EPOCHS + 1)]


@pytest.mark.parametrize(
    ("name", "model", "passes"), [("saga", "logistic", 1), ("svrg", "softmax", 3), ("svrg", "mlp", 3)]
)
def test_dense_rows_and_batches_of_several_strips(name, model, passes):
    x, y = np.random.default_rng(0).normal(size=(700, 3)), np.arange(700) % 2 * 1.0
    run, trace = descended(name, model, 2, x, y, Penalty(0.1), 300, lr=0.2)
    np.testing.assert_allclose(trace.theta[-1], textbook(name, model, 2, with_ones(x), y, run, Penalty(0.1)), rtol=1e-9)
    assert trace.curves.gradient_evals[-1] == passes * EPOCHS


def test_at_a_constant_rate_they_get_where_stochastic_descent_does_not():
    sweep = "data=breast_cancer", "model=logistic", "model.l2=0.1", "optimizer.batch_size=1", "stop.max_iter=300"
    found = results(*sweep, "optimizer=gd,svrg,saga", "optimizer.schedule=constant")
    assert [one.metrics["final_gap"] < 1e-13 for one in found.values()] == [False, True, True]
    lasso = result("data=diabetes", "model.l1=1", "optimizer=saga")
    assert lasso.status == "converged" and lasso.metrics["final_loss"] == pytest.approx(1533.76871696259, rel=1e-10)
    assert [name for name, value in lasso.theta.items() if value == 0] == ["age", "s2", "s4"]


@pytest.mark.parametrize("name", ["saga", "svrg"])
def test_a_run_that_is_on_its_way_is_advised_more_steps_and_not_another_optimizer(name):
    _, before, after = follow(["data=diabetes", f"optimizer={name}", "stop.max_iter=10"])
    assert remedy_of(before) == ["stop.max_iter=20000"] and after.status == "converged"


def test_svrg_on_a_plug_in_loss_runs_by_name_alone_and_as_on_ours():
    Path("mine/model").mkdir(parents=True)
    Path("mine/model/squares.yaml").write_text("_target_: squares.Squares")
    Path("mine/model/squares.py").write_text(SQUARES)
    sweep = "optimizer=svrg", "optimizer.lr=0.1", "optimizer.batch_size=7", "model.l2=0.1", "stop.max_iter=4"
    theirs, ours = results("model=squares,linear", *sweep, config_dir="mine").values()
    np.testing.assert_allclose(theirs.history.loss, ours.history.loss, rtol=1e-12)
    assert list(theirs.history.evals) == list(ours.history.evals) == [0, 3, 6, 9, 12]
    globbed = {job.optimizer.name for job in jobs("model=squares", "optimizer=glob(*)", config_dir="mine")}
    assert "gd" in globbed and "svrg" not in globbed


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ("optimizer=saga model=mlp", "optimizer=saga remembers a slope for each row of a linear model.*svrg"),
        ("optimizer=svrg model=rosenbrock", "optimizer=svrg .* needs data"),
        ("optimizer=svrg optimizer.batch_size=null", "optimizer=svrg .* needs an optimizer.batch_size"),
    ],
)
def test_what_cannot_work_is_refused_by_name(overrides, cause):
    with pytest.raises(GdsweepError, match=cause):
        jobs(*overrides.split())
