import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import pipeline
from pipeline.jobs import app
from pipeline.record import kept, provenance
from tests.helpers import artifacts_of, edit_result, sql, write_table

RNG = np.random.default_rng(0)
X = RNG.normal(size=(40, 2))
Y = X @ [1, 2] + RNG.normal(size=40)


@pytest.fixture
def run_id(store):
    return pipeline.run("optimizer.lr=0.1,0.2").runs["run_id"][0]


def edit_loss(run_id, step, factor):
    """In the history and in MLflow alike, as if it had been computed so."""
    file = artifacts_of(run_id) / "history.npz"
    history = dict(np.load(io.BytesIO(file.read_bytes())))
    history["loss"][step] *= factor
    np.savez(file, **history)
    sql(
        "UPDATE metrics SET value = ? WHERE run_uuid = ? AND key = 'loss' AND step = ?",
        history["loss"][step],
        run_id,
        step,
    )


def move_to_another_machine(run_id):
    edit_result(run_id, lambda result: result["provenance"]["environment"].update(numpy="2.0.0"))


def test_one_job_of_a_thousand_outlives_its_conf_its_file_and_its_folder(cli, store, monkeypatch):
    sweep = "optimizer.lr=tag(log,interval(0.01,3))", "init=normal", "init.seed=range(100)", "stop.max_iter=30"
    runs = pipeline.run(*write_table("t.csv", X, Y), *sweep, "data.test_fraction=0.2").runs
    Path("t.csv").unlink()
    Path("elsewhere").mkdir()
    shutil.move("runs", "elsewhere")
    monkeypatch.chdir("elsewhere")
    monkeypatch.setattr(app, "PACKAGED", Path("no conf at all"))
    before = Path("runs/mlflow.db").read_bytes()
    assert len(runs) == 1000 and cli("rerun", runs["run_id"][617][:10]).out.startswith("identical")
    assert cli("rerun", "--experiment", "t").text == "1,000 identical"
    assert "fit.png" in cli("show", runs["run_id"][617]).text
    assert Path("runs/mlflow.db").read_bytes() == before


def test_mlflow_finds_the_artifacts_of_a_moved_store(cli, run_id):
    from mlflow import MlflowClient

    shutil.move("runs", "moved é")
    cli("run", "tracking.uri=moved é", "optimizer.lr=0.1,0.3", "tracking.experiment=another")
    listed = MlflowClient(f"sqlite:///{Path('moved é/mlflow.db').absolute()}").list_artifacts(run_id)
    assert "result.json" in {file.path for file in listed}


@pytest.mark.parametrize("moved", [False, True])
@pytest.mark.parametrize(
    ("alter", "message"),
    [
        (lambda run: edit_loss(run, 7, 1.001), "loss first differs at step 7"),
        (
            lambda run: sql("UPDATE metrics SET value = value + 1e-9 WHERE key = 'loss' AND step = 5"),
            "loss first differs at step 5",
        ),
        (lambda run: sql("DELETE FROM metrics WHERE key = 'gap' AND step > 9"), "gap first differs at step 10"),
        (lambda run: edit_result(run, lambda result: result["theta"].update(x1=43.3)), "theta"),
        (lambda run: sql("UPDATE latest_metrics SET value = 1 WHERE key = 'theta/x1'"), "theta/x1 differs"),
        (lambda run: sql("UPDATE metrics SET value = 1 WHERE key = 'theta/x1'"), "theta/x1"),
        (lambda run: sql("UPDATE tags SET value = 'stalled' WHERE key = 'status'"), "status differs"),
        (lambda run: sql("UPDATE params SET value = '0.7' WHERE key = 'optimizer.lr'"), "optimizer.lr differs"),
    ],
)
def test_an_altered_record_is_different(cli, run_id, alter, message, moved):
    alter(run_id)
    if moved:
        move_to_another_machine(run_id)
    printed = cli("rerun", run_id, code=1)
    assert printed.out.startswith("different") and message in printed.text


def test_rounding_is_tolerated_only_in_a_changed_environment(cli, run_id):
    edit_loss(run_id, 3, 1 + 1e-14)
    assert "step 3" in cli("rerun", run_id, code=1).text
    move_to_another_machine(run_id)
    printed = cli("rerun", run_id)
    assert printed.out.startswith("within tolerance") and f"numpy 2.0.0 -> {np.__version__}" in printed.text


def test_overrides_make_a_new_linked_run(cli, store):
    original = pipeline.run(*write_table("t.csv", X, Y), "init=normal", "init.seed=4,5", "optimizer.lr=0.1").runs.iloc[
        0
    ]
    write_table("t.csv", X, -Y)
    cli("rerun", original["run_id"], "optimizer.lr=0.2")
    new = pipeline.load().runs.iloc[-1]
    assert (new["rerun_of"], new["optimizer.lr"], new["init.seed"]) == (original["run_id"], 0.2, 4)
    assert new["theta/x2"] == pytest.approx(original["theta/x2"])
    varied = pipeline.vary(original["run_id"], "optimizer=adam,momentum", "data.features=[x2]").runs
    assert list(varied["optimizer"]) == ["adam", "momentum"] and "theta/x1" not in varied
    assert cli("rerun", "--experiment", "t").text.endswith("5 identical")


