from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pipeline

RNG = np.random.default_rng(0)
HOUSES = pd.DataFrame({"area": RNG.uniform(40, 200, 60), "town": RNG.choice(["east", "west"], 60)})
HOUSES["price"] = 10 + 0.01 * HOUSES["area"] ** 2 + 5 * (HOUSES["town"] == "west")


def test_theta_and_preprocessing_apply_to_new_rows(cli, store):
    run_id = pipeline.run("data.degree=2", "optimizer=barzilai_borwein", data=HOUSES).runs["run_id"][0]
    Path("new rows.csv").write_text("note;town;area\n=1+1;west;100,5\nb;east;\nc;east;50\n")
    printed = cli("predict", run_id[:8], "new rows.csv").text
    assert "2 predictions" in printed and "1 row without area" in printed and "converge" not in printed
    written = pd.read_csv("new rows_predictions.csv")
    np.testing.assert_allclose(written["prediction"], [15 + 0.01 * 100.5**2, np.nan, 35], rtol=1e-7)
    assert written["note"][0] == "'=1+1"
    Path("odd.csv").write_text("town,area\nnorth,3\n")
    assert "north" in cli("predict", run_id, "odd.csv", code=2).text
    assert "overwrite" in cli("predict", run_id, "odd.csv", "--out", "odd.csv", code=2).text


@pytest.mark.parametrize("labels", [[0, 1], [-1, 0.5], [False, True], ["no", "yes"]])
def test_an_unseen_category_costs_its_row_alone(cli, store, labels):
    frame = HOUSES.assign(price=[labels[large] for large in (HOUSES["area"] > 120).tolist()])
    run_id = pipeline.run("model=logistic", "stop.max_iter=20,21", data=frame).runs["run_id"][0]
    Path("new.csv").write_text("A title\n7,8\ntown,area\neast,40\nnorth,90\nWEST,200\n")
    printed = cli("predict", run_id, "new.csv", "data.skip_rows=2").text
    assert "1 row whose town the run never saw (north)" in printed and "did not converge" in printed
    written = pd.read_csv("new_predictions.csv", dtype=str, keep_default_na=False)
    assert written["prediction"].tolist() == [str(labels[0]), "", str(labels[1])]


def test_python_is_told_the_same(store, capsys):
    run_id = pipeline.run("stop.max_iter=1,2", data=HOUSES).runs["run_id"][0]
    predicted = pipeline.predict(run_id, pd.DataFrame({"town": ["north", "east"], "area": [50, 60]}))
    assert predicted["prediction"].isna().tolist() == [True, False]
    printed = " ".join(capsys.readouterr().err.split())
    assert "60 rows; target price" in printed and "never saw (north)" in printed and "did not converge" in printed


@pytest.mark.parametrize("model", ["softmax", "mlp"])
def test_classes_come_back_as_labels(store, model):
    from sklearn.datasets import load_iris

    iris = load_iris()
    run = pipeline.run("data=iris", f"model={model}", "model.l2=0.01", "stop.max_iter=500,501").runs.iloc[0]
    rows = pd.DataFrame(iris.data, columns=["sepal_length", "sepal_width", "petal_length", "petal_width"])
    predicted = pipeline.predict(run["run_id"], rows)
    assert (predicted["prediction"] == iris.target_names[iris.target]).mean() == run["accuracy"] > 0.9
    np.testing.assert_allclose(predicted.filter(like="probability").sum(axis=1), 1)


def test_a_diverged_run_is_refused(store):
    with pytest.raises(pipeline.GdsweepError, match="diverged"):
        pipeline.predict(pipeline.run("optimizer.lr=5,6").runs["run_id"][0], [[1.0]])
