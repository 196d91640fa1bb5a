"""Cross-validation from launch to refit, and that the test rows choose nothing."""

import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import pipeline
from pipeline.data.splits import folds_of, held_out
from pipeline.jobs.search import TpeSearch
from tests.helpers import documents, jobs, write_libsvm, write_table

PENALTIES = [0.001, 0.3, 10]
SWEEP = "model.l2=0.001,0.3,10", "data.folds=3", "optimizer=lbfgs"
MUTE = """
class Mute:
    convex = True

    def __init__(self, scale):
        self.scale = scale

    def loss(self, theta, x, y):
        return self.scale * ((x @ theta - y) ** 2).mean() / 2

    def gradient(self, theta, x, y):
        return self.scale * (x @ theta - y) @ x / len(y)
"""


@pytest.fixture(autouse=True)
def without_plots(store, monkeypatch):
    monkeypatch.setattr("pipeline.engine.pictures.run_figures", lambda *_: {})  # those of a lone run take seconds


@pytest.fixture
def rows():
    rng = np.random.default_rng(1)
    x = rng.normal(size=(60, 20)) * rng.uniform(1, 9, 20)
    return x, (x / x.std(axis=0)) @ rng.normal(0, 0.4, 20) + rng.normal(size=60)


def ridge(l2, x, y):
    return make_pipeline(StandardScaler(), Ridge(l2 * len(y))).fit(x, y)


def test_the_winner_and_its_refit_are_scikit_learns(rows, cli, client):
    words = *write_table("t.csv", *rows), *SWEEP, "data.test_fraction=0.25"
    printed, study = cli("run", *words), pipeline.load()
    test = held_out(60, 0.25, 0)
    x, y = (part[~test] for part in rows)
    folds = [folds_of(np.zeros(45), 3, 0) == fold for fold in range(3)]
    scores = np.array([[ridge(l2, x[~out], y[~out]).score(x[out], y[out]) for out in folds] for l2 in PENALTIES])
    table = study.ranking().sort_values("model.l2")
    np.testing.assert_allclose(table[["val_r2", "score_sd"]].T, [scores.mean(axis=1), scores.std(axis=1)], atol=1e-5)
    assert (
        list(table["runs"]) == [3] * 3 and study.ranking()["model.l2"][0] == PENALTIES[scores.mean(1).argmax()] == 0.3
    )

    best = ridge(0.3, x, y)
    (tested,) = study.runs.dropna(subset="test_r2").to_dict("records")
    assert tested["run_id"] == study.refit and len(study.runs) == 10
    assert tested["test_r2"] == pytest.approx(best.score(rows[0][test], rows[1][test]), abs=1e-5)
    np.testing.assert_allclose(pipeline.predict(study.refit, x)["prediction"], best.predict(x), atol=1e-4)
    for text in (printed.text, client.get_experiment_by_name("t").tags["mlflow.note.content"].replace("\\", "")):
        assert f"scores test_r2 {tested['test_r2']:.4g}, against" in text and study.refit[:8] in text
    assert "both chose and scored" not in printed.text
    assert "fitted without fold" in cli("predict", table["run_id"][0], "t.csv").err
    assert client.get_run(study.refit).data.tags["rank"] == "1.0"
    assert "10 runs (10 already stored)" in cli("run", *words).text
    assert set(pipeline.rerun(experiment="t")["verdict"]) == {"identical"}


@pytest.mark.parametrize("source", ["fraction", "file"])
@pytest.mark.parametrize(
    "search", [SWEEP[:1], ("search=tpe", "search.trials=10", "model.l2=tag(log,interval(0.01,9))")]
)
def test_the_test_rows_targets_change_no_choice(rows, source, search):
    (x, y), test, found = rows, held_out(60, 0.25, 0), []
    for name, targets in (("true", y), ("other", np.where(test, -9 * y, y))):
        words = *search, *SWEEP[1:], f"tracking.experiment={name}"
        if source == "file":
            study = pipeline.run(*words, data=(x[~test], targets[~test]), test_data=(x[test], targets[test]))
        else:
            study = pipeline.run(*words, "data.test_fraction=0.25", data=(x, targets))
        refit = study.runs.set_index("run_id").loc[study.refit]
        found.append((study.ranking()[["model.l2", "val_r2"]], refit.filter(like="theta/"), refit["test_r2"]))
    assert found[0][0].equals(found[1][0]) and found[0][1].equals(found[1][1])
    assert found[0][2] > 0 > found[1][2]


