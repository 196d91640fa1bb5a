"""What the first release stored opens whole. Only the public surface is used, so these tests outlive any redesign."""

import csv
import json
import re
import shutil
import socket
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from mlflow import MlflowClient

import pipeline
from tests.helpers import artifacts_of, comparison, spoil_tags, sql, unpack_format_1
from tests.released.launches import FORCED, LAUNCHES, READ_DIFFERENTLY, frame

HERE = Path(__file__).parent
PINS = pd.read_csv(HERE / "format_1.csv", dtype=str)
EXPERIMENTS = sorted({launch.experiment for launch in LAUNCHES})
SAME_TODAY = [launch for launch in LAUNCHES if launch.experiment not in READ_DIFFERENTLY]
MODULES = ["counts", "poisson", "steps"]
ALLOW = [f"--allow={module}" for module in MODULES]
NUMERIC_FACTS = ("numerics", "python", "numpy", "scipy", "scikit-learn", "blas", "cpu", "simd", "system")


def identities(runs):
    return sorted(zip(runs["name"], runs["job_id"], runs["status"], strict=True))


PINNED = {experiment: identities(runs) for experiment, runs in PINS.groupby("experiment")}


@pytest.fixture(scope="module")
def pristine(tmp_path_factory):
    folder = tmp_path_factory.mktemp("format_1")
    unpack_format_1(folder)
    return folder


@pytest.fixture(autouse=True)
def unpacked(pristine, empty_folder):
    shutil.copytree(pristine, Path(), dirs_exist_ok=True)


@pytest.fixture
def only_read(unpacked):
    """Fails a test that changes the database."""
    before = Path("runs/mlflow.db").read_bytes()
    yield
    assert Path("runs/mlflow.db").read_bytes() == before


@pytest.fixture
def without_tables(unpacked):
    """Leaves only the table of which the store has no copy."""
    for name in ("shops", "unlabelled_sum", "average_row"):
        Path(f"{name}.csv").unlink()


def stored(experiment):
    """Run ids by name, straight from the database."""
    query = """SELECT runs.name, run_uuid FROM runs JOIN experiments USING (experiment_id)
        WHERE experiments.name = ? AND runs.lifecycle_stage = 'active'"""
    return dict(sql(query, experiment))


def finished():
    return set(sql("SELECT run_uuid, lifecycle_stage FROM runs WHERE status = 'FINISHED'"))


def result_of(run_id):
    return json.loads((artifacts_of(run_id) / "result.json").read_text())


def history_of(run_id):
    with np.load(artifacts_of(run_id) / "history.npz") as file:
        return dict(file)


def numeric_facts(run_id):
    environment = result_of(run_id)["provenance"]["environment"]
    return {fact: environment[fact] for fact in NUMERIC_FACTS}


def loaded():
    return {experiment: identities(pipeline.load(experiment).runs) for experiment in EXPERIMENTS}


def repeat(launch, cli):
    code = 1 if launch.experiment == "plugins" else 0  # one of its jobs fails
    return launch.start(partial(cli, code=code))


def test_the_pinned_runs_are_loaded(only_read):
    assert loaded() == PINNED
    parents = pipeline.load("statuses").runs.set_index("name")["rerun_of"]
    assert parents["l2=0.1"] == parents["l2=1.0"] == stored("statuses")["lr=0.9"]


def unnamed_if_failed(runs):
    """A failed job is tried again, and its new run is named as runs are today."""
    return {(name if status != "failed" else None, job_id, status) for name, job_id, status in runs}


def test_launching_again_adds_nothing(cli):
    before = finished()
    for launch in SAME_TODAY:
        outcome = repeat(launch, cli)
        assert launch.data or "already stored" in outcome.text, launch
        assert finished() == before, launch
    assert {name: unnamed_if_failed(runs) for name, runs in loaded().items()} == {
        name: unnamed_if_failed(runs) for name, runs in PINNED.items()
    }


@pytest.mark.parametrize("how", ["deleted", "garbled", "swapped"])
def test_no_edit_of_tags_changes_anything(cli, how):
    some = ["optimizers", "origin_line", "plugins", "shops", "starts"]
    before, runs = [comparison(experiment) for experiment in some], finished()
    spoil_tags(how)
    assert [comparison(experiment) for experiment in some] == before
    assert "3 already stored" in FORCED.start(cli).text and finished() == runs


