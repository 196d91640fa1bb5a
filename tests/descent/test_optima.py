"""An optimum is used only with a certificate, and accuracy is measured against what the features explain."""

import re
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special
from sklearn import linear_model

from pipeline.problems.problem import Problem
from pipeline.problems.separation import _doubts_gram
from pipeline.problems.spectrum import Spectrum, curvatures
from tests.helpers import ROOT, dataset, problem_of, result, results, theta, with_ones, write_table

IMPORTS = "import numpy as np\nfrom scipy.special import expit\nclass Thing:\n"
SMOOTHED_LASSO = """
    convex = True
    def loss(self, theta, x, y): return np.mean((x @ theta - y) ** 2) / 2 + 0.05 * np.hypot(theta, 0.01).sum()
    def gradient(self, theta, x, y): return (x @ theta - y) @ x / len(y) + 0.05 * theta / np.hypot(theta, 0.01)
"""
WORST_CASE = """
    convex = True
    def loss(self, theta, x, y): return (np.diff(theta, prepend=0, append=0) ** 2).sum() / 8 - theta[0] / 4
    def gradient(self, theta, x, y):
        return -np.diff(theta, 2, prepend=0, append=0) / 4 - (np.arange(len(theta)) == 0) / 4
"""
LOGISTIC = """
    convex = True
    def loss(self, theta, x, y): return np.logaddexp(0, (1 - 2 * y) * (x @ theta)).mean()
    def gradient(self, theta, x, y): return (expit(x @ theta) - y) @ x / len(y)
"""


def plug_in(body):
    Path("mine/model").mkdir(parents=True, exist_ok=True)
    Path("mine/model/thing.py").write_text(IMPORTS + body)
    Path("mine/model/thing.yaml").write_text("_target_: thing.Thing")
    return "model=thing"


def function_of_two(loss, gradient, convex=False):
    return plug_in(f"""
    convex = {convex}
    def loss(self, theta, x, y): a, b = theta; return {loss}
    def gradient(self, theta, x, y): a, b = theta; return np.array([{gradient}], float)
""")


def line(rng, rows=60):
    x = rng.normal(size=(rows, 2))
    return x, x @ [2.96, -1] + 3 + 0.3 * rng.normal(size=rows)


@pytest.mark.parametrize("shape", ["doubled", "wide"])
def test_a_plug_ins_optimum_is_sought_in_every_direction(shape):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(12, 20)) if shape == "wide" else rng.normal(size=(40, 2)) @ [[1, 0, 1, 3], [0, 1, 1, 0]]
    y = x[:, 0] - 2 * x[:, 1] + 0.1 * rng.normal(size=len(x))
    words = plug_in(SMOOTHED_LASSO), *write_table("t.csv", x, y), "data.standardize=false", "optimizer=barzilai_borwein"
    outcome, design = result(*words, config_dir="mine"), with_ones(x)
    best = optimize.minimize(
        lambda t: np.mean((design @ t - y) ** 2) / 2 + 0.05 * np.hypot(t, 0.01).sum(),
        np.zeros(design.shape[1]),
        jac="3-point",
        tol=1e-11,
    )
    assert outcome.status == "converged"
    assert outcome.history.loss[0] - outcome.history.gap[0] == pytest.approx(best.fun, abs=1e-10)


def test_nesterovs_worst_function_is_not_solved_in_a_step():
    words = plug_in(WORST_CASE), "data.n_samples=100", "data.n_features=200", "optimizer.lr=1", "stop.max_iter=50"
    outcome = result(*words, config_dir="mine")
    assert outcome.status == "max_iter" and outcome.metrics["final_gap"] >= (1 / 51 - 1 / 202) / 8  # his lower bound
    np.testing.assert_allclose(outcome.optimum, 1 - np.arange(1, 202) / 202, atol=1e-6)
    assert outcome.history.gap[0] == pytest.approx((1 - 1 / 202) / 8, rel=1e-10)


def test_a_run_that_goes_below_the_optimum_disproves_it():
    wells = function_of_two(
        "(a * a - 1) ** 2 + 0.3 * a + (b - 1) ** 2 + 9", "4 * a * (a * a - 1) + 0.3, 2 * b - 2", True
    )
    Path("mine/model/thing.py").write_text(
        Path("mine/model/thing.py").read_text().replace("= theta;", "= theta + [0.9, 0];")
    )
    starts = "init=given", "init.theta=[0,0],[-2,0]", "optimizer.lr=0.05", "model.intercept=false", "data.n_features=2"
    near, lower = results(wells, *starts, config_dir="mine").values()
    assert lower.metrics["final_loss"] < near.metrics["final_loss"] - 0.5
    assert lower.status == "stalled" and "not convex" in lower.reason
    assert lower.history.gap is None and lower.optimum is None and not lower.reached


