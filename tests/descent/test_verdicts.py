import numpy as np
import pytest

from tests.helpers import dataset, result, results, theta, with_ones, write_table


def tables():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, 2))
    y = x @ [2, -1] + 3 + 0.3 * rng.normal(size=60)
    houses = np.column_stack([rng.uniform(800, 4000, 50), rng.integers(1, 6, 50)])
    return x, y, houses, houses @ [140, -9000] + 90_000 + rng.normal(scale=50_000, size=50)


X, Y, HOUSES, PRICES = tables()


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
@pytest.mark.parametrize("start", ["zeros", "uniform"])
def test_units_change_neither_status_nor_digits(scale, start):
    table = write_table("t.csv", HOUSES, PRICES * scale)
    for name, outcome in results(*table, f"init={start}", "optimizer=glob(*)").items():
        assert outcome.status == "converged", name
        np.testing.assert_allclose(theta(outcome), np.linalg.lstsq(with_ones(HOUSES), PRICES)[0] * scale, rtol=1e-8)
    assert result(*table, "optimizer.lr=2.5").status == "diverged"


def test_a_zero_target():
    table = write_table("t.csv", X, 0 * Y)
    outcome = result(*table)
    assert (outcome.status, outcome.metrics["final_loss"], outcome.metrics["iterations"]) == ("converged", 0, 0)
    assert result(*table, "init=ones").status == "converged"
    assert result(*table, "init=ones", "optimizer.lr=1e-6", "stop=loss_change", "stop.tol=1").status == "stalled"


def test_a_constant_target_and_one_that_no_feature_explains():
    assert result(*write_table("t.csv", X, 0 * Y + 7)).status == "converged"
    assert result(*write_table("u.csv", [[1], [1], [-1], [-1]], [1, -1, 1, -1]), "init=ones").status == "converged"


@pytest.mark.parametrize("optimizer", ["gd", "momentum", "nesterov"])
def test_the_stability_limit_is_sharp(optimizer):
    limit = result(f"optimizer={optimizer}").metrics["stability_limit"]
    below, above = results(f"optimizer={optimizer}", f"optimizer.lr={0.995 * limit},{1.005 * limit}").values()
    assert (below.status, above.status) == ("converged", "diverged")
    assert float(above.reason.split("above the stability limit ")[1].split(";")[0]) == pytest.approx(limit, rel=4e-3)


def test_slow_growth_is_divergence_when_the_budget_ends():
    outcome = result("optimizer.lr=1.869", "stop=iterations", "stop.max_iter=1000")
    assert (outcome.status, outcome.metrics["iterations"]) == ("diverged", 1000)
    assert "lr 1.869 is above the stability limit 1.8686" in outcome.reason


def test_a_momentum_transient_is_not_divergence():
    outcome = result("optimizer=momentum", "optimizer.momentum=0.995", "optimizer.lr=3.7278")
    assert outcome.history.loss.max() > 1e3 * outcome.history.loss[0]
    assert outcome.status == "converged"


@pytest.mark.parametrize(
    "overrides", ["", "model=svm data=classification", "model=mlp", "optimizer.batch_size=10", "model=huber model.l2=1"]
)
@pytest.mark.parametrize("lr", ["50", "1e150", "1e308"])
def test_a_diverged_run_stops_early_with_finite_numbers(overrides, lr):
    outcome = result(*overrides.split(), f"optimizer.lr={lr}")
    assert outcome.status == "diverged" and outcome.metrics["iterations"] < 100
    assert all(
        np.isfinite(values).all() for values in [*outcome.history.arrays().values(), list(outcome.metrics.values())]
    )


def test_raw_features_are_told_to_standardize():
    raw = *write_table("t.csv", HOUSES, PRICES), "data.standardize=false"
    diverged = result(*raw, "optimizer.lr=0.001")
    assert diverged.status == "diverged" and "stability limit" in diverged.reason and "standardize" in diverged.reason
    stalled = result(*raw, "optimizer.lr=1e-7", "stop=loss_change", "stop.tol=100")
    assert stalled.status == "stalled" and "standardize" in stalled.reason


@pytest.mark.parametrize("model", ["linear", "mlp"])
def test_a_tiny_rate_never_converges(model):
    for outcome in results(f"model={model}", "optimizer.lr=1e-15", "stop=glob(*)", "stop.max_iter=200").values():
        assert outcome.status in ("max_iter", "stalled")


def test_a_large_intercept_does_not_hide_a_wrong_slope():
    table = write_table("t.csv", X, Y + 1e6)
    outcome = result(
        *table, "init=given", "init.theta=[1000003,1.5,-1]", "optimizer.lr=1e-9", "stop=loss_change", "stop.tol=1"
    )
    assert outcome.status == "stalled"


def test_a_hopeless_polynomial_is_never_converged():
    x = np.linspace(-9, -3, 80)
    table = write_table("t.csv", x[:, None], np.tanh(3 * (x + 6)) + 0.01 * np.random.default_rng(1).normal(size=80))
    for outcome in results(
        *table, "data.degree=10", "optimizer=glob(*)", "stop.max_iter=1000", "stop.tol=1e-12,1e-4"
    ).values():
        assert outcome.status in ("max_iter", "stalled")


