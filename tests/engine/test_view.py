"""What MLflow shows of an experiment and of a run, read through MLflow's own client."""

import html
import json
import re
import shlex
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pipeline
from pipeline.engine.commands import commands_of
from pipeline.jobs.app import launch
from pipeline.report.names import run_names
from pipeline.tracking.address import Address
from tests.helpers import ROOT, sql

NOTE = "mlflow.note.content"
LARGE = ("benchmark", "momentum_map")  # hundreds of runs, which tests/descent/test_methods.py has
PRESETS = [f"experiment={file.stem}" for file in sorted(ROOT.glob("conf/experiment/*.yaml")) if file.stem not in LARGE]
PENALTIES = "data=diabetes data.standardize=true data.test_fraction=0.3 model.l2=0,0.01,0.1,1,10"


def view(client, key="gdsweep"):
    return json.loads(client.get_experiment("1").tags[f"mlflow.sharedViewState.{key}"])


def listed(client, key="gdsweep-all"):
    """The runs as the UI asks for them."""
    state = view(client, key)
    return client.search_runs(["1"], state["searchFilter"], order_by=[f"{state['orderByKey']} ASC"])


def names(client):
    return [run.info.run_name for run in listed(client)]


def charted(client, kind):
    return [chart for chart in view(client)["compareRunCharts"] if chart["type"] == kind]


def description(client):
    return client.get_experiment("1").tags[NOTE]


def commands(run):
    shown = re.findall("<pre>(gdsweep .*?)</pre>", run.data.tags[NOTE], re.S)
    return [shlex.split(html.unescape(lines).replace("\\\n", ""))[1:] for lines in shown]


@pytest.mark.parametrize("sweep", [*PRESETS, PENALTIES])
def test_the_order_is_that_of_compare(cli, client, sweep):
    cli("run", *sweep.split())
    table = cli("compare", "--best-per", "none", "--top", "100").out
    runs, best_seeds = listed(client), {}
    for run in runs:
        best_seeds.setdefault(run.data.tags.get("rank", "1").partition(".")[0], run.info.run_id[:8])
    assert list(best_seeds.values()) == re.findall(r" ([0-9a-f]{8}) *$", table, re.M)
    assert len(set(names(client))) == len(runs)
    if len(runs) > 1:
        assert max(map(len, names(client))) <= 23
        assert pipeline.load().winner in html.unescape(description(client))


@pytest.mark.parametrize(
    ("sweep", "metric"),
    [
        (PENALTIES, "test_r2"),
        ("optimizer.lr=0.1,0.5,1 stop=gradient stop.tol=1e-2", "evals"),
        ("optimizer.lr=0.001,0.01 stop.max_iter=5", "log10_gap"),
        ("optimizer.lr=0.001,0.01 stop.max_iter=5 tracking.series=[]", "final_gap"),
        ("model=mlp init.seed=0,1 stop.max_iter=5", "final_loss"),
    ],
)
def test_what_decides_is_charted(cli, client, sweep, metric):
    cli("run", *sweep.split())
    assert [chart["metricKey"] for chart in charted(client, "BAR")] == [metric]
    values = [run.data.metrics[metric] for run in listed(client)]
    assert values == sorted(values, reverse=metric == "test_r2") and values[0] != values[-1]
    if metric == "evals":
        assert values == list(pipeline.load().ranking()["evals"])


def test_more_jobs_are_ranked_named_and_coloured_with_the_rest(cli, client):
    cli("run", "optimizer.lr=0.1,0.5")
    assert names(client) == ["lr=0.5", "lr=0.1"]
    cli("run", "optimizer=adam", "optimizer.lr=0.5")
    assert list(pipeline.run("optimizer.lr=1").runs["name"]) == ["gd lr=1"]
    assert names(client) == ["gd lr=1", "gd lr=0.5", "gd lr=0.1", "adam lr=0.5"]
    colours = [bytes.fromhex(run.data.tags["mlflow.runColor"][1:]) for run in listed(client)]
    assert [blue > red for red, _, blue in colours] == [True, True, True, False] and len(set(colours)) == 4
    assert description(client).startswith("**gd lr=1 is best") and "adam lr=0.5" in description(client).split("\n")[0]


def test_what_the_user_edited_stays(cli, client):
    cli("run", "optimizer.lr=0.1,0.5")
    renamed, recoloured = (run.info.run_id for run in listed(client))
    client.update_run(renamed, name="lr=half")
    client.set_tag(renamed, NOTE, "Mine")
    client.set_tag(recoloured, "mlflow.runColor", "#123456")
    client.set_experiment_tag("1", NOTE, edited := "For the paper. " + description(client))
    for optimizer in ("momentum", "adam"):
        cli("run", f"optimizer={optimizer}", "optimizer.lr=0.1")
    assert names(client)[:2] == ["lr=half", "gd lr=0.1"] and description(client) == edited
    assert listed(client)[0].data.tags[NOTE] == "Mine" and listed(client)[1].data.tags["mlflow.runColor"] == "#123456"
    client.set_experiment_tag("1", NOTE, "")
    cli("run", "optimizer.lr=1")
    assert description(client).startswith("**gd lr=1 is best")