@pytest.mark.parametrize("model", ["logistic", "adaline"])
@pytest.mark.parametrize("offset", [1e7, 1e13])
@pytest.mark.parametrize("rule", ["iterations", "relative stop.tol=1e-6", "gradient stop.tol=1e9"])
def test_a_small_gradient_alone_never_makes_a_convex_run_converged(model, offset, rule):
    rng = np.random.default_rng(1)
    x = rng.normal(size=(200, 2))
    table = write_table("t.csv", x + offset, rng.random(200) < special.expit(x @ [2, -1]))
    words = *table, f"model={model}", "stop.max_iter=300", *f"stop={rule}".split()
    raw = result(*words, "data.standardize=false")
    assert raw.status in ("max_iter", "stalled") and "data.standardize=true" in raw.reason
    assert raw.metrics["accuracy"] < 0.6 < result(*words).metrics["accuracy"]


def test_an_offset_in_y_changes_no_accuracy():
    data, sweep = dataset("data=conditioned"), ("data.standardize=false", "optimizer=gd,nesterov")
    plain, shifted = (results(*write_table("t.csv", data.x, data.y + shift), *sweep) for shift in (0, 1e5))
    best = np.linalg.lstsq(with_ones(data.x), data.y)[0]
    for outcome in shifted.values():
        assert outcome.status == "converged"
        assert outcome.metrics["gap_scale"] == pytest.approx(np.var(data.x @ best[1:]) / 2)
        np.testing.assert_allclose(outcome.history.theta[outcome.reached[-1], 1:], best[1:], atol=1e-3)
    assert shifted["optimizer=gd"].reached == plain["optimizer=gd"].reached  # its first step settles the intercept
    assert shifted["optimizer=nesterov"].reached[-1] < shifted["optimizer=gd"].reached[-1]


@pytest.mark.parametrize("optimizer", ["gd", "momentum", "adam", "barzilai_borwein"])
def test_the_default_rule_keeps_its_digits_under_a_large_mean(optimizer):
    rng = np.random.default_rng(2)
    x, y = line(rng)
    x[:, 1] += 3 * x[:, 0]
    outcome = result(*write_table("t.csv", x, y + 4e7), f"optimizer={optimizer}")
    assert outcome.status == "converged"
    np.testing.assert_allclose(theta(outcome)[1:], np.linalg.lstsq(with_ones(x), y)[0][1:], rtol=1e-5)


@pytest.mark.parametrize("outlier", [1e7, 1e30, -1e90])
@pytest.mark.parametrize("delta", ["auto", "0.5"])
def test_no_outlier_hides_hubers_slope(outlier, delta):
    x, y = line(np.random.default_rng(3))
    outcome = result(*write_table("t.csv", x, np.r_[outlier, y[1:]]), "model=huber", f"model.delta={delta}")
    y[0], width = np.sign(outlier) * 100, outcome.metrics["delta"]
    best = optimize.least_squares(
        lambda t: with_ones(x) @ t - y, [3, 3, -1], loss="huber", f_scale=width, ftol=1e-15, xtol=1e-15, gtol=1e-15
    )
    assert outcome.status == "converged" and 0.2 < width < 1
    np.testing.assert_allclose(theta(outcome), best.x, rtol=1e-6)
    y[0] = outlier
    assert outcome.metrics["final_loss"] == pytest.approx(
        special.huber(width, with_ones(x) @ theta(outcome) - y).mean(), rel=1e-13
    )


def test_the_stated_accuracy_holds_for_theta_as_printed():
    x = np.arange(0, 210, 10.0)
    exact = np.array([2, 1, 1, 1, 1, 1.0])
    table = write_table("t.csv", x[:, None], np.polynomial.polynomial.polyval(x, exact))
    for outcome in results(*table, "data.degree=5", "optimizer=barzilai_borwein", "stop.tol=1e-12,1e-14,1e-9").values():
        claim = re.match(r"(?:within (\S+) of|(\S+)% off) the optimum after", outcome.reason)
        if claim:
            assert abs(theta(outcome) / exact - 1).max() <= (float(claim[1]) if claim[1] else float(claim[2]) / 100)
        else:
            assert "predictions" in outcome.reason and abs(theta(outcome) / exact - 1).max() > 1e-3


