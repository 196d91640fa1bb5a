"""Reruns where rounding, or gdsweep itself, has changed since the record was made."""

import re
from dataclasses import replace

import numpy as np
import pytest

import pipeline
from pipeline.descent import history
from pipeline.descent.rules import Relative
from pipeline.descent.starts import Normal
from pipeline.engine import replay
from pipeline.jobs import automatic
from pipeline.optimizers.adaptive import RmsProp
from pipeline.optimizers.line_search import BarzilaiBorwein
from pipeline.optimizers.momentum import Momentum
from pipeline.problems.objective import MeanLoss
from pipeline.record.provenance import environment
from tests.helpers import artifacts_of, edit_result, sql

HARD = "data=conditioned", "data.condition=500", "init=normal", "init.seed=0,1", "stop.max_iter=600"


def wrap(monkeypatch, owner, name, change):
    """Pass what a function gives through `change`."""
    original = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: change(original(*arguments)))


def round_otherwise(monkeypatch):
    def rounded(point):
        return point._replace(gradient=point.gradient + 2e-16 * np.abs(point.theta))

    wrap(monkeypatch, MeanLoss, "at", rounded)


@pytest.fixture
def new_kernel(monkeypatch):
    def change():
        round_otherwise(monkeypatch)
        monkeypatch.setitem(environment(), "blas", "another")

    return change


@pytest.fixture
def upgrade(monkeypatch):
    """To a release with other last bits, stop rule, automatic numbers and random starts."""

    def other_numbers(part):
        names = [name for name in ("lr", "eps", "delta") if isinstance(getattr(part, name, None), float)]
        return replace(part, **{name: 0.9 * getattr(part, name) for name in names})

    def change():
        resolved = automatic._resolved
        monkeypatch.setattr(
            automatic,
            "_resolved",
            lambda part, facts: part if (new := resolved(part, facts)) is part else other_numbers(new),
        )
        round_otherwise(monkeypatch)
        wrap(monkeypatch, Relative, "threshold", lambda threshold: threshold / 50)
        wrap(monkeypatch, Normal, "theta_for", lambda theta: -theta)
        monkeypatch.setitem(environment(), "numerics", "next")

    return change


def checked(study):
    return pipeline.rerun(experiment=study.name).set_index("name")


def edit_history(run_id, change):
    file = artifacts_of(run_id) / "history.npz"
    with np.load(file) as stored:
        history = dict(stored)
    change(history)
    np.savez(file, **history)


@pytest.mark.parametrize(
    "sweep",
    [
        "optimizer=glob(*) stop.max_iter=300",
        "model=huber optimizer=gd,adam init=normal stop.max_iter=300",
        "optimizer.schedule=cosine,step,inverse_time stop.max_iter=2000",
        "optimizer=gd,adam optimizer.batch_size=16 stop.max_iter=40",
        "data=iris model=mlp model.hidden=3 optimizer=gd,momentum data.test_fraction=0.2 stop.max_iter=50",
        "optimizer.lr=0.5,3,1e200 init=normal",
    ],
)
def test_an_older_run_is_replayed(store, upgrade, sweep):
    study = pipeline.run(*sweep.split())
    upgrade()
    checks = checked(study)
    assert set(checks["verdict"]) == {"within tolerance"}, list(checks["detail"])
    assert all(re.search(r"numerics \d+ -> next; replayed with its recorded", detail) for detail in checks["detail"])


def test_todays_verdict_is_told_where_it_differs(store, upgrade):
    tight = pipeline.run("optimizer.lr=0.1,0.2")
    steps = int(tight.runs.set_index("name")["iterations"]["lr=0.2"])
    loose = pipeline.run("optimizer.lr=0.1,0.2", "stop.tol=0.05", "tracking.experiment=loose")
    upgrade()
    assert "today's verdict is converged, not stalled" in checked(loose)["detail"]["lr=0.2"]
    assert re.search(rf"today it takes \d+ steps, not {steps}", checked(tight)["detail"]["lr=0.2"])


