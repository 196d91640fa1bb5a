"""The loss and scores on held-out rows, their baselines, and stopping early."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, huber, logsumexp, softmax
from sklearn import dummy, metrics

from pipeline.data.matrices import dense
from pipeline.data.splits import held_out, split_of
from pipeline.descent import loop
from pipeline.descent.rules import RULES
from pipeline.problems.classification import Logistic, Softmax
from pipeline.problems.rows import Rows
from pipeline.problems.scores import auc
from pipeline.support.errors import GdsweepError
from tests.descent.test_answers import PROBLEMS
from tests.descent.test_bits import assert_alone_as_together
from tests.helpers import bits, dataset, documents, jobs, result, results, theta, with_ones, write_libsvm, write_table

FOLD = "data.folds=4", "data.fold=1"
OVERFITS = "data.n_features=60", "data.noise=300", *FOLD


def outputs(model, theta, x):
    """(rows, outputs)"""
    x = with_ones(dense(x))
    if model == "mlp":
        x, theta = with_ones(np.tanh(x @ theta[: 2 * x.shape[1]].reshape(2, -1).T)), theta[2 * x.shape[1] :]
    return x @ theta.reshape(-1, x.shape[1]).T


def mean_loss(model, scores, y):
    if scores.shape[1] > 1:
        return metrics.log_loss(y, softmax(scores, axis=1))
    scores, sign = scores[:, 0], 2 * y - 1
    return {
        "linear": lambda: metrics.mean_squared_error(y, scores) / 2,
        "huber": lambda: huber(20, scores - y).mean(),
        "adaline": lambda: metrics.mean_squared_error(sign, scores) / 2,
        "logistic": lambda: metrics.log_loss(y, expit(scores)),
        "svm": lambda: np.mean(np.maximum(1 - sign * scores, 0) ** 2),
    }[model]()


def assert_agrees_with_scikit_learn(model, *words, rows="val"):
    words = f"model={model}", *words, "data.standardize=true", "model.l2=0.1", "stop=iterations", "stop.max_iter=6"
    outcome, data, is_regression = result(*words), dataset(*words), model in ("linear", "huber")
    split = split_of(jobs(*words)[0].data, data, () if is_regression else tuple(map(str, np.unique(data.y))))
    held = split.validation | split.test
    x, y, training = data.x[held], data.y[held], data.y[split.training]
    curve = [mean_loss(model, outputs(model, theta, x), y) for theta in outcome.history.theta]
    assert getattr(outcome.history, f"{rows}_loss") == pytest.approx(curve, rel=1e-10)
    assert outcome.metrics[f"{rows}_loss"] == getattr(outcome.history, f"{rows}_loss")[-1]
    scores = outputs(model, outcome.history.theta[-1], x)
    plain = (dummy.DummyRegressor() if is_regression else dummy.DummyClassifier()).fit(training, training)
    if is_regression:
        expected = {"_r2": metrics.r2_score(y, scores), "baseline_r2": plain.score(y, y)}
    else:
        shares = softmax(scores if scores.shape[1] > 1 else np.c_[0 * scores, scores], axis=1)
        expected = {
            "_accuracy": metrics.accuracy_score(y, shares.argmax(axis=1)),
            "_auc": metrics.roc_auc_score(y, shares if shares.shape[1] > 2 else shares[:, 1], multi_class="ovr"),
            "baseline_accuracy": plain.score(y, y),
        }
    if model == "linear":
        expected["baseline_loss"] = metrics.mean_squared_error(y, plain.predict(y)) / 2
    if model in ("logistic", "softmax", "mlp"):
        expected["baseline_loss"] = metrics.log_loss(y, plain.predict_proba(y))
    for name, value in expected.items():
        assert outcome.metrics[name.replace("_", f"_{rows}_").lstrip("_")] == pytest.approx(value, rel=1e-10), name


@pytest.mark.parametrize("model", PROBLEMS)
def test_losses_scores_and_baselines_are_scikit_learns(model):
    assert_agrees_with_scikit_learn(model, *PROBLEMS[model], *FOLD)
    assert_agrees_with_scikit_learn(
        model, *PROBLEMS[model], "data.n_samples=20000", "data.test_fraction=0.5", rows="test"
    )


@pytest.mark.parametrize("model", ["adaline", "logistic", "softmax"])
def test_on_sparse_rows(model):
    x, scores = documents(300, 2000, 3000)
    assert_agrees_with_scikit_learn(model, *write_libsvm("t.svm", x, (scores > 0).astype(int)), *FOLD)


def test_a_far_target_counts_in_full():
    x = np.random.default_rng(0).normal(size=(40, 1))
    table = write_table("t.csv", x, np.where(np.arange(40) % 5, 3 * x[:, 0], 1e6))
    assert_agrees_with_scikit_learn("huber", *table, "model.delta=20", "data.test_fraction=0.5", rows="test")


@given(st.lists(st.tuples(st.integers(-3, 3), st.booleans()), min_size=1, max_size=30), st.sampled_from([0, 1, 500]))
def test_auc_with_ties_and_where_probabilities_round_to_1(pairs, weight):
    x, y = np.array(pairs, float).T
    (area,) = auc(Logistic(classes=2), np.array([[weight]], float), [Rows(x[None], 2 * y - 1)], 2 * y - 1)
    assert area == pytest.approx(metrics.roc_auc_score(y, weight * x)) if len(set(y)) == 2 else np.isnan(area)


@given(st.lists(st.tuples(st.integers(-2, 2), st.integers(0, 3)), min_size=1, max_size=30), st.sampled_from([1, 100]))
def test_auc_of_many_classes_leaves_out_those_that_no_row_has(pairs, size):
    (x, y), weights = np.array(pairs, float).T, size * np.array([-1.5, -0.2, 0.4, 1.3])
    (area,) = auc(Softmax(classes=4), weights[None], [Rows(x[None], y)], y)
    scores = np.outer(x, weights)
    odds = {k: scores[:, k] - logsumexp(np.delete(scores, k, axis=1), axis=1) for k in set(y.astype(int))}
    if len(odds) == 1:
        assert np.isnan(area)
    else:
        assert area == pytest.approx(np.mean([metrics.roc_auc_score(y == k, own) for k, own in odds.items()]))


def test_test_rows_of_one_class_have_no_auc_and_a_sure_mistake_counts_in_full():
    x = np.random.default_rng(0).normal(size=(40, 1))
    test = held_out(40, 0.25, 0)
    x[test] = -1e4 * np.abs(x[test])
    table = write_table("t.csv", x, np.where(test, 1, x[:, 0] > 0))
    outcome = result(*table, "model=logistic", "model.l2=0.1", "data.test_fraction=0.25")
    assert not any(name.endswith("auc") for name in outcome.metrics) and outcome.metrics["test_accuracy"] == 0
    assert outcome.metrics["test_loss"] == pytest.approx(-np.mean(with_ones(x[test]) @ theta(outcome)))


def test_a_network_on_values_has_the_baselines_of_least_squares():
    ours, linear = (result(f"model={model}", *FOLD, "stop.max_iter=2").metrics for model in ("mlp", "linear"))
    for name in ("baseline_r2", "baseline_val_r2", "baseline_val_loss"):
        assert ours[name] == pytest.approx(linear[name])


@pytest.mark.parametrize("model", ["linear", "logistic", "mlp"])
def test_bits_do_not_depend_on_the_batch(model):
    sweep = f"model={model}", *PROBLEMS[model], "data.folds=3", "data.fold=0,2", "optimizer=momentum", "init=normal"
    early = "stop=early", "stop.patience=2,5", "stop.max_iter=40"
    assert_alone_as_together(*sweep, *early, "data.n_samples=100,30000", "model.l2=0,0.1")


def test_runs_with_and_without_held_out_rows_on_as_many_training_rows():
    found = results("search=zip", "data.n_samples=100,125", "data.test_fraction=0,0.2").values()
    assert [one.history.test_loss is None for one in found] == [True, False]


@pytest.mark.parametrize(
    "more", [(), ("optimizer=adam", "optimizer.batch_size=8", "optimizer.lr=0.5"), ("model.l1=1", "optimizer=fista")]
)
def test_stopping_early_keeps_the_theta_of_the_lowest_validation_loss(more, monkeypatch):
    early = result(*OVERFITS, *more, "stop=early", "stop.patience=7")
    best = int(early.metrics["best_step"])
    assert early.status == "early_stop" and f"lowest at step {best} of {best + 7}," in early.reason and best > 0
    whole = result(*OVERFITS, *more, "stop=relative", "stop.tol=0", "stop.max_iter=20000")
    assert np.argmin(whole.history.val_loss[: best + 8]) == best
    assert early.metrics["val_loss"] < early.metrics["optimum_val_loss"]
    assert list(early.theta.values()) == list(whole.history.theta[best])
    for name in ("loss", "val_loss", "gap", "grad_norm"):
        assert list(getattr(early.history, name)) == list(getattr(whole.history, name)[[*range(best + 7), best]])
    assert early.metrics["gradient_evals"] >= best + 7
    monkeypatch.setattr(loop.Descent, "_window_length", lambda *arguments: 1)
    assert bits(result(*OVERFITS, *more, "stop=early", "stop.patience=7")) == bits(early)


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        ("optimizer.lr=1e-3 stop.max_iter=30", "max_iter", "try optimizer.lr=auto stop.max_iter=20000"),
        ("stop.patience=500 stop.max_iter=400", "max_iter", "try stop.max_iter=20000"),
        ("optimizer.lr=2.1/L stop.patience=50", "diverged", "above the stability limit"),
        ("optimizer.lr=1e-20", "stalled", "barely moved"),
        ("optimizer.lr=50/L", "diverged", "try optimizer.lr=auto"),
        ("optimizer=adam optimizer.lr=1e4 stop.patience=3", "stalled", "steps are too long"),
        ("model=mlp init=zeros", "stalled", "saddle; try init=normal"),
    ],
)
def test_other_endings_and_their_remedies(words, status, said):
    outcome = result(*OVERFITS, "stop=early", *words.split())
    assert outcome.status == status and said in outcome.reason
    assert ("best_step" in outcome.metrics) == (status != "diverged")
    if status != "diverged":
        assert outcome.metrics["val_loss"] == pytest.approx(outcome.history.val_loss.min(), rel=2e-6)
    remedy = outcome.reason.partition("; try ")[2].split()
    assert "stop=relative" not in remedy
    if "mlp" not in words:
        assert result(*OVERFITS, "stop=early", *words.split(), *remedy).status == "early_stop"


def test_a_validation_loss_that_falls_all_the_way_ends_the_run_once_six_digits_stand():
    words = "data.n_features=3", "data.noise=0.1", "model.l2=0.1", "optimizer.lr=0.01", *FOLD
    early, whole = result(*words, "stop=early"), result(*words)
    assert early.status == "early_stop" and "too soon" not in early.reason and early.steps < whole.steps
    assert early.metrics["val_loss"] == pytest.approx(whole.metrics["val_loss"], rel=1e-4)


def test_an_outlier_among_the_validation_rows_hides_no_progress():
    x = np.random.default_rng(0).normal(size=(200, 1))
    table = write_table("t.csv", x, np.where(np.arange(200) % 10, 3 * x[:, 0], 1e10))
    outcome = result(*table, "model=huber", "model.delta=1", "optimizer.lr=0.01", "stop=early", *FOLD)
    assert outcome.metrics["val_loss"] > 1e8 and theta(outcome)[1] == pytest.approx(3, abs=0.3)


def test_a_stop_at_a_swing_is_told_so_and_its_remedy_does_better():
    words = "data=diabetes", "optimizer=adam", "stop=early", *FOLD
    early = result(*words)
    assert "that was too soon" in early.reason
    assert (
        result(*words, *early.reason.partition("; try ")[2].split()).metrics["val_loss"]
        < early.metrics["optimum_val_loss"]
    )


def test_separable_classes_need_no_finite_optimum():
    shape = "data=classification", "data.n_features=70", "model=logistic", *FOLD
    assert (
        result(*shape, "stop=early").status == "early_stop" and "separable" in result(*shape, "stop.max_iter=5").reason
    )


@pytest.mark.parametrize("words", [(), ("data.test_fraction=0.3",), ("model=rosenbrock",)])
def test_it_is_refused_without_validation_rows(words):
    with pytest.raises(GdsweepError, match="stop=early watches the loss on validation rows"):
        jobs("stop=early", *words)
    assert {job.stop.name for job in jobs("stop=glob(*)", *words)} == set(RULES) - {"early"}
