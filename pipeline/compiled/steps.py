"""The compiled loops over steps and mini-batches. `kernel` prepares the arguments, padded as those of `sums` are."""

from functools import cache
from typing import Any, NamedTuple

import numba
from numba import intp

from pipeline.compiled.cache import CUBE, MATRIX, VECTOR, callback, compiled, invoke, tuple_of
from pipeline.compiled.lanes import load, prefetch, store
from pipeline.compiled.layout import CACHE_LINE, LANES, Strips
from pipeline.compiled.shuffle import shuffle
from pipeline.compiled.sums import (
    BOARD,
    INDICES,
    MODEL,
    ROOM,
    STRIPS,
    TABLE,
    TEAM,
    Board,
    Model,
    Room,
    Team,
    add_strip,
    layers_of,
    sum_up,
    team_of,
    unpad,
)
from pipeline.support.arrays import Array

ROWS_AHEAD = 16  # of a shuffle, that are on their way from memory


class Batches(NamedTuple):
    """The size is 0 where there are no mini-batches."""

    epoch: int  # its address
    size: int
    strips: Strips  # by rows
    order: Array  # room for a shuffle
    next_uint32: int  # the address of the shufflers' function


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


class Path(NamedTuple):
    """Each has the steps first, and is not padded. The loss and gradient are sums over the rows."""

    theta: Array
    loss: Array
    gradient: Array


_RULES, _RUNS = tuple_of(Rules, *[tuple_of(Rule, intp, MATRIX, CUBE)] * 2), tuple_of(Runs, *[MATRIX] * 6)
_BATCHES, _PATH = tuple_of(Batches, intp, intp, STRIPS, INDICES, intp), tuple_of(Path, CUBE, MATRIX, CUBE)


def _descend(
    model: Model,
    room: Room,
    strips: Strips,
    board: Board,
    teams: Array,
    places: Array,
    batches: Batches,
    all_rules: Rules,
    every: Runs,
    rates: Array,
    rows: int,
    path: Path,
) -> None:
    """`places` has each run's in the path. The rows are summed only where the next step needs that."""
    sums = board.gradient[0]
    for row in teams:
        team = team_of(row)
        some = slice(team.first, team.end)
        theta, gradient, ridge = every.theta[some], every.gradient[some], every.ridge[some]
        runs = Runs(theta, gradient, ridge, every.anchor[some], every.anchors_sums[some], every.anchors_mean[some])
        rules = Rules(_of_runs(all_rules.update, some), _of_runs(all_rules.proximal, some))
        for step in range(len(rates)):
            if batches.size:
                invoke(batches.epoch, (model, room, batches, team, rules, runs, rates[step, some]))
            else:
                _move(rules, theta, gradient, rates[step, some], 1.0)
            if room.stopped[0]:
                return
            for run in range(team.first, team.end):
                unpad(model, every.theta[run], path.theta[step, places[run]])
            if batches.size and not len(runs.anchor):
                continue
            sum_up(model, room, strips, board, team)
            for run in range(team.first, team.end):
                path.loss[step, places[run]] = board.loss[0, run]
                unpad(model, sums[run], path.gradient[step, places[run]])
                for at in range(0, theta.shape[1], LANES):
                    pull = load(every.ridge, run, at) * load(every.theta, run, at)
                    store(every.gradient, run, at, load(sums, run, at) / rows + pull)


def _epoch(model: Model, room: Room, batches: Batches, team: Team, rules: Rules, runs: Runs, lr: Array) -> None:
    """A short last batch is divided by the full size, or it would add noise that never averages out."""
    theta, gradient, ridge, anchor, anchors_sums, anchors_mean = runs
    _, size, strips, order, next_uint32 = batches
    dataset = slice(team.dataset * strips.each, (team.dataset + 1) * strips.each)
    x, y = strips.x[dataset].reshape(-1, model.width), strips.y[dataset].reshape(-1)
    own, anchors = layers_of(model, theta, gradient), layers_of(model, anchor, anchors_sums)
    for run in range(len(anchor)):
        for at in range(0, theta.shape[1], LANES):
            store(anchor, run, at, load(theta, run, at))
            store(anchors_mean, run, at, load(gradient, run, at) - load(ridge, run, at) * load(theta, run, at))
    shuffle(order, next_uint32, team.shuffler)
    for start in range(0, len(order), size):
        end = min(start + size, len(order))
        for first in range(start, end, len(room.x)):
            if room.stopped[0]:
                return
            count = min(len(room.x), end - first)
            _gather(x, y, order, first, count, room)
            add_strip(model, room, own, room.x, room.y, count, True, 0, room.loss, first > start)
            if len(anchor):
                add_strip(model, room, anchors, room.x, room.y, count, True, 0, room.loss, first > start)
        share = 1.0 if end - start == size else (end - start) / size
        for run in range(len(theta)):
            for at in range(0, theta.shape[1], LANES):
                sums, pull = load(gradient, run, at), load(ridge, run, at) * load(theta, run, at)
                if len(anchor):
                    sums, pull = sums - load(anchors_sums, run, at), pull + load(anchors_mean, run, at)
                store(gradient, run, at, (1 / size) * sums + share * pull)
        _move(rules, theta, gradient, lr, share)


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


def _of_runs(rule: Rule, runs: slice) -> Rule:
    return Rule(rule.address, rule.keys[runs], rule.state[runs])


@cache
def descend() -> Any:
    share = MODEL, ROOM, STRIPS, BOARD, TABLE, INDICES
    return compiled(_descend, numba.void(*share, _BATCHES, _RULES, _RUNS, MATRIX, intp, _PATH))


@cache
def epoch() -> Any:
    return callback(_epoch, numba.void(MODEL, ROOM, _BATCHES, TEAM, _RULES, _RUNS, VECTOR))
