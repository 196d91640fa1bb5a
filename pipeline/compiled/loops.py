"""The compiled loops over rows and steps. `kernel` prepares their arguments.

Theta and all that has its shape are padded, so that each unit's weights begin a row of whole lanes. A team is some
neighbouring runs that read the same rows in the same order: its first run, its end, its dataset and its shuffle.
"""

from functools import cache
from typing import Any, NamedTuple

import numba
from numba import intp

from pipeline.compiled.cache import CUBE, MATRIX, VECTOR, callback, compiled, invoke, subroutine
from pipeline.compiled.lanes import load, prefetch, store
from pipeline.compiled.layout import CACHE_LINE, LANES, Strips
from pipeline.compiled.products import add_dots, add_product, set_dots, set_product
from pipeline.support.arrays import Array

ROWS_AHEAD = 16  # of a shuffle, that are on their way from memory


class Model(NamedTuple):
    head: int  # its address
    keys: Array
    units: int
    columns: int
    width: int  # the columns, padded
    runs_at_once: int  # one, where more than the first layer stands between two runs' weights
    goes_back: int  # 0 where only the loss is wanted


class Room(NamedTuple):
    """One thread's own, but for the flag that tells them all to give up."""

    scores: Array
    x: Array
    y: Array
    loss: Array
    stopped: Array


class Shuffled(NamedTuple):
    """For mini-batches. The size is 0 where there are none."""

    epoch: int  # its address
    size: int
    x: Array  # (datasets, rows, width)
    y: Array
    orders: Array  # (shuffles, steps, rows)


class Rule(NamedTuple):
    address: int  # 0 for no rule
    keys: Array
    state: Array


class Rules(NamedTuple):
    update: Rule
    proximal: Rule


class Runs(NamedTuple):
    """The last three are room for SVRG, and else have no rows. Its anchor is the theta with which an epoch begins."""

    theta: Array
    gradient: Array
    ridge: Array
    anchor: Array
    anchors_sums: Array
    anchors_mean: Array


class Layers(NamedTuple):
    """Theta and its gradient, with a row for each run, and again with `height` rows for each."""

    theta: Array
    gradient: Array
    weights: Array
    weight_sums: Array
    height: int


class Path(NamedTuple):
    """Each has the steps first. The loss and gradient are sums over the rows."""

    theta: Array
    loss: Array
    gradient: Array


def tuple_of(of: type, *members: Any) -> Any:
    return numba.types.BaseTuple.from_types(members, of)


MODEL, ROOM = (
    tuple_of(Model, intp, VECTOR, intp, intp, intp, intp, intp),
    tuple_of(Room, MATRIX, MATRIX, MATRIX, VECTOR, intp[::1]),
)
_STRIPS, _TABLE = tuple_of(Strips, CUBE, intp[::1]), intp[:, ::1]
_RULES, _RUNS = tuple_of(Rules, *[tuple_of(Rule, intp, MATRIX, CUBE)] * 2), tuple_of(Runs, *[MATRIX] * 6)


def _sums(
    model: Model, room: Room, strips: Strips, ends: Array, teams: Array, theta: Array, loss: Array, gradient: Array
) -> None:
    """`ends` has each dataset's stripes, as places among the strips. `loss` and `gradient` get the sums of each."""
    for stripe in range(len(loss)):
        for team in teams:
            runs, own = slice(team[0], team[1]), ends[team[2]]
            _add_sums(
                model,
                room,
                strips,
                own[stripe],
                own[stripe + 1],
                theta[runs],
                loss[stripe, runs],
                gradient[stripe, runs],
            )


def _heads(model: Model, theta: Array, gradient: Array, scores: Array, y: Array, loss: Array, rows: int) -> None:
    for run in range(len(theta)):
        one = slice(run, run + 1)
        invoke(model.head, (model.keys, theta[one], gradient[one], scores[run], y[one], loss[one], rows))