def test_a_budget_that_ends_with_the_promised_digits_is_converged():
    needed = int(result("optimizer.lr=0.01").metrics["iterations"])
    budgets = f"stop.max_iter={needed * 3 // 4},{needed // 3}"
    enough, short = results("optimizer.lr=0.01", budgets).values()
    assert (enough.status, short.status) == ("converged", "max_iter")
    np.testing.assert_allclose(theta(enough), enough.optimum, rtol=1e-6)
    assert result("optimizer.lr=0.01", f"stop.max_iter={needed * 3 // 4}", "stop.tol=1e-13").status == "max_iter"


@pytest.mark.parametrize("optimizer", ["gd", "adam", "momentum", "backtracking"])
@pytest.mark.parametrize("steps", [20, 3000])
@pytest.mark.parametrize(
    "function",
    [("a * a - b * b", "2 * a, -2 * b"), ("a * a + b", "2 * a, 1", True), ("a * a + b ** 3", "2 * a, 3 * b * b")],
)
def test_a_loss_that_falls_without_bound_has_diverged(function, steps, optimizer):
    words = "init=given", "init.theta=[1,-0.5]", f"optimizer={optimizer}", "optimizer.lr=0.1", f"stop.max_iter={steps}"
    outcome = result(function_of_two(*function), *words, config_dir="mine")
    assert outcome.status == "diverged" and "without bound" in outcome.reason


@pytest.mark.parametrize(
    ("function", "status"),
    [
        (("a * a - b * b", "2 * a, -2 * b"), "stalled"),
        (("a * a - b * b + b ** 4", "2 * a, 4 * b ** 3 - 2 * b"), "stalled"),
        (("a * a + b ** 3", "2 * a, 3 * b * b"), "stalled"),
        (("a * a + b ** 4", "2 * a, 4 * b ** 3"), "converged"),
        (("a * a", "2 * a, 0"), "converged"),
    ],
)
def test_an_exact_saddle_is_stalled(function, status):
    outcome = result(
        function_of_two(*function), "init=given", "init.theta=[1,0]", "optimizer.lr=0.1", config_dir="mine"
    )
    assert outcome.status == status and ("saddle" in outcome.reason) == (status == "stalled")


@pytest.mark.parametrize("standardize", ["true", "false"])
@pytest.mark.parametrize("model", ["logistic", "softmax"])
def test_partial_separation_names_its_columns(model, standardize):
    rng = np.random.default_rng(4)
    staff = pd.DataFrame({"age": rng.uniform(20, 60, 90).round(1), "dept": ["a", "b"] * 43 + ["c"] * 4})
    staff["left"] = np.where(staff["dept"] == "c", 1, rng.integers(0, 2 if model == "logistic" else 3, 90))
    staff.to_csv("t.csv", index=False)
    words = "data=table", "data.path=t.csv", f"model={model}", f"data.standardize={standardize}", "stop.max_iter=50"
    outcome = result(*words)
    assert outcome.status == "stalled" and "partly separable, by dept=c, so" in outcome.reason
    assert result(*words[:-1], *outcome.reason.partition("; try ")[2].split()).status == "converged"


@pytest.mark.parametrize("classes", [2, 3, 6])
def test_the_gram_matrix_of_the_margins_in_doubt_is_that_of_their_rows(classes):
    rng = np.random.default_rng(classes)
    x, y = rng.normal(size=(200, 9)), rng.integers(classes, size=200)
    in_doubt = (rng.random((200, classes)) < 0.6) & (y[:, None] != np.arange(classes))
    blocks = list(zip(np.split(x, 50), np.split(y, 50), strict=True))
    assert _doubts_gram(blocks, in_doubt) is None
    x[:, 0] = x[:, 1]
    signs = np.eye(classes)[:, :-1]
    rows = np.array([np.kron(signs[y[row]] - signs[rival], x[row]) for row, rival in np.argwhere(in_doubt)])
    np.testing.assert_allclose(_doubts_gram(blocks, in_doubt), rows.T @ rows, atol=1e-11)