def test_tpe_is_told_the_mean_validation_score_of_each_trial(monkeypatch):
    import optuna

    told, tell = {}, optuna.Study.tell

    def telling(study, trial, value):
        told[trial.params["model.l2"]] = value
        tell(study, trial, value)

    monkeypatch.setattr(optuna.Study, "tell", telling)
    table = pipeline.run("search=tpe", "search.trials=3", "model.l2=interval(0,1)", "data.folds=2").ranking()
    np.testing.assert_allclose([-told[l2] for l2 in sorted(told)], table.sort_values("model.l2")["val_r2"])


def test_the_score_that_tpe_seeks_chooses_the_winner_and_the_refit(cli):
    words = "data=breast_cancer", "model=logistic", "optimizer=lbfgs", "data.folds=2", "data.test_fraction=0.1"
    words, search = (*words, "model.l2=0.001,0.03"), ("search=tpe", "search.trials=8")
    usual = pipeline.run(*words)  # so that the search adds no fold to what MLflow's view was made of
    study = pipeline.run(*words, *search, "search.metric=val_loss")
    ranking, refit = study.ranking().set_index("model.l2"), study.runs.set_index("run_id").loc[study.refit]
    assert refit["model.l2"] == ranking["val_loss"].idxmin() != ranking["val_accuracy"].idxmax()
    assert "lowest val_loss" in study.winner and study.refit != usual.refit
    assert f"scores test_loss {refit['test_loss']:.4g}" in study.winner
    pipeline.copy("breast_cancer", to="copy")
    best = study.ranked.winners["label"].item()
    for later in (pipeline.load(), pipeline.load(uri="copy"), pipeline.run(*words)):
        assert later.winner.startswith(f"{best} is first by lowest val_loss") and "last search sought" in later.scope
        assert min(later.stored, key=lambda run: run.tags["rank"]).id == later.refit
    assert best in cli("list").text and pipeline.load().by("val_accuracy").refit == usual.refit
    pipeline.run(*words, *search)
    assert pipeline.load().winner == usual.winner


def test_runs_without_the_score_that_was_sought_keep_their_usual_order():
    words = "data=classification", "model=logistic", "stop.max_iter=30"
    plain = pipeline.run(*words, "data.test_fraction=0.4", "data.degree=1,2,3", "model.l2=0.01,100")
    pipeline.run(*words, "data.folds=2", "model.l2=1,2", "search=tpe", "search.trials=2", "search.metric=val_auc")
    order, both = list(plain.ranking()["run_id"]), pipeline.load()
    assert both.ranked.by == "val_auc" and [run for run in both.ranking()["run_id"] if run in order] == order
    assert order != list(plain.runs["run_id"]) and both.where("test_fraction = 0.4").winner == plain.winner


def test_a_search_whose_runs_all_diverge_says_so_though_none_has_its_score():
    search = "search=tpe", "search.trials=2", "search.metric=val_auc", "optimizer.lr=50,60"
    study = pipeline.run(*search, "data=classification", "model=adaline", "data.folds=2")
    assert study.winner.startswith("No run got anywhere") and study.ranked.by is None


def test_a_setting_with_a_diverged_fold_cannot_win():
    words = ["data=diabetes", "data.standardize=true", "data.folds=3", "data.test_fraction=0.2", "stop.max_iter=300"]
    alone = pipeline.run(*words, "optimizer.lr=0.48")
    assert sorted(alone.runs["status"]) == ["diverged", "max_iter", "max_iter"] and alone.refits == []
    assert alone.winner.startswith("No setting got through all its folds")
    both = pipeline.run(*words, "optimizer.lr=0.48,1e-5")
    assert both.winner.startswith("lr=1e-5 has the best") and both.ranking()["val_r2"].isna().tolist() == [False, True]


def test_the_run_ids_of_a_wide_table_fit_80_columns(cli):
    swept = "optimizer=gd,lbfgs", "optimizer.lr=0.1,1", "model.l2=0.01,0.1"
    printed = cli("run", "data=breast_cancer", "model=logistic", *swept, "data.folds=2", "stop.max_iter=60")
    assert all(run_id[:8] in printed.out for run_id in pipeline.load().ranking()["run_id"])