def _descend(
    model: Model,
    room: Room,
    strips: Strips,
    ends: Array,
    shuffled: Shuffled,
    all_rules: Rules,
    teams: Array,
    every: Runs,
    rates: Array,
    rows: int,
    path: Path,
) -> None:
    """The stripes are added up just as those of `_sums` are, and only where the next step needs their sums."""
    for team in teams:
        some, own = slice(team[0], team[1]), ends[team[2]]
        theta, gradient, ridge = every.theta[some], every.gradient[some], every.ridge[some]
        runs = Runs(theta, gradient, ridge, every.anchor[some], every.anchors_sums[some], every.anchors_mean[some])
        rules = Rules(_of_runs(all_rules.update, some), _of_runs(all_rules.proximal, some))
        for step in range(len(rates)):
            lr, kept = rates[step, some], path.theta[step, some]
            loss, sums = path.loss[step, some], path.gradient[step, some]
            if shuffled.size:
                x, y, order = shuffled.x[team[2]], shuffled.y[team[2]], shuffled.orders[team[3], step]
                invoke(shuffled.epoch, (model, room, x, y, order, shuffled.size, rules, runs, lr))
            else:
                _move(rules, theta, gradient, lr, 1.0)
            for run in range(len(theta)):
                for at in range(0, theta.shape[1], LANES):
                    store(kept, run, at, load(theta, run, at))
            if shuffled.size and not len(runs.anchor):
                continue
            _add_sums(model, room, strips, own[0], own[1], theta, loss, sums)
            for stripe in range(1, len(own) - 1):
                _clear(gradient, 0)
                _add_sums(model, room, strips, own[stripe], own[stripe + 1], theta, room.loss, gradient)
                for run in range(len(theta)):
                    loss[run], room.loss[run] = loss[run] + room.loss[run], 0.0
                    for at in range(0, theta.shape[1], LANES):
                        store(sums, run, at, load(sums, run, at) + load(gradient, run, at))
            for run in range(len(theta)):
                for at in range(0, theta.shape[1], LANES):
                    store(gradient, run, at, load(sums, run, at) / rows + load(ridge, run, at) * load(theta, run, at))


@subroutine(MODEL, ROOM, _STRIPS, intp, intp, MATRIX, VECTOR, MATRIX)
def _add_sums(
    model: Model, room: Room, strips: Strips, first: int, end: int, theta: Array, loss: Array, gradient: Array
) -> None:
    _, _, weights, weight_sums, height = _layers(model, theta, gradient)
    for at in range(first, end):
        if room.stopped[0]:
            return
        strip, count = strips.numbers[at], strips.counts[at]
        for run in range(0, len(theta), model.runs_at_once):
            runs, units = _some(model, run, len(theta), height)
            scores = room.scores[: units.stop - units.start]
            set_product(weights[units], strip, scores, count, model.columns, len(strip))
            y = strip[model.columns :]
            invoke(model.head, (model.keys, theta[runs], gradient[runs], room.scores, y, loss[runs], count))
            if model.goes_back:
                add_dots(scores, strip, weight_sums[units], model.columns, count, len(strip))


def _epoch(
    model: Model, room: Room, x: Array, y: Array, order: Array, size: int, rules: Rules, runs: Runs, lr: Array
) -> None:
    """A short last batch is divided by the full size, or it would add noise that never averages out."""
    theta, gradient, ridge, anchor, anchors_sums, anchors_mean = runs
    own, anchors = _layers(model, theta, gradient), _layers(model, anchor, anchors_sums)
    for run in range(len(anchor)):
        for at in range(0, theta.shape[1], LANES):
            store(anchor, run, at, load(theta, run, at))
            store(anchors_mean, run, at, load(gradient, run, at) - load(ridge, run, at) * load(theta, run, at))
    for start in range(0, len(order), size):
        end = min(start + size, len(order))
        for first in range(start, end, len(room.x)):
            if room.stopped[0]:
                return
            count = min(len(room.x), end - first)
            _gather(x, y, order, first, count, room)
            _add_gathered(model, room, own, count, first == start)
            if len(anchor):
                _add_gathered(model, room, anchors, count, first == start)
        share = 1.0 if end - start == size else (end - start) / size
        for run in range(len(theta)):
            for at in range(0, theta.shape[1], LANES):
                sums, pull = load(gradient, run, at), load(ridge, run, at) * load(theta, run, at)
                if len(anchor):
                    sums, pull = sums - load(anchors_sums, run, at), pull + load(anchors_mean, run, at)
                store(gradient, run, at, (1 / size) * sums + share * pull)
        _move(rules, theta, gradient, lr, share)