def test_the_problems_and_costs_are_those_that_were_recorded(only_read):
    runs = [run for experiment in EXPERIMENTS for run in pipeline.load(experiment).stored]
    for run in runs:
        assert run.summary.problem == run.tags["gdsweep.problem"]
        assert run.summary.versions == json.loads(run.tags.get("gdsweep.versions", "{}"))
        recorded, passes = json.loads(run.tags["gdsweep.reached"]), run.metrics.get("loss_evals")
        if passes and recorded:  # a line search, whose trials were free
            assert run.metrics["gradient_evals"] == passes >= run.summary.reached[-1] >= recorded[-1]
        elif run.params["init"] == "zeros":
            assert run.summary.reached == recorded
        elif len(recorded) == 10:
            assert run.summary.reached[9] == recorded[9]


def test_old_and_new_runs_rank_together(cli):
    cli("run", "optimizer.lr=0.5,0.89", "stop.max_iter=40", "tracking.experiment=statuses", "tracking.series=[]")
    study = pipeline.load("statuses")
    ranking = study.ranking().query("`model.l2` == 0").set_index("optimizer.lr")
    assert list(ranking.index[-3:]) == [0.5, 0.001, 3] and list(ranking["rank"]) == [1, 2, 3, 4, 5]
    new = study.runs.query("`optimizer.lr` == 0.89").iloc[0]
    gap = history_of(stored("statuses")["lr=0.9"])["gap"]
    assert ranking["evals"][0.9] == np.flatnonzero(gap > 1e-10 * new.get("gap_scale", gap[0]))[-1] + 1


def test_an_old_run_among_newer_ones_has_the_verdict_of_its_twin_today(cli):
    def statuses(experiment):
        return pipeline.load(experiment).runs.set_index("job_id")["status"]

    before, (launch,) = statuses("optimizers"), [one for one in LAUNCHES if one.experiment == "optimizers"]
    settings = [word for word in launch.settings if not word.startswith("tracking.experiment")]
    cli("run", *settings, "tracking.experiment=today")
    cli("run", *launch.settings[:4], "optimizer.lr=0.1,0.2", "stop.max_iter=2", "tracking.experiment=optimizers")
    today = statuses("today")[before.index]
    assert not before.equals(today) and statuses("optimizers")[before.index].equals(today)


def test_old_and_new_held_out_scores_rank_together(cli):
    split = "data=diabetes", "data.test_fraction=0.25", "stop.max_iter=40", "tracking.experiment=diabetes"
    cli("run", *split, "data.degree=1,2", "model.l2=0.1")
    assert pipeline.load("diabetes").ranked.table["contest"].nunique() == 1


def test_its_categories_are_still_multiplied_like_numbers():
    (run_id,) = pipeline.vary(stored("frame")["lr=auto"], "data.degree=2").runs["run_id"]
    assert {"soil=loam^2", "soil=loam*soil=sand"} < set(result_of(run_id)["theta"])
    assert list(pipeline.rerun(run_id)["verdict"]) == ["identical"]
    assert pipeline.predict(run_id, pd.DataFrame({"water": [1], "soil": ["loam"]}))["prediction"].notna().all()


def test_a_launch_does_not_take_all_the_products_for_its_own():
    """A variation has the terms, and so the job id, that the release gave this job."""
    words, data = ["model.l2=0.1", "data.degree=1,2", "data.test_fraction=0.25"], frame()
    old = pipeline.vary(stored("frame")["lr=auto"], *words, "stop.max_iter=99", "tracking.experiment=both")
    assert sorted(old.runs["job_id"]) == ["0145c7246d9fa8900c5f6d4274f45ec1", "1467d742602c77045f5fd2935b707249"]
    assert old.ranked.keys == ["data.degree"]
    new = pipeline.run(*words, "stop.max_iter=99", "tracking.experiment=both", data=data)
    (square,) = set(new.runs["run_id"]) - set(old.runs["run_id"])
    assert "soil=loam^2" not in result_of(square)["theta"]
    both = pipeline.load("both")
    assert both.ranked.keys == ["data.degree", "data.products"] and list(both.ranking()["runs"]) == [1, 1, 1]
    assert both.ranked.problems == 3 and both.ranked.table["contest"].nunique() == 1
    assert set(pipeline.rerun(experiment="both")["verdict"]) == {"identical"}


def test_old_and_new_runs_of_a_table_with_categories_are_varied_together(cli):
    old, (new,) = stored("frame")["lr=auto"], pipeline.run("data.degree=2", data=frame()).runs["run_id"]
    cli("rerun", old, new, "stop.max_iter=3", "tracking.experiment=varied")
    varied = pipeline.load("varied").runs.set_index("rerun_of")["run_id"]
    assert all(result_of(varied[one])["theta"].keys() == result_of(one)["theta"].keys() for one in (old, new))


