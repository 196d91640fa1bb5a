import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets, linear_model, metrics, preprocessing

import pipeline
from pipeline.data.features import Polynomial
from pipeline.data.splits import held_out, held_out_of
from pipeline.data.table import formats
from pipeline.support.cores import one_blas_thread
from pipeline.support.errors import GdsweepError
from tests.helpers import admitted, artifacts_of, dataset, result, results, theta, write_table


@pytest.mark.parametrize(("rows", "features", "noise"), [(100, 1, 35), (57, 7, 0), (3000, 40, 2)])
def test_regression_is_scikit_learns(rows, features, noise):
    data = dataset(f"data.n_samples={rows}", f"data.n_features={features}", f"data.noise={noise}", "data.seed=4")
    x, y = datasets.make_regression(rows, features, n_informative=features, noise=noise, random_state=4)
    np.testing.assert_array_equal(data.x, x)
    np.testing.assert_allclose(data.y, y, rtol=1e-13, atol=1e-12)


@pytest.mark.parametrize(
    ("rows", "features", "classes"), [(100, 2, 2), (7, 3, 5), (301, 9, 2), (99, 5, 3), (500, 70, 49)]
)
def test_classification_is_scikit_learns(rows, features, classes):
    shape = {"n_informative": features, "n_redundant": 0, "n_clusters_per_class": min(2, 2**features // classes)}
    with one_blas_thread():
        x, y = datasets.make_classification(rows, features, n_classes=classes, random_state=0, **shape)
        data = dataset(
            "data=classification", f"data.n_samples={rows}", f"data.n_features={features}", f"data.n_classes={classes}"
        )
    assert np.array_equal(data.x, x) and np.array_equal(data.y, y)


def test_polynomial_features_are_scikit_learns():
    x, theirs = np.random.default_rng(0).normal(size=(9, 3)), preprocessing.PolynomialFeatures(3, include_bias=False)
    np.testing.assert_allclose(Polynomial(3).expand(x), theirs.fit_transform(x))
    assert Polynomial(3).names("abc") == [name.replace(" ", "*") for name in theirs.get_feature_names_out(list("abc"))]


@pytest.mark.parametrize("degree", [2, 3, 4])
def test_a_polynomial_of_categories_spans_all_products_with_no_column_to_spare(degree):
    rng = np.random.default_rng(degree)
    town, kind = (np.eye(levels)[rng.integers(levels, size=600)][:, 1:] for levels in (4, 2))
    x = np.c_[rng.normal(size=600), town, rng.normal(size=600), kind]
    polynomial = Polynomial(degree, (range(1, 4), range(5, 6)))
    ours, every = polynomial.expand(x), Polynomial(degree).expand(x)
    assert polynomial.count(*x.shape) == ours.shape[1] == np.linalg.matrix_rank(ours) == np.linalg.matrix_rank(every)


def test_a_polynomial_of_a_table_has_one_theta_and_predicts_with_it():
    area, town = np.arange(12.0), np.array(["east", "north", "west"] * 4)
    rows = pd.DataFrame({"town": town, "area": area, "price": 1 + area**2 + 3 * area * (town == "west")})
    (run_id,) = pipeline.run("data.degree=2", "optimizer=lbfgs", "tracking.series=[]", data=rows).runs["run_id"]
    names = ["intercept", "town=north", "town=west", "area", "town=north*area", "town=west*area", "area^2"]
    found = json.loads((artifacts_of(run_id) / "result.json").read_text())["theta"]
    assert found == pytest.approx(dict(zip(names, [1, 0, 0, 0, 0, 3, 1], strict=True)), abs=1e-6)
    np.testing.assert_allclose(pipeline.predict(run_id, rows)["prediction"], rows["price"], atol=1e-6)


def test_scaling_and_the_fit_see_only_the_training_rows():
    x, y = datasets.load_diabetes(return_X_y=True, scaled=False)
    outcome, test = (
        result("data=diabetes", "data.test_fraction=0.25", "data.seed=3", "model.l2=0.5"),
        held_out(442, 0.25, 3),
    )
    scaler = preprocessing.StandardScaler().fit(x[~test])
    ridge = linear_model.Ridge(alpha=0.5 * (~test).sum()).fit(scaler.transform(x[~test]), y[~test])
    assert test.sum() == 111
    np.testing.assert_allclose(theta(outcome)[1:], ridge.coef_ / scaler.scale_, rtol=1e-8)
    for name, rows in (("r2", ~test), ("test_r2", test)):
        assert outcome.metrics[name] == pytest.approx(
            metrics.r2_score(y[rows], ridge.predict(scaler.transform(x[rows])))
        )


@pytest.mark.parametrize(("name", "options"), [("iris", {}), ("diabetes", {"scaled": False}), ("breast_cancer", {})])
def test_shipped_data_is_what_scikit_learn_loads(name, options):
    data, theirs = dataset(f"data={name}"), getattr(datasets, f"load_{name}")(**options)
    assert data.features == tuple(column.removesuffix(" (cm)").replace(" ", "_") for column in theirs.feature_names)
    np.testing.assert_allclose(data.x, theirs.data, rtol=1e-15)
    if data.classes:
        np.testing.assert_array_equal(np.array(data.classes)[data.y.astype(int)], theirs.target_names[theirs.target])
    else:
        np.testing.assert_array_equal(data.y, theirs.target)


def test_accuracy_on_both_parts():
    x, y = datasets.load_breast_cancer(return_X_y=True)
    outcome, test = (
        result("data=breast_cancer", "model=logistic", "model.l2=0.1", "data.test_fraction=0.3"),
        held_out(569, 0.3, 0),
    )
    right = (x @ theta(outcome)[1:] + theta(outcome)[0] > 0) == (y == 0)  # malignant sorts last
    assert (outcome.metrics["accuracy"], outcome.metrics["test_accuracy"]) == (right[~test].mean(), right[test].mean())


def test_without_an_intercept_nothing_is_centred():
    x, y = np.arange(60.0, 71)[:, None], np.arange(130.0, 141)
    assert theta(result(*write_table("t.csv", x, y), "model.intercept=false")) == pytest.approx([2.07438016528926])


def test_a_given_start_is_in_the_users_units():
    outcome = result(*write_table("t.csv", [[10], [20], [40]], [1, 2, 5]), "init=given", "init.theta=[1,0.5]")
    assert outcome.history.theta[0] == pytest.approx([1, 0.5])
    assert outcome.history.loss[0] == pytest.approx((5**2 + 9**2 + 16**2) / 6)


def test_a_sweep_reads_its_file_once(monkeypatch):
    calls, read = [], formats.read_sheet
    monkeypatch.setattr(formats, "read_sheet", lambda *arguments: calls.append(arguments) or read(*arguments))
    source = write_table("t.csv", np.random.default_rng(0).normal(size=(20, 2)), np.arange(20) / 7)
    assert len(results(*source, "data.features=[x1],[x2]", "model=linear,huber", "optimizer.lr=0.1,0.2")) == 8
    assert len(calls) == 1


def test_features_with_different_gaps_are_tested_on_the_same_rows():
    Path("t.csv").write_text("a,b,y\n" + "".join(f"{row / 2},{row % 7 or ''},{row + 0.5}\n" for row in range(70)))
    listed, preflight = admitted("data=table", "data.path=t.csv", "data.features=[a],[a,b]", "data.test_fraction=0.3")
    sets = [preflight.data(job.data) for job in listed]
    whole, gapped = (set(data.y[held_out_of(data, 0.3, 0)]) for data in sets)
    assert len(whole) == 21 and gapped == {y for y in whole if int(y) % 7}


def test_a_sparse_last_column_of_numbers_is_not_silently_passed_over():
    Path("t.csv").write_text(
        "a,b,y\n" + "".join(f"{row / 2},{row**0.5},{row / 3 if row < 9 else ''}\n" for row in range(30))
    )
    with pytest.raises(GdsweepError, match="'y', is mostly empty"):
        dataset("data=table", "data.path=t.csv")
    assert len(dataset("data=table", "data.path=t.csv", "data.target=y").y) == 9


def test_the_diabetes_data_has_the_same_bits_from_any_scikit_learn(monkeypatch):
    digest, noisy = dataset("data=diabetes").digest, datasets.load_diabetes(scaled=False)
    noisy.data = np.nextafter(noisy.data, 0)  # as some numbers are in 1.6
    monkeypatch.setattr(datasets, "load_diabetes", lambda scaled: noisy)
    assert dataset("data=diabetes").digest == digest


def test_a_network_does_not_guess_whether_whole_numbers_are_classes(store):
    x = np.arange(12.0)[:, None]
    codes = *write_table("codes.csv", x, np.arange(12) // 4), "model=mlp", "stop.max_iter=1,2"
    with pytest.raises(GdsweepError, match=r"3 whole numbers from 0 to 2.*model\.task=classification"):
        admitted(*codes)
    for task, score in ("classification", "accuracy"), ("regression", "r2"):
        assert all(score in one.metrics for one in results(*codes, f"model.task={task}").values())
    run_id = pipeline.run(*codes, "model.task=regression").runs["run_id"][0]
    assert "r2" in pipeline.vary(run_id, "model.task=auto", "stop.max_iter=1,2").runs  # as a stored run may have it
    with pytest.raises(GdsweepError, match="classes or for amounts"):
        pipeline.vary(pipeline.run(*codes[:2], "stop.max_iter=1,2").runs["run_id"][0], "model=mlp")
    assert admitted(*write_table("amounts.csv", x, 3 * x), "model=mlp")
