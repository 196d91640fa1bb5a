import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pipeline
from pipeline.report.edges import edges

pytestmark = pytest.mark.usefixtures("store")


def test_status_comes_first_then_cost_then_gap():
    ranking = pipeline.run(
        "optimizer.lr=5,1e-4,0.1,1e-3,0.9", "stop.max_iter=500", "init=normal", "init.seed=range(3)"
    ).ranking()
    assert list(ranking["optimizer.lr"]) == [0.9, 0.1, 1e-3, 1e-4, 5]
    assert list(ranking["converged"]) == [3, 3, 0, 0, 0] and set(ranking["runs"]) == {3}


def test_a_loose_stop_rule_does_not_win_by_stopping_early():
    study = pipeline.run("search=zip", "stop=loss_change,relative", "stop.tol=1e-3,1e-12", "optimizer.lr=0.3,0.35")
    loose, tight = study.runs["iterations"]
    assert loose < tight and list(study.ranking()["stop"]) == ["relative", "loss_change"]


def test_the_cost_is_the_step_from_which_the_gap_stays_small():
    study = pipeline.run("optimizer=momentum", "optimizer.lr=0.2,0.3")
    best = study.ranking().iloc[0]
    gap = study.histories().query("run_id == @best.run_id")["gap"].to_numpy()
    assert best["evals"] == np.flatnonzero(gap > 1e-10 * gap[0])[-1] + 1


def test_different_problems_are_not_ranked_by_loss(cli):
    assert "not ranked against each other" in cli("run", "model.l2=1,0", "optimizer.lr=0.1,0.5").text
    assert list(pipeline.load().ranking()["rank"]) == [1, 2, 1, 2]
    overfit = "data=curve", "data.n_samples=16", "data.test_fraction=0.5", "data.standardize=true", "data.seed=1"
    ranking = pipeline.run(*overfit, "data.degree=1,5,7", "optimizer=barzilai_borwein").ranking()
    assert ranking["test_r2"].is_monotonic_decreasing and not ranking["loss"].is_monotonic_increasing
    assert "best held-out score" in cli("compare").text


def test_only_settings_that_differ_are_shown(cli):
    printed = cli("run", "optimizer=glob(*)", "stop.max_iter=50")
    assert printed.out.splitlines()[2].split() == ["#", "optimizer", "status", "evals", "gap", "run"]


def test_many_runs_and_settings_fit_80_columns(cli):
    swept = "optimizer.lr=interval(0.01,2)", "optimizer.beta1=interval(0,0.9)", "optimizer.beta2=interval(0.5,0.9)"
    more = "optimizer.eps=interval(1e-9,1e-8)", "stop.tol=interval(1e-9,1e-8)", "stop.max_iter=interval(5,50)"
    lines = cli("run", "search=random", "search.trials=200", "optimizer=adam", *swept, *more).out.splitlines()
    wrapped = [line for line in lines if "gdsweep rerun" not in line]  # a command stays whole, to be pasted
    assert max(map(len, wrapped)) <= 80 and len(lines) < 120 and "…" not in "".join(lines)
    assert "180 more settings" in " ".join(lines)


@pytest.mark.parametrize(
    ("condition", "count"),
    [
        ("lr < 0.5", 4),
        ("params.optimizer = 'gd' AND optimizer.lr >= 0.1", 2),
        ("tags.`status` != diverged", 4),
        ("optimizer like 'mom%'", 3),
    ],
)
def test_filters(condition, count):
    assert len(pipeline.run("optimizer=gd,momentum", "optimizer.lr=0.01,0.1,10").where(condition).runs) == count


def test_bad_filters(cli):
    cli("run", "optimizer.lr=0.1,0.2")
    for condition, message in {
        "lr <": "Cannot read",
        "statsu = a": "Did you mean status",
        "lr > 9": "None of the 2",
    }.items():
        assert message in cli("compare", "--where", condition, code=2).text


def test_other_tools_runs_are_passed_over(cli, client):
    cli("run", "optimizer.lr=0.1,0.2")
    client.set_terminated(client.create_run("1", tags={"status": "converged"}).info.run_id)
    client.create_experiment("newer")
    assert "regression: 2 runs" in cli("compare").text


