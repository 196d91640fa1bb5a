"""Held-out losses in the store, in reruns and copies, and wherever scores are shown."""

import numpy as np
import pytest

import pipeline
from pipeline.api.launching import launch_sweep
from pipeline.engine.pictures import run_figures
from tests.descent.test_held_out import OVERFITS
from tests.engine.test_checkpoints import unbroken
from tests.engine.test_plugins import SQUARES, VECTORIZED_SQUARES, mine, plug_in  # noqa: F401
from tests.engine.test_replay import new_kernel  # noqa: F401
from tests.engine.test_view import charted, description, view
from tests.helpers import artifacts_of, edit_result, result, sql, write_table
from tests.long_runs import Watcher, hurry_updates, interrupt, launch, stored_bits

EARLY = *OVERFITS, "stop=early", "stop.patience=40", "optimizer.lr=0.2/L,0.3/L"
REMEMBERS_ITS_ROWS = """
import numpy as np
class Thing:
    def loss(self, theta, x, y):
        self.x, self.y = x, y
        return np.mean((x @ theta - y) ** 2) / 2
    def gradient(self, theta, x, y): return (self.x @ theta - self.y) @ self.x / len(self.y)
"""


def logged(run_id, key, file="runs/mlflow.db"):
    query = "SELECT value FROM metrics WHERE run_uuid = ? AND key = ? ORDER BY step"
    return [value for (value,) in sql(query, run_id, key, file=file)]


def test_an_interrupted_run_remembers_its_best(store, monkeypatch):
    hurry_updates(monkeypatch)
    expected = unbroken(*EARLY)
    bests = [metrics["best_step"] for _, _, _, metrics, _ in expected.values()]
    at = min(bests) + 30
    assert max(bests) + 10 < at
    interrupt(*EARLY, at=at)
    assert "Going on from step" in launch(*EARLY).notes[0] and stored_bits() == expected


def test_a_live_run_shows_it_and_is_completed_in_place(store, monkeypatch):
    hurry_updates(monkeypatch)
    live = set()
    running = "SELECT run_uuid FROM runs JOIN metrics USING (run_uuid) WHERE status = 'RUNNING' AND key = 'val_loss'"
    launch(*EARLY, look=lambda step: live.update(sql(running) if step > 20 else ()))
    study = pipeline.load()
    curves = study.histories().groupby("run_id", observed=True)["val_loss"]
    for run_id, curve in curves:
        assert logged(run_id, "val_loss") == list(curve) and (run_id,) in live
    assert sorted(study.runs["val_loss"]) == pytest.approx(sorted(curves.min()), rel=2e-6)


def test_series_are_added_later_copied_and_checked(store, cli, new_kernel):  # noqa: F811
    run_id = pipeline.run(*EARLY, "tracking.series=[]").runs["run_id"][0]
    assert len(logged(run_id, "val_loss")) == 1
    curve = pipeline.run(*EARLY).histories().query("run_id == @run_id")["val_loss"]
    assert logged(run_id, "val_loss") == list(curve)
    cli("copy", "regression", "--to", f"sqlite:///{store.with_name('other.db')}")
    assert "2 identical" in cli("rerun", "--experiment", "regression", "--uri", "sqlite:///runs/other.db").text
    new_kernel()
    assert "2 within tolerance" in cli("rerun", "--experiment", "regression").text
    sql("UPDATE metrics SET value = 1 WHERE key = 'val_loss' AND step = 3")
    assert "val_loss first differs at step 3" in cli("rerun", run_id, code=1).text


@pytest.mark.parametrize("source", [SQUARES, VECTORIZED_SQUARES, REMEMBERS_ITS_ROWS])
def test_a_plug_in_has_the_curve_and_stops_early_as_ours_does(mine, source):  # noqa: F811
    plug_in("model", source)
    words = *OVERFITS, "stop=early", "optimizer.lr=0.05"
    theirs, ours = result("model=thing", *words, config_dir=mine), result(*words)
    assert theirs.status == "early_stop" and theirs.history.val_loss == pytest.approx(ours.history.val_loss)
    assert not any(name.startswith("baseline") for name in theirs.metrics)  # it has no predict()


def test_a_dry_run_counts_its_points(store):
    outcome = launch_sweep([*OVERFITS, "stop=iterations", "stop.max_iter=99", "dry_run=true"], Watcher(), None)
    assert outcome.expected_size()[0] == 100 * len(["loss", "val_loss", "gap"])


def test_the_view_charts_it_with_the_training_loss(client):
    pipeline.run("data=diabetes", "data.test_fraction=0.3", "model.l2=0,1")
    assert charted(client, "LINE")[0]["selectedMetricKeys"] == ["test_loss", "loss"]


