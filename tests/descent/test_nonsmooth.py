"""l1 and bounds, against published optima, scikit-learn and SciPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, sparse
from sklearn import datasets, linear_model

import pipeline
from pipeline.data.dataset import Dataset, numbered
from pipeline.data.sources import Table
from pipeline.jobs.automatic import problem_for
from pipeline.optimizers.registry import OPTIMIZERS
from pipeline.problems.nonsmooth import Nonsmooth
from pipeline.problems.registry import MODELS
from pipeline.support.errors import GdsweepError
from tests.helpers import admitted, bits, dataset, problem_of, result, results, solved, theta, with_ones
from tests.remedies import follow

PROXIMAL = "optimizer=" + ",".join(name for name, optimizer in OPTIMIZERS.items() if optimizer.is_proximal)
LASSO = [0, -18.6761707, 5.62674455, 1.01978609, -0.13997984, 0, -0.82222261, 0, 46.80139282, 0.22309532]
NOT_NEGATIVE = [0, 0, 6.30872193, 0.88790118, 0, 0, 0, 2.51204901, 45.27301091, 0.13190885]


def optimum_of(model, x, y, **keys):
    """On the raw columns."""
    loss, source = MODELS[model](model, **{"intercept": True, "l2": 0.0} | keys), Table(degree=1, test_fraction=0.0)
    with np.errstate(all="ignore"):
        return problem_for(loss, source, Dataset("d", x, y, numbered(x.shape[1]), "y")).optimum


def correlated(rows, columns, seed):
    rng = np.random.default_rng(seed)
    x = (rng.normal(size=(rows, columns)) + rng.normal(size=(rows, 1))) * rng.uniform(0.2, 5, columns)
    return x, x[:, :3] @ rng.normal(size=3) + 4 + rng.normal(size=rows)


def assert_same(found, expected, tolerance):
    assert list(found == 0) == list(np.asarray(expected) == 0)
    assert found == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize(
    ("key", "loss", "weights"),
    [("model.l1=1", 1533.76871696259, LASSO), ("model.lower=0", 1537.08933986576, NOT_NEGATIVE)],
)
def test_the_known_optima_of_diabetes(key, loss, weights):
    for name, outcome in results("data=diabetes", key, PROXIMAL).items():
        assert outcome.status == "converged", name
        assert outcome.metrics["final_loss"] == pytest.approx(loss, abs=1e-10)
        assert_same(theta(outcome)[1:], weights, 2e-8)
        assert_same(np.array(outcome.optimum[1:]), weights, 1e-8)


@given(st.integers(0, 10**6), st.sampled_from([(40, 6), (20, 50)]), st.sampled_from([0.03, 0.3, 3, 300]))
def test_the_lasso_is_that_of_lars(seed, shape, l1):
    x, y = correlated(*shape, seed)
    lars = linear_model.LassoLars(l1).fit(x, y)
    assert_same(optimum_of("linear", x, y, l1=l1).theta, [lars.intercept_, *lars.coef_.round(14)], 1e-8)


@given(st.integers(0, 10**6), st.sampled_from([(0.0, None), (None, -0.1), (-0.2, 0.3), (0.5, 2.0)]))
def test_bounded_least_squares_is_that_of_scipy(seed, bounds):
    x, y = correlated(30, 8, seed)
    lower, upper = -np.inf if bounds[0] is None else bounds[0], np.inf if bounds[1] is None else bounds[1]
    box = np.r_[-np.inf, [lower] * 8], np.r_[np.inf, [upper] * 8]
    expected = optimize.lsq_linear(with_ones(x), y, box, method="bvls", tol=1e-14).x
    assert optimum_of("linear", x, y, lower=bounds[0], upper=bounds[1]).theta == pytest.approx(expected, abs=1e-9)


def test_the_positive_elastic_net_is_that_of_scikit_learn():
    x, y = correlated(60, 12, 0)
    net = linear_model.ElasticNet(0.5, l1_ratio=0.4, positive=True, tol=1e-14, max_iter=10**5).fit(x, y)
    assert_same(optimum_of("linear", x, y, l1=0.2, l2=0.3, lower=0.0).theta, [net.intercept_, *net.coef_], 1e-9)


def test_softmax_is_that_of_scikit_learn():
    x, y = datasets.load_iris(return_X_y=True)
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    fitted = linear_model.LogisticRegression(C=1 / 7.5, l1_ratio=1, solver="saga", tol=1e-12, max_iter=10**4).fit(x, y)
    assert_same(optimum_of("softmax", x, 1.0 * y, l1=0.05).theta, np.c_[fitted.intercept_, fitted.coef_].ravel(), 1e-7)


def test_wide_sparse_data_is_never_factorized(monkeypatch):
    monkeypatch.setattr(np.linalg, "qr", None)
    rng = np.random.default_rng(0)
    x = sparse.random_array((2000, 6000), density=0.004, format="csr", rng=rng)
    y = 1.0 * (x @ rng.normal(size=6000) > 0)
    fitted = linear_model.LogisticRegression(C=1, l1_ratio=1, solver="liblinear", fit_intercept=False, tol=1e-8)
    assert_same(optimum_of("logistic", x, y, l1=1 / 2000, intercept=False).theta, fitted.fit(x, y).coef_[0], 1e-6)


def test_an_exact_fit_and_separable_classes():
    x, _ = correlated(30, 5, 0)
    assert optimum_of("linear", x, x @ np.arange(5), lower=0.0).theta[1:] == pytest.approx(np.arange(5), abs=1e-12)
    y = 1.0 * (x[:, 0] > 0)
    assert "separable" in optimum_of("logistic", x, y, lower=0.0).endless
    assert "partly separable" in problem_of("data=iris", "model=softmax", "model.lower=0").optimum.endless
    for keys in ({"upper": 0.0}, {"lower": -1.0, "upper": 1.0}, {"l1": 1e-3}):  # each stops the weights' growth
        assert optimum_of("logistic", x, y, **keys).loss > 0


@given(st.integers(0, 10**6))
def test_the_proximal_step_is_the_best_point_and_its_slope_the_way_there(seed):
    rng = np.random.default_rng(seed)
    (lower, upper), (start, gradient), (l1, lr) = np.sort(rng.normal(size=2)), rng.normal(size=2), rng.random(2) + 0.01
    nonsmooth, grid = Nonsmooth(l1, lower, upper, lr), np.linspace(lower, upper, 10_001)
    end = nonsmooth.proximal(start - lr * gradient, lr)
    assert end == pytest.approx(
        grid[np.argmin(gradient * grid + l1 * abs(grid) + (grid - start) ** 2 / 2 / lr)], abs=1e-3
    )
    assert nonsmooth.slope(start, gradient) == pytest.approx((start - end) / lr)


@pytest.mark.parametrize("batch_size", [None, 30])
def test_gd_is_the_textbooks_proximal_descent(batch_size):
    keys = (
        "data.n_features=4",
        "model.l1=9",
        "model.upper=40",
        "optimizer.lr=0.2",
        f"optimizer.batch_size={batch_size or 'null'}",
    )
    outcome, data = result(*keys, "stop=iterations", "stop.max_iter=5"), dataset(keys[0])
    x, weights, rng, size = with_ones(data.x), np.zeros(5), np.random.default_rng(0), batch_size or 100
    for _ in range(5):
        for rows in np.split(rng.permutation(100), range(size, 100, size)):
            weights -= 0.2 * (x[rows] @ weights - data.y[rows]) @ x[rows] / size
            cut = 0.2 * 9 * len(rows) / size
            weights[1:] = np.minimum(np.sign(weights[1:]) * np.maximum(abs(weights[1:]) - cut, 0), 40)
    assert theta(outcome) == pytest.approx(weights, rel=1e-12)
    whole = np.mean((x @ weights - data.y) ** 2) / 2 + 9 * abs(weights[1:]).sum()
    assert outcome.metrics["final_loss"] == pytest.approx(whole, rel=1e-12)


def test_a_run_says_where_noise_leaves_its_zeros_inexact():
    outcome = result("data=diabetes", "model.l1=1", "optimizer.batch_size=64", "stop=iterations", "stop.max_iter=1500")
    missed = np.count_nonzero(theta(outcome)[1:][np.equal(LASSO, 0)])
    assert outcome.status == "converged" and f"{missed} of the optimum's 3 zeros" in outcome.reason


def test_weights_end_exactly_on_their_bounds_in_the_datas_units():
    for outcome in results("data=diabetes", "model.lower=0.1,-0.3", "model.upper=0.7,1.1", PROXIMAL).values():
        path = outcome.history.theta[:, 1:]
        assert outcome.status == "converged"
        assert {path[-1].min(), path[-1].max()} == {path.min(), path.max()} <= {0.1, -0.3, 0.7, 1.1}


def test_the_default_start_is_the_nearest_to_zero_and_a_random_one_is_moved_inside():
    starts = results("data=diabetes", "model.lower=2", "init=auto,normal", "stop.max_iter=1")
    assert list(starts["init=auto"].history.theta[0, 1:]) == [2] * 10
    assert starts["init=normal"].history.theta[0, 1:].min() == 2


def test_a_runs_bits_do_not_depend_on_its_batch():
    sweep = "data=classification", "model=logistic", "model.l1=0,0.01,0.1", "model.upper=null,0.5", "data.seed=0,1"
    jobs, preflight = admitted(*sweep, "optimizer=gd,barzilai_borwein", "stop.max_iter=30")
    together = solved(jobs, preflight)
    for job in jobs:
        assert bits(solved([job], preflight)[job.name]) == bits(together[job.name])


@pytest.mark.parametrize(
    "overrides",
    [
        "data=diabetes model.l1=1 optimizer.lr=1",
        "data=diabetes model.lower=0 stop.max_iter=10",
        "data=diabetes model.l1=0.1 stop=loss_change stop.tol=1",
        "data=iris model=softmax model.lower=0 stop.max_iter=100",
    ],
)
def test_remedies_work(overrides):
    _, before, after = follow(overrides.split())
    assert after.status == "converged", before.reason


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("model.lower=1 model.upper=0", "bounds cross"),
        ("model.lower=1 init=zeros", "starts x1 at 0, which is below model.lower=1"),
        ("model.upper=1 init=given init.theta=[5,2]", "starts x1 at 2, which is above model.upper=1"),
        ("data=diabetes model.upper=1.5 init=ones", "starts sex at 2.0"),
        ("model.l1=1 optimizer=gd,adam", "optimizer=adam takes no proximal steps.*These do: gd.*saga"),
        ("model.upper=1 optimizer=momentum", "optimizer=momentum takes no proximal steps.*model.upper"),
        ("model=mlp model.l1=1", "needs model=linear"),
        ("model.l1=-1", "model.l1 must be a number of 0 or more"),
    ],
)
def test_refusals(overrides, message):
    with pytest.raises(GdsweepError, match=message):
        admitted(*overrides.split())


def test_a_run_reruns_and_is_drawn(cli, store):
    run_id = pipeline.run("model.l1=5", "model.upper=30", "optimizer=gd,backtracking").runs["run_id"][0]
    assert "2 identical" in cli("rerun", "--experiment", "regression").text
    assert list(pipeline.vary(run_id, "model.lower=1").runs["init"]) == ["auto"]  # zero is no longer within its bounds
    assert "path.png" in cli("show", run_id).text


def falls_for_ever(x, y, side):
    """By one linear program: whether a direction that the bound allows lowers no margin, and raises some."""
    signed = with_ones(x) * (2 * y - 1)[:, None]
    box = [(-1, 1)] + [sorted((0, side))] * x.shape[1]
    return optimize.linprog(-signed.sum(axis=0), -signed, np.zeros(len(y)), bounds=box).fun < -1e-7


@pytest.mark.parametrize("bound", [{"lower": 0.0}, {"upper": 0.0}, {"lower": -30.0}])
@pytest.mark.parametrize("kind", ["apart", "a rare column", "a category"])
@pytest.mark.parametrize("seed", range(2))
def test_a_bound_leaves_an_optimum_only_if_it_bars_every_endless_way(bound, kind, seed):
    rng = np.random.default_rng(seed)
    x, group = rng.normal(size=(60, 2)), np.arange(60) % 3
    y = 1.0 * (x[:, 0] * (-1) ** seed + rng.logistic(size=60) * (kind != "apart") > 0)
    if kind == "apart":
        x[:, 0] += 3 * np.sign(x[:, 0])
    else:
        y[group == 0] = seed
        x = np.c_[x, np.eye(3)[group][:, : 3 if kind == "a category" else 1]]
    optimum = optimum_of("logistic", x, y, **bound)
    assert bool(optimum.endless) == falls_for_ever(x, y, 1 if "lower" in bound else -1)
    assert (optimum.loss is None) == bool(optimum.endless)


def test_few_rows_under_a_far_bound_have_an_optimum_just_where_they_should():
    for seed in range(120):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(rng.choice([4, 12, 40]), rng.choice([1, 2, 6])))
        x = x if seed % 3 else 1.0 * (x > 0.5)
        scores = x @ np.abs(rng.normal(size=x.shape[1])) * rng.choice([-1, 1])
        y = 1.0 * (scores + rng.choice([0, 0.3]) * rng.normal(size=len(x)) > 0)
        if y.min() < y.max():
            key, bound = str(rng.choice(["lower", "upper"])), float(rng.choice([0, -2, 2, -40, 40]))
            optimum = optimum_of("logistic", x, y, **{key: bound})
            endless = falls_for_ever(x, y, 1 if key == "lower" else -1)
            assert (bool(optimum.endless), optimum.loss is None) == (endless, endless), seed


@pytest.mark.parametrize("model", ["svm", "logistic"])
def test_separated_classes_keep_the_loss_that_a_bound_leaves(model):
    x, y = np.array([[-2.0], [-1], [1], [2]]), np.array([1.0, 1, 0, 0])
    held = optimum_of(model, x, y, lower=-0.9)
    assert held.theta == pytest.approx([0, -0.9], abs=1e-9)
    assert held.loss == pytest.approx(0.005 if model == "svm" else np.log1p(np.exp([-0.9, -1.8])).mean())
    roomy = optimum_of(model, x, y, lower=-500.0, upper=500.0)
    assert (roomy.theta, roomy.loss) == (None, 0)


def test_svm_has_no_single_optimum_on_classes_that_a_bound_lets_it_separate():
    x, _ = correlated(30, 5, 0)
    optimum = optimum_of("svm", x, 1.0 * (x[:, 0] > 0), lower=0.0)
    assert (optimum.theta, optimum.loss) == (None, 0)