@pytest.mark.parametrize("why", ["too large", "turned off"])
def test_a_table_that_is_not_kept_must_be_unchanged(cli, store, monkeypatch, why):
    if why == "too large":
        monkeypatch.setattr(kept, "MAX_BYTES", 100)
    options = ["tracking.keep_data=false"] * (why == "turned off")
    run_id = pipeline.run(*write_table("t.csv", X, Y), "optimizer.lr=0.1,0.2", *options).runs["run_id"][0]
    cli("rerun", run_id)
    cli("rerun", run_id, "optimizer.lr=0.3,0.4")
    assert not Path("runs/artifacts/tables").exists()
    write_table("t.csv", X, -Y)
    assert "t.csv has changed" in cli("rerun", run_id, code=2).text
    assert "Only the curves" in cli("show", run_id).text
    Path("t.csv").unlink()
    assert "t.csv is gone" in cli("rerun", run_id, code=2).text


def test_a_record_is_data(cli, run_id):
    Path("trap.py").write_text("open('sprung', 'w')")
    config = artifacts_of(run_id) / "config.yaml"
    clean = config.read_text()
    config.write_text(clean.replace("name: linear", "name: trap\n  _target_: trap.Loss"))
    assert "--allow trap" in cli("rerun", run_id, code=2).text
    assert "--allow trap" in cli("rerun", run_id, "optimizer.lr=0.5", code=2).text
    assert "--allow trap" in cli("show", run_id).text
    config.write_text(clean.replace("lr: 0.1", "lr: ${oc.env:HOME}"))
    assert "${oc.env:HOME}" in cli("rerun", run_id, code=1).text
    assert not Path("sprung").exists()


@pytest.mark.parametrize("name", ["config.yaml", "result.json", "history.npz"])
def test_damaged_or_missing_files_are_named(cli, run_id, name):
    (artifacts_of(run_id) / name).write_bytes(b"")
    printed = cli("rerun", "--experiment", "regression", code=1).text
    assert f"{name} is empty" in printed and printed.endswith("1 identical, 1 different")
    (artifacts_of(run_id) / name).unlink()
    assert f"has no {name}" in cli("show", run_id, code=2).text


def test_a_newer_format_is_refused(cli, run_id):
    assert json.loads((artifacts_of(run_id) / "result.json").read_text())["format"] == 2
    edit_result(run_id, lambda result: result.update(format=3))
    assert "Upgrade gdsweep" in cli("show", run_id, code=2).text


def test_scores_are_checked_too(cli, run_id):
    edit_result(run_id, lambda result: result["metrics"].update(r2=0.999))
    sql("UPDATE latest_metrics SET value = 0.999 WHERE key = 'r2'")
    assert "r2 differs" in cli("rerun", run_id, code=1).text


def test_a_table_that_was_not_kept_is_not_copied_after_a_move(cli, store, monkeypatch):
    study = pipeline.run(*write_table("t.csv", X, Y), "optimizer.lr=0.1,0.2", "tracking.keep_data=false")
    Path("elsewhere").mkdir()
    for name in ("runs", "t.csv"):
        shutil.move(name, "elsewhere")
    monkeypatch.chdir("elsewhere")
    cli("rerun", study.runs["run_id"][0], "optimizer.lr=0.3,0.4")
    assert not Path("runs/artifacts/tables").exists()


def test_the_record_tells_one_blas_from_another(monkeypatch):
    """As threadpoolctl describes conda-forge's, where NumPy's own build facts are the same for both."""

    def recorded(*pools):
        keys = "user_api", "internal_api", "prefix", "version", "architecture"
        monkeypatch.setattr(
            provenance, "threadpool_info", lambda: [dict(zip(keys, one, strict=False)) for one in pools]
        )
        return provenance.environment.__wrapped__()["blas"]

    build = {"Build Dependencies": {"blas": {"name": "blas", "version": "3.9.0"}}, "SIMD Extensions": {}}
    monkeypatch.setattr(np, "show_config", lambda mode: build)
    mkl, openmp = ("blas", "mkl", "libmkl_rt", "2025.3-Product"), ("openmp", "openmp", "libomp", None)
    scipys = "blas", "openblas", "libscipy_openblas", "0.3.30", "Haswell"
    assert recorded(mkl, openmp) == recorded(scipys, mkl) == "mkl 2025.3-Product"
    assert recorded(("blas", "openblas", "libopenblas", "0.3.30", "Zen")) == "openblas 0.3.30 Zen"
    assert recorded() == "blas 3.9.0"