@pytest.mark.parametrize("model", ["linear", "logistic"])
def test_a_short_budget_says_how_many_steps_were_needed(model):
    problem = "data=classification", f"model={model}", "optimizer.lr=0.1"
    needed, reason = (
        result(*problem).metrics["iterations"],
        result(*problem, "stop.max_iter=3000" if model == "logistic" else "stop.max_iter=50").reason,
    )
    said = int(reason.split("needs about ")[1].split()[0].replace(",", ""))
    assert needed / 2 < said < 2 * needed


@pytest.mark.parametrize("start", ["zeros", "normal"])
@pytest.mark.parametrize("model", ["linear", "huber", "logistic"])
def test_duplicated_and_constant_columns(model, start):
    y = Y + 2 * X[::-1, 0] > 3 if model == "logistic" else Y
    plain = result(*write_table("t.csv", X, y), f"model={model}")
    outcome = result(
        *write_table("u.csv", np.c_[X, 3 * X[:, 0], np.full(60, 0.1)], y), f"model={model}", f"init={start}"
    )
    assert outcome.status == "converged" and "do not determine theta" in outcome.reason
    assert outcome.metrics["final_loss"] == pytest.approx(plain.metrics["final_loss"], rel=1e-9)
    assert outcome.history.gap[-1] < 1e-12


def test_more_columns_than_rows():
    for outcome in results("data.n_samples=10", "data.n_features=40", "init=zeros,normal", "model.l2=0,0.1").values():
        assert outcome.status == "converged"
    assert result("data.n_samples=10", "data.n_features=40", "stop=iterations", "stop.max_iter=2").status == "max_iter"


@pytest.mark.parametrize(
    "overrides",
    ["model=logistic data.classes=[setosa,virginica]", "model=softmax", "model=softmax optimizer=barzilai_borwein"],
)
def test_separable_classes_have_no_optimum_until_penalized(overrides):
    free, penalized = results("data=iris", *overrides.split(), "model.l2=0,0.1", "stop.max_iter=3000").values()
    assert free.status == "stalled" and "separable" in free.reason and free.history.gap is None
    assert penalized.status == "converged"


def test_a_category_with_one_class_is_separation_too():
    y = np.random.default_rng(2).random(60) < 0.5
    rare = y & (np.arange(60) < 12)
    assert "separable" in result(*write_table("t.csv", np.c_[X, rare], y), "model=logistic", "stop.max_iter=50").reason


def test_confident_rows_alone_are_not_separation():
    outcome = result("data=iris", "data.classes=[versicolor,virginica]", "model=logistic", "optimizer=barzilai_borwein")
    assert outcome.status == "converged"
    assert (
        np.abs(
            with_ones(dataset("data=iris", "data.classes=[versicolor,virginica]", "model=logistic").x) @ theta(outcome)
        ).max()
        > 20
    )


def test_the_squared_hinge_reaches_zero_on_separable_classes():
    outcome = result("data=iris", "data.classes=[setosa,virginica]", "model=svm", "optimizer=momentum")
    assert outcome.status == "converged" and "separable" in outcome.reason and outcome.metrics["accuracy"] == 1


def test_a_network_from_zero_is_a_saddle():
    outcome = result("data=curve", "model=mlp", "init=zeros")
    assert outcome.status == "stalled" and "saddle" in outcome.reason


def test_restarts_find_different_minima():
    outcomes = results("experiment=restarts").values()
    assert len({round(outcome.metrics["final_loss"], 4) for outcome in outcomes if outcome.status == "converged"}) > 1


def test_every_optimizer_of_the_preset_converges():
    assert {outcome.status for outcome in results("experiment=optimizers", "init.seed=0").values()} == {"converged"}


def test_an_outlier_fools_neither_hubers_delta_nor_its_verdict():
    table = *write_table("t.csv", X, np.r_[1e7, Y[1:]]), "model=huber"
    outcome = result(*table)
    assert outcome.status == "converged" and theta(outcome) == pytest.approx([3, 2, -1], abs=0.15)
    assert result(*table, "optimizer.lr=1e-12", "stop=iterations", "stop.max_iter=10").status == "max_iter"


def test_slow_growth_is_divergence_without_theory_too():
    outcomes = results("optimizer.lr=1.88", "optimizer.schedule=constant,step", "stop.max_iter=100").values()
    assert [outcome.status for outcome in outcomes] == ["diverged"] * 2


def test_mini_batches_are_not_stopped_by_a_large_mean():
    assert result(*write_table("t.csv", X, Y + 1e6), "optimizer.batch_size=20").status == "converged"


def test_a_network_that_separates_the_classes_has_no_optimum():
    outcome = result("data=iris", "data.classes=[setosa,virginica]", "model=mlp", "optimizer=barzilai_borwein")
    assert outcome.status == "stalled" and "separable" in outcome.reason
