"""An epoch of one run of a linear model, at a cost in proportion to the data's non-zeros.

Each mini-batch gives the step theta = prox(theta - lr (change + mean + ridge theta)), where `change` is its gradient
less that of its rows' remembered slopes, and `mean` is the gradient of all remembered slopes. A weight that a batch
does not touch has no change, so its steps are put off until it is next read, and then taken at once.
"""

from functools import cache
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import float64, intp

from pipeline.compiled.cache import MATRIX, VECTOR, compiled, invoke
from pipeline.compiled.loops import MODEL, ROOM, Model, Room, tuple_of
from pipeline.compiled.proximal import proximal
from pipeline.support.arrays import Array

# All that is known of a weight fills one line of the processor's cache. `batch` is the first step that it has not taken.
WEIGHT = np.dtype([*((name, float) for name in ("theta", "mean", "change", "ridge", "l1", "lower", "upper")), ("batch", np.int64)])


class NonZeros(NamedTuple):
    starts: Array  # of each row, among the others
    columns: Array
    numbers: Array
    y: Array


class Pace(NamedTuple):
    size: int  # of a batch
    lr: float
    learning: float  # the share of a change that the mean takes on: one over the rows, or 0 where the memory stays
    spans: Array  # for each k, how many times its first step a weight with a ridge moves in k steps


def _epoch(model: Model, room: Room, x: NonZeros, order: Array, pace: Pace, weights: Array, memory: Array) -> None:
    """`weights` is (units, columns), and `memory` is (rows, units)."""
    for batch, start in enumerate(range(0, len(order), pace.size)):
        end = min(start + pace.size, len(order))
        for first in range(start, end, room.y.shape[1]):
            if room.stopped[0]:
                return
            rows = order[first : min(first + room.y.shape[1], end)]
            _score(room, x, rows, pace, weights, batch)
            invoke(model.head, (model.keys, room.y, room.y, room.scores, room.y, room.loss, len(rows)))
            _add_changes(room.scores, x, rows, pace, weights, memory)
        for unit in range(len(weights)):
            if end == len(order):  # all catch up, and a short last batch counts for its share
                for weight in weights[unit]:
                    _catch_up(weight, pace, batch)
                    _step(weight, pace, (end - start) / pace.size)
                continue
            for row in order[start:end]:
                for at in range(x.starts[row], x.starts[row + 1]):
                    if weights[unit, x.columns[at]].batch == batch:
                        _step(weights[unit, x.columns[at]], pace, 1.0)


def _score(room: Room, x: NonZeros, rows: Array, pace: Pace, weights: Array, batch: int) -> None:
    for place, row in enumerate(rows):
        room.y[0, place] = x.y[row]
        for unit in range(len(weights)):
            score = 0.0
            for at in range(x.starts[row], x.starts[row + 1]):
                weight = weights[unit, x.columns[at]]
                _catch_up(weight, pace, batch)
                score += weight.theta * x.numbers[at]
            room.scores[unit, place] = score


def _add_changes(slopes: Array, x: NonZeros, rows: Array, pace: Pace, weights: Array, memory: Array) -> None:
    for place, row in enumerate(rows):
        for unit in range(len(weights)):
            change = slopes[unit, place] - memory[row, unit]
            if pace.learning:
                memory[row, unit] = slopes[unit, place]
            for at in range(x.starts[row], x.starts[row + 1]):
                weights[unit, x.columns[at]].change += change * x.numbers[at]


def _step(weight: Any, pace: Pace, share: float) -> None:
    gradient = weight.change * (1 / pace.size) + share * (weight.mean + weight.ridge * weight.theta)
    weight.theta = proximal(weight.theta - pace.lr * gradient, share * pace.lr * weight.l1, weight.lower, weight.upper)
    weight.mean += pace.learning * weight.change
    weight.change = 0.0
    weight.batch += 1


def _catch_up(weight: Any, pace: Pace, batch: int) -> None:
    """Its steps are a geometric series for as long as it keeps its sign, and they never turn back."""
    while weight.batch < batch:
        theta, steps = weight.theta, batch - weight.batch
        if theta == 0 and abs(weight.mean) <= weight.l1:
            weight.batch = batch  # zero holds it
            return
        pull = weight.mean + weight.ridge * theta + np.copysign(weight.l1, theta if theta else -weight.mean)
        first = pace.lr * pull
        if pace.lr * weight.ridge > 1:  # at such a rate they overshoot, and so are taken one by one
            steps = 0
        elif weight.l1 and (theta - _span(weight, pace, steps) * first) * theta < 0:
            steps = _steps_within(weight, pace, steps, theta / first)
        weight.theta = min(max(theta - _span(weight, pace, steps) * first, weight.lower), weight.upper)
        weight.batch += steps
        if weight.batch < batch:
            _step(weight, pace, 1.0)


def _steps_within(weight: Any, pace: Pace, too_many: int, span: float) -> int:
    """By bisection."""
    enough = 0
    while too_many - enough > 1:
        middle = (enough + too_many) // 2
        enough, too_many = (middle, too_many) if _span(weight, pace, middle) <= span else (enough, middle)
    return enough


def _span(weight: Any, pace: Pace, steps: int) -> float:
    return pace.spans[steps] if weight.ridge else steps


@cache
def epoch() -> Any:
    x = tuple_of(NonZeros, numba.uint32[::1], numba.uint32[::1], VECTOR, VECTOR)
    pace, weights = tuple_of(Pace, intp, float64, float64, VECTOR), numba.from_dtype(WEIGHT)[:, ::1]
    return compiled(_epoch, numba.void(MODEL, ROOM, x, intp[::1], pace, weights, MATRIX))
