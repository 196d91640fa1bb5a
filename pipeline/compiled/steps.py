"""The compiled loops over steps and mini-batches. `kernel` prepares the arguments, padded as those of `sums` are."""

from functools import cache
from typing import Any, NamedTuple

import numba
from numba import intp

from pipeline.compiled.cache import CUBE, MATRIX, VECTOR, callback, compiled, invoke, tuple_of
from pipeline.compiled.lanes import load, store
from pipeline.compiled.layout import LANES
from pipeline.compiled.shuffle import shuffle
from pipeline.compiled.sums import (
    BOARD,
    INDICES,
    MODEL,
    ROOM,
    TABLE,
    TEAM,
    Board,
    Model,
    Room,
    Team,
    sum_batch,
    sum_up,
    team_of,
    unpad,
)
from pipeline.support.arrays import Array


class Batches(NamedTuple):
    """The size is 0 where there are no mini-batches. SVRG's anchor is the theta with which an epoch begins."""

    epoch: int  # its address
    size: int
    next_uint32: int  # the address of the shufflers' function
    board: Board
    anchors: Board  # it has no runs but for SVRG


class Rule(NamedTuple):
    address: int  # 0 for no rule
    keys: Array
    state: Array


class Rules(NamedTuple):
    update: Rule
    proximal: Rule


class Path(NamedTuple):
    """Each has the steps first, and is not padded. The loss and gradient are sums over the rows."""

    theta: Array
    loss: Array
    gradient: Array


_RULES, _PATH = tuple_of(Rules, *[tuple_of(Rule, intp, MATRIX, CUBE)] * 2), tuple_of(Path, CUBE, MATRIX, CUBE)
_BATCHES = tuple_of(Batches, intp, intp, intp, BOARD, BOARD)


def _descend(
    model: Model,
    room: Room,
    board: Board,
    teams: Array,
    places: Array,
    batches: Batches,
    all_rules: Rules,
    ridge: Array,
    rates: Array,
    rows: int,
    path: Path,
) -> None:
    """From the board's theta, with its gradient in the first stripe. `places` has each run's in the path.

    All rows are summed only where the next step needs that.
    """
    theta, gradient = board.theta, board.gradient[0]
    for row in teams:
        team = team_of(row)
        runs = slice(team.first, team.end)
        rules = Rules(_of_runs(all_rules.update, runs), _of_runs(all_rules.proximal, runs))
        for step in range(len(rates)):
            if batches.size:
                invoke(batches.epoch, (model, room, batches, team, rules, ridge, gradient, rates[step, runs]))
            else:
                _move(rules, theta[runs], gradient[runs], rates[step, runs], 1.0)
            if room.stopped[0]:
                return
            for run in range(team.first, team.end):
                unpad(model, theta[run], path.theta[step, places[run]])
            if batches.size and not len(batches.anchors.theta):
                continue
            sum_up(model, room, board, team)
            for run in range(team.first, team.end):
                path.loss[step, places[run]] = board.loss[0, run]
                unpad(model, gradient[run], path.gradient[step, places[run]])
                for at in range(0, theta.shape[1], LANES):
                    pull = load(ridge, run, at) * load(theta, run, at)
                    store(gradient, run, at, load(gradient, run, at) / rows + pull)


def _epoch(
    model: Model, room: Room, batches: Batches, team: Team, rules: Rules, ridge: Array, whole: Array, lr: Array
) -> None:
    """A short last batch is divided by the full size, or it would add noise that never averages out.

    `whole` is the gradient on all rows, from which SVRG takes the penalty's part.
    """
    _, size, next_uint32, board, anchors = batches
    theta, gradient, anchors_sums = board.theta, board.gradient[0], anchors.gradient[0]
    rows, runs, is_anchored = len(board.order), slice(team.first, team.end), len(anchors.theta) > 0
    for run in range(team.first, team.end if is_anchored else 0):
        for at in range(0, theta.shape[1], LANES):
            store(anchors.theta, run, at, load(theta, run, at))
            store(whole, run, at, load(whole, run, at) - load(ridge, run, at) * load(theta, run, at))
    shuffle(board.order, next_uint32, team.shuffler)
    for start in range(0, rows, size):
        if room.stopped[0]:
            return
        board.batch[0], board.batch[1] = start, min(start + size, rows)
        if len(board.loss) == 1:  # with no stripes to share, the signals would only cost time
            sum_batch(model, room, board, team, 0)
        else:
            sum_up(model, room, board, team)
        if is_anchored:
            sum_up(model, room, anchors, team)
        share = 1.0 if start + size <= rows else (rows - start) / size
        for run in range(team.first, team.end):
            for at in range(0, theta.shape[1], LANES):
                sums, pull = load(gradient, run, at), load(ridge, run, at) * load(theta, run, at)
                if is_anchored:
                    sums, pull = sums - load(anchors_sums, run, at), pull + load(whole, run, at)
                store(gradient, run, at, (1 / size) * sums + share * pull)
        _move(rules, theta[runs], gradient[runs], lr, share)


def _move(rules: Rules, theta: Array, gradient: Array, lr: Array, share: float) -> None:
    update, proximal = rules
    invoke(update.address, (update.keys, theta, gradient, update.state, lr, 1.0))
    if proximal.address:
        invoke(proximal.address, (proximal.keys, theta, gradient, proximal.state, lr, share))


def _of_runs(rule: Rule, runs: slice) -> Rule:
    return Rule(rule.address, rule.keys[runs], rule.state[runs])


@cache
def descend() -> Any:
    share = MODEL, ROOM, BOARD, TABLE, INDICES
    return compiled(_descend, numba.void(*share, _BATCHES, _RULES, MATRIX, MATRIX, intp, _PATH))


@cache
def epoch() -> Any:
    return callback(_epoch, numba.void(MODEL, ROOM, _BATCHES, TEAM, _RULES, MATRIX, MATRIX, VECTOR))
