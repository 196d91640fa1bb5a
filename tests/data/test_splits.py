"""Which rows are held out, and the scores of folds against scikit-learn's."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pipeline.data.splits import folds_of, held_out, split_of
from pipeline.problems.targets import classes_for
from tests.helpers import admitted, solved


@given(st.lists(st.integers(0, 3), min_size=1, max_size=200), st.integers(2, 7), st.integers(0, 99))
def test_folds_are_as_even_as_can_be_in_size_and_in_each_class(labels, folds, seed):
    labels = np.array(labels, float)
    found = folds_of(labels, folds, seed)
    for rows in (found, *(found[labels == label] for label in set(labels))):
        assert np.ptp(np.bincount(rows, minlength=folds)) <= 1


@pytest.mark.parametrize(
    ("words", "metric", "rival"),
    [
        ("data=diabetes", "val_r2", lambda rows: Ridge(alpha=0.1 * rows)),
        ("data=breast_cancer model=logistic", "val_accuracy", lambda rows: LogisticRegression(C=10 / rows, tol=1e-9)),
        ("data=iris model=softmax", "val_accuracy", lambda rows: LogisticRegression(C=10 / rows, tol=1e-9)),
    ],
)
def test_fold_scores_are_scikit_learns_on_the_same_folds(words, metric, rival):
    common = "data.standardize=true data.test_fraction=0.2 data.folds=4 data.fold=0,1,2,3 model.l2=0.1 optimizer=lbfgs"
    jobs, preflight = admitted(*words.split(), *common.split())
    data, scored = preflight.data(jobs[0].data), 0
    classes = classes_for(jobs[0].model, data)
    for job, result in zip(jobs, solved(jobs, preflight).values(), strict=True):
        split = split_of(job.data, data, classes)
        model = make_pipeline(StandardScaler(), rival(split.training.sum()))
        (expected,) = cross_val_score(model, data.x, data.y, cv=[tuple(map(np.flatnonzero, split[:2]))])
        assert result.metrics[metric] == pytest.approx(expected, abs=1e-6)
        assert not any("test" in name for name in result.metrics)
        scored += split.validation
        refit = split_of(replace(job.data, fold=None), data, classes)
        assert np.array_equal(split.training | split.validation, ~refit.test)
    assert np.array_equal(scored, refit.training)  # each training row once


@pytest.mark.parametrize("labels", [("common", "other", "rare"), (3, 5, 4)])
@pytest.mark.parametrize("folds", ["null", "2"])
def test_a_class_that_either_side_lacks_is_named(cli, store, labels, folds):
    y = np.repeat(labels, [10, 8, 2])
    pd.DataFrame({"x": np.arange(20) % 7, "y": y}).to_csv("t.csv", index=False)
    words = "run", "data=table", "data.path=t.csv", "model=softmax", "data.test_fraction=0.5", "dry_run=true"
    tested = {seed: y[held_out(20, 0.5, seed)].tolist().count(labels[2]) for seed in range(20)}
    seeds = {count: f"data.seed={seed}" for seed, count in tested.items()}
    printed = cli(*words, f"data.folds={folds}", seeds[0]).text
    assert f"With {seeds[0]}, no test row is of the class '{labels[2]}'," in printed
    assert "test row" not in cli(*words, seeds[1]).text
    printed = cli(*words, f"data.folds={folds}", seeds[2], code=2).text
    assert f"No row of the class '{labels[2]}' is left to train on" in printed and seeds[2] in printed
