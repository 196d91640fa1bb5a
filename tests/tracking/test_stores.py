"""The bulk writer against MLflow's client, and the client against real servers."""

import re
import socket
import subprocess
from contextlib import closing
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import psycopg2
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mlflow import MlflowClient
from mlflow.utils.validation import _validate_metric_name

import pipeline
from pipeline.support.redaction import redact
from pipeline.tracking import opening
from pipeline.tracking.keys import theta_keys
from pipeline.tracking.summary import Summary
from tests.helpers import GDSWEEP, fingerprint, free_port, sql, wait_until, write_table
from tests.servers import PASSWORD, family

SWEEP = "optimizer=gd,adam", "optimizer.lr=0.1,5", "stop.max_iter=1100"


def as_mlflow_sees_it(client, run_id):
    run = client.get_run(run_id)
    (link,) = run.inputs.dataset_inputs
    files = {
        file.path: Path(client.download_artifacts(run_id, file.path)).read_bytes()
        for file in client.list_artifacts(run_id)
    }
    points = {
        key: sorted((p.step, p.value) for p in client.get_metric_history(run_id, key)) for key in run.data.metrics
    }
    info = run.info.run_name, run.info.status, run.info.user_id, run.info.end_time > run.info.start_time
    points["seconds"] = [(step, value == run.data.metrics["seconds"]) for step, value in points["seconds"]]
    note = re.sub(rf"{run_id[:12]}|bulk|public", "", run.data.tags["mlflow.note.content"])
    checked = Summary.claimed(run.data.tags, run.info.start_time).is_checked
    return (
        info,
        run.data.params,
        run.data.tags | {"gdsweep.checksum": checked, "mlflow.note.content": note},
        run.data.metrics | {"seconds": run.data.metrics["seconds"] > 0},
        points,
        files,
        link.dataset.to_dictionary(),
        link.tags,
    )


def test_bulk_written_and_client_written_runs_read_back_the_same(client, monkeypatch):
    sweep = *SWEEP, "tracking.series=[loss,gap,grad_norm,theta]"
    bulk = pipeline.run(*sweep, "tracking.experiment=bulk")
    monkeypatch.setattr(opening, "has_known_shape", lambda file: False)
    public = pipeline.run(*sweep, "tracking.experiment=public")
    assert fingerprint(bulk) == fingerprint(public) == fingerprint(pipeline.load("bulk"))
    for ours, theirs in zip(bulk.runs["run_id"], public.runs["run_id"], strict=True):
        assert as_mlflow_sees_it(client, ours) == as_mlflow_sees_it(client, theirs)
    assert sql("PRAGMA foreign_key_check") == [] and sql("PRAGMA integrity_check") == [("ok",)]


def exercise(cli, uri):
    rng = np.random.default_rng(0)
    sweep = *write_table("t.csv", rng.normal(size=(30, 2)), rng.normal(size=30)), *SWEEP
    local, said = pipeline.run(*sweep), []

    def command(*arguments):
        said.append(cli(*arguments, *([f"tracking.uri={uri}"] if arguments[0] == "run" else ["--uri", uri])).text)
        return said[-1]

    command("run", *sweep)
    assert "4 already stored" in command("run", *sweep, "tracking.series=[loss,gap,grad_norm]")
    command("run", *sweep, "force=true")
    remote = pipeline.load(uri=uri)
    assert fingerprint(remote) == fingerprint(local) and len(remote.histories()) == len(local.histories())
    Path("t.csv").rename("new.csv")
    best = remote.ranking()["run_id"][0][:8]
    assert command("rerun", "--experiment", "t").endswith("4 identical")
    assert "converged" in command("rerun", best, "optimizer.lr=0.3")
    assert "5 runs" in command("compare", "--csv", "all.csv")
    assert "fit.png" in command("show", best)
    assert "30 predictions" in command("predict", best, "new.csv")
    command("report")
    command("run", *sweep[2:], "--cfg", "job")
    assert re.search(r" t 5 gd lr=0.3 [\d.]+ MB ", command("list"))
    assert "Copied 1 run of t" in (copied := command("copy", "t", "--to", "runs")) and "4 already there" in copied
    assert "Deleted 4 runs of t." in command("delete", "t", "--where", "lr = 5", "--yes")  # with the two replaced
    assert (
        pipeline.delete("t", yes=True, uri=uri).kept_files == 1
        and "no runs" in cli("compare", "t", "--uri", uri, code=2).text
    )
    assert pipeline.copy("t", uri).copied == 5 and fingerprint(pipeline.load("t", uri=uri)) == fingerprint(
        pipeline.load("t")
    )
    assert command("rerun", "--experiment", "t").endswith("5 identical")
    assert PASSWORD not in " ".join(said) + repr(remote)
    assert not any(PASSWORD.encode() in file.read_bytes() for file in Path().rglob("*") if file.is_file())


