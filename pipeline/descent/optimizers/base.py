"""What the loop needs from an optimizer."""

from typing import Any

import numpy as np

from pipeline.descent.objective import Objective, Point
from pipeline.descent.rows import Array

# Arrays with the runs first. It begins with each hyperparameter as a (runs, 1) column.
State = dict[str, Any]


class Optimizer:
    moments: tuple[str, ...] = ()  # the parts of the state that are shaped like theta and start at zero
    stride: float | None = None  # where steps are about lr long: lr=auto, as a share of the distance to go

    def init(self, point: Point, state: State) -> None:
        state.update({name: np.zeros_like(point.theta) for name in self.moments})

    def update(self, theta: Array, gradient: Array, state: State, lr: Array) -> Array:
        """The next theta. The state is changed in place."""
        raise NotImplementedError

    def advance(self, objective: Objective, point: Point, state: State, lr: Array) -> Point:
        return objective.at(self.update(point.theta, point.gradient, state, lr))
