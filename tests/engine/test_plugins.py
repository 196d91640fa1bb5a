import shutil
from pathlib import Path

import numpy as np
import pytest
from sklearn.linear_model import PoissonRegressor

import pipeline
from tests.helpers import ROOT, admitted, bits, result, results, solved, sql, theta

POISSON = "data=counts", "model=poisson"
SQUARES = """
import numpy as np
class Thing:
    def __init__(self, most=np.inf): self.most = most
    def loss(self, theta, x, y): return np.mean((x @ theta - y) ** 2) / 2
    def gradient(self, theta, x, y):
        if abs(theta).max() > self.most: raise ValueError("too far")
        return (x @ theta - y) @ x / len(y)
"""
VECTORIZED_SQUARES = """
class Thing:
    vectorized = convex = True
    def loss(self, theta, x, y): return ((theta @ x.T - y) ** 2).mean(axis=1) / 2
    def gradient(self, theta, x, y): return (theta @ x.T - y) @ x / len(y)
"""
MOMENTUM = """
class Thing:
    vectorized = {vectorized}
    def init(self, theta): return {{"velocity": 0 * theta, "count": 0}}
    def update(self, theta, gradient, state, lr):
        state["velocity"] = 0.9 * state["velocity"] + gradient
        theta -= lr * state["velocity"]
        return theta, state
"""
FORGETFUL_MOMENTUM = """
class Thing:
    velocity = 0
    def update(self, theta, gradient, state, lr):
        self.velocity = 0.9 * self.velocity + gradient
        return theta - lr * self.velocity, state
"""


@pytest.fixture
def mine(empty_folder):
    return shutil.copytree(ROOT / "docs" / "plugins", "mine")


def plug_in(group, source, keys=""):
    Path("mine", group, "thing.py").write_text(source)
    Path("mine", group, "thing.yaml").write_text(f"_target_: thing.Thing\n{keys}")


def test_poisson_regression_agrees_with_scikit_learn(mine):
    sweep = *POISSON, "model.l2=0.1", "optimizer=gd,adam,averaged,barzilai_borwein", "optimizer.memory=0.2,0.6"
    listed, preflight = admitted(*sweep, config_dir=mine)
    data = preflight.data(listed[0].data)
    fitted = PoissonRegressor(alpha=0.1, tol=1e-12, solver="newton-cholesky").fit(data.x, data.y)
    outcomes = solved(listed, preflight)
    assert len(outcomes) == 5
    for outcome in outcomes.values():
        assert outcome.status == "converged" and outcome.history.gap is not None
        np.testing.assert_allclose(theta(outcome), [fitted.intercept_, *fitted.coef_], rtol=1e-7)


@pytest.mark.parametrize(
    ("group", "source", "ours"),
    [
        ("model", SQUARES, "linear"),
        ("model", VECTORIZED_SQUARES, "linear"),
        ("optimizer", MOMENTUM.format(vectorized=False), "momentum"),
        ("optimizer", MOMENTUM.format(vectorized=True), "momentum"),
        ("optimizer", FORGETFUL_MOMENTUM, "momentum"),
    ],
)
@pytest.mark.parametrize("batch_size", ["null", "40"])
def test_a_plug_in_does_as_ours_does_alone_or_in_a_batch(mine, group, source, ours, batch_size):
    plug_in(group, source)
    sweep = (
        "data.n_features=9",
        "optimizer.lr=0.01,0.05,0.1",
        "stop=iterations",
        "stop.max_iter=5,20,30",
        f"optimizer.batch_size={batch_size}",
    )
    listed, preflight = admitted(f"{group}=thing", *sweep, config_dir=mine)
    together, alone = solved(listed, preflight), solved(listed, preflight, len(listed))
    for name, expected in results(f"{group}={ours}", *sweep).items():
        np.testing.assert_allclose(together[name].history.loss, expected.history.loss, rtol=1e-10)
        assert bits(together[name]) == bits(alone[name])


