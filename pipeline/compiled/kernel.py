"""Calling the compiled loops with NumPy arrays."""

import ctypes
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property, lru_cache
from threading import get_ident
from typing import Any, NamedTuple

import numpy as np

from pipeline.compiled import heads, steps, sums
from pipeline.compiled.layout import CACHE_LINE, LONGEST_STRIP, Pass, Share, aligned_zeros, padded, tallest_strip
from pipeline.compiled.products import TALLEST
from pipeline.compiled.sums import Board, Model, Room
from pipeline.compiled.updates import elementwise
from pipeline.support.arrays import Array
from pipeline.support.cores import offer

UNITS_AT_ONCE = 8  # whole lanes of them, whose scores on a strip fit in the processor's first cache


class Rule(NamedTuple):
    """A compiled update rule, with each run's keys and state."""

    address: int
    keys: Array
    state: Any  # a NamedTuple of arrays, each a column or of theta's shape

    @classmethod
    def of(cls, update: Callable[..., Any], part: Any, state: Any, runs: int) -> "Rule":
        """`update(part, theta, gradient, state, lr)` is plain arithmetic."""
        kind, keys = _keys_read(update, part, runs)
        state_class: type = type(state)
        return cls(elementwise(update, kind, state_class).address, keys, state)


NO_RULE = Rule(0, np.empty((0, 0)), ())


class Descending(NamedTuple):
    """Where all runs stand, and how they move."""

    theta: Array
    gradient: Array
    ridge: Array
    update: Rule
    proximal: Rule
    shufflers: Sequence["np.random.BitGenerator"]
    is_anchored: bool
    rows: int  # that the sums stand for


