"""A new store comes from a copy in the user's cache, where there is a sound one of the installed MLflow."""

import shutil
import time
from pathlib import Path

import pytest

from pipeline.tracking import empty_database
from pipeline.tracking.sqlite_file import create_database
from tests.helpers import sql


@pytest.fixture
def asked_of_mlflow(monkeypatch, empty_store, tmp_path):
    asked = []

    def by_mlflow(file):
        asked.append(file)
        return Path(shutil.copy(empty_store, file)).read_bytes()

    monkeypatch.setattr(empty_database, "user_cache_path", lambda: tmp_path / "cache")
    monkeypatch.setattr(empty_database, "_by_mlflow", by_mlflow)
    return asked


def new_store(name):
    before = time.time_ns() // 10**6
    create_database(file := Path(name, "mlflow.db").absolute())
    assert sql("PRAGMA integrity_check", file=file) == [("ok",)]
    ((artifacts, created),) = sql("SELECT artifact_location, creation_time FROM experiments", file=file)
    assert artifacts == (file.parent / "artifacts" / "0").as_uri() and created >= before


def test_mlflow_makes_one_database_for_each_of_its_versions(asked_of_mlflow, monkeypatch):
    new_store("first")
    new_store("second")
    assert len(asked_of_mlflow) == 1
    monkeypatch.setattr(empty_database, "_installed_mlflow", lambda: "another")
    new_store("third")
    assert len(asked_of_mlflow) == 2


@pytest.mark.parametrize("left", [0, 65, 50_000])
def test_a_copy_that_was_cut_short_is_made_anew(asked_of_mlflow, left):
    new_store("first")
    (kept,) = Path("cache", "gdsweep").iterdir()
    kept.write_bytes(kept.read_bytes()[:left])
    new_store("second")
    new_store("third")
    assert len(asked_of_mlflow) == 2


def test_a_cache_that_cannot_be_written_only_costs_time(asked_of_mlflow):
    Path("cache").touch()
    new_store("first")
    new_store("second")
    assert len(asked_of_mlflow) == 2
