"""The compiled pass over the rows, from theta to the sums of its loss and gradient. `kernel` prepares the arguments.

Theta and all that has its shape are padded, so that each unit's weights begin a row of whole lanes. The strips are
summed in stripes, and the stripes in order, so no bits depend on which thread took which.
"""

from functools import cache
from typing import Any, NamedTuple

import numba
from numba import boolean, intp

from pipeline.compiled.cache import CUBE, MATRIX, VECTOR, compiled, invoke, subroutine, tuple_of
from pipeline.compiled.lanes import load, store
from pipeline.compiled.layout import LANES, Strips
from pipeline.compiled.products import dot_products, product
from pipeline.compiled.signals import claim, read, send, wait_for
from pipeline.support.arrays import Array


class Model(NamedTuple):
    head: int  # its address
    keys: Array
    places: Array  # of each parameter in a padded theta
    units: int
    columns: int
    width: int  # the columns, padded
    runs_at_once: int  # one, where more than the first layer stands between two runs' weights
    goes_back: bool  # false where only the loss is wanted


class Room(NamedTuple):
    """One thread's own, but for the flag that tells them all to give up."""

    scores: Array
    x: Array
    y: Array
    loss: Array  # empty, for a head that need not give it
    stopped: Array


class Board(NamedTuple):
    """Where a thread gathers each stripe's sums. Helpers may take stripes, but it never waits for one to come."""

    theta: Array
    loss: Array  # (stripes, runs)
    gradient: Array  # (stripes, runs, padded parameters)
    turn: Array  # a signal that counts the passes begun
    progress: Array  # one for each stripe, which goes up as it is claimed and again as it is summed


class Team(NamedTuple):
    """Neighbouring runs that read the same rows in the same order."""

    first: int
    end: int
    dataset: int
    shuffler: int  # the address of its state


class Layers(NamedTuple):
    """Theta and its gradient, with a row for each run, and again with `height` rows for each."""

    theta: Array
    gradient: Array
    weights: Array
    weight_sums: Array
    height: int


INDICES, TABLE = intp[::1], intp[:, ::1]
MODEL = tuple_of(Model, intp, VECTOR, numba.uintp[::1], intp, intp, intp, intp, boolean)
ROOM = tuple_of(Room, MATRIX, MATRIX, MATRIX, VECTOR, INDICES)
BOARD = tuple_of(Board, MATRIX, MATRIX, CUBE, TABLE, TABLE)
STRIPS, TEAM = tuple_of(Strips, CUBE, CUBE, intp, intp, boolean), tuple_of(Team, *[intp] * 4)


def _sums(
    model: Model,
    room: Room,
    strips: Strips,
    board: Board,
    teams: Array,
    runs: Array,
    theta: Array,
    loss: Array,
    gradient: Array,
) -> None:
    """The last three are not padded. `runs` has the row in them of each of the board's runs."""
    for run in range(len(runs)):
        given, padded = theta[runs[run]], board.theta[run]
        for at in range(len(model.places)):
            padded[model.places[at]] = given[at]
    for row in teams:
        sum_up(model, room, strips, board, team_of(row))
    for run in range(len(runs)):
        loss[runs[run]] = board.loss[0, run]
        unpad(model, board.gradient[0, run], gradient[runs[run]])


def _help(model: Model, room: Room, strips: Strips, board: Board, teams: Array, first: int) -> None:
    """Takes stripes of each pass, from the `first` on, until it is stopped. The board must have only one team."""
    while not room.stopped[0]:
        turn = read(board.turn, 0)
        _take_stripes(model, room, strips, board, team_of(teams[0]), turn, first)
        wait_for(board.turn, 0, turn + 1, room.stopped)


