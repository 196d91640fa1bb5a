"""No disguise of a convex problem gives a false verdict, gap or winner.

Each problem is a plain one, whose optimum Newton's method finds, in other units. Its numbers are binary fractions, so
the change of units is exact.
"""

import re
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

import pipeline
from pipeline.data.library import DataLibrary
from pipeline.descent.result import ACCURACY_LEVELS
from pipeline.engine.preflight import Preflight
from pipeline.problems.registry import MODELS
from tests.helpers import artifacts_of, jobs, solved, theta, with_ones, write_table

CONVEX = [name for name, model in MODELS.items() if model.convex and model().takes_data]
ROWS, DELTA = 80, 1.0
composed = cache(jobs)  # composing takes longer than the descents


def row_loss(model, scores, y):
    """Each row's loss, and its first and second derivatives in the scores (rows, outputs)."""
    if model == "softmax":
        shares, chosen = special.softmax(scores, axis=1), np.eye(3)[y.astype(int)]
        bends = shares[:, :, None] * (np.eye(3) - shares[:, None, :])
        return special.logsumexp(scores, axis=1) - (scores * chosen).sum(axis=1), shares - chosen, bends
    z, sign = scores[:, 0], 2 * y - 1
    residual = z - (sign if model == "adaline" else y)
    loss, slope, bend = {
        "logistic": lambda: (np.logaddexp(0, -sign * z), special.expit(z) - y, special.expit(z) * special.expit(-z)),
        "svm": lambda: (
            np.maximum(1 - sign * z, 0) ** 2,
            -2 * sign * np.maximum(1 - sign * z, 0),
            2.0 * (sign * z < 1),
        ),
        "huber": lambda: (special.huber(DELTA, residual), residual.clip(-DELTA, DELTA), 1.0 * (abs(residual) < DELTA)),
    }.get(model, lambda: (residual**2 / 2, residual, np.ones(len(z))))()
    return loss, slope[:, None], bend[:, None, None]


def newton(model, x, y):
    weights = np.zeros((3 if model == "softmax" else 1, x.shape[1]))
    for _ in range(200):
        loss, slopes, bends = row_loss(model, x @ weights.T, y)
        if abs(slopes.T @ x).max() < 1e-13 * max(abs(slopes).max(), 1):
            break
        hessian = np.einsum("nab,ni,nj->aibj", bends, x, x).reshape(weights.size, -1)
        step = np.linalg.solve(hessian + 1e-6 * np.eye(weights.size), (slopes.T @ x).ravel()).reshape(weights.shape)
        while row_loss(model, x @ (weights - step).T, y)[0].sum() > loss.sum() * (1 + 1e-14):
            step /= 2
        weights = weights - step
    assert abs(slopes.T @ x).max() < 1e-9 * max(abs(slopes).max(), 1)
    return weights


@dataclass
class Disguised:
    model: str
    x: np.ndarray  # plain
    y: np.ndarray
    scales: np.ndarray
    offsets: np.ndarray
    shift: float
    doubled: bool
    outlier: float

    def results(self, rule, standardize):
        x, y = (self.x + self.offsets) * self.scales, self.y + self.shift
        if self.outlier:
            y[0] = self.outlier
        write_table("t.csv", np.c_[x, 2 * x[:, 0]] if self.doubled else x, y)
        model = composed(f"model={self.model}", *[f"model.delta={DELTA}"] * (self.model == "huber"))[0].model
        stop = composed(f"stop={rule}", "stop.max_iter=400")[0].stop
        sweep = composed("data=table", "data.path=t.csv", "optimizer=gd,nesterov,adam,barzilai_borwein")
        sweep = [replace(job, model=model, stop=stop, data=replace(job.data, standardize=standardize)) for job in sweep]
        preflight = Preflight(DataLibrary())
        return solved(preflight.admit(sweep), preflight)

    def plain_y(self):
        """Past delta, Huber's loss only gains a constant, so a near outlier stands for a far one."""
        first = 1e3 if self.model == "huber" else self.outlier - self.shift
        return np.r_[first, self.y[1:]] if self.outlier else self.y

    def plain(self, found):
        layer = np.reshape(found, (-1, 3 + self.doubled)).astype(np.longdouble)
        slopes = (layer[:, 1:3] + np.outer(2 * layer[:, 3], [1, 0]) if self.doubled else layer[:, 1:]) * self.scales
        return np.c_[layer[:, 0] + slopes @ self.offsets - self.shift, slopes].astype(float)

    def loss(self, weights):
        return row_loss(self.model, with_ones(self.x)[:, : weights.shape[1]] @ weights.T, self.plain_y())[0].mean()