def test_an_older_run_with_the_same_bits_is_identical(store, monkeypatch):
    study = pipeline.run("optimizer=gd,adam", "stop.max_iter=50")
    monkeypatch.setitem(environment(), "numerics", "next")
    assert set(checked(study)["verdict"]) == {"identical"}


def test_theta_is_added_to_an_older_run(cli, client, upgrade):
    sweep = "optimizer.lr=0.003,0.004", "init=normal", "stop.tol=1e-9"
    before = pipeline.run(*sweep).runs
    assert before["iterations"].min() > 4096
    upgrade()
    after = pipeline.run(*sweep, "tracking.series=[loss,gap,theta]").runs
    assert list(after["run_id"]) == list(before["run_id"])
    points = client.get_metric_history(before["run_id"][0], "theta/x1")
    path = np.array([point.value for point in sorted(points, key=lambda point: point.step)])
    assert len(path) == before["iterations"][0] + 1 and (np.diff(path) > 0).all()
    assert cli("rerun", "--experiment", "regression").text.endswith("2 within tolerance")


def test_a_run_that_cannot_be_retraced_gets_its_other_series(cli, store, new_kernel, monkeypatch):
    monkeypatch.setattr(history, "MOST_DENSE", 32)
    sweep = *HARD, "optimizer=gd,barzilai_borwein", "tracking.series=[]"
    cli("run", *sweep)
    new_kernel()
    assert cli("run", *sweep[:-1], "tracking.series=[loss,theta]").text.count("so it gets no theta") == 2
    counts = dict(sql("SELECT key, count(*) FROM metrics WHERE step = 1 GROUP BY key"))
    assert (counts["loss"], counts["theta/x1"]) == (4, 2)


def test_chaotic_runs_are_held_to_their_own_sensitivity(store, new_kernel):
    study = pipeline.run(*HARD, "optimizer=glob(*)")
    new_kernel()
    checks = checked(study)
    assert set(checks["verdict"]) == {"within tolerance"}, list(checks["detail"])
    chaotic = {name.split()[0] for name, detail in checks["detail"].items() if "chaotic from step" in detail}
    assert "barzilai_borwein" in chaotic and not chaotic & {"gd", "momentum"}


def test_a_gradient_that_is_all_rounding_counts_as_chaos(store, monkeypatch):
    """Far from the targets, Huber's slope is the same on every row, and cancels along a centred column."""
    x = np.random.default_rng(0).normal(size=(40, 2))
    study = pipeline.run("model=huber", "optimizer=rmsprop,adam", "stop.max_iter=30", data=(x, 4e7 + x @ [1, 2]))

    def rounded(point):
        return point._replace(gradient=point.gradient + 1e-16 * np.abs(point.gradient).max(axis=1, keepdims=True))

    wrap(monkeypatch, MeanLoss, "at", rounded)
    monkeypatch.setitem(environment(), "blas", "another")
    checks = checked(study)
    assert set(checks["verdict"]) == {"within tolerance"} and "chaotic" in checks["detail"]["rmsprop"]


def test_a_chaotic_run_with_a_far_outlier_is_held_to_its_whole_loss(store, new_kernel):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(40, 5)) @ (1 + 0.1 * np.eye(5))
    y = np.append(1e9, x[1:] @ np.arange(5) + rng.normal(size=39))
    study = pipeline.run(
        "model=huber", "optimizer=barzilai_borwein", "init=normal", "init.seed=0,1", "stop.max_iter=200", data=(x, y)
    )
    new_kernel()
    checks = checked(study)
    assert set(checks["verdict"]) == {"within tolerance"} and checks["detail"].str.contains("chaotic").any()


