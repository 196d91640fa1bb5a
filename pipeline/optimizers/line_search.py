"""Steps whose length is tried on the full loss. `lr` is the first length tried."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pipeline.optimizers.base import SelfPaced
from pipeline.optimizers.oracle import Oracle
from pipeline.problems.problem import Point
from pipeline.support.arrays import Array, dots
from pipeline.support.kinds import INNER_FRACTION, Number
from pipeline.support.parts import key

MAX_TRIALS = 200  # at the usual shrink, they span sixty powers of ten
LOSS_NOISE = 1e-14  # of a loss, as a share of its size
LONGEST = 1e300  # a length that can still be doubled


def loss_noise(first_loss: Array, loss: Array) -> Array:
    """Losses within this of each other count as equal."""
    return LOSS_NOISE * np.maximum(first_loss, np.abs(loss))


class SearchState(NamedTuple):
    length: Array  # to try first
    first_loss: Array
    recent: Array  # the last few losses; a step need only get below the highest


@dataclass(frozen=True)
class LineSearch(SelfPaced):
    armijo: float = key(INNER_FRACTION, "A step must lower the loss by this share of what the gradient predicts")
    shrink: float = key(
        Number("a number from 0.01 to 0.9", 0.01, 0.9), "The factor that shortens a step after a failed trial"
    )

    is_proximal = True
    memory = 1

    def next_length(self, length: Array, point: Point, found: Point) -> Array:
        """Where the next search begins."""
        raise NotImplementedError

    def init(self, point: Point) -> SearchState:
        return SearchState(np.ravel(self.lr), np.abs(point.loss), np.repeat(point.loss[:, None], self.memory, axis=1))

    def step(self, oracle: Oracle, point: Point, state: SearchState, lr: Array) -> tuple[Point, SearchState]:
        """Shrink the length t until loss(theta - t g) <= ceiling - armijo t |g|^2.

        With l1 or bounds, g is the slope of the proximal step of that length (SpaRSA).
        """
        lengths = state.length.copy()
        armijo, shrink, ceiling = np.ravel(self.armijo), np.ravel(self.shrink), state.recent.max(axis=1)
        noise = loss_noise(state.first_loss, point.loss)
        found, runs = Point(*(values.copy() for values in point)), np.arange(len(lengths))
        for _ in range(MAX_TRIALS):
            rates = lengths[:, None]
            trial = oracle.trial(oracle.proximal(point.theta - rates * point.gradient, rates)[runs], runs)
            direction = oracle.slope(point, rates)
            slope, held = dots(direction, direction), (direction - point.gradient)[runs]
            # Where the loss is too flat to tell, the slope can: the same test, for a quadratic (Hager and Zhang).
            flat = np.abs(trial.loss - ceiling[runs]) <= noise[runs]
            accepted = np.where(
                flat,
                dots(trial.gradient + held, direction[runs]) >= (2 * armijo[runs] - 1) * slope[runs],
                trial.loss <= (ceiling - armijo * lengths * slope)[runs],
            )
            for values, tried in zip(found, trial, strict=True):
                values[runs[accepted]] = tried[accepted]
            runs = runs[~accepted]
            if not len(runs):
                break
            lengths[runs] *= shrink[runs]
        recent = np.concatenate([state.recent[:, 1:], found.loss[:, None]], axis=1)
        return found, SearchState(self.next_length(lengths, point, found), state.first_loss, recent)


class Backtracking(LineSearch):
    """Armijo's rule. Each search begins one notch above the last length, so the length can grow too."""

    def next_length(self, length: Array, point: Point, found: Point) -> Array:
        return np.minimum(length / np.ravel(self.shrink), LONGEST)


class BarzilaiBorwein(LineSearch):
    """t = s.s / s.y for the last changes s in theta and y in g, under a non-monotone Armijo rule (Raydan)."""

    memory, is_dependable = 50, True

    def next_length(self, length: Array, point: Point, found: Point) -> Array:
        moved = found.theta - point.theta
        secant = dots(moved, moved) / dots(moved, found.gradient - point.gradient)
        # Where the loss is straight or bends down, the formula says nothing: go further.
        return np.where((secant > 0) & (secant < np.inf), secant, np.minimum(2 * length, LONGEST))
