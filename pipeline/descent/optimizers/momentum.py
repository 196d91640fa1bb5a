"""Steps that are linear in the gradients. On least squares, theory tells exactly what they do."""

from pipeline.descent.optimizers.base import Optimizer, State
from pipeline.descent.rows import Array


class GradientDescent(Optimizer):
    """theta -= lr g"""

    def update(self, theta: Array, gradient: Array, state: State, lr: Array) -> Array:
        return theta - lr * gradient


class Momentum(Optimizer):
    """v = momentum v + g; theta -= lr v (Polyak's heavy ball)"""

    moments = ("velocity",)

    def update(self, theta: Array, gradient: Array, state: State, lr: Array) -> Array:
        state["velocity"] = state["momentum"] * state["velocity"] + gradient
        return theta - lr * state["velocity"]


class Nesterov(Optimizer):
    """v = momentum v + g; theta -= lr (g + momentum v)"""

    moments = ("velocity",)

    def update(self, theta: Array, gradient: Array, state: State, lr: Array) -> Array:
        state["velocity"] = state["momentum"] * state["velocity"] + gradient
        return theta - lr * (gradient + state["momentum"] * state["velocity"])
