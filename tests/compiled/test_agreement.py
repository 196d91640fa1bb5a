"""The compiled loops against a plain NumPy loop, which shares no code with them."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy import special

from pipeline.compiled import kernel
from pipeline.compiled.layout import LANES, LONG_ROW
from pipeline.data.base import Source
from pipeline.data.dataset import Dataset, numbered
from pipeline.descent.loop import Descent
from pipeline.descent.rules import Iterations
from pipeline.jobs.automatic import run_for
from pipeline.problems import passes
from pipeline.problems.fit import Fit
from pipeline.problems.objective import UNCOMPILED_STEPS
from pipeline.problems.penalty import Penalty
from pipeline.problems.registry import MODELS
from pipeline.problems.rows import Rows
from pipeline.problems.sample import Sample
from tests.descent.test_bits import assert_alone_as_together, bits
from tests.helpers import ROOT, jobs, results, with_ones

HIDDEN, DELTA, STEPS = 5, 0.7, 3
KEYS = {"huber": {"delta": DELTA}, "mlp": {"hidden": HIDDEN, "task": "auto"}}
KINDS = [
    ("linear", 0),
    ("huber", 0),
    ("logistic", 2),
    ("svm", 2),
    ("softmax", 3),
    ("softmax", 10),
    ("mlp", 0),
    ("mlp", 3),
]


def plain_point(model, classes, theta, x, y):
    """The summed loss and gradient."""

    def on_scores(scores):
        if not classes:
            return ((scores[:, 0] - y) ** 2).sum() / 2, scores - y[:, None]
        chosen = np.eye(classes)[y.astype(int)]
        return -(special.log_softmax(scores, axis=1) * chosen).sum(), special.softmax(scores, axis=1) - chosen

    if model == "mlp":
        inner, outer = np.split(theta, [HIDDEN * x.shape[1]])
        hidden, outer = np.tanh(x @ inner.reshape(HIDDEN, -1).T), outer.reshape(classes or 1, -1)
        loss, slopes = on_scores(with_ones(hidden) @ outer.T)
        return loss, np.append((slopes @ outer[:, 1:] * (1 - hidden**2)).T @ x, slopes.T @ with_ones(hidden))
    if model in ("linear", "softmax"):
        loss, slopes = on_scores(x @ theta.reshape(classes or 1, -1).T)
        return loss, np.ravel(slopes.T @ x)
    scores, signs = x @ theta, 2 * y - 1
    losses, slopes = {
        "huber": (special.huber(DELTA, scores - y), np.clip(scores - y, -DELTA, DELTA)),
        "logistic": (np.logaddexp(0, -signs * scores), -signs * special.expit(-signs * scores)),
        "svm": (np.maximum(1 - signs * scores, 0) ** 2, -2 * signs * np.maximum(1 - signs * scores, 0)),
    }[model]
    return losses.sum(), slopes @ x


def plain_move(name, gradient, memory, count):
    """At a rate of 1, with each optimizer's defaults."""
    if name in ("momentum", "nesterov"):
        memory[0] = 0.9 * memory[0] + gradient
        return memory[0] if name == "momentum" else gradient + 0.9 * memory[0]
    if name == "adam":
        memory[:] = 0.9 * memory[0] + 0.1 * gradient, 0.999 * memory[1] + 0.001 * gradient**2
        return memory[0] / (1 - 0.9**count) / (np.sqrt(memory[1] / (1 - 0.999**count)) + 1e-8)
    if name in ("adagrad", "rmsprop"):
        memory[0] = memory[0] + gradient**2 if name == "adagrad" else 0.99 * memory[0] + 0.01 * gradient**2
        return gradient / (np.sqrt(memory[0]) + (1e-10 if name == "adagrad" else 1e-8))
    return gradient


def plain_losses(model, classes, x, y, run):
    theta, optimizer, n = run.start, run.optimizer, len(y)
    ridge, size = run.problem.l2 * run.problem.loss.is_weight(x.shape[1]), min(optimizer.batch_size or n, n)
    shuffler, memory, count, losses = np.random.default_rng(optimizer.seed), [0, 0], 0, []
    for _ in range(run.rule.max_iter):
        for rows in np.split(shuffler.permutation(n) if optimizer.batch_size else np.arange(n), range(size, n, size)):
            gradient = (plain_point(model, classes, theta, x[rows], y[rows])[1] + len(rows) * ridge * theta) / size
            theta = theta - optimizer.lr * plain_move(optimizer.name, gradient, memory, count := count + 1)
        losses.append(plain_point(model, classes, theta, x, y)[0] / n + ridge @ theta**2 / 2)
    return losses, theta


