"""Who is ranked against whom, and who wins."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pipeline
from pipeline.report.edges import edges
from pipeline.report.overall import cost_ratios
from pipeline.report.ranking import rank
from pipeline.report.wording import winner

pytestmark = pytest.mark.usefixtures("store")

TUNED = "optimizer=gd,momentum,adam", "optimizer.lr=0.01,0.1,0.5,3", "stop.max_iter=1500"


def frame_of(*runs):
    """Made-up runs, as the store gives them. They have converged, with no optimum known, unless they say otherwise."""
    usual = {
        "optimizer": "gd",
        "data": "regression",
        "model": "linear",
        "status": "converged",
        "status_reason": "",
        "reached": [],
    }
    rows = [{**usual, "run_id": f"{number:032x}", "gradient_evals": 10, **run} for number, run in enumerate(runs)]
    frame = pd.DataFrame(rows).rename(columns={"rate": "optimizer.lr", "l2": "model.l2"})
    return frame.assign(problem=frame.filter(regex="^model").astype(str).sum(axis=1))


def order(frame, key="optimizer.lr", **options):
    return list(rank(frame, **options).table[key])


def test_runs_at_one_minimum_go_by_cost():
    # The losses lie on both sides of a rounding to five digits.
    frame = frame_of(
        {"rate": 1, "final_loss": 0.123454999, "gradient_evals": 900},
        {"rate": 2, "final_loss": 0.123455001, "gradient_evals": 30},
        {"rate": 3, "final_loss": 0.125, "gradient_evals": 5},
    )
    assert order(frame) == [2, 1, 3]


def test_restarts_at_one_minimum_go_by_cost():
    ranking = pipeline.run("experiment=restarts", "init.seed=range(6)").ranking()
    lowest = ranking[np.isclose(ranking["loss"], ranking["loss"].min(), rtol=1e-6)]
    assert len(lowest) > 2 and lowest["evals"].is_monotonic_increasing and lowest["rank"].max() == len(lowest)


def test_a_network_that_overfits_does_not_outrank_one_that_does_not():
    frame = frame_of(
        {"rate": 1, "final_loss": 1e-4, "test_r2": 0.08},
        {"rate": 2, "final_loss": 0.3, "test_r2": 0.47, "status": "max_iter"},
        {"rate": 3, "final_loss": 1e-9, "status": "diverged"},
    )
    assert order(frame) == [2, 1, 3]
    assert "lr=1 has a lower training loss, but overfits: it scores 0.08" in winner(rank(frame))


def test_longer_training_does_not_win_by_overfitting():
    small = "data=diabetes", "data.test_fraction=0.8", "model=mlp", "model.hidden=32", "optimizer=adam"
    study = pipeline.run(*small, "stop.max_iter=30,1500")
    short, long = study.runs.to_dict("records")
    assert long["final_loss"] < short["final_loss"] and long["test_r2"] < short["test_r2"]
    assert study.winner.startswith("max_iter=30 has the best held-out score") and "overfits" in study.winner


def test_a_run_below_the_optimum_disproves_the_gaps_of_the_others():
    frame = frame_of(
        {"rate": 1, "final_loss": 0.29, "final_gap": 1e-15, "reached": [1] * 10},
        {"rate": 2, "final_loss": 0.27, "gradient_evals": 500},
    )
    assert order(frame) == [2, 1]


def test_runs_that_reached_the_optimum_without_stopping_go_by_cost():
    study = pipeline.run("optimizer.lr=0.1,0.9,0.5", "stop.tol=0", "stop.max_iter=500")
    assert list(study.ranking()["optimizer.lr"]) == [0.9, 0.5, 0.1]


def test_a_loose_stop_rule_does_not_beat_a_run_that_was_as_near_sooner():
    study = pipeline.run("optimizer.batch_size=1,10,null", "optimizer.lr=0.02", "stop.max_iter=600")
    table = study.ranking()
    assert list(table["status"]) == ["max_iter", "converged", "max_iter"]
    assert table["evals"].iloc[0] < table["evals"].iloc[1] and table["gap"].iloc[0] < table["gap"].iloc[1]
    assert study.winner.startswith("batch_size=all is best: it cut the gap to 1e-5 in")


def test_scores_on_different_rows_are_not_ranked():
    rng = np.random.default_rng(0)
    x, hard = rng.normal(size=200), rng.random(200) < 0.3
    noise = np.where(hard, np.nan, rng.normal(size=200))
    pd.DataFrame({"x": x, "noise": noise, "y": x + np.where(hard, 3, 0.1) * rng.normal(size=200)}).to_csv(
        "table.csv", index=False
    )
    split = "data=table", "data.path=table.csv", "data.test_fraction=0.3"
    study = pipeline.run(*split, "data.features=[x],[x,noise]")
    alone, with_noise = study.runs["test_r2"]
    assert with_noise > alone + 0.3  # which is why it must not win
    assert "best held-out" not in study.winner and "different rows" in study.winner
    assert "scores" not in study.figures() and "highest" not in study.by("test_r2").winner


def test_an_accuracy_is_no_rival_of_an_r_squared():
    study = pipeline.run("data=classification", "data.test_fraction=0.3", "model=linear,adaline")
    assert "different kinds" in study.winner


def test_a_problem_where_all_diverged_has_no_rank_and_comes_last(cli):
    printed = cli("run", "model.l2=100,0", "optimizer.lr=0.5,0.9").text
    ranking = pipeline.load().ranking()
    assert list(ranking["status"]) == ["converged"] * 2 + ["diverged"] * 2
    assert ranking["rank"].isna().tolist() == [False, False, True, True] and "The best of each: l2=0 lr=0.9." in printed


RUNS = st.lists(
    st.fixed_dictionaries(
        {
            "optimizer": st.sampled_from(["gd", "adam"]),
            "rate": st.sampled_from([0.1, 1.0]),
            "l2": st.sampled_from([0.0, 1.0]),
            "init.seed": st.integers(0, 2),
            "status": st.sampled_from(["converged", "max_iter", "stalled", "diverged", "failed"]),
            "final_loss": st.floats(-1e9, 1e9),
            "gradient_evals": st.integers(0, 99),
        }
    ),
    min_size=1,
    max_size=12,
)


@given(RUNS, st.booleans(), st.booleans(), st.sampled_from([None, "loss", "gradient_evals"]))
def test_a_diverged_run_never_wins_and_each_run_has_one_place(runs, known, scored, by):
    frame = frame_of(*runs)
    sound = ~frame["status"].isin(["diverged", "failed"])
    if known:
        frame["final_gap"] = frame["final_loss"].abs()
    if scored:
        frame = frame.assign(held_out="rows", test_r2=-frame["final_loss"].abs().where(sound))
    ranking = rank(frame, by)
    firsts = [*ranking.table["run_id"][ranking.table["rank"].eq(1).fillna(False)], *ranking.winners["run_id"]]
    assert set(firsts) <= set(frame["run_id"][sound]) and bool(firsts) == sound.any()
    placed = ranking.runs.sort_values("place")
    assert list(placed["place"]) == list(range(1, len(frame) + 1))
    assert list(placed.drop_duplicates("setting")["run_id"]) == list(ranking.table["run_id"])
    assert placed["run_id"].iloc[0] in firsts or not sound.any()
    assert winner(ranking).endswith(".")


def test_a_launch_does_not_call_its_own_best_the_best(cli):
    cli("run", "optimizer.lr=0.5,0.9")
    printed = cli("run", "optimizer.lr=0.05,0.1").text
    assert "lr=0.1 leads this launch, but the experiment holds a better setting. lr=0.9 is best" in printed
    assert "lr=0.1 is best" not in printed and "lr=0.9 is best" in repr(pipeline.run("optimizer.lr=0.2"))
    assert pipeline.run("optimizer.lr=0.3,0.99").winner.startswith("lr=0.99 is best")
    assert pipeline.run("optimizer.lr=0.05,0.1", "data.noise=1").winner.startswith("lr=0.1 is best")


def test_a_launch_is_held_against_other_models_on_the_same_rows():
    pipeline.run("data.test_fraction=0.3", "model.l2=0,0.01")
    assert "the experiment holds a better" in pipeline.run("data.test_fraction=0.3", "model.l2=5,10").winner


def test_each_optimizer_is_compared_at_its_own_best(cli):
    printed = cli("run", *TUNED).out
    study = pipeline.load()
    done = study.runs.query("status == 'converged'").sort_values("evals_to_converge")
    best = study.best_per("optimizer").ranking()
    assert list(best["run_id"]) == list(done.drop_duplicates("optimizer")["run_id"]) and list(best["rank"]) == [1, 2, 3]
    assert len(study.ranking()) == 12
    lead, rest = printed.split("Every setting")
    assert "Each optimizer at its best" in lead and all(run[:8] in lead for run in best["run_id"])
    assert sum(run[:8] in lead for run in study.runs["run_id"]) == 3 and rest.count("diverged ") >= 1
    assert "Every setting" not in cli("compare", "--best-per", "optimizer").out
    assert "at its best" not in cli("compare", "--best-per", "none").out
    assert sorted(study.best_per("lr").ranking()["optimizer.lr"]) == [0.01, 0.1, 0.5, 3]


def test_each_model_is_compared_at_its_best_penalty():
    study = pipeline.run("data=diabetes", "data.test_fraction=0.3", "model=linear,huber", "model.l2=0.01,0.1,1")
    best = study.best_per("model").ranking()
    assert dict(zip(best["model"], best["test_r2"], strict=True)) == dict(study.runs.groupby("model")["test_r2"].max())


def test_another_order(cli):
    study = pipeline.run("optimizer.lr=0.1,0.5,5", "stop.max_iter=3,1000")
    by_steps = study.by("steps").ranking()
    assert list(by_steps["status"]) == ["converged"] * 2 + ["max_iter"] * 2 + ["diverged"] * 2  # few steps are no merit
    assert study.by("iterations").winner.startswith("lr=0.5 max_iter=1000 is first by lowest steps")
    by_fit = study.by("r2").ranking()["r2"]
    assert by_fit.dropna().is_monotonic_decreasing and by_fit[4:].isna().all()
    assert "Ordered by grad_norm." in cli("compare", "--by", "grad_norm").out
    assert "Did you mean steps" in cli("compare", "--by", "stepz", code=2).text
    assert "Did you mean optimizer" in cli("compare", "--best-per", "optimiser", code=2).text


def test_no_order_ranks_problems_by_their_loss():
    study = pipeline.run("data.test_fraction=0.3", "model.l2=0,1")
    assert "not ranked against each other" in study.by("loss").winner
    assert study.by("steps").ranking()["steps"].is_monotonic_increasing


@pytest.mark.parametrize(
    ("costs", "told"),
    [
        ({0.1: 9, 0.2: 5, 0.4: 7}, []),
        ({0.1: 9, 0.2: 7, 0.4: 5}, ["The best optimizer.lr, 0.4, is on the edge of its grid: the largest tried."]),
        ({0.1: 5, 0.2: 7, 0.4: 9}, ["The best optimizer.lr, 0.1, is on the edge of its grid: the smallest tried."]),
        ({"auto": 5, 0.2: 7, 0.4: 9}, []),
    ],
)
def test_a_best_value_on_the_edge_is_told(costs, told):
    runs = ({"rate": rate, "gradient_evals": cost, "final_loss": 1.0} for rate, cost in costs.items())
    assert edges(rank(frame_of(*runs))) == told


@pytest.mark.parametrize(
    ("key", "best", "other", "is_told"),
    [
        ("optimizer.history_size", 1, 5, False),
        ("optimizer.history_size", 2, 5, True),
        ("optimizer.history_size", 100, 5, False),
        ("optimizer.decay", 1.0, 0.5, False),
        ("optimizer.batch_size", 1, 8, False),
        ("optimizer.of_a_plugin", 0, 1, False),
        ("optimizer.of_a_plugin", 1, 0, True),
    ],
)
def test_the_end_of_a_keys_range_is_no_edge(key, best, other, is_told):
    runs = ({key: value, "gradient_evals": cost, "final_loss": 1.0} for value, cost in ((best, 5), (other, 9)))
    assert bool(edges(rank(frame_of(*runs)))) == is_told


@pytest.mark.parametrize(("values", "is_told"), [("1e-9,2e-9,100", False), ("1e-9,1,100", True)])
def test_a_score_that_has_levelled_off_is_on_no_edge(values, is_told):
    study = pipeline.run("data.noise=0", "optimizer=lbfgs", f"model.l2={values}", "data.folds=3", "stop.max_iter=50")
    assert study.winner.startswith("l2=1e-9 ") and bool(study.edges) == is_told


def test_each_optimizer_has_its_own_grid_and_zero_is_no_edge(cli):
    pipeline.run("optimizer=gd", "optimizer.lr=0.5,1,1.5")
    pipeline.run("optimizer=momentum", "optimizer.lr=0.01,0.1", "optimizer.momentum=0,0.95")
    note = "The best optimizer.lr for momentum, 0.1, is on the edge of its grid: the largest tried."
    assert pipeline.load().edges == [note] and note in cli("compare").text


def test_the_order_over_several_problems(cli):
    costs = {"gd": [10, 40, None], "adam": [20, 20, 90], "momentum": [80, 80, 30]}
    runs = [
        {"optimizer": name, "l2": l2, "rate": rate, "final_loss": 1.0}
        | ({"gradient_evals": cost * rate} if cost else {"status": "max_iter"})
        for name, row in costs.items()
        for l2, cost in enumerate(row)
        for rate in (1, 2)
    ]
    ranking = rank(frame_of(*runs, {"l2": 9, "rate": 1, "final_loss": 1.0}))  # gd alone met the last problem
    ratios = {"gd": [1, 2, np.inf], "adam": [2, 1, 3], "momentum": [8, 4, 1]}
    assert cost_ratios(ranking).to_dict("list") == ratios
    assert "Overall adam comes first: it solved 3 of 3, and was the cheapest on 1." in winner(ranking)

    assert "Over 2 problems" in cli("run", "data=regression,conditioned", "optimizer=gd,nesterov").out
    study = pipeline.load()
    evals = study.ranking().pivot(index="problem", columns="optimizer", values="evals")
    expected = np.sqrt(evals.div(evals.min(axis=1), axis=0).prod()).sort_values()
    assert list(study.overall()["setting"]) == list(expected.index)
    assert list(study.overall()["cost_ratio"]) == pytest.approx(list(expected))
    assert study.where("optimizer = gd").overall().empty


def test_a_score_that_only_an_early_stop_gives_does_not_win(cli):
    data = "data=curve", "data.n_samples=30", "data.test_fraction=0.3"
    printed = cli("run", *data, "data.degree=1,3,5,9,15").text
    study = pipeline.load()
    last = study.runs.set_index("data.degree").loc[15]
    assert last["test_r2"] == study.runs["test_r2"].max() and last["optimum_test_r2"] == pytest.approx(-3.96, abs=0.01)
    assert list(study.ranking()["data.degree"])[-1] == 15 and "optimum's" in printed
    assert "degree=15 scores 0.9042 only because descent stopped early: its optimum scores -3.955" in printed
    axes = study.plot("scores").axes[0]
    assert [text.get_text() for text in axes.texts] == ["↓ -3.96"]
    (optima,) = (line for line in axes.lines if line.get_marker() == "D")
    unfinished = study.runs.query("status != 'converged'").sort_values("data.degree")
    assert list(optima.get_ydata()) == list(unfinished["optimum_test_r2"].clip(lower=min(optima.get_ydata())))


def test_a_model_that_the_optimizer_held_back_is_told():
    study = pipeline.run(
        "data=diabetes", "data.test_fraction=0.3", "data.standardize=true,false", "model.l2=0", "stop.max_iter=50"
    )
    assert study.winner.startswith("standardize=true has the best") and "overfits" not in study.winner
    study = pipeline.run(
        "data=conditioned", "data.test_fraction=0.3", "search=zip", "model.l2=0,0.1", "stop.max_iter=1,999"
    )
    assert "l2=0 max_iter=1 would score" in study.winner and "the trouble there is the optimizer's" in study.winner


def test_runs_at_a_minimum_of_zero_go_by_cost():
    Path("mine/model").mkdir(parents=True)
    Path("mine/model/wells.yaml").write_text("_target_: wells.Wells")
    Path("mine/model/wells.py").write_text(
        "class Wells:\n"
        "    def loss(self, theta, x, y): return ((theta**2 - 1) ** 2).sum()\n"
        "    def gradient(self, theta, x, y): return 4 * theta * (theta**2 - 1)\n"
    )
    start = "init=given", "init.theta=[0.5,1.5]"
    study = pipeline.run("model=wells", *start, "optimizer.lr=0.01,0.03,0.06,0.1,0.15", config_dir="mine")
    ranking = study.ranking()
    assert set(ranking["status"]) == {"converged"} and ranking["loss"].max() < 1e-12
    assert ranking["evals"].is_monotonic_increasing and not ranking["loss"].is_monotonic_increasing
