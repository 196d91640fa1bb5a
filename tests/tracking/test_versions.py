"""Stores of other MLflow releases are used as they are, or refused untouched."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import sqlalchemy
from alembic.command import upgrade
from mlflow import MlflowClient
from mlflow.store.db.utils import _get_alembic_config
from mlflow.store.tracking.dbmodels.initial_models import Base

import pipeline
from pipeline.support.errors import GdsweepError
from pipeline.tracking.address import Address
from pipeline.tracking.database import checked_uri
from pipeline.tracking.sqlite_shape import SHAPE, has_known_shape
from tests.helpers import GDSWEEP, fingerprint, free_port, sql, write_table
from tests.servers import PASSWORD, postgres_programs

BEFORE_WORKSPACES = "c8d9e0f1a2b3"  # the revision before that of MLflow 3.10
RATES = "optimizer.lr=0.1,0.2"


def call(*command):
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


def make_before_workspaces(uri):
    """By MLflow's own migrations, stopped early."""
    engine, config = sqlalchemy.create_engine(uri, poolclass=sqlalchemy.NullPool), _get_alembic_config(uri)
    Base.metadata.create_all(engine)
    with engine.begin() as config.attributes["connection"]:
        upgrade(config, BEFORE_WORKSPACES)


def with_driver(uri):
    return uri.replace("postgresql:", "postgresql+psycopg2:")


def execute(uri, statement):
    with sqlalchemy.create_engine(with_driver(uri), poolclass=sqlalchemy.NullPool).begin() as connection:
        connection.execute(sqlalchemy.text(statement))


def dump(uri):
    text = subprocess.check_output([postgres_programs() / "pg_dump", uri], text=True)
    return re.sub(r"(?m)^\\(un)?restrict .*", "", text)  # a random key


def refused_by_every_command(cli, uri, cause):
    """Gives the last message."""
    commands = [["compare"], ["report"], ["show", "abc"], ["rerun", "abc"], ["predict", "abc", "t.csv"], ["ui"]]
    commands = [[*command, "--uri", uri] for command in commands]
    commands += [["run", f"tracking.uri={uri}", f"dry_run={dry}"] for dry in ("true", "false")]
    with pytest.raises(GdsweepError, match=cause):
        pipeline.load(uri=uri)
    for command in commands:
        message = cli(*command, code=2).text
        assert re.search(cause, message) and PASSWORD not in message
    return message


def test_an_older_mlflows_file_is_used_as_it_is(cli, oldest):
    rng = np.random.default_rng(0)
    table = write_table("t.csv", rng.normal(size=(30, 2)), rng.normal(size=30))
    assert call(oldest / "gdsweep", "run", *table, RATES).returncode == 0
    file, revision = Path("runs/mlflow.db"), sql("SELECT * FROM alembic_version")
    before, run_id = file.read_bytes(), pipeline.load().stored[0].id
    for command in (
        ["compare"],
        ["report"],
        ["show", run_id],
        ["rerun", run_id],
        ["predict", run_id, "t.csv"],
        ["run", *table, "optimizer.lr=0.3", "dry_run=true"],
    ):
        cli(*command)
        assert file.read_bytes() == before, command
    assert "older than the installed MLflow" in cli("ui", "--no-browser", code=2).text
    assert file.read_bytes() == before

    cli("run", *table, "optimizer.lr=0.3")
    assert sql("SELECT * FROM alembic_version") == revision
    owner = f"""import mlflow
client = mlflow.MlflowClient("sqlite:///{file}")
run = client.search_runs(["1"], "params.`optimizer.lr` = '0.3'")[0]
print(mlflow.__version__, len(client.get_metric_history(run.info.run_id, "loss")) - run.data.metrics["iterations"])"""
    assert call(oldest / "python", "-c", owner).stdout.split() == ["3.10.0", "1.0"]


def test_an_older_mlflows_postgresql_is_refused_untouched(cli, oldest, database):
    assert call(oldest / "gdsweep", "run", f"tracking.uri={database}").returncode == 0
    before = dump(database)
    assert "mlflow db upgrade" in refused_by_every_command(cli, database, "is older than the installed MLflow")
    assert dump(database) == before


def test_the_oldest_mlflow_adds_to_a_newer_file_and_does_not_serve_it(store, oldest):
    revision = sql("SELECT * FROM alembic_version")
    assert call(oldest / "gdsweep", "run", RATES).returncode == 0
    before = store.read_bytes()
    assert "is newer than the installed MLflow 3.10" in call(oldest / "gdsweep", "ui", "--no-browser").stderr
    assert store.read_bytes() == before and sql("SELECT * FROM alembic_version") == revision


