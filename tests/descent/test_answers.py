"""Every model and optimizer against answers from elsewhere."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special
from sklearn import datasets, linear_model, svm

from pipeline.data.base import Source
from pipeline.data.dataset import Dataset, numbered
from pipeline.problems.fit import Fit
from pipeline.problems.penalty import Penalty
from pipeline.problems.registry import MODELS
from pipeline.problems.sample import Sample
from tests.helpers import admitted, dataset, problem_of, result, results, solved, theta, with_ones

CLASSES = ("data=classification", "data.n_features=3")
PROBLEMS = {
    "linear": ("data.n_features=3",),
    "huber": ("data.n_features=3", "model.delta=20"),
    "adaline": CLASSES,
    "logistic": CLASSES,
    "svm": CLASSES,
    "softmax": (*CLASSES, "data.n_classes=3"),
    "mlp": (*CLASSES, "model.hidden=2"),
}
# From torch.optim 2.13 in float64, at lr 0.05 and its other defaults, by step.
PYTORCH = {
    "momentum": {
        3: [1.1916385130372513, 7.680205779340992, 28.568670414033495],
        200: [-1.7997151455350147, 27.323798167064083, 100.06027490977853],
    },
    "nesterov": {
        3: [1.204460690230169, 10.184635848719584, 38.755948155553135],
        200: [-1.799396956512115, 27.32345922734752, 100.05990253863942],
    },
    "adagrad": {
        3: [1.111361045780003, 1.114126364187352, 1.1142025810090361],
        200: [1.6793963011113, 2.3282411278345254, 2.3397292791703377],
    },
    "rmsprop": {
        3: [1.7066808413065107, 2.134959567911025, 2.1425327936489156],
        200: [-0.09776444732939799, 14.872762662645375, 16.443647069475578],
    },
    "adam": {
        3: [1.149553893154527, 1.1499885939176728, 1.1499976279809694],
        200: [0.5923785546441249, 10.089789771580437, 10.794588473108261],
    },
}


def independent_optimum(model, x, y, l2):
    n = len(y)
    if model == "huber":
        design = with_ones(x)
        loss = lambda t: special.huber(20, design @ t - y).mean() + l2 / 2 * t[1:] @ t[1:]  # noqa: E731
        return optimize.minimize(loss, np.zeros(4), method="BFGS", jac="3-point", tol=1e-10).x
    if model == "svm":  # liblinear penalizes the intercept, unless its column is large
        fitted = svm.LinearSVC(C=1 / (n * l2), dual=False, tol=1e-15, intercept_scaling=1e3).fit(x, y)
    elif model in ("linear", "adaline"):
        fitted = linear_model.Ridge(alpha=n * l2).fit(x, y if model == "linear" else 2 * y - 1)
    else:
        fitted = linear_model.LogisticRegression(C=1 / (n * l2), tol=1e-12, solver="newton-cg").fit(x, y)
    return np.column_stack([np.atleast_1d(fitted.intercept_), np.atleast_2d(fitted.coef_)]).ravel()


def fit_of(model, x, y, intercept=False, standardize=False):
    data = Dataset("", x, y, numbered(x.shape[1]), "y")
    source = Source(standardize=standardize, degree=1)
    return Fit(Sample.of(MODELS[model](intercept=intercept), source, data), Penalty())


def test_the_suite_covers_every_model():
    assert set(PROBLEMS) == {name for name, model in MODELS.items() if model().takes_data}


@pytest.mark.parametrize("intercept", ["true", "false"])
@pytest.mark.parametrize(("model", "data"), [*PROBLEMS.items(), ("mlp", ("data=curve",))])
def test_gradient_matches_finite_differences(model, data, intercept):
    problem = problem_of(f"model={model}", *data, "model.l2=0.3", f"model.intercept={intercept}")
    point = problem.at(np.random.default_rng(1).normal(size=problem.size))
    # A central difference is off by rounding / step and by step^2 times the third derivative; this step evens them.
    rounding = 8 * np.finfo(float).eps * max(abs(point.loss), 1)
    step = np.cbrt(rounding)
    slopes = [
        (problem.at(point.theta + move).loss - problem.at(point.theta - move).loss) / (2 * step)
        for move in step * np.eye(problem.size)
    ]
    np.testing.assert_allclose(point.gradient, slopes, rtol=0, atol=10 * rounding / step)


@pytest.mark.parametrize("model", sorted(set(PROBLEMS) - {"mlp"}))
def test_every_optimizer_reaches_the_independent_optimum(model):
    overrides = f"model={model}", *PROBLEMS[model], "model.l2=0.05"
    data, problem = dataset(*overrides), problem_of(*overrides)
    expected = independent_optimum(model, data.x, data.y, 0.05)
    for name, outcome in results(*overrides, "optimizer=glob(*)").items():
        assert outcome.status == "converged", (name, outcome.reason)
        found = theta(outcome)
        if model == "softmax":  # all intercepts can shift together
            found[::4] -= found[::4].mean()
        np.testing.assert_allclose(found, expected, rtol=1e-5, err_msg=name)
        np.testing.assert_allclose(outcome.optimum, expected, rtol=1e-5)
        truth = outcome.history.loss - problem.at(expected).loss
        np.testing.assert_allclose(outcome.history.gap, truth, rtol=1e-9, atol=1e-9 * outcome.history.loss[0])


def test_every_optimizer_finds_a_minimum_of_the_network():
    listed, preflight = admitted("model=mlp", *PROBLEMS["mlp"], "model.l2=0.05", "optimizer=glob(*)")
    problem = problem_of("model=mlp", *PROBLEMS["mlp"], "model.l2=0.05")
    for name, outcome in solved(listed, preflight).items():
        assert outcome.status == "converged", (name, outcome.reason)
        assert "no optimum is known" in outcome.reason
        assert outcome.history.gap is None
        polished = optimize.minimize(lambda point: problem.at(point).loss, theta(outcome) + 1e-3, tol=1e-10)
        assert (
            outcome.metrics["final_loss"] == pytest.approx(polished.fun, abs=1e-8) and polished.fun < np.log(2) - 0.05
        )


@pytest.mark.parametrize("model", ["linear", "logistic"])
def test_mini_batches_reach_the_optimum_with_defaults(model):
    optimizers = "optimizer=gd,momentum,nesterov,adagrad,rmsprop,adam"
    for name, outcome in results(f"model={model}", *PROBLEMS[model], optimizers, "optimizer.batch_size=32").items():
        assert outcome.status == "converged", (name, outcome.reason)
        np.testing.assert_allclose(theta(outcome), outcome.optimum, atol=2e-3 * np.abs(outcome.optimum).max())


@pytest.mark.parametrize("optimizer", PYTORCH)
def test_trajectory_matches_pytorch(optimizer):
    fixed = "data.n_features=2", "optimizer.lr=0.05", "init=ones", "stop=iterations", "stop.max_iter=200"
    path = result(f"optimizer={optimizer}", *fixed).history.theta
    for step, expected in PYTORCH[optimizer].items():
        np.testing.assert_allclose(path[step], expected, rtol=1e-10)


@pytest.mark.parametrize("rows", [100, 9000])
@pytest.mark.parametrize("model", ["adaline", "logistic"])
def test_batched_loop_agrees_with_a_plain_loop(model, rows):
    problem = (
        f"model={model}",
        *CLASSES,
        f"data.n_samples={rows}",
        "init=uniform",
        "stop=iterations",
        "stop.max_iter=60",
    )
    data = dataset(*problem)
    x, y = with_ones(data.x), data.y
    listed, _ = admitted(
        *(sweep := (*problem, "optimizer=momentum", "optimizer.lr=0.01,0.2", "model.l2=0,0.1", "init.seed=1,2"))
    )
    for job, outcome in zip(listed, results(*sweep).values(), strict=True):
        lr, l2 = job.settings["optimizer.lr"], job.settings["model.l2"] * np.array([0, 1, 1, 1])
        point, velocity, losses = np.random.default_rng(job.settings["init.seed"]).random(4), 0, []
        for _ in range(61):
            z, last = x @ point, point
            residual = z - (2 * y - 1) if model == "adaline" else special.expit(z) - y
            loss = residual**2 / 2 if model == "adaline" else np.logaddexp(0, z) - y * z
            losses.append(loss.mean() + l2 @ point**2 / 2)
            velocity = 0.9 * velocity + residual @ x / rows + l2 * point
            point = point - lr * velocity
        np.testing.assert_allclose(outcome.history.loss, losses, rtol=1e-11)
        np.testing.assert_allclose(theta(outcome), last, rtol=1e-9)


@pytest.mark.parametrize(
    ("schedule", "share"),
    [
        ("constant", lambda epoch: 1),
        ("step optimizer.decay_steps=2 optimizer.decay=0.3", lambda epoch: 0.3 ** (epoch // 2)),
        ("inverse_time optimizer.decay_steps=2", lambda epoch: 1 / (1 + epoch / 2)),
        ("cosine", lambda epoch: (1 + np.cos(np.pi * epoch / 6)) / 2),
    ],
)
def test_an_epoch_is_a_plain_shuffled_pass_at_the_scheduled_rate(schedule, share):
    settings = "optimizer.batch_size=30", "optimizer.seed=5", "optimizer.lr=0.1", "stop=iterations", "stop.max_iter=6"
    outcome, data = result(*settings, *f"optimizer.schedule={schedule}".split()), dataset()
    x, y, point, rng = with_ones(data.x), data.y, np.zeros(2), np.random.default_rng(5)
    for epoch in range(6):
        for rows in np.split(rng.permutation(100), [30, 60, 90]):
            point = point - 0.1 * share(epoch) * (x[rows] @ point - y[rows]) @ x[rows] / 30
    np.testing.assert_allclose(theta(outcome), point, rtol=1e-12)
    assert outcome.metrics["final_loss"] == pytest.approx(np.mean((x @ point - y) ** 2) / 2, rel=1e-12)
    assert outcome.metrics["gradient_evals"] == 6


def test_backtracking_is_armijos_rule_and_counts_its_trials():
    outcome, data = result("optimizer=backtracking", "optimizer.lr=16", "stop=iterations", "stop.max_iter=5"), dataset()
    x, y, point, length, trials = with_ones(data.x), data.y, np.zeros(2), 16, 0
    loss = lambda t: np.mean((x @ t - y) ** 2) / 2  # noqa: E731
    for _ in range(5):
        gradient, trials = (x @ point - y) @ x / 100, trials + 1
        while loss(point - length * gradient) > loss(point) - 0.25 * length * gradient @ gradient:
            length, trials = length / 2, trials + 1
        point, length = point - length * gradient, 2 * length
    np.testing.assert_allclose(theta(outcome), point, rtol=1e-11)
    assert (outcome.metrics["gradient_evals"], outcome.metrics["loss_evals"]) == (trials, trials)


def test_diabetes_gives_six_digits_with_defaults():
    x, y = datasets.load_diabetes(return_X_y=True, scaled=False)
    outcome = result("data=diabetes")
    assert outcome.status == "converged"
    np.testing.assert_allclose(theta(outcome), np.linalg.lstsq(with_ones(x), y)[0], rtol=1e-6)


@pytest.mark.parametrize("condition", [10, 100, 500])
@pytest.mark.parametrize("optimizer", ["gd", "momentum", "nesterov"])
def test_theory_predicts_the_steps(optimizer, condition):
    for outcome in results(
        "data=conditioned", f"data.condition={condition}", f"optimizer={optimizer}", "data.seed=0,1,2"
    ).values():
        assert outcome.metrics["condition_number"] == pytest.approx(condition)
        assert outcome.metrics["predicted_steps"] == pytest.approx(outcome.metrics["iterations"], rel=0.2)


def test_the_best_rate_shrinks_the_steepest_and_flattest_directions_alike():
    x = with_ones(dataset("data=conditioned").x)
    flattest, *_, steepest = np.linalg.eigvalsh(x.T @ x / len(x))
    assert result("data=conditioned").metrics["best_lr"] == pytest.approx(2 / (flattest + steepest))


def test_the_reduction_keeps_the_loss_of_a_near_exact_fit():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(30_000, 5)) + 10
    y = x @ np.arange(5.0) * 100 + 1e-6 * rng.normal(size=len(x))
    problem = fit_of("linear", x, y)
    assert problem.at(np.arange(5.0) * 100).loss == pytest.approx(
        np.mean((x @ (np.arange(5.0) * 100) - y) ** 2) / 2, rel=1e-4
    )


def test_logistic_loss_is_exact_at_any_margin():
    x, y = np.array([[1.0], [1.0], [1e-3]]), np.array([1.0, -1.0, 1.0])
    problem = fit_of("logistic", x, y)
    for weight in (1e-9, 40, 800, -5e4):
        assert problem.at(np.array([weight])).loss == pytest.approx(
            np.logaddexp(0, -y * x[:, 0] * weight).mean(), rel=1e-14
        )


@given(st.integers(0, 2**31), st.booleans(), st.integers(-30, 30))
def test_user_units_give_the_same_predictions(seed, intercept, exponent):
    rng = np.random.default_rng(seed)
    x = (rng.normal(size=(20, 3)) + 5) * 10.0**exponent
    problem = fit_of("linear", x, rng.normal(size=20), intercept, standardize=True)
    inner = rng.normal(size=problem.size)
    outer = problem.to_user(inner)
    np.testing.assert_allclose((with_ones(x) if intercept else x) @ outer, problem.design.x @ inner, atol=1e-11)
    np.testing.assert_allclose(problem.from_user(outer), inner, atol=1e-11)
