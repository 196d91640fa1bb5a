"""The compiled pass over the rows, from theta to the sums of its loss and gradient. `kernel` prepares the arguments.

Theta and all that has its shape are padded, so that each unit's weights begin a row of whole lanes. The rows are
summed in stripes, and the stripes in order, so no bits depend on which thread took which.
"""

from functools import cache
from typing import Any, NamedTuple

import numba
from numba import boolean, intp

from pipeline.compiled.cache import CUBE, MATRIX, VECTOR, compiled, invoke, subroutine, tuple_of
from pipeline.compiled.lanes import as_matrix, load, prefetch, store
from pipeline.compiled.layout import CACHE_LINE, LANES, Strips
from pipeline.compiled.products import dot_products, product
from pipeline.compiled.signals import claim, read, send, wait_for
from pipeline.support.arrays import Array

CACHED_NUMBERS = 2**20  # so much data stays in the processor's caches, and fetching it ahead would only cost time
ROWS_AHEAD = 16  # of a shuffle, that are on their way from memory


class Model(NamedTuple):
    head: int  # its address
    keys: Array
    places: Array  # of each parameter in a padded theta
    units: int
    columns: int
    width: int  # the columns, padded
    height: int  # the rows of that width in a padded theta
    runs_at_once: int  # one, where more than the first layer stands between two runs' weights
    goes_back: bool  # false where only the loss is wanted


class Room(NamedTuple):
    """One thread's own, but for the flag that tells them all to give up."""

    scores: Array
    x: Array
    y: Array
    stopped: Array


class Board(NamedTuple):
    """Where a thread gathers each stripe's sums. Helpers may take stripes, but it never waits for one to come."""

    strips: Strips
    order: Array  # a shuffle of the rows, or empty for a pass over them all
    batch: Array  # where the rows to sum begin and end in that
    theta: Array
    loss: Array  # (stripes, runs); a mini-batch has none
    gradient: Array  # (stripes, runs, padded parameters)
    turn: Array  # a signal that counts the passes begun
    progress: Array  # one for each stripe, which goes up as it is claimed and again as it is summed


class Team(NamedTuple):
    """Neighbouring runs that read the same rows in the same order."""

    first: int
    end: int
    dataset: int
    shuffler: int  # the address of its state


class Strip(NamedTuple):
    x: Array
    y: Array
    rows: int
    by_rows: bool
    ahead: int  # how many rows of x further on the next one begins, or 0


INDICES, TABLE = intp[::1], intp[:, ::1]
MODEL = tuple_of(Model, intp, VECTOR, numba.uintp[::1], intp, intp, intp, intp, intp, boolean)
ROOM, TEAM = tuple_of(Room, MATRIX, MATRIX, MATRIX, INDICES), tuple_of(Team, *[intp] * 4)
_STRIPS = tuple_of(Strips, CUBE, CUBE, intp, intp, boolean)
BOARD = tuple_of(Board, _STRIPS, INDICES, INDICES, MATRIX, MATRIX, CUBE, TABLE, TABLE)


def _sums(
    model: Model, room: Room, board: Board, teams: Array, runs: Array, theta: Array, loss: Array, gradient: Array
) -> None:
    """The last three are not padded. `runs` has the row in them of each of the board's runs."""
    for run in range(len(runs)):
        given, padded = theta[runs[run]], board.theta[run]
        for at in range(len(model.places)):
            padded[model.places[at]] = given[at]
    for row in teams:
        sum_up(model, room, board, team_of(row))
    for run in range(len(runs)):
        loss[runs[run]] = board.loss[0, run]
        unpad(model, board.gradient[0, run], gradient[runs[run]])


def _help(model: Model, room: Room, board: Board, teams: Array, first: int) -> None:
    """Takes stripes of each pass, from the `first` on, until it is stopped. The board must have only one team."""
    while not room.stopped[0]:
        turn = read(board.turn, 0)
        _take_stripes(model, room, board, team_of(teams[0]), turn, first)
        wait_for(board.turn, 0, turn + 1, room.stopped)


def sum_up(model: Model, room: Room, board: Board, team: Team) -> None:
    """Leaves the sums at the team's thetas in the board's first stripe."""
    turn, gradient = read(board.turn, 0) + 1, board.gradient[0]
    send(board.turn, 0, turn)
    _take_stripes(model, room, board, team, turn, 0)
    wait_for(board.progress, 0, 2 * turn, room.stopped)
    for stripe in range(1, len(board.loss)):
        wait_for(board.progress, stripe, 2 * turn, room.stopped)
        more = board.gradient[stripe]
        for run in range(team.first, team.end):
            board.loss[0, run] += board.loss[stripe, run]
            for at in range(0, gradient.shape[1], LANES):
                store(gradient, run, at, load(gradient, run, at) + load(more, run, at))