def test_a_plug_in_with_partial_separation_has_no_optimum_either():
    rng = np.random.default_rng(5)
    y = rng.random(80) < 0.5
    table = write_table("t.csv", np.c_[rng.normal(size=80), y & (np.arange(80) < 12)], y)
    assert "no finite optimum" in result(plug_in(LOGISTIC), *table, "stop.max_iter=50", config_dir="mine").reason


@pytest.mark.parametrize("seed", range(3))
def test_a_start_is_independent_of_the_data(seed):
    outcome = result(
        "data=origin_line",
        "data.noise=0",
        "model.intercept=false",
        "init=uniform",
        f"data.seed={seed}",
        f"init.seed={seed}",
    )
    assert abs(outcome.history.theta[0, 0] - outcome.optimum[0]) > 0.01


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("model", ["adaline", "logistic"])
def test_a_ridge_on_wide_data_needs_no_square_of_its_width(model, intercept):
    words = (
        "data=classification",
        "data.n_samples=30",
        "data.n_features=1000",
        "model.l2=20",
        f"model={model}",
        f"model.intercept={intercept}",
    )
    data, problem = dataset(*words), problem_of(*words)
    problem.at(problem.own_start)  # it loads the compiled code, which is not to be counted
    tracemalloc.start()
    optimum = problem.optimum
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    if model == "adaline":
        fitted = linear_model.Ridge(alpha=30 * 20, fit_intercept=intercept).fit(data.x, 2 * data.y - 1)
    else:
        fitted = linear_model.LogisticRegression(C=1 / 600, fit_intercept=intercept, tol=1e-13, solver="newton-cg").fit(
            data.x, data.y
        )
    np.testing.assert_allclose(optimum.theta[intercept:], np.ravel(fitted.coef_), atol=1e-8 * abs(fitted.coef_).max())
    assert peak < 8 * 1000**2 / 2


def test_theory_holds_for_a_ridge_on_wide_data():
    outcome = result("data.n_samples=20", "data.n_features=60", "model.l2=0.05", "init=normal")
    x = with_ones(dataset("data.n_samples=20", "data.n_features=60").x)
    flattest, *_, steepest = np.linalg.eigvalsh(x.T @ x / 20 + np.diag([0] + [0.05] * 60))
    assert outcome.metrics["condition_number"] == pytest.approx(steepest / flattest)
    assert outcome.metrics["predicted_steps"] == pytest.approx(outcome.metrics["iterations"], rel=0.1)


def test_the_optimums_held_out_score_is_logged():
    words = "data=curve", "data.n_samples=30", "data.degree=15", "data.test_fraction=0.3", "stop.max_iter=2000"
    outcome, data = result(*words), dataset(*words)
    held = np.random.default_rng(0).permutation(30) < 9
    predicted = np.polynomial.Polynomial.fit(data.x[~held, 0], data.y[~held], 15)(data.x[held, 0])
    expected = 1 - np.mean((predicted - data.y[held]) ** 2) / data.y[held].var()
    assert (
        outcome.metrics["optimum_test_r2"] == pytest.approx(expected, rel=1e-5)
        and expected < 0 < outcome.metrics["test_r2"]
    )


ROSENBROCK = "(1 - a) ** 2 + 100 * (b - a * a) ** 2", "2 * (a - 1) - 400 * a * (b - a * a), 200 * (b - a * a)"


@pytest.mark.parametrize("rule", ["stop=loss_change stop.tol=1e-2", "stop=iterations stop.max_iter=10"])
def test_moving_a_function_far_from_zero_makes_no_gradient_small(rule):
    model, file = function_of_two(*ROSENBROCK), Path("mine/model/thing.py")
    file.write_text(file.read_text().replace("= theta;", "= theta - 30;"))
    words = model, "init=given", "init.theta=[28.8,31]", "model.intercept=false", "data.n_features=2"
    outcome = result(*words, "optimizer.lr=1e-3", *rule.split(), config_dir="mine")
    assert outcome.status in ("stalled", "max_iter") and "l2" not in outcome.reason
    remedy = outcome.reason.partition("; try ")[2].split()
    np.testing.assert_allclose(theta(result(*words, *remedy, config_dir="mine")), [31, 31], rtol=1e-4)


