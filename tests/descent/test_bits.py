"""A job's bits depend on nothing but the job."""

import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.descent import loop
from pipeline.descent.history import path_steps
from pipeline.engine import batches
from pipeline.problems import passes, rows
from pipeline.support.cores import one_blas_thread
from tests.descent.test_answers import PROBLEMS
from tests.helpers import admitted, bits, result, results, solved

SWEEP = "init=normal", "init.seed=range(3)", "model.l2=0,0.1", "stop.max_iter=25"


def assert_alone_as_together(*overrides):
    listed, preflight = admitted(*overrides)
    together = solved(listed, preflight)
    assert "failed" not in {outcome.status for outcome in together.values()}
    shuffled = random.Random(0).sample(listed, len(listed))
    for other in (solved(shuffled, preflight, parts=3), solved(shuffled, preflight, parts=len(listed))):
        for name, outcome in together.items():
            assert bits(other[name]) == bits(outcome), name


@pytest.mark.parametrize("size", [("data.seed=0,1",), ("data.n_samples=9000",)], ids=["stacked", "tiled"])
@pytest.mark.parametrize("model", PROBLEMS)
def test_every_model_and_optimizer(model, size):
    assert_alone_as_together(f"model={model}", *PROBLEMS[model], *size, "optimizer=glob(*)", *SWEEP)


@pytest.mark.parametrize("model", PROBLEMS)
def test_mini_batches_and_schedules(model):
    stochastic = "optimizer.batch_size=33", "optimizer.seed=1,2", "optimizer.schedule=step,cosine,inverse_time"
    assert_alone_as_together(
        f"model={model}",
        *PROBLEMS[model],
        "data.seed=0,1",
        "optimizer=adam",
        *stochastic,
        *SWEEP[:1],
        "stop.max_iter=4,9",
    )


@pytest.mark.parametrize("model", ["adaline", "logistic"])
def test_wide_data_and_runs_that_stop_at_different_steps(model):
    shape = "data=classification", "data.n_samples=700", "data.n_features=300", "data.standardize=true", "model.l2=1"
    assert_alone_as_together(
        f"model={model}", *shape, "optimizer.lr=tag(log,interval(0.01,30))", "search.points=19", "stop.max_iter=70"
    )


@pytest.mark.parametrize("model", ["adaline", "softmax"])
def test_any_number_of_cores_window_and_memory_budget(model, monkeypatch):
    sweep = f"model={model}", "data=classification", "data.n_samples=40000", "data.n_features=6", *SWEEP
    expected = results(*sweep)
    for cores, window, budget in ((1, 1, 1), (5, 7, 2 * 10**6)):
        with ThreadPoolExecutor(cores) as threads:
            monkeypatch.setattr("pipeline.support.cores._threads", lambda threads=threads: threads)
            monkeypatch.setattr(passes, "cores", lambda cores=cores: cores)
            monkeypatch.setattr(loop.Descent, "_window_length", lambda *arguments, window=window: window)
            monkeypatch.setattr(batches, "MAX_BYTES", budget)
            assert list(map(bits, results(*sweep).values())) == list(map(bits, expected.values()))


@given(st.integers(0, 2**31), st.integers(1, 3000), st.integers(1, 400), st.integers(2, 40))
def test_products_give_a_row_the_same_bits_anywhere(seed, n, p, runs):
    rng = np.random.default_rng(seed)
    x, weights, row = rng.normal(size=(n, p)), rng.normal(size=(runs, p)), rng.integers(runs)
    blocks = rows.split(x[:, 0], p, lambda part, room: np.copyto(room, x[part]))

    def measure(weights, block):
        scores = block.forward(weights)
        return np.vecdot(scores, scores), block.backward(scores)

    with one_blas_thread():
        for alone, together in zip(*(rows.total(measure, w, blocks) for w in (weights[[row]], weights)), strict=True):
            assert alone[0].tobytes() == together[row].tobytes()
    np.testing.assert_allclose(together, weights @ x.T @ x, atol=1e-9 * n * p)


@given(st.integers(0, 10**7), st.integers(1, 20_000))
def test_thinning_keeps_both_ends_and_little_else(last, parameters):
    steps = path_steps(last, parameters)
    assert (steps[0], steps[-1]) == (0, last) and (np.diff(steps) > 0).all()
    assert len(steps) * parameters < 4_000_000
    assert set(path_steps(last // 3, parameters)[:-1]) <= set(steps)


def test_a_long_run_keeps_every_loss_and_the_right_thetas():
    outcome = result("optimizer.lr=1e-4", "stop=iterations", "stop.max_iter=20001")
    assert len(outcome.history.loss) == 20002 > len(outcome.history.step)
    step = outcome.history.step[-2]
    shorter = result("optimizer.lr=1e-4", "stop=iterations", f"stop.max_iter={step}")
    assert list(outcome.history.theta[-2]) == list(shorter.theta.values())


def test_batches_are_bounded_whatever_the_budget_of_steps():
    listed, preflight = admitted("init=normal", "init.seed=range(40)", "stop.max_iter=1000000")
    assert max(len(batch.jobs) for batch in batches.batches(listed, preflight)) * 8 * 5 * 10**6 <= batches.MAX_BYTES