@dataclass(frozen=True, eq=False)
class Kernel:
    """One loss on data of so many columns."""

    head: Any
    keys: Array
    units: int
    columns: int
    beyond: int = 0  # the parameters past the first layer
    room: int = 0  # the rows of scores that the head needs besides the units'
    goes_back: bool = True  # without, `sums` gives the loss and no gradient

    @classmethod
    def pointwise(cls, terms: Callable[..., Any], loss: Any, columns: int) -> "Kernel":
        """`terms(loss, scores, y)` is plain arithmetic, and gives each row's loss and slope."""
        kind, keys = _keys_read(terms, loss, 1)
        return cls(heads.pointwise(terms, kind), keys[0], 1, columns)

    @classmethod
    def softmax(cls, classes: int, columns: int) -> "Kernel":
        return cls(heads.softmax(), np.array([classes], float), classes, columns)

    @classmethod
    def network(cls, classes: int, hidden: int, intercept: bool, columns: int) -> "Kernel":
        keys, inputs = np.array([classes, hidden, intercept, hidden * padded(columns)], float), hidden + intercept
        return cls(heads.network(), keys, hidden, columns, inputs * max(classes, 1), inputs + max(classes, 1))

    def ready_for_sums(self) -> "Kernel":
        """Compiles here, and not in several threads at once."""
        sums.sums()
        sums.helper()
        return self

    def ready_for_steps(self, mini_batches: bool) -> "Kernel":
        sums.helper()
        steps.descend()
        if mini_batches:
            steps.epoch()
        return self

    def sums(self, share: Share, whole: Pass, theta: Array, loss: Array, gradient: Array) -> None:
        """Fills in its runs' loss and gradient, summed over all rows."""
        board = _board(whole, aligned_zeros(len(share.runs), self._size))
        self._call_helpers(share, board)
        sums.sums()(self.model, self.room_for(share.stopped), board, share.teams, share.runs, theta, loss, gradient)

    def on_scores(self, theta: Array, scores: Array, y: Array) -> tuple[Array, Array, Array]:
        """From the first layer's scores, of (runs, units, rows): the loss, their slopes, and the gradient beyond."""
        runs, theta, slopes = len(theta), self._padded(theta), np.empty(scores.shape)
        loss, gradient = np.zeros(runs), np.zeros((runs, self._size))
        for first in range(0, scores.shape[-1], LONGEST_STRIP):  # the product of more rows' odds could overflow
            strip = slice(first, first + LONGEST_STRIP)
            rows = y[..., strip].shape[-1]
            room, targets = np.zeros((runs, self.units + self.room, padded(rows))), np.zeros((runs, padded(rows)))
            room[:, : self.units, :rows], targets[:, :rows] = scores[..., strip], y[..., strip]
            heads.for_each_run()(self.head.address, self.keys, theta, gradient, room, targets, loss, rows)
            slopes[..., strip] = room[:, : self.units, :rows]
        return loss, slopes, gradient[:, self._places[self.units * self.columns :]]

    def descend(self, share: Share, whole: Pass, batch: Pass, every: Descending, rates: Array, path: Any) -> Array:
        """Fills in its runs' `steps.Path`, by mini-batches if they have a size. Gives the update's state at its end."""
        runs, teams = share.runs, share.teams
        theta, gradient, ridge = (self._padded(values[runs]) for values in (every.theta, every.gradient, every.ridge))
        board = _board(whole, theta)
        board.gradient[0] = gradient
        batches, shufflers = steps.Batches(0, 0, 0, board, board), []
        if batch.size:  # each team draws from its first shuffler, and the others are set to match
            shufflers = [[every.shufflers[run] for run in runs[first:end]] for first, end, *_ in teams]
            teams[:, -1] = [team[0].ctypes.state_address for team in shufflers]
            batches = _batches(batch, theta, every)
        rules = steps.Rules(self._padded_rule(every.update, runs), self._padded_rule(every.proximal, runs))
        room, rates, path = self.room_for(share.stopped), rates.take(runs, axis=1), steps.Path(*path)
        self._call_helpers(share, batches.board)
        steps.descend()(self.model, room, board, teams, runs, batches, rules, ridge, rates, every.rows, path)
        for first, *others in shufflers:
            for shuffler in others:
                shuffler.state = first.state
        return rules.update.state.swapaxes(0, 1).take(self._places, axis=-1)

    def room_for(self, stopped: Array) -> Room:
        """This thread's."""
        return Room(*_scratch(get_ident(), self.model.runs_at_once * self.units + self.room, self.columns), stopped)

    @cached_property
    def model(self) -> Model:
        runs = 1 if self.beyond else padded(-(-UNITS_AT_ONCE // self.units), TALLEST // math.gcd(TALLEST, self.units))
        shape = self.units, self.columns, padded(self.columns), self._size // padded(self.columns)
        return Model(self.head.address, self.keys, self._places.astype(np.uintp), *shape, runs, self.goes_back)

    def _call_helpers(self, share: Share, board: Board) -> None:
        def help_from(stripe: int) -> None:
            sums.helper()(self.model, self.room_for(share.stopped), board, share.teams, stripe)

        for helper in range(1, share.helpers + 1):
            offer(help_from, len(board.loss) * helper // (share.helpers + 1))

    @cached_property
    def _places(self) -> Array:
        """Of each parameter in a padded theta."""
        first_layer = np.arange(self.units)[:, None] * padded(self.columns) + np.arange(self.columns)
        return np.append(first_layer, self.units * padded(self.columns) + np.arange(self.beyond))

    @cached_property
    def _size(self) -> int:
        return padded(int(self._places[-1]) + 1, padded(self.columns))

    def _padded(self, values: Array) -> Array:
        result = aligned_zeros(*values.shape[:-1], self._size)
        result[..., self._places] = values
        return result

    def _padded_rule(self, rule: Rule, runs: Array) -> steps.Rule:
        state = aligned_zeros(len(runs), len(rule.state), self._size)
        for at, field in enumerate(rule.state):
            state[:, at, self._places] = field[runs]
        return steps.Rule(rule.address, rule.keys[runs] if rule.address else rule.keys, state)


def _batches(cut: Pass, theta: Array, every: Descending) -> steps.Batches:
    next_uint32 = ctypes.cast(every.shufflers[0].ctypes.next_uint32, ctypes.c_void_p).value or 0
    board, anchor = _board(cut, theta), aligned_zeros(len(theta) if every.is_anchored else 0, theta.shape[1])
    anchors = _board(cut, anchor)._replace(order=board.order, batch=board.batch)
    return steps.Batches(steps.epoch().address, cut.size, next_uint32, board, anchors)


def _board(cut: Pass, theta: Array) -> Board:
    """No two of its stripes or signals share a line of the cache."""
    line, order = CACHE_LINE // 8, np.empty(cut.strips.rows if cut.size else 0, np.intp)
    signals = np.zeros((cut.stripes + 1, 2 * line), np.intp)
    loss, gradient = np.zeros((cut.stripes, len(theta) + line)), aligned_zeros(cut.stripes, *theta.shape)
    return Board(cut.strips, order, signals[0, 1:3], theta, loss, gradient, signals[:1], signals[1:])


@lru_cache(maxsize=64)
def _scratch(thread: int, units: int, columns: int) -> tuple[Array, Array, Array]:
    """For the scores, and for the x and y of a mini-batch."""
    height = tallest_strip(columns)
    return aligned_zeros(units, height), aligned_zeros(height, padded(columns)), aligned_zeros(1, height)


def _keys_read(rule: Callable[..., Any], part: Any, runs: int) -> tuple["np.dtype[Any]", Array]:
    """The fields of the part that the rule reads: as the type of a record, and as a row of numbers for each run."""
    names = [field.name for field in fields(part) if field.name in rule.__code__.co_names] if part else []
    keys = np.zeros((runs, len(names) + 1))  # a record cannot be empty
    for at, name in enumerate(names):
        keys[:, at : at + 1] = getattr(part, name)
    return np.dtype([(name, float) for name in [*names, "_"]]), keys
