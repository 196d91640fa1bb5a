"""fista, lbfgs and polyak, and the keys of the rate, against theory and plain versions of them."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize

import pipeline
from pipeline.optimizers.theory import Recurrence, best_momentum
from pipeline.support.errors import GdsweepError
from tests.helpers import admitted, dataset, jobs, problem_of, result, results, with_ones
from tests.remedies import follow

QUADRATIC = "data=conditioned", "data.condition=100"


def hessian():
    x = with_ones(dataset(*QUADRATIC).x)
    return np.linalg.eigvalsh(x.T @ x / len(x))


@pytest.mark.parametrize("steps", [1, 7, 50])
def test_gd_and_fista_stay_between_the_bounds_on_the_worst_case(steps):
    """Nesterov's lower bound holds for 2k + 1 dimensions, and the upper bounds at every step."""
    size = 2 * steps + 1
    fixed = "model=worst_case", f"model.dimension={size}", "optimizer.lr=1/L", "stop.max_iter=400", "stop=iterations"
    gd, *accelerated = results(*fixed, "optimizer=gd,fista", "optimizer.restart=true,false").values()
    distance, k = np.sum((np.arange(1, size + 1) / (size + 1)) ** 2), np.arange(1, 401)
    assert len(accelerated) == 2 and (gd.history.gap[1:] <= distance / (2 * k)).all()
    for outcome in accelerated:
        assert (outcome.history.gap[1:] <= 2 * distance / (k + 1) ** 2).all()
    for outcome in (gd, *accelerated):
        assert outcome.history.gap[steps] >= 3 * distance / (32 * (steps + 1) ** 2)


def test_fista_is_that_of_beck_and_teboulle():
    lasso = "data=regression", "data.n_features=8", "data.n_samples=12", "model.l1=40", "model.intercept=false"
    data, outcome = dataset(*lasso), result(*lasso, "optimizer=fista", "optimizer.restart=false", "stop.max_iter=25")
    lr, x, t = 12 / np.linalg.norm(data.x, 2) ** 2, np.zeros(8), 1
    y = x
    for _ in range(25):
        moved = y - lr * (data.x @ y - data.y) @ data.x / 12
        new, next_t = np.sign(moved) * np.maximum(abs(moved) - 40 * lr, 0), (1 + np.sqrt(1 + 4 * t * t)) / 2
        x, y, t = new, new + (t - 1) / next_t * (new - x), next_t
    np.testing.assert_allclose(outcome.history.theta[-1], x, rtol=1e-10)
    assert 0 in x and outcome.metrics["gradient_evals"] == 25


@pytest.mark.parametrize(("slots", "wolfe"), [(1, 0.9), (3, 0.1), (10, 0.9)])
def test_lbfgs_takes_wolfe_steps_along_the_direction_of_the_two_loops(slots, wolfe):
    keys = f"optimizer.history_size={slots}", f"optimizer.wolfe={wolfe}", "stop.max_iter=25"
    history = result("model=rosenbrock", "model.dimension=6", "optimizer=lbfgs", *keys).history
    moves, changes = np.diff(history.theta, axis=0), np.diff(history.gradient, axis=0)
    for step in range(1, 25):
        pairs, direction, shares = list(zip(moves, changes, strict=True))[:step][-slots:], -history.gradient[step], []
        for s, y in reversed(pairs):
            shares.append(s @ direction / (s @ y))
            direction = direction - shares[-1] * y
        direction *= pairs[-1][0] @ pairs[-1][1] / (pairs[-1][1] @ pairs[-1][1])
        for s, y in pairs:
            direction += (shares.pop() - y @ direction / (s @ y)) * s
        np.testing.assert_allclose(*(one / np.linalg.norm(one) for one in (moves[step], direction)), atol=1e-7)
        before, after = history.gradient[step : step + 2] @ moves[step]
        assert history.loss[step + 1] <= history.loss[step] + 1e-4 * before and abs(after) <= wolfe * abs(before)


def test_preconditioned_lbfgs_takes_newtons_step_on_least_squares():
    outcome = result(*QUADRATIC, "optimizer=lbfgs", "optimizer.precondition=true")
    assert outcome.status == "converged" and outcome.metrics["gradient_evals"] == 1


def test_lbfgs_costs_about_what_scipys_does_and_survives_any_first_length():
    overrides = "data=breast_cancer", "model=logistic", "model.l2=1e-3"
    problem, losses = problem_of(*overrides), []

    def evaluate(theta):
        losses.append((point := problem.at(theta)).loss)
        return point.loss, point.gradient

    optimize.minimize(evaluate, np.zeros(problem.size), jac=True, method="L-BFGS-B", tol=1e-16)
    theirs = np.argmax(np.array(losses) - problem.optimum.loss < 1e-10 * problem.gap_scale)
    assert result(*overrides, "optimizer=lbfgs").reached[-1] <= 1.2 * theirs
    assert {one.status for one in results("optimizer=lbfgs", "optimizer.lr=1e-15,1e99").values()} == {"converged"}


@pytest.mark.parametrize("model", ["model=huber", "model=worst_case model.dimension=5"])
def test_polyaks_length_is_the_gap_over_the_squared_gradient(model):
    outcome = result(*model.split(), "optimizer=polyak", "optimizer.relaxation=0.5")
    history = outcome.history
    lengths = np.linalg.norm(np.diff(history.theta[:9], axis=0), axis=1)
    np.testing.assert_allclose(lengths, 0.5 * history.gap[:8] / history.grad_norm[:8])
    assert outcome.status == "converged" and outcome.steps < 500