def test_nothing_that_is_shown_decides_anything(cli, client):
    study = pipeline.run("optimizer.lr=0.1,0.5")
    sql("UPDATE tags SET value = 'x' WHERE key IN ('rank', 'gdsweep.given', ?)", NOTE)
    for table in ("metrics", "latest_metrics"):
        sql(f"UPDATE {table} SET value = -value WHERE key IN ('evals', 'seconds', 'log10_gap')")
    assert pipeline.load().ranking().equals(study.ranking())
    assert set(pipeline.rerun(experiment=study.name)["verdict"]) == {"identical"}


def test_a_small_launch_leaves_a_large_experiment_to_ui(cli, client):
    quick = "init=normal", "stop.max_iter=30"
    cli("run", *quick, "optimizer.lr=0.1", "init.seed=range(110)")
    for _ in range(2):
        cli("run", *quick, "optimizer.lr=1", "init.seed=0,1")
    assert description(client).count("`gdsweep ui` renews it") == 1 and "rank" not in listed(client)[-1].data.tags
    assert "cannot be used" in cli("ui", "--port", "70000", code=2).text
    assert description(client).startswith("**lr=1 is best") and names(client)[0].startswith("lr=1 seed=")


def test_a_first_run_needs_no_pandas(store):
    code = "import sys; from pipeline.cli import main; main(['run']); sys.exit('pandas' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


@pytest.mark.parametrize(
    ("sweep", "axes"),
    [
        ("optimizer=gd,momentum optimizer.momentum=0.5,0.9 optimizer.lr=0.1,0.5", ["optimizer", "optimizer.lr"]),
        ("optimizer.lr=auto,0.1,0.5", ["lr"]),
        ("optimizer.lr=0.5/L,1/L,1.5/L", ["lr"]),
    ],
)
def test_parallel_coordinates_have_only_axes_that_take_every_run(cli, client, sweep, axes):
    cli("run", *sweep.split())
    (chart,) = charted(client, "PARALLEL")
    assert chart["selectedParams"] + chart["selectedMetrics"] == [*axes, "gradient_evals", "log10_gap"]


def test_the_logarithm_follows_the_gap_whenever_that_is_logged(cli, client):
    for series in ("[]", "[loss]"):
        cli("run", "optimizer.lr=0.01,0.1", f"tracking.series={series}")
        assert not sql("SELECT 1 FROM metrics WHERE key LIKE '%gap' AND key != 'final_gap'")
    cli("run", "optimizer.lr=0.01,0.1,0.5")
    for run in listed(client):
        gap, log = (
            {point.step: point.value for point in client.get_metric_history(run.info.run_id, key)}
            for key in ("gap", "log10_gap")
        )
        assert list(log.values()) == pytest.approx([np.log10(gap[step]) for step in log])
        assert {0, 1, 2, 10, max(gap)} <= set(log) and len(log) < 35 and len(gap) == run.data.metrics["iterations"] + 1


def test_a_runs_page(cli, client):
    Path("my data.csv").write_text("x,y\n0,1\n1,3\n2,5\n3,7\n")
    sweep = ["run", "data=table", "data.path=my data.csv", "optimizer.lr=0.001,0.3,9", "stop.max_iter=3000"]
    before = time.time()
    cli(*sweep)
    after, (best, slow, _) = time.time(), listed(client)
    text = html.unescape(best.data.tags[NOTE])
    assert text.startswith(f"**converged**: {best.data.tags['status_reason']}") and "4 rows of 1 feature" in text
    assert re.search(r"theta +optimum\nintercept +1 +1\nx +2 +2</pre>", text)
    made_by, rerun = commands(best)
    assert made_by == sweep and cli(*rerun).out.startswith("identical")

    assert best.data.metrics["seconds"] < slow.data.metrics["seconds"]  # it ended first, and took no further share
    assert 0 < sum(run.data.metrics["seconds"] for run in listed(client)) < after - before
    assert int(1000 * before) <= best.info.start_time < best.info.end_time <= slow.info.end_time <= 1000 * after

    varied = client.get_run(pipeline.vary(best.info.run_id, "optimizer.lr=0.2").runs["run_id"][0])
    assert commands(varied)[0][:2] == rerun and "already stored" in cli(*commands(varied)[0]).text


@pytest.mark.parametrize(
    "uri",
    ["http://me:s3cr3t@host.test:5000", "postgresql://me:s3/cr@3t@host.test/db", "http://host.test?token=s3cr3t"],
)
def test_stored_commands_hold_no_secret(uri):
    overrides = [f"tracking.uri={uri}", "tracking.artifacts=ftp://me:s3cr3t@files.test/a", "model.l2=1"]
    overrides += ["+data.api_token=s3cr3t", "+pin=s3cr3t", "+data.code=${pin}"]
    made = launch(lambda plan: commands_of(plan, Address.of(uri), False), overrides)
    text = f"{made.run} {made.arguments} {made.rerun('abc')}"
    assert "s3" not in text and "3t" not in text and "model.l2=1" in text and text.count("//host.test") == 2
    assert "3t" not in Address.of("http://host.test?token=s3@cr3t").public  # which could be read in two ways


@given(
    st.lists(
        st.tuples(st.sampled_from(["adam", "adagrad", "barzilai_borwein"]), st.floats(1e-6, 9), st.integers(1, 999)),
        min_size=2,
        max_size=12,
    )
)
def test_names_are_never_alike(rows):
    keys = ["optimizer", "optimizer.lr", "optimizer.batch_size"]
    runs = pd.DataFrame(rows, columns=keys).assign(run_id=[f"{row:06x}" for row in range(len(rows))])
    assert len(set(run_names(runs, keys))) == len(rows)
