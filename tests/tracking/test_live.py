"""Long runs as MLflow's client sees them, in each kind of store."""

import json
import time
import uuid
from pathlib import Path

import pytest
from mlflow import MlflowClient
from mlflow.entities import ViewType

import pipeline
from pipeline.engine.live import Live
from pipeline.report.view import running_view_tags
from pipeline.support import disk
from pipeline.tracking import presence, sqlite_folder
from pipeline.tracking.store import LAUNCH_TAG
from tests.helpers import sql
from tests.long_runs import LONG, hurry_updates, interrupt, launch, stored_bits
from tests.servers import gateway

OF_THE_LAUNCH = ("gdsweep.checksum", "mlflow.note.content")  # they hold its time, and the run's id


class Place:
    """An experiment of its own in a store."""

    def __init__(self, uri):
        self.uri, self.name = uri, uuid.uuid4().hex
        self.client = MlflowClient(uri.replace("postgresql:", "postgresql+psycopg2:"))
        self.keys = f"tracking.uri={uri}", f"tracking.experiment={self.name}"

    def runs(self, view=ViewType.ACTIVE_ONLY):
        return self.client.search_runs([self.client.get_experiment_by_name(self.name).experiment_id], "", view)

    def states(self):
        return sorted(run.info.status for run in self.runs())

    def curve(self, run, key):
        return sorted((point.step, point.value) for point in self.client.get_metric_history(run.info.run_id, key))

    def record(self):
        (run,) = self.runs()
        tags = {key: text for key, text in run.data.tags.items() if key not in OF_THE_LAUNCH}
        curves = {key: self.curve(run, key) for key in run.data.metrics if key != "seconds"}
        latest = {**run.data.metrics, "seconds": None}
        description = run.data.tags["mlflow.note.content"].partition("Made by")[0]
        facts = run.info.status, run.data.params, tags, description, curves, latest, run.inputs.dataset_inputs
        return *facts, stored_bits(self.name, self.uri)


@pytest.fixture(params=["sqlite", "server"])
def place(request, monkeypatch):
    hurry_updates(monkeypatch)
    found = request.getfixturevalue("store" if request.param == "sqlite" else request.param)
    return Place(f"sqlite:///{found}" if request.param == "sqlite" else getattr(found, "uri", found))


@pytest.fixture
def here(store, monkeypatch):
    hurry_updates(monkeypatch)
    return Place(f"sqlite:///{store}")


def left_running(monkeypatch, *overrides):
    """As after kill -9, where the system frees the launch's lock and nothing else is done."""
    with monkeypatch.context() as patch:
        patch.setattr(Live, "close", lambda live: live._presence.leave(has_live_runs=True))
        interrupt(*overrides, at=30)


@pytest.mark.parametrize("place", ["sqlite", "server", "database"], indirect=True)
def test_a_run_grows_and_is_killed_and_ends_as_the_record_that_it_would_have_had(place, monkeypatch):
    seen = []

    def look(step):
        if step in (20, 30):
            (run,) = place.runs()
            assert (run.info.status, run.data.params["optimizer.lr"]) == ("RUNNING", "0.01")
            seen.append(place.curve(run, "gap"))
        if step == 30:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        launch(*LONG, *place.keys, look=look)
    assert [curve[-1][0] for curve in seen] == [10, 20]
    assert place.states() == ["KILLED"]

    ids = set()
    watcher = launch(
        *LONG, *place.keys, look=lambda step: step == 40 and ids.update(r.info.run_id for r in place.runs())
    )
    assert watcher.notes == ["Going on from step 20 with 1 run."]
    assert ids == {run.info.run_id for run in place.runs()}
    assert not list(Path("runs/checkpoints").glob("*.checkpoints"))

    monkeypatch.setattr("pipeline.engine.following.SECONDS_BETWEEN_UPDATES", 1000)
    launch(*LONG, *(short := Place(place.uri)).keys)
    assert place.record() == short.record()
    assert set(seen[-1]) < set(short.curve(short.runs()[0], "gap"))


@pytest.mark.parametrize("place", ["server"], indirect=True)
def test_a_servers_address_may_end_in_a_slash(place, monkeypatch):
    left_running(monkeypatch, *LONG, *place.keys)
    watcher = launch(*LONG, f"tracking.uri={place.uri}/", place.keys[1])
    assert watcher.notes == ["Going on from step 20 with 1 run."] and place.states() == ["FINISHED"]


@pytest.mark.parametrize(("last", "scale"), [(0.003, "log"), (-1.0, "linear")])
def test_a_live_loss_is_charted_on_a_scale_that_shows_its_progress(last, scale):
    tags = running_view_tags([{"loss": {0: 20.0, 9: 1.0}}, {}, {"loss": {0: 20.0, 9: last}}], 0)
    charts = json.loads(tags["mlflow.sharedViewState.gdsweep-running"])["compareRunCharts"]
    assert [(chart["metricKey"], chart["scaleType"]) for chart in charts] == [("loss", scale)]