def sample_of(model, x, y):
    data = Dataset("", x, y, numbered(x.shape[1]), "y", has_class_numbers=not np.any(y % 1))
    return Sample.of(MODELS[model](intercept=True, **KEYS.get(model, {})), Source(degree=1), data)


@cache
def job_with(optimizer):
    return jobs(f"optimizer={optimizer}", "optimizer.lr=1", "init=normal")[0]


def assert_as_plain(model, classes, optimizer, n, p, batch_size, count, steps=STEPS):
    rng = np.random.default_rng([n, p])
    x, y = rng.normal(size=(n, p)) / p**0.5, np.arange(n) % classes * 1.0 if classes else rng.normal(size=n)
    sample, job, runs = sample_of(model, x, y), job_with(optimizer), []
    fits = Fit(sample, Penalty()), Fit(sample, Penalty(0.1))
    for at in range(count):
        keys = replace(job.optimizer, lr=1e-3 * (1 + at), batch_size=batch_size, seed=at % 3)
        own = replace(job, optimizer=keys, init=replace(job.init, seed=at + 1), stop=Iterations(max_iter=steps))
        runs.append(run_for(own, fits[at % 2]))
    traces = {at: trace for ended in Descent(runs) for at, trace in ended.items()}
    for at, run in enumerate(runs):
        losses, theta = plain_losses(model, classes, with_ones(x), y, run)
        np.testing.assert_allclose(traces[at].curves.loss[1:], losses, rtol=1e-11)
        np.testing.assert_allclose(traces[at].theta[-1], theta, rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize(("model", "classes"), KINDS)
@settings(max_examples=8)
@given(
    st.sampled_from(["gd", "momentum", "nesterov", "adagrad", "rmsprop", "adam"]),
    st.integers(20, 520),
    st.integers(1, 30) | st.integers(LONG_ROW - 3, 2 * LONG_ROW),
    st.none() | st.sampled_from([3, 16, 250, 1000]),
    st.integers(1, 11),
)
@example("adam", 41, 3, 1, 2)
@example("momentum", 501, 100, 250, 1)  # the last batch has fewer rows than stripes
def test_any_shape_optimizer_and_batch_size(model, classes, optimizer, n, p, batch_size, count):
    assert_as_plain(model, classes, optimizer, n, p, batch_size, count)


def test_the_lanes_of_other_processors_agree_too():
    extensions, lanes = ([], 4) if LANES == 8 else (["X86_V4"], 8)
    script = f"""
from pipeline.support import arrays
arrays.simd_extensions = lambda: {extensions}
from tests.compiled.test_agreement import LANES, assert_as_plain
assert LANES == {lanes}
assert_as_plain("logistic", 2, "gd", 301, 13, 100, 7)
assert_as_plain("logistic", 2, "gd", 301, 107, None, 3)
"""
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)


def test_least_squares_goes_on_compiled_where_it_left_off():
    assert_as_plain("linear", 0, "momentum", 30, 4, None, 2, steps=UNCOMPILED_STEPS + 40)
    assert_alone_as_together("data=conditioned", "optimizer=adam", "optimizer.lr=1e-4,2e-4", "stop.max_iter=1030,1500")


def test_stripes_give_the_same_bits_on_one_thread_as_shared():
    wide = "data=classification", "model=mlp", "model.hidden=200", "data.n_samples=1000", "data.seed=0,1"
    assert_alone_as_together(*wide, "optimizer=adam", "init.seed=range(40)", "stop.max_iter=2")


