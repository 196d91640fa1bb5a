"""How near a run ended to the optimum, and that in words."""

from dataclasses import dataclass

import numpy as np

from pipeline.descent.history import Trace
from pipeline.descent.run import Run
from pipeline.support.words import rounded_up, short

NEAR_PREDICTIONS, NEAR_THETA, NEAR_GAP = 0.01, 0.05, 0.01
FLAT_BOTTOM = 1e-12  # a gap that is as good as none, as a share of what the features explain
COARSEST_FLOOR = 1e-8  # and the most that rounding may raise that to
STATED_BOTTOM = 1e-6  # where only the least loss is stated. A local minimum may come close to it.
TELLING = 0.1  # past this, one parameter's error says little: its optimum may be zero


@dataclass(frozen=True)
class Accuracy:
    """How far a run ended from the optimum. Each number is an error, as a share of the optimum's own size."""

    gap: float
    at_bottom: bool  # it has the optimum's loss, which may be flat there
    predictions: float = np.inf  # against their spread
    weights: float = np.inf  # in the directions that the data determine, each by its column's size
    printed: float = np.inf  # of the worst parameter, in the user's units
    outputs: str = ""  # what `predictions` is about

    @classmethod
    def of(cls, run: Run, trace: Trace) -> "Accuracy":
        problem, theta = run.problem, trace.theta[-1]
        optimum = problem.optimum_near(theta)
        gap = float(trace.curves.gap[-1]) / problem.gap_scale
        bottom = np.clip(2 * problem.gap_floor / problem.gap_scale, FLAT_BOTTOM, COARSEST_FLOOR)
        if optimum.theta is None:
            return cls(gap, at_bottom=gap <= (STATED_BOTTOM if optimum.is_stated else NEAR_PREDICTIONS**2))
        best, found, doubt = problem.to_user(np.array([optimum.theta, theta, np.zeros(problem.size) + optimum.doubt]))
        off = np.abs(found - best) + np.abs(doubt)
        printed = float(np.max(off / np.abs(best), where=off > 0, initial=np.finfo(float).eps))
        return cls(
            gap, not problem.hessian and gap <= bottom, *problem.errors(theta, run.start), printed, problem.outputs
        )

    def within(self, error: float) -> bool:
        return max(self.predictions, self.weights) <= error and self.gap <= NEAR_GAP

    @property
    def is_near(self) -> bool:
        return self.at_bottom or (self.predictions <= NEAR_PREDICTIONS and self.within(NEAR_THETA))

    def __str__(self) -> str:
        if np.isinf(self.predictions):
            return f"{_percent(self.gap)} of the loss is left where none need be"
        if max(self.printed, self.predictions) <= TELLING:
            return f"{_off_by(max(self.printed, self.predictions))} the optimum"
        if self.predictions > 10:
            return "far from the optimum"
        words = f"{self.outputs} {_off_by(max(self.predictions, 1e-15))} the optimum's"
        if self.weights > NEAR_THETA >= self.predictions:
            words += f", but theta {_off_by(self.weights).removesuffix(' of')}"
        return words


def _off_by(error: float) -> str:
    return f"within {short(rounded_up(error, 1), 1)} of" if error < 1e-4 else f"{_percent(error)} off"


def _percent(share: float) -> str:
    return f"{short(rounded_up(100 * share, 2))}%"