def test_two_launches_of_one_job_at_once_end_with_one_run(place):
    def look(step):
        if step == 20:
            second = launch(*LONG, *place.keys)
            assert second.notes == ["Going on from step 10 with 1 run."]
            assert place.states() == ["FINISHED", "RUNNING"]  # the first launch is alive, and its run is left alone

    launch(*LONG, *place.keys, look=look)
    assert place.states() == ["FINISHED"]


def test_the_next_launch_of_any_job_marks_what_a_dead_launch_left(place, monkeypatch):
    left_running(monkeypatch, *LONG, *place.keys)
    assert place.states() == ["RUNNING"]
    launch(*LONG, "stop.max_iter=1", *Place(place.uri).keys)
    assert place.states() == ["KILLED"]


def test_a_launch_on_another_machine_is_alive_until_it_falls_silent(here, monkeypatch):
    left_running(monkeypatch, *LONG, *here.keys)
    (run,) = here.runs()
    for silence, state in ((presence.SECONDS_OF_SILENCE - 60, "RUNNING"), (presence.SECONDS_OF_SILENCE + 1, "KILLED")):
        here.client.set_tag(run.info.run_id, LAUNCH_TAG, f"{'0' * 32} {int(time.time() - silence)}")
        launch("stop.max_iter=1", *Place(here.uri).keys)
        assert here.states() == [state]


def test_a_live_run_that_a_user_edits_or_deletes(place):
    def look(step):
        first, second = sorted(place.runs(ViewType.ALL), key=lambda run: run.data.params["optimizer.lr"])
        place.client.set_tag(first.info.run_id, "mlflow.note.content", "Mine")
        place.client.set_terminated(first.info.run_id, "KILLED")
        place.client.delete_run(second.info.run_id)

    watcher = launch(*LONG, "optimizer.lr=0.01,0.02", *place.keys, look=lambda step: step == 20 and look(step))
    assert (place.states(), watcher.notes) == (["FINISHED"] * 2, [])
    notes = {run.data.params["optimizer.lr"]: run.data.tags["mlflow.note.content"] for run in place.runs()}
    assert notes["0.01"] == "Mine" and "gdsweep rerun" in notes["0.02"]


def test_a_run_that_fails_keeps_none_of_its_live_curves(place, tmp_path):
    (tmp_path / "late.py").write_text(
        "class Late:\n def init(self, theta): return 0\n"
        " def update(self, theta, gradient, state, lr): return theta - lr * gradient + 0 / (25 - state), state + 1\n"
    )
    (tmp_path / "mine/optimizer").mkdir(parents=True)
    (tmp_path / "mine/optimizer/late.yaml").write_text("_target_: late.Late")
    launch(*LONG, "optimizer=late", *place.keys, config_dir="mine")
    (run,) = place.runs()
    assert (run.info.status, "loss" in run.data.metrics) == ("FAILED", False)


def test_a_server_that_refuses_updates_costs_no_result(server, monkeypatch):
    hurry_updates(monkeypatch)
    refusing = []
    with gateway(server, lambda path, forward: 400 if refusing else forward()) as uri:
        place = Place(uri)
        watcher = launch(*LONG, *place.keys, look=lambda step: refusing.append(1) if step < 40 else refusing.clear())
        (run,) = place.runs()
        assert [step for step, _ in place.curve(run, "loss")] == list(range(51))
    assert len(watcher.notes) == 1 and "MLflow may not show how far they are" in watcher.notes[0]


def test_an_unfinished_run_is_no_result(here, cli):
    interrupt(*LONG, *here.keys, at=30)
    (killed,) = here.runs()
    for command in (["compare", here.name], ["report", here.name], ["rerun", killed.info.run_id[:8]]):
        assert "was interrupted" in cli(*command, code=2).text

    def look(step):
        assert list(pipeline.load(here.name).runs["optimizer.lr"]) == [0.02]
        tags = here.client.get_experiment_by_name(here.name).tags
        for view, state in (("gdsweep", "FINISHED"), ("gdsweep-running", "RUNNING")):
            condition = json.loads(tags[f"mlflow.sharedViewState.{view}"])["searchFilter"]
            assert [run.info.status for run in here.client.search_runs([killed.info.experiment_id], condition)] == [
                state
            ]

    launch(*LONG, "optimizer.lr=0.02", *here.keys)
    launch(*LONG, "optimizer.lr=0.03", *here.keys, look=lambda step: step == 20 and look(step))
    assert here.states() == ["FINISHED", "FINISHED", "KILLED"]


def test_short_runs_are_never_live(store):
    launch(*LONG, "optimizer.lr=0.01,0.02")
    assert not Path("runs/checkpoints").exists() and not list(Path("runs").rglob("state.bin"))


@pytest.mark.parametrize("seeds", [1, 10])
def test_files_are_flushed_before_their_run_is_committed(store, monkeypatch, seeds):
    flushed = set()

    def flush(paths):
        assert sql("SELECT count(*) FROM runs") == [(0,)]
        disk.flush(paths)
        flushed.update(paths)

    monkeypatch.setattr(sqlite_folder, "flush", flush)
    monkeypatch.setattr("pipeline.engine.writer.SECONDS_BETWEEN_COMMITS", 1000)
    launch("stop.max_iter=3", f"data.seed=range({seeds + 1})")
    assert flushed >= set(Path("runs/artifacts").absolute().rglob("[!.]*"))