@pytest.mark.parametrize(
    ("group", "source", "message"),
    [
        ("model", "import no_such_module", "no_such_module"),
        ("model", "def broken(:", "SyntaxError"),
        ("model", "", "defines no class"),
        ("model", "class Thing: pass", "no method loss"),
        ("model", SQUARES.replace(" / len(y)", ""), "finite differences"),
        ("model", SQUARES.replace("return (x @ theta - y) @ x / len(y)", "return theta[:, None]"), "shape (2, 1)"),
        ("model", SQUARES.replace("np.mean", ""), "shape (100,)"),
        ("optimizer", "class Thing:\n def update(self, t, g, s, lr): return t - lr * g", "the pair"),
        ("optimizer", "class Thing:\n def update(self, t, g, s, lr): return t[:1], s", "shape (1,)"),
        ("data", "def Thing(): return [1, 2], [3, 4]", "(rows, features)"),
        ("data", "def Thing(): return [[1], [2]], [3, 4, 5]", "shape (3,)"),
        ("data", "def Thing(rows): pass", "rows"),
        ("data", "def Thing(degree=3): pass", "data.degree is gdsweep's own key"),
    ],
)
def test_a_broken_plug_in_is_named_with_its_file(cli, mine, group, source, message):
    plug_in(group, source)
    printed = cli("run", "--config-dir", mine, f"{group}=thing", code=2)
    assert message in printed.text and "thing.py" in printed.text
    assert not Path("runs").exists()


def test_a_job_that_raises_costs_no_other_and_is_redone(cli, store, mine):
    plug_in("model", SQUARES, "most: 60")
    sweep = "run", "--config-dir", mine, "model=thing", "optimizer.lr=0.1,0.5,1.7,1.8"
    for launches in (1, 2):
        printed = cli(*sweep, code=1)
        assert "2 failed: ValueError: too far" in printed.text and "thing.py, line 7" in printed.text
        assert "lr=1.7" in printed.err and "lr=1.8" in printed.err
        states = sql("SELECT status, count(*) FROM runs WHERE lifecycle_stage = 'active' GROUP BY 1")
        assert states == [("FAILED", 2), ("FINISHED", 2)] and sql("SELECT count(*) FROM runs") == [(2 + 2 * launches,)]
    alone = result("model=thing", "optimizer.lr=0.1", config_dir=mine)
    assert pipeline.load().runs["theta/x1"].isin([alone.theta["x1"]]).any()
    cli("report")
    assert "2 identical" in cli("rerun", "--experiment", "regression", "--allow", "thing").text


def test_a_generator_that_raises_fails_only_its_jobs(cli, store, mine):
    plug_in("data", "def Thing(seed): return [[1], [2], [4]], [1 / seed, 2, 3]")
    assert "1 converged, 1 failed" in cli("run", "--config-dir", mine, "data=thing", "data.seed=0,1", code=1).text
    cli("run", "--config-dir", mine, "data=thing", code=1)
    cli("run", "--config-dir", mine, "data=thing", "optimizer.lr=1,2", "tracking.experiment=none", code=1)
    cli("report", "none")


def test_a_changed_plug_in_is_a_new_job_and_is_named_by_a_rerun(cli, store, mine):
    sweep = *POISSON, "optimizer.lr=0.05,0.1"
    run_id = pipeline.run(*sweep, config_dir=mine).runs["run_id"][0]
    allowed = "--allow", "poisson", "--allow", "mine/data/counts.py"
    assert "--allow" in cli("rerun", run_id, code=2).text
    assert cli("rerun", run_id, *allowed).out.startswith("identical")
    assert pipeline.predict(run_id, [[0, 0]], allow=["poisson"])["prediction"][0] == pytest.approx(np.e, rel=0.1)
    file = Path("mine/model/poisson.py")
    file.write_text(file.read_text().replace("return np.mean(", "return 1 + np.mean("))
    assert "poisson.py has changed" in cli("rerun", run_id, *allowed, code=1).text
    assert run_id not in set(pipeline.run(*sweep, config_dir=mine).runs["run_id"])


