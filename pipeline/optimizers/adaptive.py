"""Steps that are divided by the size of each coordinate's past gradients, in PyTorch's form."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from pipeline.optimizers.base import Optimizer
from pipeline.optimizers.oracle import Outset
from pipeline.problems.problem import Point
from pipeline.support.arrays import Array
from pipeline.support.kinds import FRACTION, POSITIVE
from pipeline.support.parts import key


class Sizes(NamedTuple):
    squares: Array


@dataclass(frozen=True)
class Adaptive(Optimizer):
    eps: float = key(POSITIVE, "Added to the gradient's size, so that nothing is divided by zero")

    normalizes = True
    stride = 1.0  # lr=auto, as a share of the distance to go

    def init(self, point: Point) -> Any:
        return Sizes(np.zeros_like(point.theta))

    def at_safe_rate(self, outset: Outset) -> Self:
        """eps becomes a share of the gradient's scale, so that the target's unit changes nothing."""
        problem = outset.problem
        return replace(
            self, lr=self.stride * problem.distance(outset.start), eps=self.eps * (problem.gradient_scale or 1.0)
        )

    def metrics(self) -> dict[str, float]:
        return super().metrics() | {"eps": self.eps}


class Adagrad(Adaptive):
    """s += g^2; theta -= lr g / (sqrt(s) + eps)"""

    def update(self, theta: Array, gradient: Array, state: Sizes, lr: Array) -> tuple[Array, Sizes]:
        squares = state.squares + gradient * gradient
        return theta - lr * gradient / (np.sqrt(squares) + self.eps), Sizes(squares)


@dataclass(frozen=True)
class RmsProp(Adaptive):
    """s = rho s + (1 - rho) g^2; theta -= lr g / (sqrt(s) + eps)"""

    rho: float = key(FRACTION, "The share of the running average of squared gradients that each step keeps")

    jitters, stride = True, 0.03
    mini_batch_tolerance = 1e-4  # its short memory biases each step

    def update(self, theta: Array, gradient: Array, state: Sizes, lr: Array) -> tuple[Array, Sizes]:
        squares = _average(state.squares, gradient * gradient, self.rho)
        return theta - lr * gradient / (np.sqrt(squares) + self.eps), Sizes(squares)


class Moments(NamedTuple):
    mean: Array
    squares: Array
    weight1: Array  # the same averages of ones, by which they are debiased
    weight2: Array


@dataclass(frozen=True)
class Adam(Adaptive):
    """theta -= lr m / (sqrt(s) + eps), where m and s are debiased running averages of g and g^2"""

    beta1: float = key(FRACTION, "The share of the running average of gradients that each step keeps")
    beta2: float = key(FRACTION, "The share of the running average of squared gradients that each step keeps")

    jitters, stride = True, 0.1

    def init(self, point: Point) -> Moments:
        zeros, weights = np.zeros_like(point.theta), np.zeros_like(self.beta1)
        return Moments(zeros, zeros, weights, weights)

    def update(self, theta: Array, gradient: Array, state: Moments, lr: Array) -> tuple[Array, Moments]:
        mean = _average(state.mean, gradient, self.beta1)
        squares = _average(state.squares, gradient * gradient, self.beta2)
        weight1, weight2 = _average(state.weight1, 1.0, self.beta1), _average(state.weight2, 1.0, self.beta2)
        size = weight1 * (np.sqrt(squares / weight2) + self.eps)
        return theta - lr * mean / size, Moments(mean, squares, weight1, weight2)


def _average(past: Array, new: Array | float, memory: float) -> Array:
    return memory * past + (1 - memory) * new