def sum_up(model: Model, room: Room, strips: Strips, board: Board, team: Team) -> None:
    """Leaves the sums at the team's thetas in the board's first stripe."""
    turn, gradient = read(board.turn, 0) + 1, board.gradient[0]
    send(board.turn, 0, turn)
    _take_stripes(model, room, strips, board, team, turn, 0)
    for stripe in range(len(board.loss)):
        wait_for(board.progress, stripe, 2 * turn, room.stopped)
        more = board.gradient[stripe]
        for run in range(team.first, team.end if stripe else 0):
            board.loss[0, run] += board.loss[stripe, run]
            for at in range(0, gradient.shape[1], LANES):
                store(gradient, run, at, load(gradient, run, at) + load(more, run, at))


@subroutine(MODEL, ROOM, STRIPS, BOARD, TEAM, intp, intp)
def _take_stripes(model: Model, room: Room, strips: Strips, board: Board, team: Team, turn: int, first: int) -> None:
    stripes, runs, free, height = len(board.loss), slice(team.first, team.end), 2 * turn - 2, strips.y.shape[2]
    for later in range(first, first + stripes):
        stripe = later - stripes if later >= stripes else later
        if read(board.progress, stripe) != free or not claim(board.progress, stripe, free):
            continue
        layers, loss = layers_of(model, board.theta[runs], board.gradient[stripe, runs]), board.loss[stripe, runs]
        for run in range(len(loss)):
            loss[run] = 0.0
        start = strips.each * stripe // stripes
        for at in range(start, strips.each * (stripe + 1) // stripes):
            if room.stopped[0]:
                return
            x, y = strips.x[team.dataset * strips.each + at], strips.y[team.dataset * strips.each + at]
            count = min(height, strips.rows - at * height)
            add_strip(model, room, layers, x, y, count, strips.by_rows, len(x), loss, at > start)
        send(board.progress, stripe, 2 * turn)


def add_strip(
    model: Model,
    room: Room,
    layers: Layers,
    x: Array,
    y: Array,
    count: int,
    by_rows: bool,
    ahead: int,
    loss: Array,
    adds: bool,
) -> None:
    """Adds the sums of `count` rows to the loss, and to the gradient if it `adds`. Else they replace the gradient."""
    theta, gradient, weights, weight_sums, height = layers
    for run in range(0 if adds else len(theta)):
        for at in range(model.units * model.width, theta.shape[1], LANES):
            store(gradient, run, at, 0.0)
    for run in range(0, len(theta), model.runs_at_once):
        end = min(run + model.runs_at_once, len(theta))
        runs, units = slice(run, end), slice(run * height, (end - 1) * height + model.units)
        scores = room.scores[: units.stop - units.start]
        if by_rows:
            dot_products(weights[units], x, scores, count, model.width, 0, False)
        else:
            product(weights[units], x, scores, count, model.columns, 0, False)
        invoke(model.head, (model.keys, theta[runs], gradient[runs], room.scores, y, loss[runs], count))
        if model.goes_back and by_rows:
            product(scores, x, weight_sums[units], model.width, count, 0 if run else ahead, adds)
        elif model.goes_back:
            dot_products(scores, x, weight_sums[units], model.columns, count, 0 if run else ahead, adds)


def layers_of(model: Model, theta: Array, gradient: Array) -> Layers:
    height = theta.shape[1] // model.width
    shape = len(theta) * height, model.width
    return Layers(theta, gradient, theta.reshape(shape), gradient.reshape(shape), height)


def team_of(row: Array) -> Team:
    return Team(row[0], row[1], row[2], row[3])


def unpad(model: Model, padded: Array, target: Array) -> None:
    for at in range(len(target)):
        target[at] = padded[model.places[at]]


@cache
def sums() -> Any:
    return compiled(_sums, numba.void(MODEL, ROOM, STRIPS, BOARD, TABLE, INDICES, MATRIX, VECTOR, MATRIX))


@cache
def helper() -> Any:
    return compiled(_help, numba.void(MODEL, ROOM, STRIPS, BOARD, TABLE, intp))