def test_seeds_and_folds_are_one_row_and_the_first_seed_is_refitted():
    study = pipeline.run("model.l2=0,1", "data.folds=2", "data.seed=3,4", "init=normal", "init.seed=2,1")
    refit = study.runs.set_index("run_id").loc[study.refit]
    assert list(study.ranking()["runs"]) == [8, 8] and (refit["data.seed"], refit["init.seed"]) == (3, 1)
    assert "means over folds and seeds" in study.sheets(9)[0].legend


def test_seeds_that_draw_other_test_rows_from_one_table_choose_apart(rows):
    study = pipeline.run(*SWEEP, "data.test_fraction=0.25", "data.seed=0,1", data=rows)
    assert list(study.ranking()["runs"]) == [3] * 6 and len(study.refits) == 2
    assert study.where("l2 > 0.1").edges[0].startswith("The best model.l2 for split=0, ")


def test_only_a_winner_of_the_whole_experiment_meets_the_test_rows(rows, cli):
    words = *write_table("t.csv", *rows), *SWEEP[1:], "data.test_fraction=0.25"
    first = pipeline.run(*words, "model.l2=0.3")
    worse = pipeline.run(*words, "model.l2=10")
    assert len(worse.runs) == 3 and worse.refit == first.refit
    advice = pipeline.load().where("l2 = 10").winner.split("`")[1]
    cli(*advice.split()[1:])
    assert "Fitted again" in pipeline.load().where("l2 = 10").winner


def test_a_launch_gives_the_refit_that_it_names_although_its_winner_has_another():
    words = "data.folds=2", "optimizer.lr=0.5", "init=normal"
    studies = [pipeline.run(*words, f"init.seed={seeds}") for seeds in ("2", "1,2", "2")]
    assert studies[0].refit == studies[2].refit != studies[1].refit
    assert all(study.refit[:8] in study.winner for study in studies)


def test_the_held_out_loss_chooses_for_a_plugin_that_predicts_nothing(rows):
    Path("mine/model").mkdir(parents=True)
    Path("mine/model/mute.yaml").write_text("_target_: mute.Mute\nscale: 1")
    Path("mine/model/mute.py").write_text(MUTE)
    mute = partial(pipeline.run, "model=mute", *SWEEP[2:], "data.standardize=true", data=rows, config_dir="mine")
    study = mute(*SWEEP[:2])
    runs = study.runs.set_index("run_id")
    best = runs.groupby("model.l2")["val_loss"].mean().idxmin()
    assert best != PENALTIES[0] and runs.loc[study.refit, "model.l2"] == best and "lowest val_loss" in study.winner
    assert "lowest test_loss" in mute(SWEEP[0], "data.test_fraction=0.3", "tracking.experiment=tested").winner
    assert "different problems" in mute("model.scale=1,2", SWEEP[1], "tracking.experiment=two_losses").winner
    (job, *_), search = jobs("data.folds=2"), TpeSearch(metric="auto")
    assert search.badness(job, "converged", {"val_loss": 1.0}) < search.badness(job, "converged", {"val_loss": 2.0})


def test_a_setting_that_lacks_a_fold_is_no_rival_and_is_not_refitted():
    refit = pipeline.run("data.folds=3", "model.l2=0.1,1").refit
    partial = pipeline.run("data.folds=3", "data.fold=0,1", "model.l2=0.01")
    assert len(partial.runs) == 2 and "a better setting" not in partial.winner
    study = pipeline.load()
    assert study.winner.startswith("l2=0.1 has the best") and "leaves out 1 setting" in study.winner
    assert list(study.ranking()["model.l2"]) == [0.1, 1, 0.01] and study.refit == refit
    assert list(pipeline.experiments()["winner"]) == ["l2=0.1"]


def test_a_fold_with_more_seeds_counts_no_more():
    words = "data.folds=3", "init=normal"
    before = pipeline.run(*words).ranking()["val_r2"][0]
    pipeline.run(*words, "data.fold=0", "init.seed=1,2")
    assert pipeline.load().ranking()["val_r2"].tolist() == [pytest.approx(before)]


def test_level_accuracies_are_told_apart_by_auc_and_never_by_the_test_rows():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 2))
    rare = rng.random(200) < 0.1 / (1 + np.exp(-3 * x[:, 0]))
    words = "model=logistic", "optimizer=fista", "data.folds=3", "data.test_fraction=0.2"
    study = pipeline.run(*words, "model.l2=0.1", "model.upper=0,9", data=(x, rare))
    ranking = study.ranking()
    assert ranking["val_accuracy"].nunique() == 1 and list(ranking["rank"]) == [1, 2]
    assert list(ranking["model.upper"]) == [9, 0] and "ahead by val_auc" in study.winner
    with pytest.raises(pipeline.GdsweepError, match="Only the refit meets the test rows"):
        study.by("test_accuracy").ranking()