def test_every_command_on_a_server(cli, store, server):
    uri = server.uri.replace("://", f"://team:{PASSWORD}@")
    exercise(cli, uri)
    assert f"{server.uri}/#/experiments/" in cli("ui", "--no-browser", "--uri", uri).out
    folder = server.file.parent / "files" / pipeline.load("t", uri=uri).stored[0].experiment_id
    assert len(list(folder.rglob("result.json"))) == 5
    assert f"mlflow gc --tracking-uri {server.uri} " in cli("delete", "t", "--yes", "--uri", uri).text
    assert not any(file.is_file() for file in folder.rglob("*"))
    assert "has no runs" in cli("delete", "t", "--yes", "--uri", uri, code=2).text
    assert not any(PASSWORD.encode() in file.read_bytes() for file in server.file.parent.rglob("*") if file.is_file())


def test_every_command_on_postgresql(cli, store, database):
    assert "no runs" in cli("compare", "--uri", database, code=2).text
    exercise(cli, database)
    refused = cli("run", f"tracking.uri={database.replace(PASSWORD, 'wr0ng-word')}", code=2).text
    assert "authentication failed" in refused and "wr0ng" not in refused
    command = [*GDSWEEP, "ui", "--no-browser", "--port", str(free_port()), "--uri", database]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as ui:
        link = ui.stdout.readline().split()[-1]
        names = [experiment.name for experiment in MlflowClient(link.partition("/?")[0]).search_experiments()]
        ui.terminate()
    assert "t" in names
    deleting_from_postgresql(cli, database)


def deleting_from_postgresql(cli, database):
    """From a copy of the database, which names the original's files, and then from the original."""
    folder = Path(unquote(pipeline.load("t", uri=database).stored[0].artifact_uri.removeprefix("file://"))).parents[1]
    before, copy = sorted(folder.rglob("*")), database.rpartition("/")[0] + "/copied"
    with closing(psycopg2.connect(database)) as connection, connection.cursor() as cursor:
        connection.autocommit = True
        idle = "pg_stat_activity WHERE datname = 'postgres' AND pid != pg_backend_pid()"  # MLflow's pool
        cursor.execute(f"SELECT pg_terminate_backend(pid, 9000) FROM {idle}")
        cursor.execute("CREATE DATABASE copied TEMPLATE postgres")
        assert "The files of 5 runs stay" in cli("delete", "t", "--yes", "--uri", copy).text
        assert sorted(folder.rglob("*")) == before
        assert "mlflow gc" not in cli("delete", "t", "--yes", "--uri", database).text
        cursor.execute("SELECT (SELECT count(*) FROM runs) + count(*) FROM metrics")
        assert cursor.fetchall() == [(0,)] and not any(file.is_file() for file in folder.rglob("*"))


def test_a_server_that_dies_mid_sweep(cli, server):
    def runs(condition):
        ours = "experiment_id = (SELECT experiment_id FROM experiments WHERE name = 'dying')"
        return set(sql(f"SELECT run_uuid FROM runs WHERE {ours} AND {condition}", file=server.file))

    sweep = "run", "init=normal", "init.seed=range(40)", "stop=iterations", "stop.max_iter=500"
    sweep += "tracking.experiment=dying", f"tracking.uri={server.uri}"
    with subprocess.Popen([*GDSWEEP, *sweep], stderr=subprocess.PIPE, text=True) as process:
        wait_until(lambda: len(runs("status = 'FINISHED'")) >= 3)
        server.kill()
        try:
            message = process.communicate(timeout=120)[1]
        finally:
            server.start()
    assert process.returncode == 2 and "the same command" in message and "Traceback" not in message
    assert len(kept := runs("status = 'FINISHED'")) < 40
    cli(*sweep)
    assert len(active := runs("lifecycle_stage = 'active'")) == 40 and kept < active and not runs("status = 'RUNNING'")
    assert set(pipeline.rerun(experiment="dying", uri=server.uri)["verdict"]) == {"identical"}


