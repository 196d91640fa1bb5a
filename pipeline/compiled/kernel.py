"""Calling the compiled loops with NumPy arrays."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property, lru_cache
from threading import get_ident
from typing import Any, NamedTuple

import numpy as np

from pipeline.compiled import heads, loops
from pipeline.compiled.layout import LONGEST_STRIP, Strips, aligned_zeros, padded, strip_height
from pipeline.compiled.products import TILES
from pipeline.compiled.updates import elementwise
from pipeline.support.arrays import Array

UNITS_AT_ONCE = 8  # whole lanes of them, whose scores on a strip fit in the processor's first cache
TALLEST = TILES[0][0]  # the units taken at once fill whole tiles of this height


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

    def take(self, runs: Array) -> "Rule":
        return Rule(self.address, self.keys[runs], type(self.state)(*(field[runs] for field in self.state)))


NO_RULE = Rule(0, np.empty((0, 0)), ())
_UNSHUFFLED = loops.Shuffled(0, 0, np.empty((0, 0, 0)), np.empty((0, 0)), np.empty((0, 0, 0), np.intp))


@dataclass(frozen=True, eq=False)
class Kernel:
    """One loss on data of so many columns. Its methods work on one thread, and give up once `stopped[0]` is set."""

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
        loops.sums()
        return self

    def ready_for_steps(self, mini_batches: bool) -> "Kernel":
        loops.descend()
        if mini_batches:
            loops.epoch()
        return self

    def sums(self, strips: Strips, ends: Array, teams: Array, theta: Array, stopped: Array) -> tuple[Array, Array]:
        """The loss and gradient, summed over each stripe, as (stripes, runs, ...)."""
        shape = ends.shape[1] - 1, len(theta)
        loss, gradient, padded_theta = (
            np.zeros(shape),
            np.zeros((*shape, self._size)),
            np.zeros((len(theta), self._size)),
        )
        padded_theta[:, self._places] = theta  # it is read a number at a time, and so need not be aligned
        loops.sums()(self.model, self.room_for(stopped), strips, ends, teams, padded_theta, loss, gradient)
        return loss, self._unpadded(gradient)

    def on_scores(self, theta: Array, scores: Array, y: Array) -> tuple[Array, Array, Array]:
        """From the first layer's scores, of (runs, units, rows): the loss, their slopes, and the gradient beyond."""
        runs, theta, slopes = len(theta), self._padded(theta), np.empty(scores.shape)
        loss, gradient = np.zeros(runs), np.zeros((runs, self._size))
        for first in range(0, scores.shape[-1], LONGEST_STRIP):  # the product of more rows' odds could overflow
            strip = slice(first, first + LONGEST_STRIP)
            rows = y[..., strip].shape[-1]
            room, targets = np.zeros((runs, self.units + self.room, padded(rows))), np.zeros((runs, padded(rows)))
            room[:, : self.units, :rows], targets[:, :rows] = scores[..., strip], y[..., strip]
            loops.heads()(self.model, theta, gradient, room, targets, loss, rows)
            slopes[..., strip] = room[:, : self.units, :rows]
        return loss, slopes, gradient[:, self._places[self.units * self.columns :]]

    def descend(
        self,
        strips: Strips,
        ends: Array,
        rows: int,
        batches: tuple[int, Array, Array, Array] | None,
        is_anchored: bool,
        rules: Sequence[Rule],
        teams: Array,
        arrays: Array,
        rates: Array,
        stopped: Array,
    ) -> tuple[Array, ...]:
        """`arrays` are theta, the gradient and the ridge. Gives the `Path`, and the first rule's state at its end."""
        steps, runs = rates.shape
        path = loops.Path(*(aligned_zeros(steps, runs, *shape) for shape in ([self._size], [], [self._size])))
        padded_rules = loops.Rules(*(loops.Rule(*rule[:2], self._padded_state(rule.state, runs)) for rule in rules))
        shuffled = loops.Shuffled(loops.epoch().address, *batches) if batches else _UNSHUFFLED
        every = loops.Runs(*self._padded(arrays), *aligned_zeros(3, runs if is_anchored else 0, self._size))
        room, rates = self.room_for(stopped, runs), np.ascontiguousarray(rates)
        loops.descend()(self.model, room, strips, ends, shuffled, padded_rules, teams, every, rates, rows, path)
        state = padded_rules.update.state.swapaxes(0, 1)
        return self._unpadded(path.theta), path.loss, self._unpadded(path.gradient), self._unpadded(state)

    def room_for(self, stopped: Array, losses: int = 0) -> loops.Room:
        """This thread's."""
        scratch = _scratch(get_ident(), self.model.runs_at_once * self.units + self.room, self.columns)
        return loops.Room(*scratch, np.zeros(losses), stopped)

    @cached_property
    def model(self) -> loops.Model:
        runs = 1 if self.beyond else padded(-(-UNITS_AT_ONCE // self.units), TALLEST // math.gcd(TALLEST, self.units))
        shape = self.units, self.columns, padded(self.columns)
        return loops.Model(self.head.address, self.keys, *shape, runs, int(self.goes_back))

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

    def _unpadded(self, values: Array) -> Array:
        return values.take(self._places, axis=-1)

    def _padded_state(self, state: Sequence[Array], runs: int) -> Array:
        result = aligned_zeros(runs, len(state), self._size)
        for at, field in enumerate(state):
            result[:, at, self._places] = field
        return result


@lru_cache(maxsize=64)
def _scratch(thread: int, units: int, columns: int) -> tuple[Array, Array, Array]:
    """For the scores, and for the x and y of a mini-batch."""
    height = strip_height(columns)
    return aligned_zeros(units, height), aligned_zeros(height, padded(columns)), aligned_zeros(1, height)


def _keys_read(rule: Callable[..., Any], part: Any, runs: int) -> tuple["np.dtype[Any]", Array]:
    """The fields of the part that the rule reads: as the type of a record, and as a row of numbers for each run."""
    names = [field.name for field in fields(part) if field.name in rule.__code__.co_names] if part else []
    keys = np.zeros((runs, len(names) + 1))  # a record cannot be empty
    for at, name in enumerate(names):
        keys[:, at : at + 1] = getattr(part, name)
    return np.dtype([(name, float) for name in [*names, "_"]]), keys