def test_its_data_from_python_is_not_called_a_file(cli):
    printed = cli("rerun", stored("arrays")["lr=auto"], "data.target=z", code=2).text
    assert "data: there is no column 'z'" in printed


def test_without_its_files_it_is_compared_by_its_tags(cli):
    before = pipeline.load("statuses").winner
    shutil.rmtree("runs/artifacts")
    assert pipeline.load("statuses").winner == before
    assert "has no config.yaml" in cli("compare", "statuses").text


def test_a_damaged_history_is_named(cli):
    run_id = stored("statuses")["lr=0.001"]
    (artifacts_of(run_id) / "history.npz").write_bytes(b"PK")
    printed = cli("compare", "statuses").text
    assert f"Run {run_id[:8]} has a damaged history.npz" in printed and "5 runs" in printed


def test_a_new_store_gets_the_same_job_ids(cli, empty_store):
    shutil.rmtree("runs")
    Path("runs").mkdir()
    shutil.copy(empty_store, "runs")
    for launch in SAME_TODAY:
        repeat(launch, cli)
    for experiment in PINNED.keys() - READ_DIFFERENTLY:
        today = sorted(pipeline.load(experiment).runs["job_id"])
        assert today == sorted(job_id for _, job_id, _ in PINNED[experiment])  # a name or a verdict may change


@pytest.mark.parametrize(
    ("experiment", "code", "words"),
    [("shops", 0, "0 already stored"), ("average_row", 0, "0 already stored"), ("unlabelled_sum", 2, "skip_footer=1")],
)
def test_a_table_that_reads_differently_is_a_new_job(cli, only_read, experiment, code, words):
    (launch,) = (launch for launch in LAUNCHES if launch.experiment == experiment)
    assert words in launch.start(partial(cli, code=code), "dry_run=true").text


@pytest.mark.parametrize(
    ("experiment", "counts"), [("private", "2 already stored, 0"), ("plugins", "3 already stored, 1")]
)
def test_a_dry_run_leaves_only_failed_jobs_to_run(cli, only_read, experiment, counts):
    (launch,) = (launch for launch in LAUNCHES if launch.experiment == experiment)
    assert f"{counts} to run" in launch.start(cli, "dry_run=true").text


def test_every_run_reruns(without_tables):
    today = numeric_facts(pipeline.run("optimizer.lr=0.1,0.2", "stop.max_iter=1").runs["run_id"][0])
    checks = pd.concat(pipeline.rerun(experiment=experiment, allow=MODULES) for experiment in EXPERIMENTS)
    assert sorted(checks["name"]) == sorted(PINS.query("status != 'failed'")["name"])
    for check in checks.itertuples():
        elsewhere = numeric_facts(check.run_id) != today
        assert check.verdict == "identical" or (elsewhere and check.verdict == "within tolerance"), check


def test_a_thinned_theta_is_added_as_a_series(cli):
    (launch,) = (launch for launch in LAUNCHES if launch.experiment == "origin_line")
    before = finished()
    launch._replace(series="loss,theta").start(cli)
    assert finished() == before
    for run_id in stored("origin_line").values():
        query = "SELECT value FROM metrics WHERE run_uuid = ? AND key LIKE 'theta/%' ORDER BY step"
        path, history = np.array(sql(query, run_id)), history_of(run_id)
        assert len(path) == len(history["loss"]) and np.array_equal(path[history["step"]], history["theta"])
    assert "different" not in cli("rerun", "--experiment", "origin_line").text


def test_the_rerun_command(cli, without_tables, only_read):
    run_ids = [stored("shops")["test_fraction=0.25"], stored("plugins")["optimizer=heavy"]]
    printed = cli("rerun", *run_ids, *ALLOW).text
    assert all(re.search(f"(identical|within tolerance) {run_id[:8]}", printed) for run_id in run_ids)


def test_a_rerun_notices_a_changed_record(cli):
    run_id = stored("statuses")["lr=0.001"]
    history = history_of(run_id)
    history["loss"][3] *= 1.001
    np.savez(artifacts_of(run_id) / "history.npz", **history)
    assert "different" in cli("rerun", run_id, code=1).text


