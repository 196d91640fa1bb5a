"""Steps whose length is tried on the full loss. `lr` is the first length tried."""

import numpy as np

from pipeline.descent.objective import Objective, Point
from pipeline.descent.optimizers.base import Optimizer, State
from pipeline.descent.rows import Array

MAX_TRIALS = 200
ROUNDING = 1e-14


class LineSearch(Optimizer):
    def init(self, point: Point, state: State) -> None:
        state["length"] = state["lr"][:, 0]
        state["first_loss"] = np.abs(point.loss)
        state["extra_evals"] = np.zeros((len(point.loss), 2))  # gradients beyond one a step, and losses

    def search(self, objective: Objective, point: Point, state: State, ceiling: Array) -> Point:
        """Shrink the length t until loss(theta - t g) <= ceiling - armijo t |g|^2."""
        lengths, slope = state["length"].copy(), np.vecdot(point.gradient, point.gradient)
        armijo, shrink = state["armijo"][:, 0], state["shrink"][:, 0]
        noise = ROUNDING * np.maximum(state["first_loss"], np.abs(point.loss))
        found, spent = Point(*(values.copy() for values in point)), state["extra_evals"].copy()
        runs = np.arange(len(lengths))
        for _ in range(MAX_TRIALS):
            trying = objective if len(runs) == len(lengths) else objective.take(runs)
            trial = trying.at(point.theta[runs] - lengths[runs, None] * point.gradient[runs])
            # Where the loss is too flat to tell, the slope can: the same test, for a quadratic (Hager and Zhang).
            flat = np.abs(trial.loss - ceiling[runs]) <= noise[runs]
            accepted = np.where(
                flat,
                np.vecdot(trial.gradient, point.gradient[runs]) >= (2 * armijo[runs] - 1) * slope[runs],
                trial.loss <= (ceiling - armijo * lengths * slope)[runs],
            )
            spent[runs, 0] += flat & ~accepted
            spent[runs, 1] += 1
            for values, tried in zip(found, trial, strict=True):
                values[runs[accepted]] = tried[accepted]
            runs = runs[~accepted]
            if not len(runs):
                break
            lengths[runs] *= shrink[runs]
        state["length"], state["extra_evals"] = lengths, spent
        return found


class Backtracking(LineSearch):
    """Armijo's rule. Each search begins one notch above the last length, so the length can grow too."""

    def advance(self, objective: Objective, point: Point, state: State, lr: Array) -> Point:
        found = self.search(objective, point, state, point.loss)
        state["length"] = np.minimum(state["length"] / state["shrink"][:, 0], 1e300)
        return found


class BarzilaiBorwein(LineSearch):
    """t = s.s / s.y for the last changes s in theta and y in g, under a non-monotone Armijo rule (Raydan)."""

    MEMORY = 50

    def init(self, point: Point, state: State) -> None:
        super().init(point, state)
        state["recent"] = np.repeat(point.loss[:, None], self.MEMORY, axis=1)

    def advance(self, objective: Objective, point: Point, state: State, lr: Array) -> Point:
        found = self.search(objective, point, state, state["recent"].max(axis=1))
        state["recent"] = np.concatenate([state["recent"][:, 1:], found.loss[:, None]], axis=1)
        moved = found.theta - point.theta
        length = np.vecdot(moved, moved) / np.vecdot(moved, found.gradient - point.gradient)
        # Where the loss is straight or bends down, the formula says nothing: go further.
        state["length"] = np.where((length > 0) & (length < np.inf), length, np.minimum(2 * state["length"], 1e300))
        return found