@subroutine(MODEL, ROOM, BOARD, TEAM, intp, intp)
def _take_stripes(model: Model, room: Room, board: Board, team: Team, turn: int, first: int) -> None:
    stripes, free = len(board.loss), 2 * turn - 2
    for later in range(first, first + stripes):
        stripe = later - stripes if later >= stripes else later
        if read(board.progress, stripe) != free or not claim(board.progress, stripe, free):
            continue
        if len(board.order):
            sum_batch(model, room, board, team, stripe)
        else:
            _sum_strips(model, room, board, team, stripe)
        send(board.progress, stripe, 2 * turn)


def _sum_strips(model: Model, room: Room, board: Board, team: Team, stripe: int) -> None:
    strips, runs, height = board.strips, slice(team.first, team.end), board.strips.y.shape[2]
    theta, loss, gradient = board.theta[runs], board.loss[stripe, runs], board.gradient[stripe, runs]
    for run in range(len(loss)):
        loss[run] = 0.0
    ahead = strips.x.shape[1] if strips.x.size > CACHED_NUMBERS else 0
    first, end = _part(0, strips.each, stripe, len(board.loss))
    for at in range(first, end):
        if room.stopped[0]:
            return
        x, y = strips.x[team.dataset * strips.each + at], strips.y[team.dataset * strips.each + at]
        strip = Strip(x, y, min(height, strips.rows - at * height), strips.by_rows, ahead)
        _add_strip(model, room, strip, theta, loss, gradient, at > first)


def sum_batch(model: Model, room: Room, board: Board, team: Team, stripe: int) -> None:
    strips, runs = board.strips, slice(team.first, team.end)
    theta, no_loss, gradient = board.theta[runs], board.loss[0, :0], board.gradient[stripe, runs]
    own = slice(team.dataset * strips.each, None)
    x, y = as_matrix(strips.x[own], strips.rows, model.width), as_matrix(strips.y[own], 1, strips.rows)[0]
    (at, end), adds = _part(board.batch[0], board.batch[1], stripe, len(board.loss)), False
    while (at < end or not adds) and not room.stopped[0]:  # an empty stripe still sets its gradient
        count = min(len(room.x), end - at)
        _gather(x, y, board.order[at:], count, room)
        _add_strip(model, room, Strip(room.x, room.y, count, True, 0), theta, no_loss, gradient, adds)
        at, adds = at + count, True


def _part(first: int, end: int, stripe: int, stripes: int) -> tuple[int, int]:
    if stripes == 1:  # a division would be felt in batches of one row
        return first, end
    return first + (end - first) * stripe // stripes, first + (end - first) * (stripe + 1) // stripes


def _gather(x: Array, y: Array, order: Array, count: int, room: Room) -> None:
    for place in range(count):
        row, coming = order[place], order[min(place + ROWS_AHEAD, len(order) - 1)]
        prefetch(y, coming)
        for at in range(0, x.shape[1], CACHE_LINE // 8):
            prefetch(x[coming], at)
        for at in range(0, x.shape[1], LANES):
            store(room.x, place, at, load(x, row, at))
        room.y[0, place] = y[row]


def _add_strip(model: Model, room: Room, strip: Strip, theta: Array, loss: Array, gradient: Array, adds: bool) -> None:
    """Adds its sums to the loss, and to the gradient if it `adds`. Else they replace the gradient."""
    x, y, count, by_rows, ahead = strip
    height = len(theta) * model.height
    weights, weight_sums = as_matrix(theta, height, model.width), as_matrix(gradient, height, model.width)
    for run in range(0 if adds else len(theta)):
        for at in range(model.units * model.width, theta.shape[1], LANES):
            store(gradient, run, at, 0.0)
    run = 0
    while run < len(theta):
        end = min(run + model.runs_at_once, len(theta))
        runs, units = slice(run, end), slice(run * model.height, (end - 1) * model.height + model.units)
        scores, fetched = room.scores[: units.stop - units.start], 0 if run else ahead
        if by_rows:
            dot_products(weights[units], x, scores, count, model.width, fetched, False)
        else:
            product(weights[units], x, scores, count, model.columns, fetched, False)
        invoke(model.head, (model.keys, theta[runs], gradient[runs], room.scores, y, loss[runs], count))
        if model.goes_back and by_rows:
            product(scores, x, weight_sums[units], model.width, count, fetched, adds)
        elif model.goes_back:
            dot_products(scores, x, weight_sums[units], model.columns, count, fetched, adds)
        run = end


def team_of(row: Array) -> Team:
    return Team(row[0], row[1], row[2], row[3])


def unpad(model: Model, padded: Array, target: Array) -> None:
    for at in range(len(target)):
        target[at] = padded[model.places[at]]


@cache
def sums() -> Any:
    return compiled(_sums, numba.void(MODEL, ROOM, BOARD, TABLE, INDICES, MATRIX, VECTOR, MATRIX))


@cache
def helper() -> Any:
    return compiled(_help, numba.void(MODEL, ROOM, BOARD, TABLE, intp))