def test_after_early_stops_the_refit_takes_their_median_step_on_their_schedule(rows):
    words = "optimizer.lr=0.05", "optimizer.schedule=cosine", "stop.max_iter=200"
    study = pipeline.run(*words, "data.folds=3", "stop=early", data=rows)
    step, refit = study.runs["best_step"].median(), study.runs.set_index("run_id").loc[study.refit]
    assert 1 < step < 200 and (refit["iterations"], refit["status"]) == (step, "early_stop")
    whole = pipeline.run(*words, "stop=iterations", data=rows).histories()
    assert refit["final_loss"] == whole["loss"][step] and f"for {step:.0f} steps" in study.winner
    assert pipeline.rerun(study.refit)["verdict"][0] == "identical"
    with pytest.raises(pipeline.GdsweepError, match="fitted without fold") as refusal:
        pipeline.export(study.ranking()["run_id"][0])
    advised = pipeline.vary(*str(refusal.value).partition("gdsweep rerun ")[2].split()[:3])
    assert list(advised.runs["data.fold"]) == ["refit"]


def test_without_folds_the_output_says_that_the_test_rows_chose(rows):
    assert "both chose and scored" in pipeline.run(SWEEP[0], "data.test_fraction=0.25", data=rows).winner
    assert "both chose" not in pipeline.run("optimizer.lr=0.1,0.2", "data.test_fraction=0.25").winner


def test_a_test_file_is_kept_with_the_record(cli, empty_store):
    Path("a.csv").write_text(
        "size,kind,y\n" + "".join(f"{n},{'ab'[n % 2]},{2 * n + n % 2}\n" for n in range(9, -9, -1))
    )
    Path("b.csv").write_text("Y;kind;size\n3;b;1\n4;a;2\n9;a;3\n5;c;2\n;a;1\n7;b;\n")
    printed = cli("run", "data=table", "data.path=a.csv", "data.test_path=b.csv", "data.features=[size,kind]")
    assert "b.csv: 3 test rows. Left out: 1 row without size; 1 row whose kind the run never saw (c)" in printed.text
    (run,) = pipeline.load().runs.to_dict("records")
    assert run["test_r2"] == pytest.approx(1 - 9 / (3 * np.var([3, 4, 9])), abs=1e-5)
    for file in Path().glob("*.csv"):
        file.unlink()
    pipeline.copy("a", shutil.copy(empty_store, "other.db"))
    assert pipeline.rerun(experiment="a", uri="other.db")["verdict"][0] == "identical"
    varied = pipeline.vary(run["run_id"], "data.folds=2").runs
    assert varied["test_r2"].dropna().tolist() == [run["test_r2"]]


def test_a_test_file_that_is_not_kept_is_found_from_elsewhere(rows, store, monkeypatch):
    (x, y), test = rows, Path("b.csv").absolute()
    write_table(test, x[50:], y[50:])
    words = *write_table("a.csv", x[:50], y[:50]), "data.test_path=b.csv", "tracking.keep_data=false"
    refit = pipeline.run(*words, "model.l2=1", *SWEEP[1:]).refit
    monkeypatch.chdir("runs")
    assert pipeline.rerun(refit, uri=store)["verdict"][0] == "identical"
    write_table(test, x[50:], -y[50:])
    with pytest.raises(pipeline.GdsweepError, match=r"a\.csv or b\.csv has changed"):
        pipeline.rerun(refit, uri=store)


def test_one_test_row_will_do(rows):
    (x, y), names = rows, ["test_loss", "baseline_test_loss"]
    study = pipeline.run("model.l2=1", data=(x[1:], y[1:]), test_data=(x[:1], y[:1]))
    errors = np.array([ridge(1, x[1:], y[1:]).predict(x[:1])[0], y[1:].mean()]) - y[0]
    np.testing.assert_allclose(study.runs[names].iloc[0], errors**2 / 2)


