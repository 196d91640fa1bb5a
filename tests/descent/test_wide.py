"""Wide and sparse data get by iteration the optima, curvatures and verdicts that a factorization gives."""

from itertools import cycle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

from pipeline.data import dataset
from pipeline.problems import design, krylov, sparse
from pipeline.problems.design import Design
from tests.helpers import ROOT, bits, documents, problem_of, result, results, theta, write_libsvm, write_table

TARGETS = {
    "linear": lambda scores: scores,
    "huber model.delta=0.5": lambda scores: scores,
    "logistic": np.sign,
    "svm": np.sign,
    "softmax": lambda scores: np.digitize(scores, [-1, 1]),
}


@pytest.fixture
def as_if_large(monkeypatch):
    """A function after which small data is treated as wide, and sparse data as too large to be factorized."""

    def apply():
        monkeypatch.setattr(dataset, "FEW_CELLS", 0)
        monkeypatch.setattr(sparse, "BLOCK_NUMBERS", 1000)
        for name, value in {"NARROW": 0, "ROWS_A_SQUARE": 0, "CHEAP": (0, 0), "AFFORDABLE": (0, 0)}.items():
            monkeypatch.setattr(design, name, value)

    return apply


def rows_of(kind, rows, columns):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, columns))
    if kind == "doubled":
        x[:, 1], x[1] = x[:, 0], x[0]
        x[1, 1] = x[0, 1]
    elif kind == "nearly doubled":
        x[:, 1] = x[:, 0] + 1e-11 * x[:, 1]
        x[1] = x[0] + 1e-11 * x[1]
    elif kind == "ill-conditioned":
        left, _, right = np.linalg.svd(x, full_matrices=False)
        x = left * np.geomspace(10, 1e-6, min(x.shape)) @ right
    return x, x[:, :3].sum(axis=1) + rng.normal(size=rows)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(1, 60), st.integers(0, 5), st.floats(0, 3), st.integers(0, 99))
def test_iteration_finds_the_ends_of_a_spectrum_and_the_shortest_solution(rank, nulls, digits, seed):
    rng = np.random.default_rng(seed)
    values, basis = 10 ** rng.uniform(0, digits, rank), np.linalg.qr(rng.normal(size=(rank + nulls, rank)))[0]
    matrix, wanted = basis * values @ basis.T, basis @ rng.normal(size=rank)
    assert krylov.largest_eigenvalue(matrix.dot, len(matrix)) == pytest.approx(values.max(), rel=1e-4)
    solution, is_solved = krylov.solve(matrix.dot, matrix @ wanted)
    assert is_solved and np.allclose(solution, wanted, atol=1e-6)
    assert krylov.eigenvalues(matrix.dot, matrix @ wanted, 500).values[0] == pytest.approx(values.min(), rel=0.05)


@pytest.mark.parametrize("noise", [0, 1e-9, 1])
def test_the_gram_matrix_keeps_the_loss_of_a_near_exact_fit(noise):
    rng = np.random.default_rng(1)
    x = rng.normal(size=(20_000, 6)) + 3
    y = x @ rng.normal(size=6) + 50 + noise * rng.normal(size=len(x))
    triangle = Design(x, y, "abcdefg", intercept=True, standardize=False).triangle
    exact = np.linalg.qr(np.c_[np.ones(len(x)), x, y], mode="r")
    np.testing.assert_allclose(np.abs(triangle), np.abs(exact), rtol=1e-9, atol=2e-11)


@pytest.mark.parametrize("kind", ["plain", "doubled", "nearly doubled", "ill-conditioned"])
@pytest.mark.parametrize(("model", "shape"), [("logistic", (90, 25)), ("linear", (90, 25)), ("linear", (25, 60))])
def test_wide_dense_data_keeps_its_optimum_and_verdict(model, shape, kind, as_if_large):
    x, scores = rows_of(kind, *shape)
    words = *write_table("t.csv", x, TARGETS[model](scores)), f"model={model}", "model.l2=0,0.1", "stop.max_iter=150"
    factorized = results(*words, "optimizer=lbfgs")
    as_if_large()
    for was, now in zip(factorized.values(), results(*words, "optimizer=lbfgs").values(), strict=True):
        assert now.status == was.status and ("separable" in now.reason) == ("separable" in was.reason)
        assert ("uniquely" in now.reason) == ("uniquely" in was.reason)
        rounding = 1e-4 if kind == "nearly doubled" else 1e-9  # its optimum has weights of 1e11
        assert now.metrics.get("gap_scale", 0) == pytest.approx(was.metrics.get("gap_scale", 0), rel=rounding)