def test_a_runs_plot_marks_the_step_that_is_kept():
    outcome = result(*OVERFITS, "stop=early", "optimizer.lr=0.05")
    (axes,), best = run_figures(outcome, None)["loss"].axes, outcome.metrics["best_step"]
    training, validation = (line.get_ydata() for line in axes.lines if len(line.get_xdata()) > 2)
    assert list(validation) == list(outcome.history.val_loss[:-1]) and (np.diff(training) < 0).all()
    texts = [text.get_text() for text in axes.get_legend().get_texts()]
    assert (
        f"kept: step {best:.0f}" in texts
        and f"a constant prediction {outcome.metrics['baseline_val_loss']:.4g}" in texts
    )


def test_a_record_from_before_these_series_reruns_and_is_drawn(store, cli):
    study = pipeline.run("data.test_fraction=0.3", "model.l2=0,1")
    old = study.runs["run_id"][0]
    file = artifacts_of(old) / "history.npz"
    np.savez(file, **{name: values for name, values in dict(np.load(file)).items() if name != "test_loss"})
    for key in [key for key in study.runs if key.startswith("baseline") or key.endswith("test_loss")]:
        edit_result(old, lambda content, key=key: content["metrics"].pop(key))
        for table in ("metrics", "latest_metrics"):
            sql(f"DELETE FROM {table} WHERE run_uuid = ? AND key = ?", old, key)
    assert "2 identical" in cli("rerun", "--experiment", "regression").text
    study = pipeline.load()
    assert list(study.histories().groupby("run_id", observed=True)["test_loss"].count() > 0) == [False, True]
    assert "test rows" in study.plot("held_out").as_bytes("svg").decode()


@pytest.mark.parametrize(("words", "rows"), [((), "training"), (("data.test_fraction=0.5",), "test")])
def test_a_model_that_predicts_one_class_is_told_so(store, cli, words, rows):
    x = np.random.default_rng(0).normal(size=(400, 2))
    words = *write_table("rare.csv", x, np.arange(400) % 40 == 0), "model=logistic", *words
    told = f"On the {rows} rows it is no better than always predicting the commonest class."
    said = cli("run", *words).text
    ((description,),) = sql("SELECT value FROM tags WHERE key = 'mlflow.note.content'")
    accuracy = pipeline.load().runs["accuracy"][0]
    for text in (said, description):
        assert told in text and f"accuracy={accuracy:.7g}, against {accuracy:.4g} for always predicting" in text


@pytest.mark.parametrize("words", [("data.folds=4",), ("data.test_fraction=0.5",)])
def test_so_is_the_winner_of_a_sweep_wherever_it_is_named(client, cli, words):
    x = np.random.default_rng(0).normal(size=(400, 2))
    said = cli(
        "run", *write_table("rare.csv", x, np.arange(400) % 20 == 0), "model=logistic", "model.l2=1,2", *words
    ).text
    study = pipeline.load()
    score = study.ranked.score
    baseline = study.ranking()[f"baseline_{score}"][0]
    assert baseline == study.ranking()[score][0] == pytest.approx(0.95, abs=0.03)
    for text in (said, study.winner, study.latex(), description(client)):
        assert f"no better than always predicting the commonest class, which scores {baseline:.4g}." in text
    assert f"always predicting the commonest class has {score} {baseline:.4g}" in said
    assert f"metrics.`baseline_{score}`" in view(client)["selectedColumns"]
    (legend,) = study.plot("scores").subfigs[0].legends
    assert legend.get_texts()[-1].get_text() == f"always predicting the commonest class: {baseline:.3g}"


def test_baselines_that_differ_have_a_column_and_an_early_stop_is_no_trouble(store):
    study = pipeline.run("data.noise=10,50", "data.folds=3", "stop=early")
    (sheet, *_), ranking = study.sheets(10), study.ranking()
    column = [column.header for column in sheet.columns].index("baseline")
    assert [row.cells[column] for row in sheet.rows] == [f"{value:.4g}" for value in ranking["baseline_val_r2"]]
    assert set(ranking["status"]) == {"early_stop"} and not study.troubles(5) and ranking["evals"].notna().all()


def test_a_model_that_has_learnt_something_is_not(store, cli):
    said = cli("run", "data=diabetes", "data.test_fraction=0.3").text
    assert "for always predicting the mean" in said and "no better" not in said and "overfitting" not in said


def test_a_run_that_converges_to_an_overfit_is_told_so(store, cli):
    said = cli("run", *OVERFITS).text
    curve = pipeline.load().histories()["val_loss"]
    assert (
        "converged" in said and f"rose from {curve.min():.4g} at step {curve.idxmin()} to {curve.iloc[-1]:.4g}" in said
    )
    assert "overfitting" not in cli("run", *OVERFITS, "stop=early").text
