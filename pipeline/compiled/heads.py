"""The pass from a strip's scores to its loss and slopes.

A head takes the first layer's scores of a few runs, a row for each unit, and replaces them with the loss's slopes.
It adds to each run's loss, unless `loss` is empty, and to the gradient of whatever follows the first layer.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import numpy as np

from pipeline.compiled import elementary  # noqa: F401  # it lets NumPy's exp, log1p and tanh take lanes
from pipeline.compiled.cache import CUBE, MATRIX, VECTOR, callback, compiled, invoke
from pipeline.compiled.lanes import (
    Lanes,
    as_matrix,
    first_lanes,
    load,
    load_down,
    multiply_add,
    repeated,
    store,
    store_down,
    total,
)
from pipeline.compiled.layout import LANES
from pipeline.compiled.products import dot_products, product
from pipeline.support.arrays import Array

# keys, theta, gradient, scores, y, loss, rows
SIGNATURE = numba.void(VECTOR, MATRIX, MATRIX, MATRIX, MATRIX, VECTOR, numba.intp)


@cache
def pointwise(terms: Callable[..., Any], fields: "np.dtype[Any]") -> Any:
    """For `terms(keys, scores, y)`, which gives each row's Terms."""

    def head(keys: Array, theta: Array, gradient: Array, scores: Array, y: Array, loss: Array, rows: int) -> None:
        own = keys.view(fields)[0]
        if not len(loss) and rows < min(len(theta), LANES):  # the runs fill the lanes better than the rows do
            for run in range(0, len(theta), LANES):
                for row in range(rows):
                    store_down(scores, run, row, terms(own, load_down(scores, run, row), repeated(y[0, row])).slope)
            return
        for run in range(len(theta)):
            if not len(loss):  # a loop of its own, from which the compiler drops the loss
                for row in range(0, rows, LANES):
                    store(scores, run, row, terms(own, load(scores, run, row), load(y, 0, row)).slope)
                continue
            sums, odds = repeated(0.0), repeated(0.0)
            for row in range(0, rows, LANES):
                found, is_real = terms(own, load(scores, run, row), load(y, 0, row)), first_lanes(rows - row)
                sums += np.where(is_real, found.loss, 0.0)
                odds = _joined(odds, np.where(is_real, found.odds, 0.0))
                store(scores, run, row, found.slope)
            loss[run] += total(sums + np.log1p(odds))

    return callback(head, SIGNATURE, terms)


@cache
def softmax() -> Any:
    """Its one key is the number of classes."""
    return callback(_softmax, SIGNATURE)


@cache
def network() -> Any:
    """Its keys are the classes, the hidden units, the intercept and where the output layer begins in theta."""
    return callback(_network, SIGNATURE)


@cache
def for_each_run() -> Any:
    """For Python to call a head on scores of (runs, units, rows), which it has worked out itself."""
    return compiled(_for_each_run, numba.void(numba.intp, VECTOR, MATRIX, MATRIX, CUBE, MATRIX, VECTOR, numba.intp))


def _for_each_run(
    head: int, keys: Array, theta: Array, gradient: Array, scores: Array, y: Array, loss: Array, rows: int
) -> None:
    for run in range(len(theta)):
        one = slice(run, run + 1)
        invoke(head, (keys, theta[one], gradient[one], scores[run], y[one], loss[one], rows))


def _softmax(keys: Array, theta: Array, gradient: Array, scores: Array, y: Array, loss: Array, rows: int) -> None:
    classes = int(keys[0])
    for run in range(len(theta)):
        found = _cross_entropy(scores[run * classes : (run + 1) * classes], y, rows)
        if len(loss):
            loss[run] += found


def _network(keys: Array, theta: Array, gradient: Array, scores: Array, y: Array, loss: Array, rows: int) -> None:
    """Of one run. The rows of `scores` past the hidden units' are room for the activations and the outputs."""
    classes, hidden, intercept, start = int(keys[0]), int(keys[1]), int(keys[2]), int(keys[3])
    inputs, outputs = hidden + intercept, max(classes, 1)
    activations, slopes = scores[hidden : hidden + inputs], scores[hidden + inputs : hidden + inputs + outputs]
    for row in range(0, rows, LANES):
        store(activations, 0, row, 1.0)
    for unit in range(hidden):
        for row in range(0, rows, LANES):
            real = np.where(first_lanes(rows - row), load(scores, unit, row), 0.0)  # the padding may be another run's
            store(activations, intercept + unit, row, np.tanh(real))
    outer, outer_sums = as_matrix(theta[0][start:], outputs, inputs), as_matrix(gradient[0][start:], outputs, inputs)
    product(outer, activations, slopes, rows, inputs, 0, False)
    found = _cross_entropy(slopes, y, rows) if classes else _squared_error(slopes, y, rows)
    if len(loss):
        loss[0] += found
    dot_products(slopes, activations, outer_sums, inputs, rows, 0, True)
    product(outer.T[intercept:], slopes, scores, rows, outputs, 0, False)
    for unit in range(hidden):
        for row in range(0, rows, LANES):
            activation = load(activations, intercept + unit, row)
            store(scores, unit, row, load(scores, unit, row) * (1 - activation * activation))


def _joined(odds: Lanes, more: Lanes) -> Lanes:
    """(1 + odds) (1 + more) - 1. So a strip takes one logarithm, and tiny losses still keep their digits."""
    return multiply_add(odds, 1 + more, more)


def _squared_error(scores: Array, y: Array, rows: int) -> float:
    sums = repeated(0.0)
    for row in range(0, rows, LANES):
        residuals = np.where(first_lanes(rows - row), load(scores, 0, row) - load(y, 0, row), 0.0)
        sums += residuals * residuals
        store(scores, 0, row, residuals)
    return 0.5 * total(sums)


def _cross_entropy(scores: Array, y: Array, rows: int) -> float:
    """The own class is summed apart from its rivals, so that a tiny loss and slope keep their digits."""
    sums, odds = repeated(0.0), repeated(0.0)
    for row in range(0, rows, LANES):
        labels, is_real = load(y, 0, row), first_lanes(rows - row)
        highest, own_score = load(scores, 0, row), load(scores, 0, row)
        for label in range(1, len(scores)):
            highest = np.maximum(highest, load(scores, label, row))
            own_score = np.where(labels == label, load(scores, label, row), own_score)
        own, rivals = repeated(0.0), repeated(0.0)
        for label in range(len(scores)):
            weight = np.exp(load(scores, label, row) - highest)
            own = np.where(labels == label, weight, own)
            rivals += np.where(labels == label, 0.0, weight)
            store(scores, label, row, weight)
        sums += np.where(is_real, highest - own_score, 0.0)
        odds = _joined(odds, np.where(is_real, (own - 1) + rivals, 0.0))
        share = np.where(is_real, 1 / (own + rivals), 0.0)
        for label in range(len(scores)):
            store(scores, label, row, share * np.where(labels == label, -rivals, load(scores, label, row)))
    return total(sums + np.log1p(odds))
