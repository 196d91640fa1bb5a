"""Whatever users do to runs in MLflow, or time does to their files, the other runs and the comparison stay right."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import pipeline
from pipeline.engine import sweep
from pipeline.record import listing
from pipeline.record.reading import tried_records
from pipeline.report.frames import runs_frame
from pipeline.tracking import opening
from tests.helpers import artifacts_of, comparison, spoil_tags, sql, write_table

SWEEP = "optimizer.lr=0.5,0.7,3", "init=normal", "init.seed=0,1", "data.test_fraction=0.2"
FILES = ("config.yaml", "result.json", "history.npz")


def active():
    return {id for (id,) in sql("SELECT run_uuid FROM runs WHERE lifecycle_stage = 'active'")}


@pytest.fixture
def study(store):
    return pipeline.run(*SWEEP)


@pytest.fixture(params=["in bulk", "through the client"])
def writer(request, monkeypatch):
    if request.param == "through the client":
        monkeypatch.setattr(opening, "has_known_shape", lambda file: False)


@pytest.mark.parametrize("how", ["deleted", "swapped"])
def test_no_edit_of_tags_changes_anything(cli, study, writer, how):
    before, ids = comparison(), active()
    spoil_tags(how)
    assert comparison() == before
    assert "6 already stored" in cli("run", *SWEEP, "tracking.series=[loss,gap,grad_norm]").text
    assert active() == ids and comparison() == before
    assert "converged" in cli("show", study.ranking()["run_id"][0]).text
    cli("run", *SWEEP, "force=true")
    assert len(active() - ids) == len(active()) == 6


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(data=st.data())
def test_no_edit_of_one_tag_changes_anything(study, data):
    before, tags = runs_frame(pipeline.load().stored), sql("SELECT run_uuid, key, value FROM tags ORDER BY rowid")
    ours = [tag for tag in tags if not tag[1].startswith("mlflow.")]
    run_id, key, value = ours[data.draw(st.integers(0, 1000)) % len(ours)]
    edited = data.draw(st.sampled_from(["[1,1,1,1,1,1,1,1,1,1]", "failed", "1", "3", "{}"]) | st.text())
    sql("UPDATE tags SET value = ? WHERE run_uuid = ? AND key = ?", edited, run_id, key)
    after = runs_frame(pipeline.load().stored)
    sql("UPDATE tags SET value = ? WHERE run_uuid = ? AND key = ?", value, run_id, key)
    pd.testing.assert_frame_equal(after, before, check_like=True)


def test_untouched_runs_are_listed_without_their_files(cli, study):
    before = comparison()
    shutil.rmtree("runs/artifacts")
    assert comparison() == before and not cli("compare").err


def test_a_borrowed_job_id_neither_stands_in_for_that_job_nor_costs_a_run(cli, study, writer):
    (job_id,) = pipeline.run("optimizer.lr=0.8,0.9", "tracking.experiment=other").runs["job_id"][:1]
    sql("UPDATE tags SET value = ? WHERE key = 'job_id' AND run_uuid = ?", job_id, study.runs["run_id"][0])
    assert "already stored" not in cli("run", "optimizer.lr=0.8,0.9").text
    assert sorted(pipeline.load("regression").runs["optimizer.lr"]) == [0.5, 0.5, 0.7, 0.7, 0.8, 0.9, 3, 3]


@pytest.mark.parametrize("how", ["deleted", "swapped"])
def test_a_launch_into_a_large_experiment_reads_little_and_says_so(cli, study, writer, monkeypatch, how):
    monkeypatch.setattr(sweep, "most_ranked_by_launch", lambda jobs: jobs)
    monkeypatch.setattr(sweep, "MOST_RIVALS", 1)
    spoil_tags(how)
    ids, read = active(), []
    monkeypatch.setattr(
        listing, "tried_records", lambda store, runs, **_: read.extend(runs) or tried_records(store, runs)
    )
    printed = cli("run", *SWEEP[1:], "optimizer.lr=0.5").text
    assert "2 already stored" in printed and "Within this launch" in printed and "gdsweep compare regression" in printed
    assert active() == ids and {run.params["optimizer.lr"] for run in read} == {"0.5"}
    printed = cli("run", "optimizer.lr=0.1,0.2").text
    assert "Within this launch: The best optimizer.lr, 0.2, is on the edge" in printed and len(active() - ids) == 2


def test_a_restored_run_counts_once(cli, client, study):
    replaced = study.runs["run_id"][0]
    forced = pipeline.run(*SWEEP, "force=true")
    assert "It is deleted" in cli("show", replaced).text
    for run_id in study.runs["run_id"]:
        client.restore_run(run_id)
    assert "It is deleted" not in cli("show", replaced).text
    assert set(pipeline.load().runs["run_id"]) == set(forced.runs["run_id"])
    assert set(pipeline.load().ranking()["runs"]) == {2}
    assert "6 runs (6 already stored)" in cli("run", *SWEEP).text
    assert cli("rerun", "--experiment", "regression").text.endswith(" 6 identical")
    cli("run", *SWEEP, "force=true")
    assert len(active()) == 6


def test_others_runs_in_the_experiment_are_passed_over(cli, client, study):
    theirs = client.create_run(study.stored[0].experiment_id, tags={"status": "converged", "gdsweep.format": "2"})
    client.log_param(theirs.info.run_id, "optimizer", "gd")
    client.set_terminated(theirs.info.run_id)
    assert len(pipeline.load().runs) == 6 and not cli("compare").err


@pytest.mark.parametrize("name", FILES)
def test_a_damaged_file_costs_its_run_alone(cli, capsys, study, name):
    best = study.ranking()["run_id"][0]
    file = artifacts_of(best) / name
    file.write_bytes(file.read_bytes()[:150])
    named = f"Run {best[:8]} has a damaged {name}"
    assert named in cli("show", best, code=2).text
    printed = cli("rerun", "--experiment", "regression", code=1).text
    assert named in printed and printed.endswith("5 identical, 1 different")
    assert pipeline.load().histories(theta=True)["run_id"].nunique() == 5 and named in capsys.readouterr().err
    assert named in cli("report", "--out", "report.html").text and "<svg" in Path("report.html").read_text()
    assert named in cli("run", *SWEEP, "tracking.series=[grad_norm]").text
    assert len(sql("SELECT DISTINCT run_uuid FROM metrics WHERE key = 'grad_norm' AND step = 1")) == 5
    varied = cli("rerun", "--experiment", "regression", "stop.max_iter=5", "tracking.experiment=short").text
    assert "short: 6 runs" in varied if name == "history.npz" else "short: 5 runs" in varied and named in varied
    cli("run", *SWEEP, "force=true")
    assert cli("rerun", "--experiment", "regression").text.endswith(" 6 identical")


def test_predicting_needs_no_history(cli, study):
    best = study.ranking()["run_id"][0]
    before = pipeline.predict(best, [[2.0]])
    (artifacts_of(best) / "history.npz").unlink()
    assert pipeline.predict(best, [[2.0]]).equals(before)
    Path("rows.csv").write_text("x1\n2\n")
    assert "Wrote 1 prediction" in cli("predict", best, "rows.csv").text


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(name=st.sampled_from(FILES), place=st.floats(0, 1, exclude_max=True), byte=st.none() | st.integers(0, 255))
def test_no_damage_stops_the_other_reruns(study, name, place, byte):
    damaged, other = study.runs.query("status == 'diverged'")["run_id"]
    file = artifacts_of(damaged) / name
    whole = file.read_bytes()
    at = int(place * len(whole))
    file.write_bytes(whole[:at] if byte is None else whole[:at] + bytes([byte]) + whole[at + 1 :])
    try:
        assert pipeline.rerun(damaged, other)["verdict"][1] == "identical"
    finally:
        file.write_bytes(whole)


def held_out(*overrides, **options):
    return [run.summary.held_out for run in pipeline.run(*overrides, "stop.max_iter=1", **options).stored]


def test_held_out_is_equal_exactly_where_the_same_rows_were_held_out(store):
    rng = np.random.default_rng(0)
    x, y, split = rng.normal(size=(40, 3)), rng.normal(size=40), "data.test_fraction=0.25"
    table = write_table("t.csv", x, y)
    same = held_out(*table, split, "data.features=[x1],[x2,x3]", "data.degree=1,2", "data.standardize=true,false")
    assert len(same) == 8 and len(set(same)) == 1 and same[0]
    assert held_out(*table, "optimizer.lr=0.1,0.2") == ["", ""]
    others = held_out(*table, "data.test_fraction=0.25,0.5", "data.seed=1,2")
    others += held_out(*write_table("u.csv", x, y + 1), split, "optimizer.lr=0.1,0.2")[:1]
    assert len({*others, same[0]}) == 6

    def with_gap(row):
        frame = pd.DataFrame({"a": x[:, 0], "b": np.where(np.arange(40) == row, np.nan, x[:, 1]), "y": y})
        return held_out(split, "data.features=[a],[a,b]", data=frame)

    test = np.random.default_rng(0).permutation(40) < 10
    assert with_gap(np.argmin(test)) == same[:2] and len(set(with_gap(np.argmax(test)))) == 2
    assert len(set(held_out("data=iris", "model=softmax", split, "data.features=[petal_width],[sepal_width]"))) == 1
    assert len(set(held_out("data=classification", "model=logistic,svm", split, "data.n_features=2,3"))) == 2
