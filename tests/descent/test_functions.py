"""The test functions, and plug-ins with parameters of their own."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.contour import ContourSet
from scipy import optimize

import pipeline
from pipeline.problems.registry import MODELS
from pipeline.support.errors import GdsweepError
from tests.helpers import ROOT, admitted, artifacts_of, bits, dataset, jobs, problem_of, result, results, solved, theta
from tests.remedies import follow

FORMULAS = {
    "rosenbrock": optimize.rosen,
    "beale": lambda x: sum((c - x[0] + x[0] * x[1] ** k) ** 2 for k, c in [(1, 1.5), (2, 2.25), (3, 2.625)]),
    "himmelblau": lambda x: (x[0] ** 2 + x[1] - 11) ** 2 + (x[0] + x[1] ** 2 - 7) ** 2,
    "saddle": lambda x: x[0] ** 2 / 2 + (x[1] ** 2 - 1) ** 2 / 4,
    "worst_case": lambda x: (x[0] ** 2 + np.sum(np.diff(x) ** 2) + x[-1] ** 2) / 8 - x[0] / 4,
}
ALL = "model=" + ",".join(FORMULAS)


@pytest.fixture
def mine():
    return shutil.copytree(ROOT / "docs" / "plugins", "mine")


def plugin(source, name="own"):
    Path("mine/model").mkdir(parents=True, exist_ok=True)
    Path(f"mine/model/{name}.py").write_text(source)
    Path(f"mine/model/{name}.yaml").write_text(f"_target_: {name}.Own\n")
    return f"model={name}"


def bowl(attributes, gradient="2 * (theta - 1)"):
    loss = "def loss(self, theta): return ((theta - 1) ** 2).sum()"
    return f"class Own:\n    {attributes}\n    {loss}\n    def gradient(self, theta): return {gradient}"


@given(st.integers(0, 10**6))
def test_values_and_gradients_are_those_of_the_formulas(seed):
    functions = {name: model for name, model in MODELS.items() if not model().takes_data}
    assert set(functions) == set(FORMULAS)
    for name, formula in FORMULAS.items():
        problem = functions[name].of(name, {"model.dimension": 5}).problem()
        point = problem.at(x := 2 * np.random.default_rng(seed).normal(size=problem.size))
        assert point.loss + problem.offset == pytest.approx(formula(x), rel=1e-12)
        by_complex_steps = [formula(x + 1e-30j * unit).imag / 1e-30 for unit in np.eye(len(x))]
        assert point.gradient == pytest.approx(by_complex_steps, rel=1e-11)


def test_each_converges_from_its_customary_start():
    found = list(results(ALL, "optimizer=lbfgs").values())
    assert [one.status for one in found] == ["converged"] * 5
    assert [one.history.loss[0] for one in found] == pytest.approx([24.2, 14.203125, 170, 0.75, 0], rel=1e-6, abs=0)
    assert [one.metrics["final_loss"] for one in found] == pytest.approx([0, 0, 0, 0, -101 / 816], abs=1e-15)


def test_a_run_is_held_against_the_nearest_of_himmelblaus_minima():
    found = results("model=himmelblau", "init=given", "init.theta=[4,4],[-4,4],[-4,-4],[4,-4]").values()
    minima = [(3, 2), (-2.805118, 3.131312), (-3.779310, -3.283186), (3.584428, -1.848126)]
    for outcome, minimum in zip(found, minima, strict=True):
        assert outcome.status == "converged"
        assert theta(outcome) == pytest.approx(outcome.optimum, abs=1e-11)
        assert outcome.optimum == pytest.approx(minimum, abs=1e-6)


def test_gd_stays_between_nesterovs_bounds():
    for steps in (5, 40):
        outcome = result("model=worst_case", f"model.dimension={2 * steps + 1}", f"stop.max_iter={steps}")
        way = np.sum(np.square(outcome.optimum))
        assert outcome.metrics["lr"] == 1
        assert 3 * way / (32 * (steps + 1) ** 2) <= outcome.metrics["final_gap"] <= way / (2 * steps)
        assert np.count_nonzero(theta(outcome)) == steps


@pytest.mark.parametrize(
    ("overrides", "status", "cause"),
    [
        (
            "model=rosenbrock model.dimension=4 init=given init.theta=[-0.8,0.6,0.4,0.1] optimizer=lbfgs",
            "stalled",
            "3.7 above",
        ),
        ("model=saddle init=given init.theta=[1,0]", "stalled", "at a saddle"),
        ("model=himmelblau init=given init.theta=[-0.270844590667,-0.92303855648]", "stalled", "at a local maximum"),
        ("model=rosenbrock stop=gradient stop.tol=0.5", "stalled", "the stop rule was met"),
        ("model=beale init=given init.theta=[-2,2] stop.max_iter=300", "max_iter", "off the optimum"),
        ("model=himmelblau optimizer.lr=0.1", "diverged", "try optimizer.lr=auto"),
        ("model=worst_case optimizer.lr=2.1 model.dimension=9", "diverged", "stability limit 2.05"),
    ],
)
def test_verdicts_name_the_cause_and_their_remedies_work(overrides, status, cause):
    _, before, after = follow(overrides.split())
    assert (before.status, after.status) == (status, "converged") and cause in before.reason


def test_a_runs_bits_do_not_depend_on_its_batch():
    sweep, preflight = admitted(ALL, "init=normal", "init.seed=range(3)", "optimizer=adam", "stop.max_iter=40")
    together = solved(sweep, preflight)
    for job in sweep:
        assert bits(solved([job], preflight)[job.name]) == bits(together[job.name])


@pytest.mark.parametrize(
    "key",
    ["data=iris", "data.test_fraction=0.2", "data.seed=1,2", "model.l2=1", "model.lower=0", "optimizer.batch_size=8"],
)
def test_keys_that_need_data_are_refused(key):
    with pytest.raises(
        GdsweepError, match=f"{key.partition('=')[0]} applies to no job here: model=beale is a function"
    ):
        jobs("model=beale", key)


def test_in_a_mixed_sweep_the_keys_of_data_go_to_the_fitted_models(cli, store):
    study = pipeline.run("model=saddle,linear", "data=diabetes", "model.l2=0.1,1", "tracking.experiment=mixed")
    runs = study.runs.set_index("model")
    assert list(runs["status"]) == ["converged"] * 3 and runs["model.l2"].isna()["saddle"].all()
    assert "3 identical" in cli("rerun", "--experiment", "mixed").text
    assert "the function's own start" in cli("compare", "mixed").text
    with pytest.raises(GdsweepError, match="no data, so it predicts nothing"):
        pipeline.predict(runs["run_id"]["saddle"], np.ones((1, 2)))
    with pytest.raises(GdsweepError, match="model=linear is fitted to data"):
        pipeline.vary(runs["run_id"]["saddle"], "model=linear")


def test_a_function_has_no_rows_to_pass_over(store):
    study = pipeline.run("model=himmelblau", "optimizer=lbfgs,polyak")
    assert "evaluations" in study.winner and study.plot().axes[0].get_xlabel() == "evaluations"
    assert "the rows" not in study.report()


def test_a_stated_argmin_gets_its_last_digits(mine):
    outcome = result("model=camel", "optimizer=lbfgs", config_dir=mine)
    assert outcome.status == "converged" and list(outcome.theta) == ["a", "b"]
    assert np.abs(outcome.optimum) == pytest.approx([0.0898420131, 0.7126564030], abs=1e-9)
    trapped = result("model=camel", "init=given", "init.theta=[1.7,-0.8]", config_dir=mine)
    assert trapped.status == "stalled" and "local minimum" in trapped.reason


@pytest.mark.parametrize(
    ("attribute", "reason"),
    [("minimum = 0", "at the stated minimum"), ("convex = True", "of the optimum"), ("", "no optimum is known")],
)
def test_what_a_function_states_decides_its_verdict(attribute, reason):
    outcome = result(plugin(bowl(f"start = [3, 4]; {attribute}")), config_dir="mine")
    assert outcome.status == "converged" and reason in outcome.reason
    assert outcome.theta == pytest.approx({"x1": 1, "x2": 1})


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (bowl("pass"), "must name its parameters"),
        (bowl("parameters = ['a', 'a']"), "a name of its own"),
        (bowl("parameters = ['a', 'b']; start = [1]"), "a number for each of its 2 parameters"),
        (bowl("start = [3, 4]; minimum = [1, 1]"), "where that lies is argmin"),
        (bowl("start = [3, 4]; minimum = 1"), "states minimum = 1.0, but the loss is"),
        (bowl("start = [3, 4]; argmin = [2, 1]"), r"states argmin \[2, 1\], but the loss falls"),
        (bowl("start = [3, 4]", "theta - 1"), "disagrees with finite differences"),
    ],
)
def test_a_wrongly_written_function_is_refused(source, message):
    with pytest.raises(GdsweepError, match=message):
        admitted(plugin(source), config_dir="mine")


def test_a_plug_in_keeps_its_own_keys_named_like_ours():
    source = (ROOT / "docs/plugins/model/poisson.py").read_text().replace("Poisson", "Own")
    model = plugin(source + "\n    def __init__(self, l1, lower): pass\n")
    Path("mine/model/own.yaml").write_text("_target_: own.Own\nl1: 1\nlower: [a]\n")
    (job,) = jobs(model, "model.l1=2", "optimizer=adam", config_dir="mine")
    assert job.model.plugin.arguments == {"l1": 2, "lower": ["a"]}


def test_a_curve_in_jax_is_that_of_scipy(mine, store):
    jax = pytest.importorskip("jax")
    data = dataset("data=curve")
    fit = optimize.least_squares(
        lambda t: t[0] * np.sin(t[1] * data.x[:, 0] + t[2]) - data.y, [1, 6, 0], "cs", ftol=None, xtol=1e-15, gtol=None
    )
    run = pipeline.run("model=sine", "data=curve", "optimizer=lbfgs,gd", config_dir=mine).runs.iloc[0]
    assert list(run[["theta/amplitude", "theta/frequency", "theta/phase"]]) == pytest.approx(fit.x, abs=1e-9)
    predicted = pipeline.predict(run["run_id"], data.x, allow=["mine/model/sine.py"])["prediction"]
    assert list(predicted) == pytest.approx(fit.fun + data.y, abs=1e-9)
    recorded = json.loads((artifacts_of(run["run_id"]) / "result.json").read_text())
    assert recorded["provenance"]["environment"]["jax"] == jax.__version__
    assert jax.numpy.ones(1).dtype == np.float32
    with pytest.raises(GdsweepError, match="model=sine names its own parameters"):
        jobs("model=sine", "data.standardize=true", config_dir=mine)


def test_jax_keeps_constants_in_float64_and_follows_branches():
    pytest.importorskip("jax")
    head = "import numpy, jax.numpy as jnp\nAIM = jnp.array([0.1])\nclass Own:\n    start = [2]\n    def loss(s, t):\n"
    model = plugin(head + "        return jnp.sum((t - AIM) ** 2) if t[0] > 0 else 1.0")
    assert problem_of(model, config_dir="mine").at(np.array([1.0])).gradient == 2 * (1 - 0.1)
    with pytest.raises(GdsweepError, match=r"cannot differentiate.*line 6"):
        admitted(plugin(head + "        return numpy.exp(t[0])", "other"), config_dir="mine")


@pytest.mark.parametrize("head", ["\ufeffimport jax.numpy as jnp", "import numpy as np, jax.numpy as jnp"])
def test_jax_runs_in_float64_however_it_is_imported(head):
    pytest.importorskip("jax")
    body = "\nclass Own:\n    start = [2]\n    def loss(s, t): return jnp.sum((t - 0.1) ** 2)\n"
    model = plugin(head + body + "    def gradient(s, t): return 2 * (jnp.array(t) - 0.1)")
    assert problem_of(model, config_dir="mine").at(np.array([1.0])).gradient == 2 * (1 - 0.1)


def test_paths_are_drawn_where_the_loss_raises_beside_them(store):
    source = "import math\nclass Own:\n    start = [5, 0.1]\n    def gradient(self, t): return 1 - 1 / t\n"
    model = plugin(source + "    def loss(self, t): return sum(t) - sum(map(math.log, t))")
    study = pipeline.run(model, "optimizer.lr=0.05,0.1", "stop.max_iter=20", config_dir="mine")
    (axes,) = study.plot("paths", allow=["mine/model/own.py"]).axes
    assert axes.get_ylim()[0] < 0 and any(isinstance(one, ContourSet) for one in axes.collections)
