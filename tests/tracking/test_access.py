"""Servers that ask who is calling, and gateways that fail."""

import json
import re
from collections import Counter

import numpy as np
import pytest
import requests
from mlflow import MlflowClient

import pipeline
from pipeline.tracking import client, connection
from tests.helpers import fingerprint, sql, write_table
from tests.servers import PASSWORD, gateway, guarded_server

SWEEP = "optimizer.lr=0.1,0.2", "stop.max_iter=20"


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(connection, "PAUSES", [0] * len(connection.PAUSES))
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR", "0")
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_BACKOFF_JITTER", "0")


def states(server, experiment):
    query = """SELECT runs.lifecycle_stage, status FROM runs JOIN experiments USING (experiment_id)
        WHERE experiments.name = ?"""
    return Counter(sql(query, experiment, file=server.file))


def test_users_of_a_server_with_basic_authentication(cli, tmp_path, monkeypatch, empty_store):
    def as_admin(path, **content):
        return requests.post(f"{team.uri}/api/{path}", json=content, auth=("admin", PASSWORD), timeout=60)

    def sign_in(user, password=PASSWORD):
        monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", user)
        monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", password)

    rng = np.random.default_rng(0)
    sweep = "run", *write_table("t.csv", rng.normal(size=(30, 2)), rng.normal(size=30)), *SWEEP
    with guarded_server(tmp_path, PASSWORD, empty_store) as team:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", team.uri)
        for user in ("editor", "reader"):
            as_admin("2.0/mlflow/users/create", username=user, password=PASSWORD).raise_for_status()
        sign_in("admin")
        cli(*sweep)
        grant = {"username": "editor", "resource_type": "experiment", "resource_id": "1", "permission": "EDIT"}
        as_admin("3.0/mlflow/users/permissions/grant", **grant).raise_for_status()

        sign_in("editor")
        cli(*sweep, "force=true")
        assert states(team, "t") == {("active", "FINISHED"): 4}  # it may not delete the two that it replaced
        assert "2 already stored" in cli(*sweep).text
        cli(*sweep, "stop.tol=1e-3")

        sign_in("reader")
        assert "lacks the permission (HTTP 403)" in cli(*sweep, "stop.tol=1e-2", code=2).text
        (tmp_path / "t.csv").unlink()
        assert "identical" in cli("rerun", "--experiment", "t").text
        cli("run", *SWEEP, "tracking.experiment=my own")

        sign_in("reader", "wr0ng-word")
        assert "refuses this user (HTTP 401)" in cli("compare", code=2).text
        sign_in("admin")
        refused = cli("compare", "--uri", f"http://localhost:{team.port}", code=2).text
        assert "--allowed-hosts" in refused and "PASSWORD" not in refused

        cli("run", *SWEEP, "tracking.experiment=t")
        assert states(team, "t") == {("active", "FINISHED"): 6, ("deleted", "FINISHED"): 2}


@pytest.mark.parametrize("done", [False, True], ids=["before the work", "after the work"])
def test_one_503_for_each_kind_of_request_ends_no_sweep(cli, store, server, done):
    failed, name = set(), f"flaky {done}"

    def answer(path, forward):
        kind = re.sub("[0-9a-f]{32}", "", path)
        if kind in failed:
            return forward()
        failed.add(kind)
        if done:
            forward()
        return 503

    rng = np.random.default_rng(0)
    sweep = *write_table("t.csv", rng.normal(size=(30, 2)), rng.normal(size=30)), *SWEEP, f"tracking.experiment={name}"
    with gateway(server, answer) as uri:
        pipeline.run(*sweep, uri=uri)
        assert fingerprint(pipeline.run(*sweep, "force=true", uri=uri)) == fingerprint(pipeline.run(*sweep))
        assert cli("rerun", "--experiment", name, "--uri", uri).text.endswith("2 identical")
    assert {"/api/2.0/mlflow/runs/create", "/api/2.0/mlflow/experiments/create"} <= failed
    assert {state: count for state, count in states(server, name).items() if "active" in state} == {
        ("active", "FINISHED"): 2
    }


@pytest.mark.parametrize("request_kind", ["experiments/search", "runs/create", "runs/log-batch", "result.json"])
@pytest.mark.parametrize(
    ("status", "cause"),
    [(401, "refuses this user"), (403, "lacks the permission"), (429, "too many requests"), (503, "is unavailable")],
)
def test_a_lasting_refusal_gets_its_cause(cli, server, request_kind, status, cause):
    with gateway(server, lambda path, forward: status if path.endswith(request_kind) else forward()) as uri:
        message = cli("run", *SWEEP, f"tracking.uri={uri}", "tracking.experiment=refused", code=2).text
    assert f"{cause} (HTTP {status})" in message


def test_another_kind_of_server(cli, server):
    with gateway(server, lambda path, forward: 200) as uri:
        assert "does not answer as an MLflow server" in cli("run", f"tracking.uri={uri}", code=2).text


def test_runs_arrive_in_small_pages_while_others_are_added(cli, server, monkeypatch):
    monkeypatch.setattr(client, "RUNS_A_PAGE", 2)
    sweep = "init=normal", "init.seed=range(5)", "stop.max_iter=5", "tracking.experiment=paged"
    stored, sizes, direct = pipeline.run(*sweep, uri=server.uri).stored, [], MlflowClient(server.uri)

    def answer(path, forward):
        answered = forward()
        if path.endswith("runs/search"):
            sizes.append(len(json.loads(answered[2]).get("runs", [])))
            if len(sizes) == 1:  # an earlier start moves every run on by one place
                direct.create_run(stored[0].experiment_id, 1, dict(stored[0].tags))
        return answered

    with gateway(server, answer) as uri:
        assert sorted(run.id for run in pipeline.load("paged", uri=uri).stored) == sorted(run.id for run in stored)
        assert "The nearest" in cli("show", "0123456789abc", "--uri", uri, code=2).text
    assert max(sizes) == 2