@pytest.mark.parametrize("shape", [(3000, 40), (40, 100)])
@pytest.mark.parametrize("l2", [0, 0.5])
def test_theory_needs_no_factorization(shape, l2, as_if_large, monkeypatch):
    words = f"data.n_samples={shape[0]}", f"data.n_features={shape[1]}", f"model.l2={l2}", "init=normal"
    was = result(*words).metrics
    as_if_large()
    monkeypatch.setattr(np.linalg, "svd", None)
    monkeypatch.setattr(np.linalg, "qr", None)
    now = result(*words).metrics
    assert now["converged"] and now["stability_limit"] == pytest.approx(was["stability_limit"], rel=1e-6)
    assert now["condition_number"] == pytest.approx(was["condition_number"], rel=0.01)
    assert now["predicted_steps"] == pytest.approx(now["iterations"], rel=0.1)


@pytest.mark.parametrize(
    ("model", "setting"),
    [*zip(TARGETS, cycle(["data.standardize=true", "model.intercept=false"])), ("logistic", "model.l1=0.002")],
)
def test_sparse_data_has_the_optimum_and_scores_of_dense_data(model, setting, as_if_large):
    x, scores = documents(150, 200, 1500)
    words = *write_libsvm("t.svm", x, TARGETS[model](scores)), *f"model={model} {setting}".split(), "model.l2=0.01"
    words += "data.test_fraction=0.2", "optimizer=gd" if "l1" in setting else "optimizer=lbfgs"
    was = result(*words)
    as_if_large()
    now = result(*words)
    assert problem_of(*words).design.is_sparse and now.status == was.status == "converged"
    np.testing.assert_allclose(now.optimum, was.optimum, atol=1e-7)
    for name in {"final_loss", "test_accuracy", "test_r2"} & set(was.metrics):
        assert now.metrics[name] == pytest.approx(was.metrics[name], rel=1e-9)


@pytest.mark.parametrize("model", ["linear", "logistic", "softmax", "mlp", "poisson"])
def test_sparse_steps_are_those_of_dense_data_in_any_batch(model, as_if_large):
    x, scores = documents(60, 80, 500)
    words = *write_libsvm("t.svm", x, (scores > 0) * 1), f"model={model}", "model.l2=0.01", "optimizer.lr=0.1"
    words, folder = (*words, "stop.max_iter=5", "init=normal", "optimizer.batch_size=null,16"), ROOT / "docs/plugins"
    was = results(*words, config_dir=folder)
    as_if_large()
    alone, together = (results(*words, *more, config_dir=folder) for more in ([], ["init.seed=3,0,1,2,4"]))
    for dense, one in zip(was.values(), alone.values(), strict=True):
        np.testing.assert_allclose(theta(one), theta(dense), rtol=1e-10)
        assert bits(one) in map(bits, together.values())


@pytest.mark.parametrize("model", ["softmax", "mlp"])
def test_a_block_of_many_sparse_rows_has_the_loss_and_gradient_of_dense_ones(model, monkeypatch):
    x, scores = documents(5000, 20, 9000)
    words = *write_libsvm("t.svm", x, TARGETS["softmax"](scores)), f"model={model}"
    words += ("model.task=classification",) if model == "mlp" else ()
    dense = problem_of(*words)
    monkeypatch.setattr(dataset, "FEW_CELLS", 0)
    start = np.random.default_rng(0).normal(0, 0.1, dense.size)
    for now, was in zip(problem_of(*words).at(start), dense.at(start), strict=True):
        np.testing.assert_allclose(now, was, rtol=1e-9)