def test_a_tame_run_needs_no_twin(store, new_kernel, monkeypatch):
    study = pipeline.run(*HARD, "optimizer=gd")
    new_kernel()
    monkeypatch.setattr(replay, "_twins_of", None)
    assert set(checked(study)["verdict"]) == {"within tolerance"}


def test_a_stop_that_rounding_decides_may_move(store, new_kernel):
    study = pipeline.run("data=conditioned", "init=normal", "init.seed=range(6)", "stop=loss_change", "stop.tol=0")
    new_kernel()
    assert set(checked(study)["verdict"]) == {"within tolerance"}


@pytest.mark.parametrize("change", ["new_kernel", "upgrade"])
@pytest.mark.parametrize(("name", "step"), [("loss", 5), ("theta", 5), ("loss", -20), ("theta", -20)])
def test_an_altered_chaotic_record_is_different(store, request, change, name, step):
    study = pipeline.run(*HARD, "optimizer=barzilai_borwein", "tracking.series=[]")
    altered, kept = study.runs["run_id"]
    request.getfixturevalue(change)()
    chaotic = int(re.search(r"chaotic from step (\d+)", checked(study)["detail"].iloc[0])[1])
    steps = int(study.runs["iterations"][0]) + 1
    assert 5 < chaotic < steps - 20

    def alter(history):
        history[name][step] *= 1.001

    edit_history(altered, alter)
    checks = checked(study).set_index("run_id")
    assert checks["verdict"][kept] == "within tolerance" and checks["verdict"][altered] == "different"
    assert f"first differs at step {step % steps}" in checks["detail"][altered]


@pytest.mark.parametrize("change", ["new_kernel", "upgrade"])
def test_an_altered_score_is_different(store, request, change):
    study = pipeline.run(*HARD, "optimizer=gd,barzilai_borwein")
    request.getfixturevalue(change)()
    for run_id in study.runs["run_id"]:
        edit_result(run_id, lambda result: result["metrics"].update(r2=0.5))
    for table in ("metrics", "latest_metrics"):
        sql(f"UPDATE {table} SET value = 0.5 WHERE key = 'r2'")
    checks = checked(study)
    assert set(checks["verdict"]) == {"different"} and all("r2 first differs" in one for one in checks["detail"])


def test_a_chaotic_run_that_was_passed_off_as_converged_is_different(store, new_kernel):
    study = pipeline.run(*HARD, "optimizer=rmsprop", "tracking.series=[]")
    passed_off, flattered = study.runs["run_id"]
    new_kernel()
    edit_result(passed_off, lambda result: result.update(status="converged"))
    sql("UPDATE tags SET value = 'converged' WHERE key = 'status' AND run_uuid = ?", passed_off)
    edit_history(flattered, lambda history: history["gap"].put(-20, 1e-20))
    details = checked(study).set_index("run_id").query("verdict == 'different'")["detail"]
    assert "status differs" in details[passed_off] and "gap first differs" in details[flattered]


@pytest.mark.parametrize("change", ["new_kernel", "upgrade"])
def test_a_changed_update_rule_is_different(store, request, monkeypatch, change):
    study = pipeline.run(*HARD, "optimizer=momentum,rmsprop,barzilai_borwein")
    request.getfixturevalue(change)()
    wrap(monkeypatch, BarzilaiBorwein, "next_length", lambda length: length * 1.0001)
    for optimizer in (Momentum, RmsProp):
        wrap(monkeypatch, optimizer, "update", lambda new: (new[0] * (1 + 1e-7), new[1]))
    assert set(checked(study)["verdict"]) == {"different"}


def test_a_changed_stop_rule_needs_a_new_numerics_version(store, new_kernel, monkeypatch):
    study = pipeline.run("optimizer.lr=0.1,0.2")
    new_kernel()
    wrap(monkeypatch, Relative, "threshold", lambda threshold: threshold * 1000)
    checks = checked(study)
    assert set(checks["verdict"]) == {"different"} and "steps recorded" in checks["detail"].iloc[0]