@pytest.mark.parametrize(
    ("experiment", "name"),
    [
        ("rates", "optimizer=adam"),
        ("iris", "model=mlp"),
        ("plugins", "optimizer=heavy"),
        ("frame", "lr=0.3"),
        ("shops", "test_fraction=0.25"),
        ("unlabelled_sum", "lr=0.3"),
        ("average_row", "lr=0.3"),
        ("private", "lr=0.3"),
    ],
)
def test_a_variation_retraces_its_original(cli, without_tables, experiment, name):
    original = stored(experiment)[name]
    cli("rerun", original, "stop.max_iter=10,11", *ALLOW)
    runs = pipeline.load(experiment).runs
    children = runs[runs["rerun_of"] == original]
    assert sorted(children["iterations"]) == [10, 11]
    for child in children["run_id"]:
        np.testing.assert_allclose(history_of(child)["loss"][:11], history_of(original)["loss"][:11], rtol=1e-9)


def test_a_variation_keeps_data_only_where_its_original_did(cli, without_tables):
    def copies():
        return len(list(Path("runs/artifacts/tables").iterdir()))

    before = copies()
    cli("rerun", stored("private")["lr=0.3"], "data.path=private.csv", "stop.max_iter=5,6")
    assert copies() == before
    other = pipeline.vary(stored("shops")["test_fraction=0.25"], "data.features=[area],[staff]").runs
    assert copies() == before + 2 and set(pipeline.rerun(*other["run_id"])["verdict"]) == {"identical"}


def test_compare(cli, only_read):
    for experiment in EXPERIMENTS:
        printed = cli("compare", experiment, "--csv", f"{experiment}_runs.csv").text
        assert f"{experiment}: {len(PINNED[experiment])} run" in printed
        with Path(f"{experiment}_runs.csv").open(newline="") as file:
            rows = list(csv.DictReader(file))
        assert identities(pd.DataFrame(rows)) == PINNED[experiment]
        for row in rows:
            if row["status"] != "failed":
                assert float(row["final_loss"]) == result_of(row["run_id"])["metrics"]["final_loss"]
    cli("compare", "statuses", "--where", "status = diverged", "--csv", "diverged.csv")
    assert list(pd.read_csv("diverged.csv")["name"]) == ["lr=3.0"]


@pytest.mark.parametrize("experiment", ["statuses", "plugins", "shops"])
def test_report(cli, only_read, experiment):
    cli("report", experiment, "--out", "report.html")
    page = Path("report.html").read_text(encoding="utf-8")
    assert all(run_id[:8] in page for run_id in stored(experiment).values())


@pytest.mark.parametrize(
    ("experiment", "name"),
    [("statuses", "lr=3.0"), ("iris", "model=mlp"), ("shops", "test_fraction=0.25"), ("plugins", "optimizer=heavy")],
)
def test_show(cli, without_tables, only_read, experiment, name):
    run_id = stored(experiment)[name]
    printed = cli("show", run_id, "--out", "plots", *ALLOW).text
    assert result_of(run_id)["status_reason"] in printed
    assert Path("plots/loss.png").read_bytes().startswith(b"\x89PNG")


def test_show_of_a_failed_run(cli, only_read):
    assert "five steps are enough" in cli("show", stored("plugins")["optimizer=fragile"], *ALLOW).text


def score(theta, columns, prefix=""):
    """The intercept plus each column times its weight. A missing name is an error."""
    return theta[f"{prefix}intercept"] + sum(theta[prefix + name] * values for name, values in columns.items())


def predicted(cli, experiment, name, rows):
    """The recorded theta, and what `predict` writes for the rows."""
    run_id = stored(experiment)[name]
    theta = result_of(run_id)["theta"]
    pd.DataFrame(rows).to_csv("new.csv", index=False)
    cli("predict", run_id, "new.csv", "--out", "predicted.csv", *ALLOW)
    return theta, pd.read_csv("predicted.csv")


A, B = np.array([0.5, -1.25, 2.75]), np.array([1.5, 0.25, -0.75])
SECOND, THIRD = np.array([0, 1, 0]), np.array([0, 0, 1])


@pytest.mark.parametrize(
    ("experiment", "name", "rows", "columns"),
    [
        ("arrays", "lr=auto", {"x1": A, "x2": B}, {"x1": A, "x2": B}),
        ("curve", "model=linear degree=3", {"x": A}, {"x": A, "x^2": A**2, "x^3": A**3}),
        ("private", "lr=auto", {"weight": A, "dose": B}, {"weight": A, "dose": B}),
        ("unlabelled_sum", "lr=auto", {"crates": A, "hours": B}, {"crates": A, "hours": B}),
        (
            "average_row",
            "lr=auto",
            {"grade": ["Fair", "Good", "Poor"], "age": A},
            {"grade=Good": SECOND, "grade=Poor": THIRD, "age": A},
        ),
        (
            "frame",
            "lr=auto",
            {"water": A, "soil": ["clay", "loam", "sand"]},
            {"water": A, "soil=loam": SECOND, "soil=sand": THIRD},
        ),
        (
            "shops",
            "test_fraction=0.25",
            {"region": ["east", "North", "SOUTH"], "area": A, "staff": B},
            {"region=north": SECOND, "region=south": THIRD, "area": A, "staff": B},
        ),
    ],
)
def test_predict_values(cli, without_tables, only_read, experiment, name, rows, columns):
    theta, table = predicted(cli, experiment, name, rows)
    np.testing.assert_allclose(table["prediction"], score(theta, columns), rtol=1e-10)


