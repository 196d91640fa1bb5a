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

from pipeline.compiled.cache import MATRIX, VECTOR, compiled, invoke, tuple_of
from pipeline.compiled.lanes import prefetch
from pipeline.compiled.layout import CACHE_LINE
from pipeline.compiled.proximal import proximal
from pipeline.compiled.sums import MODEL, ROOM, Model, Room
from pipeline.support.arrays import Array

ROWS_AHEAD = 2
# All that is known of a weight fills a line of the cache. `batch` is the first step that it has not taken.
FIELDS = "theta", "mean", "change", "ridge", "l1", "lower", "upper", "batch"
WEIGHT = np.dtype([(name, np.int64 if name == "batch" else float) for name in FIELDS])


class NonZeros(NamedTuple):
    starts: Array  # of each row, among the others
    columns: Array
    numbers: Array
    y: Array


class Pace(NamedTuple):
    size: int  # of a batch
    lr: float
    learning: float  # the share of a change that the mean takes on: one over the rows, or 0 where the memory stays
    is_smooth: bool
    swings: bool  # the rate is so large that the ridge alone throws a weight to and fro
    spans: Array  # for each k, how many times its first step a weight moves in k steps


def _epoch(model: Model, room: Room, x: NonZeros, order: Array, pace: Pace, weights: Array, memory: Array) -> None:
    """`weights` is (units, columns), and `memory` is (rows, units)."""
    for batch, start in enumerate(range(0, len(order), pace.size)):
        end = min(start + pace.size, len(order))
        is_last = end == len(order)
        for first in range(start, end, room.y.shape[1]):
            if room.stopped[0]:
                return
            rows = order[first : min(first + room.y.shape[1], end)]
            _fetch(x, order[min(first + ROWS_AHEAD, len(order) - 1)])
            _score(room, x, rows, pace, weights, batch)
            invoke(model.head, (model.keys, room.y, room.y, room.scores, room.y, room.y[0, :0], len(rows)))
            _add_changes(room.scores, x, rows, pace, weights, memory, pace.size == 1 and not is_last)
        for unit in range(len(weights)):
            if is_last:  # all catch up, and a short batch counts for its share
                for column in range(weights.shape[1]):
                    _catch_up(weights[unit, column], pace, batch)
                    _step(weights[unit, column], pace, (end - start) / pace.size)
            elif pace.size > 1:
                for row in order[start:end]:
                    for at in range(x.starts[row], x.starts[row + 1]):
                        if weights[unit, x.columns[at]].batch == batch:
                            _step(weights[unit, x.columns[at]], pace, 1.0)


def _fetch(x: NonZeros, row: int) -> None:
    for at in range(x.starts[row], x.starts[row + 1], CACHE_LINE // 8):
        prefetch(x.columns, at)
        prefetch(x.numbers, at)


def _score(room: Room, x: NonZeros, rows: Array, pace: Pace, weights: Array, batch: int) -> None:
    for place, row in enumerate(rows):
        room.y[0, place] = x.y[row]
        for unit in range(len(weights)):
            score, own = 0.0, weights[unit]
            for at in range(x.starts[row], x.starts[row + 1]):
                prefetch(own, x.columns[at])
            for at in range(x.starts[row], x.starts[row + 1]):
                score += _catch_up(own[x.columns[at]], pace, batch) * x.numbers[at]
            room.scores[unit, place] = score


def _add_changes(
    slopes: Array, x: NonZeros, rows: Array, pace: Pace, weights: Array, memory: Array, and_step: bool
) -> None:
    for place, row in enumerate(rows):
        for unit in range(len(weights)):
            change, own = slopes[unit, place] - memory[row, unit], weights[unit]
            if pace.learning:
                memory[row, unit] = slopes[unit, place]
            for at in range(x.starts[row], x.starts[row + 1]):
                weight = own[x.columns[at]]
                weight.change += change * x.numbers[at]
                if and_step:
                    _step(weight, pace, 1.0)


def _step(weight: Any, pace: Pace, share: float) -> None:
    gradient = weight.change * (1 / pace.size) + share * (weight.mean + weight.ridge * weight.theta)
    _move(weight, pace, weight.theta - pace.lr * gradient, share * pace.lr)
    weight.mean += pace.learning * weight.change
    weight.change = 0.0
    weight.batch += 1


def _catch_up(weight: Any, pace: Pace, batch: int) -> float:
    """Takes the steps that were put off, and gives theta."""
    while pace.swings and weight.batch < batch:
        _step(weight, pace, 1.0)
    if not pace.is_smooth and _crosses_zero(weight, pace, batch - weight.batch):
        enough, too_many = 0, batch - weight.batch
        while too_many - enough > 1:
            middle = (enough + too_many) // 2
            enough, too_many = (enough, middle) if _crosses_zero(weight, pace, middle) else (middle, too_many)
        _leap(weight, pace, enough)
        _step(weight, pace, 1.0)
    return _leap(weight, pace, batch - weight.batch)


def _leap(weight: Any, pace: Pace, steps: int) -> float:
    """Steps that do not cross zero are a geometric series, and so one longer step."""
    lr = pace.lr * pace.spans[np.uint64(steps)]
    _move(weight, pace, weight.theta - lr * (weight.mean + weight.ridge * weight.theta), lr)
    weight.batch += steps
    return weight.theta


def _move(weight: Any, pace: Pace, theta: float, lr: float) -> None:
    weight.theta = theta if pace.is_smooth else proximal(theta, lr * weight.l1, weight.lower, weight.upper)


def _crosses_zero(weight: Any, pace: Pace, steps: int) -> bool:
    """Whether its mean drives it to zero and, stronger than l1, on through it."""
    size, drive = abs(weight.theta), np.copysign(1.0, weight.theta) * weight.mean
    fall = pace.lr * pace.spans[np.uint64(steps)] * (drive + weight.ridge * size + weight.l1)
    return (weight.l1 > 0) & (size > 0) & (drive > weight.l1) & (fall > size)  # & needs no branch


@cache
def epoch() -> Any:
    x = tuple_of(NonZeros, numba.uint32[::1], numba.uint32[::1], VECTOR, VECTOR)
    pace, weights = (
        tuple_of(Pace, intp, float64, float64, numba.boolean, numba.boolean, VECTOR),
        numba.from_dtype(WEIGHT)[:, ::1],
    )
    return compiled(_epoch, numba.void(MODEL, ROOM, x, intp[::1], pace, weights, MATRIX))