def test_a_glob_passes_over_what_cannot_work_and_a_name_is_refused(cli, store):
    printed = cli("run", "optimizer=glob(*)", "model=mlp", "dry_run=true").text
    assert "Passing over optimizer=polyak: it needs the optimum's loss" in printed
    assert {job.optimizer.name for job in jobs("optimizer=glob([l*,f*])", "model.l1=1")} == {"fista"}
    for overrides in ("optimizer=gd,polyak", "optimizer=glob(poly*)"):
        with pytest.raises(GdsweepError, match="optimizer=polyak needs the optimum's loss"):
            jobs(overrides, "model=mlp")
    searched = pipeline.run("optimizer=glob([l*,f*])", "model.l1=1", "search=tpe", "search.trials=25")
    assert list(searched.runs["optimizer"]) == ["fista"]


def test_a_rate_in_units_of_the_curvature(cli, store):
    assert len({job.id for job in admitted("optimizer.lr=2/L,2.0/L,20e-1/L")[0]}) == 1
    study = pipeline.run(*QUADRATIC, "optimizer.lr=10/L,2.01/L,1.9/L,0.5/L")
    runs = study.runs.set_index("optimizer.lr").loc[["0.5/L", "1.9/L", "2.01/L", "10/L"]]
    np.testing.assert_allclose(runs["lr"] * hessian()[-1], [0.5, 1.9, 2.01, 10])
    assert list(runs["status"]) == ["converged", "converged", "diverged", "diverged"]
    assert "1.9/L" in study.winner and "edge" not in cli("compare").text
    assert "edge of its grid: the largest" in cli("compare", "--where", "status=converged").text


@pytest.mark.parametrize("optimizer", ["momentum", "nesterov"])
def test_automatic_momentum_is_the_best_pair(optimizer):
    (flattest, *_, steepest), fixed = hessian(), (*QUADRATIC, f"optimizer={optimizer}", "optimizer.momentum=auto")
    root = np.sqrt(steepest / flattest if optimizer == "momentum" else (3 * steepest / flattest + 1) / 4)
    metrics = result(*fixed).metrics
    assert metrics["momentum"] == pytest.approx(((root - 1) / (root + 1)) ** (2 if optimizer == "momentum" else 1))
    assert metrics["predicted_steps"] == pytest.approx(metrics["iterations"], rel=0.05)
    assert result(*fixed, "optimizer.lr=1/L").metrics["iterations"] > metrics["iterations"]


@given(st.floats(1e-4, 0.9), st.floats(0.1, 1), st.floats(0, 0.999), st.booleans())
def test_no_other_momentum_is_faster_at_that_rate(flattest, lr, other, looks_ahead):
    def speed(momentum):
        return Recurrence(momentum, looks_ahead).shrinking(lr, np.array([flattest, 1])).min()

    assert speed(best_momentum(lr, flattest, 1, looks_ahead)) >= speed(other) * (1 - 1e-5)


def test_the_schedule_begins_after_the_warm_up():
    fixed = "data=origin_line", "optimizer.lr=0.1", "optimizer.schedule=cosine", "stop.max_iter=8"
    plain, warm = (one.history for one in results(*fixed, "optimizer.warmup=null,4").values())
    rates = [-np.diff(one.theta[:, 0]) / one.gradient[:-1, 0] for one in (plain, warm)]
    np.testing.assert_allclose(rates[1], [0.025, 0.05, 0.075, 0.1, *rates[0][::2]])
    assert "optimizer.warmup" not in jobs(*fixed)[0].settings


@pytest.mark.parametrize(
    "overrides",
    [
        "optimizer=fista optimizer.lr=1.5/L",
        "optimizer=lbfgs stop.max_iter=3",
        "optimizer=polyak optimizer.relaxation=50 stop.max_iter=50",
        "optimizer=momentum optimizer.momentum=auto stop.max_iter=20",
        "optimizer=adam optimizer.warmup=1000000 stop.max_iter=20",
    ],
)
def test_remedies_work(overrides):
    _, before, after = follow([*QUADRATIC, *overrides.split()])
    assert after.status == "converged", before.reason


def test_the_momentum_map_shows_what_theory_says():
    outcomes = results("experiment=momentum_map").values()
    for outcome in outcomes:
        excess = outcome.metrics["lr"] / outcome.metrics["stability_limit"]
        assert (outcome.status == "diverged") == (excess > 1.001)
    best = min((one for one in outcomes if one.status == "converged"), key=lambda one: one.reached[-1]).metrics
    assert (best["lr"], best["momentum"]) == pytest.approx((4 / 1.1**2, (9 / 11) ** 2), rel=0.1)


def test_the_benchmark_ranks_each_optimizer_at_its_best(cli, store):
    printed = cli("run", "experiment=benchmark", "model=adaline", "optimizer=gd,momentum,lbfgs").text
    assert re.search(r"Over 3 problems .* 1 lbfgs 3/3 .* 2 momentum 3/3 .* 3 gd", printed)
    assert "lbfgs, " not in printed  # its first length is nothing to tune, so no edge of its grid is named