def test_predict_with_a_plugin(cli, only_read):
    rows = {"x1": A, "x2": B}
    theta, table = predicted(cli, "plugins", "optimizer=averaged", rows)
    np.testing.assert_allclose(table["prediction"], np.exp(score(theta, rows)), rtol=1e-10)


def test_predict_two_classes(cli, only_read):
    rows, (name,) = {"x1": A, "x2": B}, stored("plotted")
    theta, table = predicted(cli, "plotted", name, rows)
    np.testing.assert_allclose(table["probability 1"], 1 / (1 + np.exp(-score(theta, rows))), rtol=1e-10)
    assert list(table["prediction"]) == list(score(theta, rows) > 0)


@pytest.mark.parametrize("model", ["softmax", "mlp"])
def test_predict_three_classes(cli, only_read, model):
    rows = {"sepal_length": 6 + A / 2, "sepal_width": 3 + B / 2, "petal_length": 3.5 + A, "petal_width": 1 + A / 2}
    species = np.array(["setosa", "versicolor", "virginica"])
    theta, table = predicted(cli, "iris", f"model={model}", rows)
    if model == "mlp":
        hidden = {unit: np.tanh(score(theta, rows, f"{unit}/")) for unit in ("hidden1", "hidden2", "hidden3")}
        odds = np.exp([score(theta, hidden, f"output {kind}/") for kind in species])
    else:
        odds = np.exp([score(theta, rows, f"{kind}/") for kind in species])
    np.testing.assert_allclose(table[[f"probability {kind}" for kind in species]].T, odds / odds.sum(0), rtol=1e-10)
    assert list(table["prediction"]) == list(species[odds.argmax(0)])


def test_histories(only_read):
    steps = pipeline.load("statuses").histories(theta=True)
    for name in ("lr=0.001", "lr=0.9", "lr=3.0"):
        run_id = stored("statuses")[name]
        rows, history = steps[steps["run_id"] == run_id], history_of(run_id)
        for series in ("loss", "gap", "grad_norm"):
            np.testing.assert_array_equal(rows[series], history[series])
        np.testing.assert_array_equal(rows[["theta/intercept", "theta/x1"]], history["theta"])


def test_histories_of_a_thinned_theta(only_read):
    run_id = stored("origin_line")["seed=1"]
    steps, history = pipeline.load("origin_line").histories(theta=True), history_of(run_id)
    kept = steps[steps["run_id"] == run_id].set_index("step").filter(like="theta/").dropna()
    assert list(kept.index) == list(history["step"]) and len(kept) < len(history["loss"])
    np.testing.assert_array_equal(kept, history["theta"])


def test_mlflow_reads_it_once_a_launch_has_mended_its_paths(cli):
    FORCED.start(cli)
    client = MlflowClient(f"sqlite:///{Path('runs/mlflow.db').absolute()}")
    for experiment in EXPERIMENTS:
        runs = client.search_runs([client.get_experiment_by_name(experiment).experiment_id])
        found = [(run.info.run_name, run.data.tags["job_id"], run.data.tags["status"]) for run in runs]
        assert sorted(found) == PINNED[experiment]
    replaced = sql("SELECT name FROM runs WHERE lifecycle_stage = 'deleted'")
    assert sorted(name for (name,) in replaced) == sorted(stored(FORCED.experiment))
    (run_id,) = stored("plotted").values()
    assert [point.value for point in client.get_metric_history(run_id, "loss")] == list(history_of(run_id)["loss"])
    assert {"result.json", "loss.png", "fit.png"} <= {file.path for file in client.list_artifacts(run_id)}


def test_the_ui_serves_it():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [Path(sys.executable).with_name("gdsweep"), "ui", "optimizers", "--no-browser", "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as ui:
        try:
            assert f"http://127.0.0.1:{port}" in ui.stdout.readline()
            client = MlflowClient(f"http://127.0.0.1:{port}")
            runs = client.search_runs([client.get_experiment_by_name("optimizers").experiment_id])
        finally:
            ui.terminate()
    assert {run.info.run_name: run.info.run_id for run in runs} == stored("optimizers")
