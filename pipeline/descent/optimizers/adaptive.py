"""Steps that are divided by the size of each coordinate's past gradients, in PyTorch's form."""

import numpy as np

from pipeline.descent.objective import Point
from pipeline.descent.optimizers.base import Optimizer, State
from pipeline.descent.rows import Array


class Adagrad(Optimizer):
    """s += g^2; theta -= lr g / (sqrt(s) + eps)"""

    moments = ("squares",)
    stride = 1.0

    def update(self, theta: Array, gradient: Array, state: State, lr: Array) -> Array:
        state["squares"] += gradient * gradient
        return theta - lr * gradient / (np.sqrt(state["squares"]) + state["eps"])


class RmsProp(Optimizer):
    """s = rho s + (1 - rho) g^2; theta -= lr g / (sqrt(s) + eps)"""

    moments = ("squares",)
    stride = 0.03

    def update(self, theta: Array, gradient: Array, state: State, lr: Array) -> Array:
        state["squares"] = _average(state["squares"], gradient * gradient, state["rho"])
        return theta - lr * gradient / (np.sqrt(state["squares"]) + state["eps"])


class Adam(Optimizer):
    """theta -= lr m / (sqrt(s) + eps), where m and s are debiased running averages of g and g^2"""

    moments = ("mean", "squares")
    stride = 0.1

    def init(self, point: Point, state: State) -> None:
        super().init(point, state)
        state["bias1"] = state["bias2"] = np.ones_like(state["beta1"])

    def update(self, theta: Array, gradient: Array, state: State, lr: Array) -> Array:
        state["mean"] = _average(state["mean"], gradient, state["beta1"])
        state["squares"] = _average(state["squares"], gradient * gradient, state["beta2"])
        state["bias1"], state["bias2"] = state["bias1"] * state["beta1"], state["bias2"] * state["beta2"]
        size = np.sqrt(state["squares"] / (1 - state["bias2"])) + state["eps"]
        return theta - lr / (1 - state["bias1"]) * state["mean"] / size


def _average(past: Array, new: Array, memory: Array) -> Array:
    return memory * past + (1 - memory) * new
