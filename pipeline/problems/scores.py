"""How well thetas predict some rows, and how well the training rows' mean or commonest class does."""

from collections.abc import Sequence

import numpy as np

from pipeline.problems.loss import Loss
from pipeline.problems.rows import WIDE_TILE, Rows, total
from pipeline.support.arrays import Array, dots

CHANCE_AUC = 0.5
TIE = 1e-14  # of a score: BLAS may give equal rows other last bits


def main_score(loss: Loss, theta: Array, blocks: Sequence[Rows], y: Array) -> dict[str, Array]:
    """Accuracy or R squared. The blocks may be fewer rows that stand for those of `y`."""

    def misfit(theta: Array, rows: Rows) -> tuple[Array]:
        errors = loss.predict(theta, rows) - rows.y
        return (np.count_nonzero(errors, axis=-1) if loss.classes else dots(errors, errors),)

    (misfits,) = total(misfit, theta, blocks)
    if loss.classes:
        return {"accuracy": (len(y) - misfits) / len(y)}
    return {"r2": 1 - misfits / (len(y) * _variance(y))}


def main_baseline(loss: Loss, training_y: Array, y: Array) -> dict[str, float]:
    """The same for the training rows' mean or commonest class."""
    if not loss.classes:
        return {"r2": 0 - float(np.square(training_y.mean() - y.mean()) / _variance(y))}
    labels, counts = np.unique(training_y, return_counts=True)
    return {"accuracy": float(np.mean(y == labels[counts.argmax()]))}


def auc(loss: Loss, theta: Array, blocks: Sequence[Rows], y: Array) -> Array:
    """The area under the ROC curve. Of more than two classes, it is the mean of each one's against the rest.

    A class that these rows lack is left out. NaN where they are all of one class.
    """
    members = y == loss.encode(np.arange(loss.classes))[-1 if loss.classes == 2 else 0 :, None]
    ranked = np.flatnonzero(members.any(axis=1) & ~members.all(axis=1))
    areas = np.full(len(theta), np.nan)
    for first in range(0, len(theta) if len(ranked) else 0, WIDE_TILE):
        leanings = np.concatenate([_leanings(loss, theta[first : first + WIDE_TILE], rows) for rows in blocks], axis=-1)
        for run, own in enumerate(leanings, first):
            areas[run] = np.mean([_area(own[label], members[label]) for label in ranked])
    return areas


def _leanings(loss: Loss, theta: Array, rows: Rows) -> Array:
    """(runs, classes, rows), in the order of the probabilities, which may round to 0 or 1. Of two, the second's."""
    scores = loss.readout.scores(theta, rows)
    if loss.classes == 2:
        return np.diff(scores, axis=1) if scores.shape[1] > 1 else scores
    scores = scores - scores.max(axis=1, keepdims=True)
    others = np.exp(scores)
    np.put_along_axis(others, scores.argmax(axis=1, keepdims=True), 0, axis=1)
    return scores - np.log1p(others.sum(axis=1, keepdims=True))


def _area(leanings: Array, is_member: Array) -> float:
    """The share of the pairs of a member and another row in which the member leans more. A tie counts half."""
    if not np.isfinite(leanings).all():
        return np.nan
    members, others = np.sort(leanings[is_member]), np.sort(leanings[~is_member])
    slack = TIE * np.abs(members)
    twice = others.searchsorted(members - slack, "left").sum() + others.searchsorted(members + slack, "right").sum()
    return float(twice / (2 * len(members) * len(others)))


def _variance(y: Array) -> float:
    return float(y.var()) if y.min() < y.max() else np.nan