def _layers(model: Model, theta: Array, gradient: Array) -> Layers:
    weights, weight_sums = theta.reshape(-1, model.width), gradient.reshape(-1, model.width)
    return Layers(theta, gradient, weights, weight_sums, theta.shape[1] // model.width)


def _add_gathered(model: Model, room: Room, layers: Layers, count: int, is_first: bool) -> None:
    theta, gradient, weights, weight_sums, height = layers
    if is_first:
        _clear(gradient, model.units * model.width)
    for run in range(0, len(theta), model.runs_at_once):
        runs, units = _some(model, run, len(theta), height)
        scores = room.scores[: units.stop - units.start]
        set_dots(weights[units], room.x, scores, count, model.width, 0)
        invoke(model.head, (model.keys, theta[runs], gradient[runs], room.scores, room.y, room.loss[:0], count))
        if is_first:
            set_product(scores, room.x, weight_sums[units], model.width, count, 0)
        else:
            add_product(scores, room.x, weight_sums[units], model.width, count, 0)


def _clear(matrix: Array, first_column: int) -> None:
    for row in range(len(matrix)):
        for at in range(first_column, matrix.shape[1], LANES):
            store(matrix, row, at, 0.0)


def _gather(x: Array, y: Array, order: Array, first: int, count: int, room: Room) -> None:
    for place in range(count):
        row, coming = order[first + place], order[min(first + place + ROWS_AHEAD, len(order) - 1)]
        prefetch(y, coming)
        for at in range(0, x.shape[1], CACHE_LINE // 8):
            prefetch(x[coming], at)
        for at in range(0, x.shape[1], LANES):
            store(room.x, place, at, load(x, row, at))
        room.y[0, place] = y[row]


def _move(rules: Rules, theta: Array, gradient: Array, lr: Array, share: float) -> None:
    update, proximal = rules
    invoke(update.address, (update.keys, theta, gradient, update.state, lr, 1.0))
    if proximal.address:
        invoke(proximal.address, (proximal.keys, theta, gradient, proximal.state, lr, share))


def _some(model: Model, run: int, count: int, height: int) -> tuple[slice, slice]:
    """The next runs to take at once, and the rows of their first layers."""
    end = min(run + model.runs_at_once, count)
    return slice(run, end), slice(run * height, (end - 1) * height + model.units)


def _of_runs(rule: Rule, runs: slice) -> Rule:
    return Rule(rule.address, rule.keys[runs], rule.state[runs])


@cache
def sums() -> Any:
    return compiled(_sums, numba.void(MODEL, ROOM, _STRIPS, _TABLE, _TABLE, MATRIX, MATRIX, CUBE))


@cache
def heads() -> Any:
    return compiled(_heads, numba.void(MODEL, MATRIX, MATRIX, CUBE, MATRIX, VECTOR, intp))


@cache
def descend() -> Any:
    shuffled, path = tuple_of(Shuffled, intp, intp, CUBE, MATRIX, intp[:, :, ::1]), tuple_of(Path, CUBE, MATRIX, CUBE)
    return compiled(
        _descend, numba.void(MODEL, ROOM, _STRIPS, _TABLE, shuffled, _RULES, _TABLE, _RUNS, MATRIX, intp, path)
    )


@cache
def epoch() -> Any:
    return callback(_epoch, numba.void(MODEL, ROOM, MATRIX, VECTOR, intp[::1], intp, _RULES, _RUNS, VECTOR))
