"""The command, with its runs read back through MLflow's own client."""

import json
import os
import pty
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

import pipeline
from tests.helpers import GDSWEEP, ROOT, artifacts_of, dataset, shell


def runs_of(client, name):
    return client.search_runs([client.get_experiment_by_name(name).experiment_id])


def curve(client, run, key="loss"):
    points = sorted(client.get_metric_history(run.info.run_id, key), key=lambda point: point.step)
    assert [point.step for point in points] == list(range(int(run.data.metrics["iterations"]) + 1))
    return [point.value for point in points]


def thetas(run):
    return run.data.metrics["theta/intercept"], run.data.metrics["theta/x1"]


def test_origin_line(cli, client):
    cli("run", "experiment=origin_line")
    (run,), data = runs_of(client, "origin_line"), dataset("experiment=origin_line")
    x = data.x[:, 0]
    assert run.data.tags["status"] == "converged" and 150 <= run.data.metrics["iterations"] <= 170
    assert curve(client, run, "theta/x")[-1] == pytest.approx(x @ data.y / (x @ x), abs=0.003)
    gradient = np.load(client.download_artifacts(run.info.run_id, "history.npz"))["gradient"][:, 0]
    assert gradient[-3] < -0.001 < gradient[-2] < 0
    files = {file.path for file in client.list_artifacts(run.info.run_id)}
    assert files == {"config.yaml", "result.json", "history.npz", "loss.png", "gradient.png", "fit.png"}


def test_intercept_slope(cli, client):
    printed = cli("run", "experiment=intercept_slope", "init=given", "init.theta=[0.22806892,0.78884296]")
    (run,) = runs_of(client, "intercept_slope")
    assert (run.data.tags["status"], run.data.metrics["iterations"]) == ("converged", 642)
    assert thetas(run) == pytest.approx((-2.81943944, 43.1387759), abs=1e-7)
    assert "intercept -2.81943944 -2.849636395" in printed.text and not printed.err


def test_fixed_iterations(cli, client):
    cli("run", "experiment=fixed_iterations")
    (run,) = runs_of(client, "fixed_iterations")
    loss = curve(client, run)
    assert [*loss[:4], loss[999]] == pytest.approx([1604.873, 1586.636, 1568.768, 1551.261, 699.300], abs=5e-4)
    assert thetas(run) == pytest.approx((-2.84837957, 43.20234847), abs=1e-8)
    assert run.data.metrics["stability_limit"] == pytest.approx(1.86865, abs=1e-5)
    np.testing.assert_allclose(curve(client, run, "gap"), np.array(loss) - 699.3003520632, atol=1e-6)


def test_iris_adaline(cli, client):
    cli("run", "experiment=iris_adaline")
    runs = {run.info.run_name: run for run in runs_of(client, "iris_adaline")}
    assert runs["standardize=false lr=1"].data.tags["status"] == "diverged"
    assert runs["standardize=false lr=1"].data.metrics["stability_limit"] == pytest.approx(0.049389, abs=1e-6)
    assert curve(client, runs["standard=false lr=0.01"])[:11:10] == pytest.approx([0.5, 0.39408538])
    best = runs["standardize=true lr=1"].data.metrics
    assert (best["final_loss"], best["accuracy"]) == pytest.approx((0.02523787, 1))


def test_the_showcase_and_its_record(cli, client):
    printed = cli("run", "-m", "experiment=learning_rates")
    assert (
        "42 runs: 24 converged, 9 max_iter, 9 diverged" in printed.text and "gdsweep ui learning_rates" in printed.text
    )
    assert max(map(len, printed.out.splitlines())) <= 80 and not list(Path().rglob("*.png"))
    runs = {run.info.run_name: run for run in runs_of(client, "learning_rates")}
    assert {run.info.status for run in runs.values()} == {"FINISHED"}
    run = runs["momentum lr=0.1 seed=2"]
    assert (
        run.data.params.items() >= {"optimizer": "momentum", "optimizer.lr": "0.1", "optimizer.momentum": "0.9"}.items()
    )
    assert "optimizer.momentum" not in runs["gd lr=0.1 seed=2"].data.params
    colours = [
        runs[name].data.tags["mlflow.runColor"] for name in ("gd lr=0.1 seed=0", "gd lr=0.1 seed=1", "gd lr=0.5 seed=0")
    ]
    assert colours[0] == colours[1] != colours[2]
    folder = artifacts_of(run.info.run_id)
    result = json.loads((folder / "result.json").read_text())
    assert tuple(result["theta"].values()) == thetas(run) and result["format"] == 2
    assert result["provenance"]["seeds"] == {"data.seed": 0, "init.seed": 2}
    assert (
        result["provenance"]["environment"]["numpy"] == np.__version__ and result["provenance"]["environment"]["blas"]
    )
    assert yaml.safe_load((folder / "config.yaml").read_text())["stop"] == {
        "name": "relative",
        "tol": 1e-12,
        "max_iter": 1000,
    }
    assert client.get_run(run.info.run_id).inputs.dataset_inputs[0].dataset.digest == result["data"]["digest"]


def test_git_state_is_recorded(cli, client):
    Path("notes").write_text("a")
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for command in (["init"], ["add", "notes"], ["commit", "-m", "a"]):
        subprocess.run([*git, *command], check=True, capture_output=True)
    Path("notes").write_text("b")
    cli("run", "optimizer.lr=0.1,0.2")
    tags = runs_of(client, "regression")[0].data.tags
    assert tags["mlflow.source.git.commit"] == subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    assert tags["git_dirty"] == "true"