@pytest.mark.parametrize(
    "more",
    [
        "model=logistic data.n_features=20 stop.max_iter=150",
        "model=svm data.n_features=150 model.l1=0.01 stop.max_iter=150",
        "model=logistic data.n_features=150 optimizer=adam optimizer.batch_size=1111 stop.max_iter=30",
        "model=mlp data.n_features=20 optimizer=svrg optimizer.batch_size=1111 stop.max_iter=10",
    ],
)
def test_more_helpers_than_cores_change_no_bits(more, monkeypatch):
    """They come late, and are put off their cores in the middle of a stripe."""
    sweep = "data=classification", "data.n_samples=9000", *more.split(), "optimizer.lr=1e-3,1e-2", "stop=iterations"
    monkeypatch.setattr(passes, "cores", lambda: 1)
    alone, helpers = results(*sweep), []
    with ThreadPoolExecutor(8) as threads:
        monkeypatch.setattr(kernel, "offer", lambda *task: helpers.append(threads.submit(*task)))
        monkeypatch.setattr(passes, "cores", lambda: 8)
        shared = results(*sweep)
    assert helpers and not any(helper.exception() for helper in helpers)
    assert list(map(bits, shared.values())) == list(map(bits, alone.values()))


@given(st.integers(0, 2**32), st.integers(2, 70) | st.sampled_from([255, 256, 257, 4097]))
def test_an_epoch_draws_just_what_numpys_permutation_does(seed, n):
    job = replace(job_with("gd"), stop=Iterations(max_iter=2))
    job = replace(job, optimizer=replace(job.optimizer, lr=1e-3, batch_size=1, seed=seed))
    problem = Fit(sample_of("huber", np.arange(n)[:, None] / n, np.arange(n) / 7), Penalty())
    descent, shuffler = Descent([run_for(job, problem)] * 2), np.random.default_rng(seed)
    next(filter(None, descent))
    shuffler.permutation(n), shuffler.permutation(n)
    assert [descent.snapshot(run).shuffler.bit_generator.state for run in (0, 1)] == [shuffler.bit_generator.state] * 2


@pytest.mark.parametrize(("model", "classes"), KINDS)
@pytest.mark.parametrize("size", [1e-300, 1e-9, 1, 30, 700, 1e5, 1e100])
def test_extreme_scores(model, classes, size):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(33, 2)), np.arange(33) % classes * 1.0 if classes else rng.normal(size=33)
    problem = Fit(sample_of(model, x, y), Penalty())
    theta = size * rng.normal(size=problem.size)
    loss, gradient = plain_point(model, classes, theta, with_ones(x), y)
    rounding = 33 * np.finfo(float).eps  # of a sum of 33 slopes that cancel
    by_scores = problem.loss.evaluate(theta[None], Rows(with_ones(x).T, problem.design.y))
    for found in ([33 * part for part in problem.at(theta)[1:]], [part[0] for part in by_scores]):
        assert found[0] == pytest.approx(loss, rel=1e-13)
        np.testing.assert_allclose(found[1], gradient, rtol=1e-12, atol=1e-13 * np.abs(gradient).max() + rounding)


@pytest.mark.parametrize("model", ["logistic", "softmax"])
@given(st.floats(1e-3, 700))
def test_tiny_losses_on_separable_rows_keep_their_digits(model, margin):
    x = np.tile([[-1.0], [1.0]], (250, 1))
    problem = Fit(sample_of(model, x, (x[:, 0] > 0) * 1.0), Penalty())
    point = problem.at(np.append(np.zeros(problem.size - 1), margin))
    assert point.loss == pytest.approx(np.log1p(np.exp(-margin)), rel=1e-14, abs=0)
    assert point.gradient[-1] == pytest.approx(-special.expit(-margin), rel=1e-14, abs=0)


@pytest.mark.parametrize(("model", "classes"), KINDS[1:])
@pytest.mark.parametrize("batch_size", [None, 3])
def test_a_run_that_overflows_spoils_no_other(model, classes, batch_size):
    x, y = (
        np.random.default_rng(0).normal(size=(23, 2)),
        np.arange(23) % classes * 1.0 if classes else np.arange(23) / 7,
    )
    problem, job = Fit(sample_of(model, x, y), Penalty(1.0)), replace(job_with("gd"), stop=Iterations(max_iter=6))
    wild, calm = (
        run_for(replace(job, optimizer=replace(job.optimizer, lr=lr, batch_size=batch_size, seed=0)), problem)
        for lr in (1e200, 0.01)
    )
    with np.errstate(all="ignore"):
        together, alone = (
            {at: trace for ended in Descent(runs) for at, trace in ended.items()} for runs in ([wild, calm], [calm])
        )
    assert together[0].iterations < 6 and together[1].curves.loss.tobytes() == alone[0].curves.loss.tobytes()
