"""Where a store's files are found, and where new ones go."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import pipeline
from pipeline.engine import sweep as engine
from tests.helpers import artifacts_of, sql, write_table

RATES = "optimizer.lr=0.1,0.2", "stop.max_iter=20"


@pytest.fixture
def sweep():
    rng = np.random.default_rng(0)
    return *write_table("t.csv", rng.normal(size=(30, 2)), rng.normal(size=30)), *RATES


def opens_whole(cli, experiment, uri):
    Path("t.csv").unlink(missing_ok=True)
    return cli("rerun", "--experiment", experiment, "--uri", uri).text.endswith("2 identical")


def test_a_servers_own_file(cli, server, sweep, monkeypatch):
    pipeline.run(*sweep, "tracking.experiment=served", uri=server.uri)
    cli("report", "served", "--uri", str(server.file))
    assert opens_whole(cli, "served", str(server.file))

    shutil.copy(server.file, "alone.db")
    assert "MLFLOW_ARTIFACTS_DESTINATION" in cli("rerun", "--experiment", "served", "--uri", "alone.db", code=2).text
    monkeypatch.setenv("MLFLOW_ARTIFACTS_DESTINATION", str(server.file.parent / "files"))
    assert opens_whole(cli, "served", "alone.db")


@pytest.mark.parametrize("place", ["my files é", "{server}/api/2.0/mlflow-artifacts/artifacts/chosen"])
def test_files_in_a_chosen_place(cli, server, sweep, place):
    name = f"chosen {len(place)}"
    artifacts = f"tracking.artifacts='{place.format(server=server.uri)}'"
    pipeline.run(*sweep, f"tracking.experiment={name}", artifacts, uri=server.uri)
    assert opens_whole(cli, name, server.uri) and opens_whole(cli, name, shutil.copy(server.file, "alone.db"))


def test_a_database_that_left_its_files_behind_still_points_to_them(cli, store, sweep):
    run_id = pipeline.run(*sweep).stored[0].id
    Path("new").mkdir()
    shutil.move(store, "new")
    for rate in (0.3, 0.4):
        pipeline.run(f"optimizer.lr={rate}", "tracking.experiment=other", uri="new")
    assert opens_whole(cli, "t", "new")

    shutil.copytree("runs/artifacts", "new/artifacts", dirs_exist_ok=True)
    pipeline.run("tracking.experiment=other", uri="new")
    uris = dict(sql("SELECT run_uuid, artifact_uri FROM runs", file="new/mlflow.db"))
    assert uris[run_id] == artifacts_of(run_id, "new").absolute().as_uri()
    locations = sql("SELECT artifact_location FROM experiments WHERE name = 't'", file="new/mlflow.db")
    assert locations == [(Path("new/artifacts/1").absolute().as_uri(),)]


@pytest.fixture
def no_computing():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(engine, "batches", lambda *arguments: pytest.fail("it began to compute"))
        yield patch


def test_a_wrong_place_is_refused_before_computing_and_a_corrected_one_is_used(cli, database, no_computing):
    def run(*overrides, code=0):
        return cli("run", *RATES, f"tracking.uri={database}", *overrides, code=code).text

    Path("file").touch()
    for wrong in ("file/below", "s4://bucket/files", "s4:/bucket"):
        assert "Choose another tracking.artifacts" in run(f"tracking.artifacts={wrong}", code=2)
    assert "may have 148 characters" in run(f"tracking.artifacts=/{'long/' * 30}", code=2)
    assert "Name that server" in run("tracking.artifacts=mlflow-artifacts:/files", code=2)
    assert [entry.name for entry in Path().iterdir()] == ["file"]

    no_computing.undo()
    run("tracking.artifacts=shared")
    assert len(list(Path("shared").rglob("result.json"))) == 2 and not list(Path("shared").rglob("*trial*"))
    for same in ("shared/", Path("shared").absolute().as_uri(), "null"):
        assert "2 already stored" in run(f"tracking.artifacts={same}")
    for other in ("elsewhere", "."):
        assert "MLflow cannot change that" in run(f"tracking.artifacts={other}", code=2)

    shutil.rmtree("shared")
    Path("shared").touch()
    assert "keeps its files there for good" in run("stop.tol=1e-3", code=2)


def test_a_server_never_ignores_a_chosen_place(cli, server):
    sweep = "run", *RATES, f"tracking.uri={server.uri}", "tracking.experiment=settled"
    cli(*sweep)
    assert "keeps its files in mlflow-artifacts:/" in cli(*sweep, "tracking.artifacts=shared", code=2).text


def test_a_files_folder_that_cannot_be_written_is_found_before_computing(cli, store, no_computing):
    Path("runs/artifacts").touch()
    assert "Cannot write the files of the store" in cli("run", code=2).text