def test_a_constant_hides_no_saddle_and_a_plateau_is_no_minimum():
    well = function_of_two("a * a + (b * b - 1) ** 2 + 1e7", "2 * a, 4 * b * (b * b - 1)")
    assert "saddle" in result(well, "init=given", "init.theta=[1,0]", "optimizer.lr=0.1", config_dir="mine").reason
    pit = function_of_two("-np.exp(-a * a - b * b)", "2 * a * np.exp(-a * a - b * b), 2 * b * np.exp(-a * a - b * b)")
    outcome = result(pit, "init=ones", "optimizer.lr=1000", config_dir="mine")
    assert outcome.status == "stalled" and "above the loss at the start" in outcome.reason


@pytest.mark.parametrize("model", ["linear", "huber"])
def test_an_exact_fit_of_a_constant_is_converged(model):
    table = write_table("t.csv", np.random.default_rng(6).normal(size=(30, 2)), np.full(30, 3.0))
    for outcome in results(*table, f"model={model}", "optimizer=gd,barzilai_borwein").values():
        assert outcome.status == "converged", outcome.reason
        np.testing.assert_allclose(theta(outcome), [3, 0, 0], atol=1e-12)


def test_no_penalty_is_advised_where_none_can_help():
    poisson = """
    convex = True
    def loss(self, theta, x, y): return np.mean(np.exp(x @ theta) - y * (x @ theta))
    def gradient(self, theta, x, y): return (np.exp(x @ theta) - y) @ x / len(y)
"""
    table = write_table("t.csv", np.random.default_rng(7).normal(size=(30, 2)), np.zeros(30))
    reason = result(plug_in(poisson), *table, "model.l2=0.01", "stop.max_iter=50", config_dir="mine").reason
    assert reason.endswith("no finite optimum exists")
    kinked = function_of_two(
        "abs(a - 1) + abs(a + b) + b * b / 9", "np.sign(a - 1) + np.sign(a + b), np.sign(a + b) + 2 * b / 9", True
    )
    reason = result(kinked, "optimizer.lr=0.1", "stop.max_iter=50", config_dir="mine").reason
    assert "kinks" in reason and "try" not in reason
    assert "model.l2" not in result("model.l2=1e10", "data.n_features=3").reason


@pytest.mark.parametrize("seed", range(3))
def test_the_search_for_an_optimum_that_is_not_there_is_short(seed, monkeypatch):
    calls, at = [], Problem.at
    monkeypatch.setattr(Problem, "at", lambda *arguments: calls.append(1) or at(*arguments))
    negative_counts = "data=curve", f"data.seed={seed}", "model=poisson", "stop.max_iter=200"
    outcome = result(*negative_counts, config_dir=ROOT / "docs" / "plugins")
    assert outcome.status in ("diverged", "stalled") and len(calls) < 3000, (len(calls), outcome.reason)


@pytest.mark.parametrize("l2", [0, 0.01])
def test_many_classes_have_scikit_learns_optimum_after_few_passes(l2):
    from sklearn.linear_model import LogisticRegression

    words = "data=classification", "data.n_samples=2000", "data.n_features=8", "data.n_classes=20"
    problem, data, passes = problem_of(*words, "model=softmax", f"model.l2={l2}"), dataset(*words), []
    optimum = problem.solved(lambda theta: passes.append(theta) or problem.at(theta))
    fitted = LogisticRegression(C=1 / (2000 * l2) if l2 else np.inf, solver="newton-cholesky", tol=1e-13)
    fitted.fit(data.x, data.y)
    expected = np.c_[fitted.intercept_, fitted.coef_]
    assert optimum.theta == pytest.approx((expected - expected.mean(axis=0)).ravel(), abs=1e-8)
    assert len(passes) < 35


def test_an_offset_in_y_leaves_hubers_automatic_delta_robust():
    x, y = line(np.random.default_rng(8))
    y[0] += 500
    words = "model=huber", "optimizer=barzilai_borwein"
    plain, shifted = (result(*write_table("t.csv", x, y + shift), *words) for shift in (0, 1e6))
    assert shifted.status == "converged" and shifted.metrics["delta"] == pytest.approx(plain.metrics["delta"])
    np.testing.assert_allclose(theta(shifted)[1:], [2.96, -1], atol=0.15)


@pytest.mark.parametrize("seed", range(4))
def test_a_search_spends_no_passes_on_the_rounding_of_the_loss(seed, monkeypatch):
    problem = problem_of(
        "model=huber", "model.delta=10", "data.n_samples=40000", "data.n_features=25", f"data.seed={seed}"
    )
    passes, at = [], problem.at
    monkeypatch.setattr(problem, "at", lambda theta: passes.append(theta) or at(theta))
    assert abs(problem.baseline.gradient[0]) < 1e-10 and 2 < len(passes) < 20