@pytest.mark.parametrize("model", ["logistic", "huber model.delta=0.5"])
def test_one_pass_over_sparse_rows_gives_the_dense_sums_with_the_same_bits_in_any_lane(model, as_if_large, monkeypatch):
    x, scores = documents(333, 20, 1500)
    words = *write_libsvm("t.svm", x, TARGETS[model](scores)), *f"model={model}".split(), "data.standardize=false"
    dense = problem_of(*words)
    as_if_large()
    monkeypatch.setattr(design, "DENSE_NUMBERS", 0)
    problem, thetas = problem_of(*words), np.random.default_rng(0).normal(size=(6, dense.size))
    for start, *in_lane in zip(thetas, *problem.together([problem] * 6).at(thetas), strict=True):
        for alone, together, was in zip(problem.at(start), in_lane, dense.at(start), strict=True):
            np.testing.assert_array_equal(alone, together)
            np.testing.assert_allclose(alone, was, rtol=1e-11)


@pytest.mark.parametrize("model", ["logistic", "softmax"])
def test_a_preconditioner_takes_lbfgs_to_the_same_optimum_in_fewer_passes(model, as_if_large):
    x, scores = documents(600, 1500, 30_000)
    words = *write_libsvm("t.svm", x, TARGETS[model](scores)), f"model={model}", "optimizer=lbfgs", "stop.tol=1e-8"
    as_if_large()
    found = list(results(*words, "model.l2=1e-5,1e-3", "optimizer.precondition=false,true").values())
    assert {one.status for one in found} == {"converged"}
    _, flat, plain, evened = found  # under the smaller penalty, the passes of softmax change with the rounding
    assert evened.metrics["gradient_evals"] < 0.5 * plain.metrics["gradient_evals"]
    assert bits(flat) == bits(result(*words, "model.l2=1e-5", "optimizer.precondition=true"))


def test_narrow_sparse_data_is_factorized(monkeypatch):
    x, scores = documents(400, 30, 2500)
    monkeypatch.setattr(dataset, "FEW_CELLS", 0)
    monkeypatch.setattr(design, "DENSE_NUMBERS", 3000)
    fit = result(*write_libsvm("t.svm", x, scores), "stop.max_iter=1")
    np.testing.assert_allclose(fit.optimum, np.linalg.lstsq(np.c_[np.ones(400), x.toarray()], scores)[0], rtol=1e-9)
    labels = (np.arange(400) % 2 == 0) | (x[:, [29]].toarray()[:, 0] > 0)
    partly = result(*write_libsvm("t.svm", x, labels), "model=logistic", "stop.max_iter=1")
    assert "partly separable, by x30, so" in partly.reason


def test_sparse_data_without_a_penalty_is_judged_honestly(as_if_large):
    x, scores = documents(400, 60, 3000)
    as_if_large()
    doubled = x[:, [0, *range(60)]]
    fit = result(*write_libsvm("t.svm", doubled, scores), "optimizer=lbfgs")
    best = np.linalg.lstsq(np.c_[np.ones(400), x.toarray()], scores)[1][0] / 800
    assert fit.status == "converged" and "uniquely" in fit.reason and fit.metrics["final_loss"] == pytest.approx(best)

    labels = np.random.default_rng(0).random(400) < special.expit(scores / 9)
    assert result(*write_libsvm("t.svm", x, labels), "model=logistic", "optimizer=lbfgs").status == "converged"
    labels[x[:, [59]].nonzero()[0]] = True  # this column then separates its rows
    partly = result(*write_libsvm("t.svm", x, labels), "model=logistic", "optimizer=lbfgs")
    assert partly.status != "converged" and partly.optimum is None and "model.l2" in partly.reason
    wide = write_libsvm("t.svm", documents(400, 900, 9000)[0], labels)
    assert "classes are separable" in result(*wide, "model=logistic", "stop.max_iter=5").reason


def test_hubers_automatic_delta_needs_no_factorization(as_if_large):
    x, scores = documents(400, 30, 2500)
    scores[:10] += 500
    words = *write_libsvm("t.svm", x, scores), "model=huber", "stop.max_iter=1"
    was = result(*words).metrics["delta"]
    as_if_large()
    assert result(*words).metrics["delta"] == pytest.approx(was, rel=0.01)