def test_a_plug_in_named_like_ours_wins(mine):
    plug_in("model", SQUARES.replace("/ 2", "/ 2 + 1"))
    Path("mine/model/thing.yaml").rename("mine/model/linear.yaml")
    assert result(config_dir=mine).metrics["final_loss"] == pytest.approx(result().metrics["final_loss"] + 1)


def test_a_convex_loss_that_falls_for_ever_has_no_optimum(mine):
    plug_in(
        "model",
        """
import numpy as np
from scipy.special import expit
class Thing:
    convex = True
    def loss(self, theta, x, y): return np.logaddexp(0, (1 - 2 * y) * (x @ theta)).mean()
    def gradient(self, theta, x, y): return (expit(x @ theta) - y) @ x / len(y)
""",
    )
    pairs = "data.classes=[setosa,virginica],[versicolor,virginica]"
    apart, mixed = results("data=iris", pairs, "model=thing", "optimizer=barzilai_borwein", config_dir=mine).values()
    assert (apart.status, mixed.status) == ("stalled", "converged") and "no finite optimum" in apart.reason


@pytest.mark.parametrize("runs", [2, 3])
def test_a_vectorized_state_is_never_sliced_by_its_shape(mine, runs):
    plug_in(
        "optimizer",
        """
import numpy as np
class Thing:
    vectorized = True
    def init(self, theta): return {"scales": np.array([1.0, 0.5]), "velocity": 0 * theta}
    def update(self, theta, gradient, state, lr):
        state["velocity"] = 0.5 * state["velocity"] + gradient * state["scales"]
        return theta - lr * state["velocity"], state
""",
    )
    budgets = ",".join(["3", "20", "11"][:runs])
    listed, preflight = admitted("optimizer=thing", "optimizer.lr=0.1", f"stop.max_iter={budgets}", config_dir=mine)
    together, alone = solved(listed, preflight), solved(listed, preflight, runs)
    assert list(map(bits, together.values())) == list(map(bits, alone.values()))
    assert {outcome.status for outcome in together.values()} == {"max_iter"}


@pytest.mark.parametrize(
    ("group", "keys", "advice"),
    [
        ("optimizer", '_target_: averaged.Averaged\nmemory: "0.5"', "optimizer.memory has the text '0.5'.*write 0.5 "),
        ("optimizer", "_target_: averaged.Averaged\nmemory: .5e0", "write 0.5 "),
        ("data", "_target_: counts.counts\nrows: '30'", "data.rows has the text '30'.*write 30 "),
        ("model", "_target_: thing.Thing\nmost: '1e3'", "model.most has the text '1e3'.*write 1000.0 "),
    ],
)
def test_text_where_a_plug_in_wants_a_number_is_refused(mine, group, keys, advice):
    plug_in("model", SQUARES)
    Path("mine", group, "quoted.yaml").write_text(keys)
    with pytest.raises(pipeline.GdsweepError, match=advice):
        admitted(f"{group}=quoted", config_dir=mine)


def test_a_plug_in_that_wants_digits_as_text_gets_them(mine):
    plug_in("data", "def Thing(code): return [[0], [1], [2]], [int(digit) for digit in code]", 'code: "007"')
    (job,), preflight = admitted("data=thing", config_dir=mine)
    assert preflight.data(job.data).y.tolist() == [0, 0, 7]


def test_all_that_must_be_allowed_is_named_at_once(cli, store, mine):
    study = pipeline.run(*POISSON, "optimizer=gd,averaged", "stop.max_iter=2", config_dir=mine)
    run_id = study.where("optimizer = averaged").runs["run_id"][0]
    modules = "--allow counts --allow poisson --allow averaged"
    said = cli("rerun", "--experiment", "counts", code=2).text
    assert modules in said and modules in cli("rerun", run_id, "stop.max_iter=3", code=2).text
    assert "--allow counts --allow poisson," in cli("rerun", run_id, "optimizer=adam", code=2).text
    assert "add --allow poisson --allow averaged," in cli("rerun", run_id, "--allow=counts", code=2).text
    assert "2 identical" in cli("rerun", "--experiment", "counts", *said.rpartition(": ")[2].split()).text