def test_any_column_name_works(cli, client):
    names = [
        "price ($)",
        "price [$]",
        "a/b",
        "../up",
        "面积",
        "intercept",
        "Intercept",
        "n" * 300,
        "n" * 301,
        "[red]x[/]",
        "$x^$",
        "a/b",
    ]
    rng = np.random.default_rng(0)
    pd.DataFrame(rng.normal(size=(80, 13)), columns=[*names, "y"]).to_csv("données (1).csv", index=False)
    printed = cli("run", "data=table", "data.path=données (1).csv")
    (run,) = runs_of(client, "données (1)")
    result = json.loads((artifacts_of(run.info.run_id) / "result.json").read_text())
    assert list(result["theta"]) == ["(intercept)", *names[:-1], "a/b (2)"] and "[red]x[/]" in printed.text
    assert "80 rows" in printed.out.splitlines()[0] and "80 rows" in run.data.tags["data_summary"]
    assert result["theta_keys"]["(intercept)"] == "theta/intercept"
    for name, key in result["theta_keys"].items():
        assert run.data.metrics[key] == result["theta"][name]
        client.log_metric(run.info.run_id, key, 0)  # MLflow accepts the key


def test_many_features_are_cut_openly(cli, client):
    printed = cli("run", "data.n_features=150", "stop.max_iter=5")
    (run,) = runs_of(client, "regression")
    assert sum(key.startswith("theta/") for key in run.data.metrics) == 100 and "111 more" in printed.text
    assert len(json.loads((artifacts_of(run.info.run_id) / "result.json").read_text())["theta"]) == 151


def test_hydras_flags(cli):
    assert "learning_rates" in cli("run", "--help").out
    config = yaml.safe_load(
        cli("run", "--cfg", "job", "experiment=origin_line", "stop=relative", "optimizer.lr=0.3").out
    )
    assert (config["stop"]["tol"], config["optimizer"]["lr"], config["data"]["name"]) == ("auto", 0.3, "origin_line")
    assert "BatchSweeper" in cli("run", "--cfg", "hydra").out
    assert not list(Path().iterdir())


def test_a_first_run_is_quiet_wherever_it_stands(tmp_path):
    folder = tmp_path / "what? 100%41 é"
    folder.mkdir()
    (folder / "pipeline.py").write_text("raise SystemExit('the wrong pipeline')")
    done = shell("run", "optimizer.lr=0.1,5", cwd=folder)
    assert (done.returncode, done.stderr) == (0, "")
    assert sorted(path.name for path in folder.iterdir()) == ["pipeline.py", "runs"] and list(tmp_path.iterdir()) == [
        folder
    ]
    assert "1 diverged" in shell("compare", cwd=folder).stdout


def test_the_default_path_never_imports_mlflow(store):
    command = [sys.executable, "-X", "importtime", "-m", "pipeline", "run", "optimizer.lr=0.1,0.2"]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert " pipeline.engine.sweep" in imported and " mlflow" not in imported and " matplotlib" not in imported


def test_long_work_shows_a_progress_bar(store):
    ours, theirs = pty.openpty()
    slow = "optimizer.lr=0.1,0.2", "optimizer.batch_size=1", "stop=iterations", "data.n_samples=100000"
    shown = b""
    with subprocess.Popen(
        [*GDSWEEP, "run", *slow], stdout=subprocess.DEVNULL, stderr=theirs, env=os.environ | {"TERM": "xterm"}
    ) as process:
        os.close(theirs)
        while b"\r" not in shown.partition(b"%")[2]:  # to the end of its first line
            shown += os.read(ours, 4096)
        process.terminate()
    os.close(ours)
    assert b"jobs" in shown


def test_a_remedy_under_a_table_is_a_whole_command(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    sweep = "model=poisson", "data=counts", "optimizer.lr=0.001,0.1", "stop.max_iter=150", "tracking.uri=my runs.db"
    shutil.copytree(ROOT / "docs" / "plugins", "mine")
    lines = cli("run", "--config-dir", "mine", *sweep).out.splitlines()
    command = next(shlex.split(line) for line in lines if "gdsweep rerun" in line)
    assert "If you trust them" in cli(*command[1:], code=2).text  # pasting alone runs no plug-in
    assert "converged: " in cli(*command[1:], "--allow", "counts", "--allow", "poisson").text


def test_names_are_cut_only_in_mlflows_list(cli, client):
    cli("run", "data.standardize=true,false", "stop.max_iter=5,6")
    run = next(run for run in runs_of(client, "regression") if run.info.run_name == "sta=true max=5")
    for command in ("show", "rerun"):
        assert "standardize=true max_iter=5" in cli(command, run.info.run_id).text
    client.update_run(run.info.run_id, name="mine")
    assert "mine" in cli("rerun", run.info.run_id).text


def test_data_from_python_is_called_by_its_argument(capsys):
    x, y = np.arange(8.0)[:, None], np.arange(8.0) ** 2
    study = pipeline.run("optimizer.lr=0.5", data=(x, y), test_data=(x + 0.5, y))
    said = capsys.readouterr().err
    assert said.startswith("data: 8 rows") and "test_data: 8" in said and "parquet" not in said
    assert (study.name, list(study.runs["name"])) == ("data", ["lr=0.5"])
