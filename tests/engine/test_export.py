"""Runs as MLflow models, loaded by MLflow itself."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.request import Request, urlopen

import mlflow
import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from mlflow.pyfunc import load_model, scoring_server
from scipy import sparse

import pipeline
from pipeline.engine import exporting
from pipeline.problems.loss import Loss
from pipeline.problems.registry import MODELS
from pipeline.support.disk import write_files
from tests.helpers import ROOT, documents, free_port, sql, unpack_format_1, wait_until, write_libsvm
from tests.servers import answers, kill

RNG = np.random.default_rng(0)
AREA = 'area "m²"/a.b'
HOUSES = pd.DataFrame(
    {
        "owner": [f"Somebody {number}" for number in range(60)],
        AREA: RNG.uniform(40, 200, 60),
        "town": RNG.choice(["east", "west", "Zürich", None], 60),
        "garden": RNG.random(60) < 0.5,
    }
)
HOUSES["price"] = 10 + 0.01 * HOUSES[AREA] ** 2 + 5 * (HOUSES["town"] == "west")
NEW = pd.DataFrame(
    {
        "garden": [True, False, True, True],
        "more": 1,
        "town": ["west", None, "north", "Zürich"],
        AREA: [100, 50, 60, 70],
    },
    index=[7, 7, 2, 0],
)
PLUGINS = ROOT / "docs" / "plugins"
QUICK = "stop.max_iter=20", "tracking.series=[]"
NOT_INSTALLED = "pipeline", "hydra", "omegaconf", "numba", "chardet", "xopen", "python_calamine"


@pytest.fixture(autouse=True)
def own_imports(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))  # MLflow adds each model's code


def fitted(*overrides, data=HOUSES, **options):
    return pipeline.run(*QUICK, *overrides, data=data, **options).runs["run_id"][0]


def loaded(run_id):
    return load_model(pipeline.export(run_id, out=run_id).folder, suppress_warnings=True)


def cells(frame):
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def assert_predicts_alike(model, run_id, rows):
    ours, expected = model.predict(rows), pipeline.predict(run_id, rows)
    assert list(ours.columns) == model.metadata.get_output_schema().input_names()
    assert list(ours.index) == list(expected.index)
    assert cells(ours) == cells(expected.loc[:, "prediction":])
    assert ours["prediction"].notna().any()


def found_in(store, monkeypatch, uri):
    with monkeypatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", store)
        return load_model(uri, suppress_warnings=True)


def served(folder, rows):
    """By `mlflow models serve`, where gdsweep cannot be imported."""
    write_files(Path("absent"), {f"{name}.py": b"raise ImportError" for name in NOT_INSTALLED})
    path, port = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}", free_port()
    command = [sys.executable, "-m", "mlflow", "models", "serve", "-m", folder, "--env-manager=local", f"--port={port}"]
    with Path("log").open("w") as log:
        settings = os.environ | {"PYTHONPATH": "absent", "PATH": path}
        process = subprocess.Popen([*command, "--host=127.0.0.1"], env=settings, stdout=log, stderr=log)
    try:
        wait_until(lambda: process.poll() is not None or answers(f"http://127.0.0.1:{port}/ping"))
        assert process.poll() is None, Path("log").read_text()
        body, headers = json.dumps({"dataframe_records": cells(rows)}).encode(), {"Content-Type": "application/json"}
        with urlopen(Request(f"http://127.0.0.1:{port}/invocations", body, headers)) as answer:
            return json.load(answer, parse_constant=pytest.fail)["predictions"]
    finally:
        kill(process)


def model_folders(root="runs"):
    return list(Path(root).glob("**/models/m-*/artifacts/MLmodel"))


def test_it_is_served_without_gdsweep_the_store_or_the_rows(cli, store):
    HOUSES.to_csv("houses.csv", index=False)
    Path("pyproject.toml").write_text('[project]\ndependencies = ["gdsweep"]\n')
    Path("uv.lock").write_text("a private index")
    run_id = fitted("data=table", "data.path=houses.csv", "data.degree=2", data=None)
    expected = pipeline.predict(run_id, NEW)[["prediction"]]
    assert "did not converge" in cli("export", run_id[:8], "--out", "model").text
    for folder in (Path("model"), model_folders()[0].parent):
        files = [file for file in folder.rglob("*") if file.is_file()]
        assert {file.suffix for file in files} == {"", ".py", ".json", ".yaml", ".txt"}
        text = "".join(file.read_text() for file in files)
        private = [str(Path.cwd()), str(ROOT), sys.prefix, "houses.csv", "Somebody", *map(str, HOUSES[AREA].round(8))]
        assert not [word for word in private if word in text]
        assert "import pipeline" not in text and "from pipeline" not in text
    names = [line.partition("==")[0] for line in Path("model/requirements.txt").read_text().splitlines()]
    assert names == ["mlflow", "numpy", "pandas", "pyarrow", "scipy"]
    shutil.rmtree("runs")
    assert served("model", NEW) == cells(expected)
    assert expected["prediction"].isna().tolist() == [False, False, True, False]
    assert "never saw (north)" in Path("log").read_text()


def test_every_model_predicts_alike_beside_the_others(store):
    sizes = np.digitize(HOUSES[AREA], [90, 150])
    cases = [
        *((name, HOUSES["price"]) for name in ("linear", "huber", "mlp")),
        ("logistic", sizes > 0),
        ("adaline", np.where(sizes > 0, 0.5, 1)),
        ("svm", np.minimum(sizes, 1)),
        ("softmax", np.array(["small", "fair", "large"])[sizes]),
        ("mlp", sizes.astype(str)),
    ]
    assert {name for name, _ in cases} == {name for name, model in MODELS.items() if issubclass(model, Loss)}
    ids = [fitted(f"model={name}", data=HOUSES.assign(price=target)) for name, target in cases]
    for model, run_id in [(loaded(run_id), run_id) for run_id in ids]:
        assert_predicts_alike(model, run_id, NEW)


def test_raw_columns_of_any_type(store):
    frame = HOUSES.assign(garden=pd.Categorical(RNG.integers(1, 4, 60)))
    run_id = fitted("data.degree=2", "model.intercept=false", data=frame)
    model = loaded(run_id)
    row = st.tuples(st.none() | st.integers(0, 999), st.sampled_from(["east", "WEST", "x", None]), st.integers(1, 4))
    types = st.fixed_dictionaries(
        {
            AREA: st.sampled_from(["float32", "Int64", "object", "string"]),
            "town": st.sampled_from(["category", "object", "string"]),
            "garden": st.sampled_from(["category", "int64", "float64", "string"]),
        }
    )

    @settings(max_examples=15, suppress_health_check=list(HealthCheck))
    @given(st.lists(row, max_size=4), types, st.permutations([AREA, "town", "garden"]))
    def check(rows, types, order):
        table = pd.DataFrame([(50, "east", 1), *rows], columns=[AREA, "town", "garden"], dtype=object)
        assert_predicts_alike(model, run_id, table.astype(types)[order])

    check()
    one = {AREA: 50, "town": "east", "garden": 2}
    (expected,) = cells(pipeline.predict(run_id, pd.DataFrame([one]))[["prediction"]])
    for body, kind in [(json.dumps({"inputs": [one]}), "application/json"), (pd.DataFrame([one]).to_csv(), "text/csv")]:
        answer = scoring_server.invocations(body, kind, model, model.metadata.get_input_schema())
        assert json.loads(answer.response)["predictions"] == [pytest.approx(expected)]
    assert model.predict(one | {"town": "north"})["prediction"].isna().all()
    with pytest.raises(mlflow.MlflowException, match=r"'large' in row 1.* is not a number"):
        model.predict(one | {AREA: "large"})
    with pytest.raises(mlflow.MlflowException, match=r"missing inputs \['garden'\]"):
        model.predict({AREA: 50, "town": "east"})


def test_names_as_pandas_has_them(store):
    numbered = pd.DataFrame(RNG.normal(size=(20, 4)))
    numbered.set_axis(["a ", " b", "c", " y"], axis=1).to_csv("padded.csv", index=False)
    for rows, run_id in [
        (numbered, fitted("data.features=['2','0']", data=numbered)),
        (pd.read_csv("padded.csv"), fitted("data=table", "data.path=padded.csv", data=None)),
    ]:
        model, tidy = loaded(run_id), rows.rename(columns=lambda name: str(name).strip())
        for frame in (rows, rows.iloc[:, ::-1], tidy):
            assert_predicts_alike(model, run_id, frame)
        with pytest.raises(mlflow.MlflowException, match="there is no column"):
            model.predict(rows.iloc[:, 1:])


def test_data_without_names_comes_as_a_matrix(store):
    x, scores = documents(40, 30_000, 400)
    few = RNG.normal(size=(20, 2))
    np.savetxt("bare.csv", np.c_[few, few.sum(axis=1)], delimiter=",")
    for rows, run_id in [
        (sparse.csr_matrix(x), fitted("model=logistic", data=(x, scores > 0))),
        (few, fitted(*write_libsvm("few.svm", few, few[:, 0]), data=None)),
        (np.r_[few, [[np.nan, 1]]], fitted("data.degree=2", data=(few, few[:, 0] ** 2))),
        (few, fitted("data=table", "data.path=bare.csv", data=None)),
    ]:
        assert_predicts_alike(model := loaded(run_id), run_id, rows)
        with pytest.raises(mlflow.MlflowException, match="does not match expected shape"):
            model.predict(rows[:, 1:])
    run_id = fitted(data=pd.DataFrame(few, columns=["x1", "x2"]).assign(y=few[:, 0]))
    assert_predicts_alike(loaded(run_id), run_id, pd.DataFrame({"id": [9], "x2": [1], "x1": [2]}))


def test_plug_ins_for_the_data_and_the_optimizer_are_not_needed(store):
    run_id = fitted("optimizer=averaged", "data=counts", data=None, config_dir=PLUGINS)
    assert_predicts_alike(loaded(run_id), run_id, pd.DataFrame({"x1": [1, 2], "x2": [0.5, 3]}))


def test_models_of_two_versions_keep_their_own_code(store, monkeypatch):
    first = loaded(run_id := fitted())
    shutil.copytree(ROOT / "pipeline", "later", ignore=shutil.ignore_patterns("__pycache__"))
    with Path("later/problems/readout.py").open("a") as file:
        file.write("Readout.predict = lambda self, theta, rows: -self.scores(theta, rows)[:, 0]\n")
    monkeypatch.setattr("pipeline.support.carrying._ROOT", Path("later"))
    second = load_model(pipeline.export(run_id, out="second").folder)
    assert cells(-second.predict(NEW)) == cells(first.predict(NEW))
    assert_predicts_alike(first, run_id, NEW)


def test_runs_of_format_1():
    unpack_format_1()
    runs = pipeline.load("shops").runs
    run_id = runs["run_id"][runs["status"] == "converged"].iloc[0]
    assert_predicts_alike(loaded(run_id), run_id, pd.read_csv("shops.csv"))
    assert len(model_folders()) == 1


@pytest.mark.parametrize("kind", ["sqlite", "server"])
def test_linked_registered_copied_and_deleted(kind, request, store, empty_store, cli, monkeypatch):
    server = request.getfixturevalue("server") if kind == "server" else None
    uri, root = (server.uri, server.file.parent) if server else (f"sqlite:///{store}", "runs")
    client = mlflow.MlflowClient(uri, uri)
    study = pipeline.run(*QUICK, "model.l2=0,1", "tracking.experiment=exported", data=HOUSES, uri=uri)
    first, second = study.runs["run_id"]
    done = pipeline.export(first, register="house prices", uri=uri)
    assert done == pipeline.export(first, register="house prices", uri=uri) and done.tracking_uri == uri
    (output,) = client.get_run(first).outputs.model_outputs
    assert (done.model_uri, done.registered_uri) == (f"models:/{output.model_id}", "models:/house prices/1")
    assert client.get_model_version("house prices", 1).run_id == first
    expected = cells(pipeline.predict(first, NEW, uri=uri)[["prediction"]])
    for name in (done.model_uri, done.registered_uri, f"runs:/{first}/model"):
        assert cells(found_in(uri, monkeypatch, name).predict(NEW)) == expected
    assert "prices/2" in cli("export", second, "--register", "house prices", "--uri", uri).out

    Path("share").mkdir()
    shutil.copy(empty_store, "share")
    for _ in range(2):
        assert "registry is not copied" in cli("copy", "exported", "--to", "share", "--uri", uri).text
    copies = {path.parent: mlflow.models.Model.load(path).run_id for path in model_folders("share")}
    assert sorted(copies.values()) == sorted(pipeline.load(uri="share").runs["run_id"])
    assert expected in [cells(load_model(folder).predict(NEW)) for folder in copies]

    assert "Nothing was deleted" in cli("delete", "exported", "--yes", "--uri", uri, code=2).text
    client.delete_model_version("house prices", 2)
    assert f"{first[:8]} as house prices/1" in cli("delete", "exported", "--yes", "--uri", uri).text
    assert list(pipeline.load("exported", uri=uri).runs["run_id"]) == [first]
    assert [path.parts[-3] for path in model_folders(root)] == [output.model_id]
    assert [model.source_run_id for model in client.search_logged_models([study.stored[0].experiment_id])] == [first]
    assert cells(found_in(uri, monkeypatch, done.registered_uri).predict(NEW)) == expected
    assert pipeline.delete("exported", yes=True, uri="share").runs == 2 and not model_folders("share")
    for table in ("logged_models", "logged_model_params", "logged_model_tags", "inputs"):
        assert not sql(f"SELECT * FROM {table}", file="share/mlflow.db")
    assert not Path("mlflow.db").exists() and not Path("mlruns").exists()


def test_models_follow_a_store_that_is_copied(store, monkeypatch):
    first, second = fitted(), fitted("model.l2=1")
    done = pipeline.export(first, register="houses")
    shutil.copytree("runs", "moved")
    pipeline.export(second, uri="moved")
    assert (len(model_folders()), len(model_folders("moved"))) == (1, 2)
    shutil.rmtree("runs")
    for name in (done.model_uri, done.registered_uri):
        assert found_in(f"sqlite:///{Path('moved/mlflow.db').absolute()}", monkeypatch, name).metadata.run_id == first


def test_an_interrupted_export_is_finished_by_the_next(store, client, monkeypatch):
    run_id = fitted()
    with monkeypatch.context() as patch, pytest.raises(pipeline.GdsweepError, match="The model in model is whole"):
        patch.setattr(mlflow.MlflowClient, "finalize_logged_model", lambda *_: 1 / 0)
        pipeline.export(run_id, out="model")
    load_model("model")
    Path("model/MLmodel").unlink()
    pipeline.export(run_id, out="model")
    (model,) = client.search_logged_models(["1"])
    assert model.status == "READY" and len(client.get_run(run_id).outputs.model_outputs) == 1
    assert_predicts_alike(load_model("model"), run_id, NEW)


def test_refusals_leave_nothing(cli, store, client):
    sound, other, fold = fitted(), fitted("model.l2=1"), fitted("data.folds=2", "data.fold=1")
    client.delete_run(deleted := fitted("model.l2=2"))
    Path("taken").mkdir()
    Path("taken/notes.txt").write_text("mine")
    for words, cause in [
        ([fitted("optimizer.lr=50")], "diverged"),
        ([fitted("model=rosenbrock", data=None)], "no data"),
        ([fitted("model=poisson", "data=counts", data=None, config_dir=PLUGINS)], "plug-in poisson.Poisson"),
        ([deleted], "deleted"),
        ([fold], f"gdsweep rerun {fold[:8]} data.fold=refit"),
        ([sound, "--register", "a/b"], "no name for the registry"),
        ([sound, "--out", "taken"], "holds notes.txt"),
        ([sound, "--out", "taken/notes.txt"], "is a file"),
        ([sound, "--out", "taken/notes.txt/in"], "Cannot write"),
    ]:
        assert cause in cli("export", "--out", "new", *words, code=2).text
    assert not sql("SELECT * FROM logged_models") and not Path("new").exists()
    assert [file.read_text() for file in Path("taken").iterdir()] == ["mine"]
    pipeline.export(sound, out="new")
    assert "not this model's" in cli("export", other, "--out", "new", code=2).text
    assert_predicts_alike(load_model("new"), sound, NEW)
    assert pipeline.export(pipeline.vary(fold, "data.fold=refit").runs["run_id"][0])


def test_the_libraries_are_all_that_the_code_imports():
    _, files = exporting.standalone(exporting.exported.__name__)
    lines = [line.split() for text in files.values() for line in text.decode().splitlines()]
    imported = {
        words[1].partition(".")[0] for words in lines if words[:1] in (["from"], ["import"]) and "import" in words
    }
    assert imported - sys.stdlib_module_names - {Path(next(iter(files))).parts[0]} == set(exporting.LIBRARIES)