def test_two_sweeps_of_the_same_jobs_on_a_server_leave_one_run_each(server):
    sweep = "run", "init=normal", "init.seed=range(12)", "tracking.experiment=twice", f"tracking.uri={server.uri}"
    processes = [subprocess.Popen([*GDSWEEP, *sweep], stdout=subprocess.DEVNULL) for _ in range(2)]
    assert [process.wait(timeout=200) for process in processes] == [0, 0]
    assert sorted(pipeline.load("twice", uri=server.uri).runs["init.seed"]) == list(range(12))


@pytest.mark.parametrize("scheme", ["http", "postgresql"])
@pytest.mark.parametrize("listening", [False, True], ids=["closed", "silent"])
def test_an_unreachable_store(cli, scheme, listening):
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if listening:
            port.listen()
        printed = cli("run", f"tracking.uri={scheme}://team:{PASSWORD}@127.0.0.1:{port.getsockname()[1]}/x", code=2)
    assert "the store" in printed.text and PASSWORD not in printed.text and printed.err.count("\n") == 1


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("postgresql://ann:p@ss/w@db:5432/x failed", "postgresql://ann:***@db:5432/x failed"),
        ("https://t0ken@host/a", "https://***@host/a"),
        ("http://host?access_token=abc&sslmode=require", "http://host?access_token=***&sslmode=require"),
        ("http://host:5000/a and a@b", "http://host:5000/a and a@b"),
    ],
)
def test_redaction(text, expected):
    assert redact(text) == expected


@given(st.lists(st.text(max_size=300) | st.sampled_from(["a", "A", "a_2", ".", "..", "a/../b", "/"]), max_size=12))
def test_any_names_become_valid_distinct_keys(names):
    keys = theta_keys(names)
    assert len({key.casefold() for key in keys}) == len(names)
    for key in keys:
        _validate_metric_name(key)
        assert len(key) <= 250 and ":" not in key


@pytest.mark.parametrize(
    "uri",
    [
        "postgresql://me@corp:S3cretPw99@127.0.0.1:{}/x",
        "postgres://team:S3cret Pw99@127.0.0.1:{}/x",
        "postgresql:/team:S3cretPw99@127.0.0.1:{}/x",
        "team:S3cretPw99@127.0.0.1:{}",
        "postgresql://127.0.0.1:{}/x?password=S3cret;Pw99",
        "http://team:S3cret${{Pw99@127.0.0.1:{}",
    ],
)
def test_odd_passwords_are_hidden_too(cli, uri):
    uri = uri.format(free_port())
    printed = [cli("run", f"tracking.uri={uri}", code=2), cli("compare", "--uri", uri, code=2)]
    printed.append(cli("run", f"tracking.uri={uri}", "--cfg", "job"))
    assert not [one.text for one in printed if "S3cret" in one.text or "Pw99" in one.text]


def test_what_a_killed_rival_left_running_is_cleared(server):
    sweep, client = ("optimizer.lr=0.1,0.2", "tracking.experiment=rival"), MlflowClient(server.uri)
    run = pipeline.run(*sweep, uri=server.uri).stored[0]
    left = client.create_run(run.experiment_id, run.started + 1000, dict(run.tags)).info.run_id
    assert pipeline.run(*sweep, uri=server.uri).stored[0].id == run.id
    assert (client.get_run(left).info.status, client.get_run(left).info.lifecycle_stage) == ("KILLED", "deleted")


def test_a_signal_stops_a_sweep_on_a_frozen_server_and_doubles_nothing(cli, server):
    sweep = "run", "init=normal", "init.seed=range(30)", "stop=iterations", "stop.max_iter=400"
    sweep += "tracking.experiment=frozen", f"tracking.uri={server.uri}"
    stored = """SELECT count(*), count(DISTINCT runs.name) FROM runs JOIN experiments USING (experiment_id)
        WHERE experiments.name = 'frozen' AND runs.lifecycle_stage = 'active'"""
    with subprocess.Popen([*GDSWEEP, *sweep], stderr=subprocess.PIPE, text=True) as process:
        wait_until(lambda: sql(stored, file=server.file)[0][0] > 5)
        for member in family(server.process):
            member.suspend()
        try:
            process.terminate()
            message = process.communicate(timeout=50)[1]  # under one request's timeout
        finally:
            for member in family(server.process):
                member.resume()
    assert process.returncode == 143 and "the same command" in message
    ((runs, jobs),) = sql(stored, file=server.file)
    cli(*sweep)
    assert runs == jobs and sql(stored, file=server.file) == [(30, 30)]