def test_sparse_folds_and_test_rows_score_as_dense_ones_do(monkeypatch):
    monkeypatch.setattr("pipeline.data.dataset.FEW_CELLS", 0)
    x, scores = documents(90, 12, 250)
    y, words = np.where(scores > np.median(scores), 1, -1), ("model=logistic", "model.l2=0.01", *SWEEP[1:])
    write_libsvm("test.svm", x[60:], y[60:])
    Path("test.svm").write_text(Path("test.svm").read_text().rstrip() + " 99:5\n")  # a word that training never met
    studies = [
        pipeline.run(*words, *write_libsvm("train.svm", x[:60], y[:60]), "data.test_path=test.svm"),
        pipeline.run(*words, data=(x[:60], y[:60]), test_data=(x[60:], y[60:])),
        pipeline.run(
            *words,
            "data.standardize=false",
            "tracking.experiment=dense",
            data=(x[:60].toarray(), y[:60]),
            test_data=(x[60:], y[60:]),
        ),
    ]
    for study in studies[:2]:
        pd.testing.assert_frame_equal(*(one.runs[["val_loss", "test_loss"]] for one in (study, studies[2])), atol=1e-5)
    with pytest.raises(pipeline.GdsweepError, match="11 columns, but the training rows 12"):
        pipeline.run(*words, data=(x, y), test_data=(x[:, 1:], y))


@pytest.mark.parametrize(
    ("words", "test_file", "cause"),
    [
        ("data=iris model=softmax data.folds=51", "", "'setosa' has 50 training rows. Use data.folds=50 or fewer"),
        ("data.n_samples=9 data.folds=10", "", "there are 9 training rows"),
        ("data.folds=1", "", "data.folds must be"),
        ("data.folds=3 data.fold=3", "", "none of the 3 folds"),
        ("data.fold=0", "", "it needs data.folds"),
        ("model=rosenbrock data.folds=3", "", "a function with no data"),
        ("data.folds=1000 init=normal init.seed=range(201)", "", "with its data.folds gives 201,000 jobs"),
        ("data.folds=3 data.fold=refit stop=early", "", "with stop.best_step"),
        ("data.folds=3 stop=early stop.best_step=5", "", "is for data.fold=refit"),
        ("search=tpe model.l2=0,1 search.metric=val_r2", "", "needs validation rows"),
        ("search=tpe model.l2=0,1 search.metric=test_r2 data.folds=2 data.test_fraction=0.2", "", "choose nothing"),
        ("data.test_path=b.csv", "", "it needs data=table or libsvm"),
        ("", "u,w,y\n1,2,no\n", "b.csv: there is no column 'v'"),
        ("", "u,v\n1,2\n", "b.csv: there is no column 'y'"),
        ("", "u,v,w,y\n1,2,3.5,no\n4,1,0.5,yes\n", "other columns than the training file: w"),
        ("", "u,v,y\n1,2,maybe\n", "no training row has its class maybe"),
        ("data.target=v data.features=[u]", "u,v,y\n1,2,no\n", "no training row has its class 2"),
        ("", "u,v,y\n,2,no\n", "no row to test on: 1 row without u"),
        ("data.test_fraction=0.2", "u,v,y\n1,2,no\n", "Set only one"),
        ("data.test_path=./a.csv", "-", "is the training file"),
        ("data.test_path=c.csv", "-", "There is no file"),
    ],
)
def test_refusals(cli, words, test_file, cause):
    Path("a.csv").write_text("u,v,y\n5,0,no\n2,1,yes\n7,1,no\n1,0,yes\n")
    Path("b.csv").write_text(test_file)
    table = ["data=table", "data.path=a.csv", "data.test_path=b.csv", "model=logistic"] if test_file else []
    assert cause in cli("run", *table, *words.split(), "tracking.uri=new.db", code=2).text
    assert not Path("new.db").exists()


def test_a_libsvm_file_may_train_one_job_and_test_another_but_not_its_own(cli):
    Path("a.svm").write_text("1 1:1\n2 1:3\n4 1:4\n")
    Path("b.svm").write_text("1 1:2\n3 1:5\n")
    assert "is the training file" in cli("run", "data=libsvm", "data.path=a.svm", "data.test_path=a.svm", code=2).text
    study = pipeline.run("data=libsvm", "search=zip", "data.path=a.svm,b.svm", "data.test_path=b.svm,a.svm")
    assert study.runs["test_r2"].count() == 2


def test_jobs_without_folds_have_no_key_of_them():
    assert not {"data.folds", "data.fold", "data.test_path"} & set(jobs("data=table", "data.path=a")[0].settings)
