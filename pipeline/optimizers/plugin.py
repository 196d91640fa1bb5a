"""A user's optimizer, written for one theta, as an optimizer of the batched loop."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pipeline.optimizers.base import Optimizer
from pipeline.problems.problem import Point
from pipeline.support.arrays import Array, checked_array
from pipeline.support.errors import GdsweepError


@dataclass
class Session:
    """One object of the user's class, with its state, which is never looked into."""

    instance: Any
    state: Any
    width: int  # how many runs it began with; 0 where it takes a single theta


class Sessions(NamedTuple):
    session: Array  # of each run. A vectorized plug-in has one for all,
    row: Array  # in which each run keeps its row.


class PluginOptimizer(Optimizer):
    """`init(theta)` gives a state, and `update(theta, gradient, state, lr)` the next theta and state."""

    is_foreign = True

    def init(self, point: Point) -> Sessions:
        theta = point.theta.copy()
        if getattr(self._instance(), "vectorized", False):
            sessions = [self._begin(theta, len(theta))] * len(theta)
        else:
            sessions = [self._begin(own, 0) for own in theta]
        return Sessions(np.fromiter(sessions, object), np.arange(len(theta)))

    def update(self, theta: Array, gradient: Array, state: Sessions, lr: Array) -> tuple[Array, Sessions]:
        if not (width := state.session[0].width):
            copies = theta.copy(), gradient.copy()  # the plug-in may write into them
            return np.array(list(map(self._update, state.session, *copies, lr[:, 0].tolist()))), state
        sources = np.zeros(width, int)  # the rows of runs that have ended get the numbers of one that goes on
        sources[state.row] = np.arange(len(theta))
        return self._update(state.session[0], theta[sources], gradient[sources], lr[sources])[state.row], state

    def check(self, parameters: int) -> None:
        ones = np.ones((2, parameters))
        self.update(ones, ones, self.init(Point(ones, ones[:, 0], ones)), np.full((2, 1), 0.01))

    def _instance(self) -> Any:
        return self.code.instance(self.declared_keys(), ("update",))

    def _begin(self, theta: Array, width: int) -> Session:
        instance = self._instance()  # a new one, so that what it keeps on itself cannot leak between runs
        return Session(instance, instance.init(theta) if hasattr(instance, "init") else None, width)

    def _update(self, session: Session, theta: Array, gradient: Array, lr: Any) -> Array:
        result = session.instance.update(theta, gradient, session.state, lr)
        theta, session.state = checked_pair(result, theta.shape, f"{self.code.origin}: update()")
        return theta


def checked_pair(result: Any, shape: tuple[int, ...], caller: str) -> tuple[Array, Any]:
    if not isinstance(result, tuple) or len(result) != 2:
        raise GdsweepError(f"{caller} must return the pair (theta, state).")
    return checked_array(result[0], shape, caller), result[1]