def counted_optimum(*words):
    problem, passes = problem_of(*words), []
    return problem.solved(lambda theta: passes.append(theta) or problem.at(theta)), len(passes)


@pytest.mark.parametrize(("rows", "columns", "intercept"), [(90, 250, True), (100, 70, True), (90, 100, False)])
def test_separable_hinges_under_a_ridge_have_their_optimum_after_few_passes(rows, columns, intercept):
    words = "data=classification", f"data.n_samples={rows}", f"data.n_features={columns}"
    optimum, passes = counted_optimum(*words, "model=svm", "model.l2=1e-4", f"model.intercept={intercept}")
    data = dataset(*words)
    x, y = with_ones(data.x) if intercept else data.x, 2 * data.y - 1
    # The optimum, and no other theta, is the ridge regression on the rows that fall short of its own margin.
    short = y * (x @ optimum.theta) < 1
    fitted = linear_model.Ridge(rows * 1e-4 / 2, fit_intercept=intercept, solver="svd").fit(data.x[short], y[short])
    assert optimum.theta == pytest.approx(np.r_[[fitted.intercept_] * intercept, fitted.coef_], abs=1e-10)
    hessian = 2 * x[short].T @ x[short] / rows + np.diag([0] * intercept + [1e-4] * columns)
    assert optimum.flattest == pytest.approx(np.linalg.eigvalsh(hessian)[0], rel=0.5) and passes < 100


@pytest.mark.parametrize(
    ("rows", "columns", "classes", "l2"), [(100, 60, 2, 1e-7), (120, 20, 12, 1e-7), (40, 70, 5, 1e-3)]
)
def test_all_but_separable_classes_have_scikit_learns_optimum(rows, columns, classes, l2):
    words = "data=classification", f"data.n_samples={rows}", f"data.n_features={columns}", f"data.n_classes={classes}"
    optimum, passes = counted_optimum(*words, f"model={'softmax' if classes > 2 else 'logistic'}", f"model.l2={l2}")
    data, fitted = dataset(*words), linear_model.LogisticRegression(C=1 / (rows * l2), solver="newton-cholesky")
    fitted.set_params(tol=1e-13).fit(data.x, data.y)
    expected = np.c_[fitted.intercept_, fitted.coef_]
    assert optimum.theta == pytest.approx(np.ravel(expected - expected.mean(axis=0) * (classes > 2)), abs=1e-5)
    assert passes < 200


@pytest.mark.parametrize("seed", range(12))
def test_a_spectrum_is_that_of_the_singular_values(seed):
    rng = np.random.default_rng(seed)
    rows, columns = (8, 20) if seed % 2 else (20, 8)
    rank, digits = 6 if seed % 3 == 0 else 8, seed // 6 * 5
    left, right = (np.linalg.qr(rng.normal(size=(side, rank)))[0] for side in (rows, columns))
    singular = np.geomspace(3, 10.0**-digits, rank)
    matrix, target = left * singular @ right.T, rng.normal(size=rows)
    spectrum, lengths = Spectrum.of(matrix), np.linalg.norm(matrix, axis=0)
    assert spectrum.undetermined == (rank < columns)
    np.testing.assert_allclose([spectrum.values, curvatures(matrix)], [singular**2] * 2, rtol=1e-8)
    np.testing.assert_allclose(np.abs(spectrum.vectors @ right), np.eye(rank), atol=1e-8)
    shortest = np.linalg.lstsq(matrix / lengths, target, rcond=1e-12)[0] / lengths
    np.testing.assert_allclose(spectrum.solve(target), shortest, rtol=1e-7)


@pytest.mark.parametrize("condition", [10, 1e8])
def test_gaps_of_least_squares_have_their_digits_at_every_size(condition):
    words = "data=conditioned", f"data.condition={condition}"
    x, problem = with_ones(dataset(*words).x), problem_of(*words)
    theta = problem.optimum.theta + np.outer(np.logspace(-6, 2, 17), np.ones(problem.size))
    gaps = problem.gaps(theta, np.array([problem.at(one).loss for one in theta]))
    np.testing.assert_allclose(gaps, np.mean(((theta - problem.optimum.theta) @ x.T) ** 2, axis=1) / 2, rtol=1e-9)