@st.composite
def disguises(draw, model):
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    x = np.round(rng.normal(size=(ROWS, 2)) * 256) / 256
    signal, values = x @ [1.5, -1] + 1.5 * rng.normal(size=ROWS), MODELS[model].takes_values
    y = np.round(signal * 256) / 256 if values else np.digitize(signal, [-0.7, 0.7] if model == "softmax" else [0.3])
    powers, sizes = st.sampled_from([0, 0, -30, -7, 9, 30]), st.sampled_from([0, 0, 3, 1000, 10**7])
    return Disguised(
        model,
        x,
        y.astype(float),
        2.0 ** np.array([draw(powers), draw(powers)]),
        np.array([draw(sizes), draw(sizes)], float),
        draw(st.sampled_from([0, 10, 1e5, 4e7])) if values else 0,
        draw(st.booleans()),
        draw(st.sampled_from([0, 0, 1e9, 1e30] if model == "huber" else [0, 0, 5e7])) if values else 0,
    )


@pytest.mark.parametrize("model", CONVEX)
@given(data=st.data())
def test_no_disguise_misleads(model, data):
    problem, standardize = data.draw(disguises(model)), data.draw(st.booleans())
    rule = data.draw(st.sampled_from(["relative", "iterations", "gradient", "loss_change"]))
    x, y = with_ones(problem.x), problem.plain_y()
    best = newton(model, x, y)
    explained = problem.loss(newton(model, x[:, :1], y)) - problem.loss(best)
    outcomes = problem.results(rule, standardize)
    # What the last bits of theta, in these units, are worth in the plain ones.
    blur = 1e-14 * (problem.shift + abs(best).max() * (1 + problem.offsets.max()))

    def centred(weights):
        return weights - weights.mean(axis=0) if len(weights) > 1 else weights

    for outcome in outcomes.values():
        assert outcome.status != "failed", outcome.reason
        error = centred(problem.plain(theta(outcome)) - best)
        if outcome.status == "converged":
            assert np.linalg.norm(error @ x.T) <= 0.0101 * np.linalg.norm(
                centred(best)[:, 1:] @ (x - x.mean(axis=0))[:, 1:].T
            )
        if claim := re.match(r"within (\S+) of the optimum after", outcome.reason):
            assert abs(error[:, 1:]).max() <= float(claim[1]) * abs(best[:, 1:]).max() * 3 + 1e-13, outcome.reason
        if outcome.history.gap is None:
            assert outcome.status != "converged" and not standardize
            continue
        assert outcome.metrics["gap_scale"] == pytest.approx(explained, rel=1e-4)
        gaps = np.array([problem.loss(problem.plain(point)) for point in outcome.history.theta]) - problem.loss(best)
        slack = 1e-6 * gaps + 3 * blur * (np.sqrt(abs(gaps)) + 1) + 1e-13 * problem.loss(best)
        if not problem.outlier:  # a far target's own loss cannot be followed in the plain units
            assert np.all(abs(outcome.history.gap - gaps) <= slack)
        costs = np.arange(len(gaps)) if outcome.history.evals is None else outcome.history.evals
        for level, cost in zip(ACCURACY_LEVELS * outcome.metrics["gap_scale"], outcome.reached, strict=False):
            first = int(np.searchsorted(costs, cost))
            assert np.all(gaps[first:] <= level + slack[first:])
            assert first == 0 or gaps[first - 1] > level - slack[first - 1]


@pytest.mark.parametrize("model", CONVEX)
def test_the_winner_is_the_cheapest_to_the_accuracy_that_is_stated(cli, store, model):
    rng, values = np.random.default_rng(CONVEX.index(model)), MODELS[model].takes_values
    x = np.round(rng.normal(size=(ROWS, 2)) @ [[1, 0.8], [0, 0.6]] * 256) / 256
    signal = np.round((x @ [1.5, -1] + rng.normal(size=ROWS)) * 256) / 256
    y = signal if values else np.digitize(signal, [-0.7, 0.7] if model == "softmax" else [0.3]).astype(float)
    problem = Disguised(
        model, x, y, np.array([2.0**-20, 64]), np.array([1000.0, 3]), 1e5 * (model == "linear"), True, 0
    )
    shown = (x + problem.offsets) * problem.scales
    delta = [f"model.delta={DELTA}"] * (model == "huber")
    study = pipeline.run(
        f"model={model}",
        *delta,
        "optimizer=gd,nesterov,backtracking",
        data=(np.c_[shown, 2 * shown[:, 0]], y + problem.shift),
    )
    lowest = problem.loss(newton(model, with_ones(x), y))
    line = float(re.search(r"1e-\d+", cli("compare").text.partition("evals:")[2])[0]) * (
        problem.loss(newton(model, np.ones((ROWS, 1)), y)) - lowest
    )
    costs = {}
    for run_id, steps in study.histories(theta=True).groupby("run_id", observed=True):
        gaps = (
            np.array([problem.loss(problem.plain(point)) for point in steps.filter(like="theta/").dropna().to_numpy()])
            - lowest
        )
        passes = np.load(artifacts_of(run_id) / "history.npz").get("evals", np.arange(len(gaps)))
        costs[run_id] = passes[np.flatnonzero(gaps > line)[-1] + 1]
    ranking = study.ranking()
    assert list(ranking["evals"]) == [costs[run_id] for run_id in ranking["run_id"]] == sorted(costs.values())