def test_a_file_of_an_older_shape_is_refused_untouched_and_the_advice_works(cli):
    make_before_workspaces("sqlite:///old store.db")
    before = Path("old store.db").read_bytes()
    for uri in ("sqlite+pysqlite:///old store.db", "old store.db"):
        message = refused_by_every_command(cli, uri, "is older than the installed MLflow")
    assert Path("old store.db").read_bytes() == before
    assert call(sys.executable, "-m", *shlex.split(message.partition("run: ")[2])).returncode == 0
    cli("run", "tracking.uri=old store.db")


def test_a_newer_file_of_the_same_shape_is_used_but_not_served(cli, store):
    sql("UPDATE alembic_version SET version_num = 'ffffffffffff'")
    cli("run", RATES)
    before = store.read_bytes()
    assert "2 runs" in cli("compare").text
    assert "is newer than the installed MLflow" in cli("ui", "--no-browser", code=2).text
    assert store.read_bytes() == before and sql("SELECT * FROM alembic_version") == [("ffffffffffff",)]


def test_an_unknown_schema_is_not_written_to(cli, store):
    sql("UPDATE alembic_version SET version_num = 'ffffffffffff'")
    sql("ALTER TABLE metrics ADD COLUMN model_id TEXT")
    before = store.read_bytes()
    assert "pip install --upgrade mlflow" in refused_by_every_command(cli, store.as_posix(), "is newer than the inst")
    assert store.read_bytes() == before


def test_a_newer_postgresql_and_another_programs_are_refused_untouched(cli, database):
    execute(database, "CREATE TABLE runs (runner TEXT, minutes REAL)")
    before = dump(database)
    refused_by_every_command(cli, database, "but not MLflow's")
    assert dump(database) == before

    execute(database, "DROP TABLE runs")
    make_before_workspaces(with_driver(database))
    execute(database, "UPDATE alembic_version SET version_num = 'ffffffffffff'")
    before = dump(database)
    refused_by_every_command(cli, database, "is newer than the installed MLflow")
    assert dump(database) == before


def test_the_installed_mlflow_has_the_known_shape(store):
    assert has_known_shape(store)


@pytest.mark.parametrize("table", SHAPE)
def test_a_change_to_any_used_table_makes_the_shape_unknown(store, table):
    sql(f"ALTER TABLE {table} ADD COLUMN novel TEXT")
    assert not has_known_shape(store)


def test_an_unknown_shape_of_the_installed_mlflow_goes_through_its_client(cli, store):
    rng = np.random.default_rng(0)
    sweep = *write_table("t.csv", rng.normal(size=(30, 2)), rng.normal(size=30)), RATES
    bulk = pipeline.run(*sweep)
    sql("ALTER TABLE runs ADD COLUMN novel TEXT")
    assert fingerprint(pipeline.run(*sweep, "tracking.experiment=public")) == fingerprint(bulk)
    Path("t.csv").unlink()
    assert cli("rerun", "--experiment", "t").text.endswith("2 identical")  # from the table that was kept in bulk


@pytest.mark.parametrize("name", ["a b/my runs.db", "é 100%/%41.db", "a#b/c&d=e.db"])
def test_mlflow_is_given_the_very_file(empty_store, name):
    file = Path(name)
    file.parent.mkdir()
    shutil.copy(empty_store, file)
    pipeline.run("tracking.experiment=mine", uri=file)
    before = set(Path().rglob("*"))
    assert MlflowClient(checked_uri(Address.of(file))).get_experiment_by_name("mine")
    assert set(Path().rglob("*")) == before


def test_ui_serves_a_file_with_a_space_and_opens_no_other(empty_store, monkeypatch):
    pipeline.run("tracking.experiment=mine", uri=shutil.copy(empty_store, "my runs.db"))
    make_before_workspaces("sqlite:///other.db")
    before = Path("other.db").read_bytes()
    for other in ("TRACKING", "REGISTRY", "REGISTRY_STORE", "TRACE_STORE", "WORKSPACE_STORE"):
        monkeypatch.setenv(f"MLFLOW_{other}_URI", f"sqlite:///{Path('other.db').absolute()}")
    command = [*GDSWEEP, "ui", "--no-browser", "--port", str(free_port()), "--uri", "my runs.db"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as ui:
        try:
            base = re.search(r"http://[\d.:]+", ui.stdout.readline())[0]
            assert MlflowClient(base, base).get_experiment_by_name("mine")
            assert MlflowClient(base, base).search_registered_models() == []
        finally:
            ui.terminate()
    assert Path("other.db").read_bytes() == before
    assert sorted(file.name for file in Path().glob("*.db")) == ["my runs.db", "other.db"]
