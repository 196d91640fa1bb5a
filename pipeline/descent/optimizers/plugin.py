"""A user's optimizer, written for one theta, as an optimizer of the batched loop."""

from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pipeline.descent.foreign import checked
from pipeline.descent.objective import Point
from pipeline.descent.optimizers.base import Optimizer, State
from pipeline.descent.rows import Array
from pipeline.support.errors import GdsweepError


@dataclass(frozen=True)
class PluginOptimizer(Optimizer):
    """`init(theta)` gives a state, and `update(theta, gradient, state, lr)` the next theta and state."""

    plugin: Any = field(compare=False)
    origin: str
    arguments: str = ""

    def init(self, point: Point, state: State) -> None:
        theta = point.theta.copy()
        if getattr(self.plugin, "vectorized", False):
            state["together"] = self._begin(theta)
        else:
            state["apart"] = np.fromiter(map(self._begin, theta), object)

    def update(self, theta: Array, gradient: Array, state: State, lr: Array) -> Array:
        theta, gradient = theta.copy(), gradient.copy()  # the plug-in may write into them
        if "together" in state:
            return self._update(state["together"], theta, gradient, lr.copy())
        return np.array(list(map(self._update, state["apart"], theta, gradient, lr[:, 0].tolist())))

    def check(self, parameters: int) -> None:
        ones = np.ones((2, parameters))
        state: State = {}
        self.init(Point(ones, ones[:, 0], ones), state)
        self.update(ones, ones, state, np.full((2, 1), 0.01))

    def _begin(self, theta: Array) -> State:
        plugin = deepcopy(self.plugin)  # what it keeps on itself must not leak between runs
        return {"plugin": plugin, "state": plugin.init(theta) if hasattr(plugin, "init") else None}

    def _update(self, own: State, theta: Array, gradient: Array, lr: Any) -> Array:
        result = own["plugin"].update(theta, gradient, own["state"], lr)
        if not isinstance(result, tuple) or len(result) != 2:
            raise GdsweepError(f"{self.origin}: update() must return the pair (theta, state).")
        own["state"] = result[1]
        return checked(result[0], theta.shape, f"{self.origin}: update()")