def test_names_stay_text(cli):
    name, column = "<script>alert(1)</script> [bold]'%$\\x$", "=cmd|<b>$\\bad{$"
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(30, 3)), columns=["x", column, "@y"])
    study = pipeline.run(
        f"data.target='{column}','@y'",
        "data.features=[x]",
        "optimizer.lr=0.1,0.2",
        f"tracking.experiment={name}",
        data=frame,
    )
    assert name in cli("compare", name, "--csv", "all.csv").text
    cells = [cell for row in csv.reader(Path("all.csv").read_text().splitlines()) for cell in row]
    assert f"'{column}" in cells and not any(cell.startswith(("=", "@")) for cell in cells)
    page = Path(cli("report").out.split()[1]).read_text()
    assert page.count("<script") == 1 and "<b>" not in page and "&lt;script&gt;" in page
    assert "fit.png" in cli("show", study.runs["run_id"][0]).text


def test_the_csv_has_every_run_exactly(cli):
    runs = pipeline.run("init=normal", "init.seed=range(30)").runs
    cli("compare", "--csv", "all.csv")
    exported = pd.read_csv("all.csv", dtype={"theta/intercept": str}).set_index("run_id").loc[runs["run_id"]]
    assert list(map(float, exported["theta/intercept"])) == list(runs["theta/intercept"])


@pytest.mark.parametrize(
    ("overrides", "title", "count"),
    [
        ("", "The fit, step by step", 4),
        ("optimizer.lr=1e300", "The fit, step by step", 4),
        ("data=origin_line data.noise=0 model.intercept=false", "The fit, step by step", 3),
        ("data.n_features=3", "Predicted against actual", 3),
        ("data=classification model=svm", "Decision boundary", 3),
        ("data=classification data.n_features=1 model=logistic model.l2=0.1", "Decision boundary", 4),
        ("data=iris model=softmax stop.max_iter=50", "Decision boundary", 3),
    ],
)
def test_the_plots_that_suit_a_run(overrides, title, count):
    figures = pipeline.figures(pipeline.run(*overrides.split()).runs["run_id"][0])
    assert len(figures) == count == len(list(Path("runs").rglob("*.png")))
    assert figures["fit"].axes[0].get_title("left").startswith(title)


def test_the_bold_line_is_the_final_fit():
    run = pipeline.run("data.standardize=true", "optimizer.lr=0.1,0.2").runs.iloc[0]
    bold = max(pipeline.figures(run["run_id"])["fit"].axes[0].lines, key=lambda line: line.get_linewidth())
    np.testing.assert_allclose(bold.get_ydata(), run["theta/intercept"] + run["theta/x1"] * bold.get_xdata())


def test_where_nothing_converged_the_smallest_gap_leads():
    study = pipeline.run("data=diabetes", "data.standardize=false", "optimizer=gd,momentum", "stop.max_iter=2000")
    assert study.ranking()["gap"].is_monotonic_increasing and "The closest is momentum" in repr(study)


def test_settings_that_met_different_data_are_no_rivals():
    pipeline.run("optimizer.lr=0.5", "data.seed=1,2")
    pipeline.run("optimizer.lr=0.3", "data.seed=2,3")
    assert "2 different problems" in repr(pipeline.load())
    assert "lr=0.5 is best" in repr(pipeline.run("optimizer.lr=0.3,0.5", "data.seed=1,2,3"))


def test_ties_and_overlaps_of_held_out_scores_are_told():
    split = "data=classification", "data.test_fraction=0.3", "stop.max_iter=500"
    assert "level with" in repr(pipeline.run(*split, "model=logistic,svm,adaline"))
    assert "overlaps" in repr(pipeline.run("data.test_fraction=0.3", "model.l2=0,0.01", "data.seed=range(4)"))


def test_a_crowded_table_keeps_its_run_ids(cli):
    models = "data=classification", "model=logistic,mlp,svm", "optimizer=adam,gd", "data.test_fraction=0.2"
    printed = cli("run", *models, "init=normal", "init.seed=range(3)", "stop.max_iter=800").out
    assert "…" not in printed and all(run[:8] in printed for run in pipeline.load().ranking()["run_id"])


def test_no_batch_is_the_largest_where_all_the_rows_were_tried():
    study = pipeline.run("optimizer.batch_size=10,50,null", "optimizer.lr=0.1", "stop.max_iter=5")
    for size in ("50", "all"):
        ranked = study.ranked
        first = ranked.table.sort_values("label", key=lambda names, size=size: names != f"batch_size={size}")
        assert not edges(replace(ranked, table=first))


def test_another_order_tells_of_ties_and_keeps_problems_apart():
    study = pipeline.run("model.l2=0,1", "optimizer.lr=0.01,0.1", "stop.max_iter=5", "data.test_fraction=0.2")
    assert study.by("steps").winner.count("with 5, level with l2=0 lr=0.01 and 2 more.") == 1
    assert "The best of each: l2=0 lr=0.1; l2=1 lr=0.1." in study.by("loss").winner
    assert study.by("loss").scope == "Ordered by loss within each problem."
