"""Stochastic steps whose noise vanishes at the optimum, so that a constant rate gets there."""

from pipeline.optimizers.base import NoState, Optimizer
from pipeline.optimizers.oracle import Oracle
from pipeline.problems.problem import Memory, Point
from pipeline.support.arrays import Array


class VarianceReduced(Optimizer):
    """theta -= lr (g - remembered g + the mean of all remembered g), for each mini-batch's gradient g"""

    batch_size: int

    is_proximal = cancels_noise = True

    @property
    def noise_damping(self) -> float:
        return 1 / 3  # as in SAGA's theory


class Saga(VarianceReduced):
    """It remembers each row's last gradient, and zero before the first (Defazio, Bach and Lacoste-Julien, 2014)."""

    needs_linear_model = True

    def init(self, point: Point) -> Memory:
        return Memory.empty(point.theta)

    def step(self, oracle: Oracle, point: Point, state: Memory, lr: Array) -> tuple[Point, Memory]:
        theta, memory = oracle.row_by_row(self.batch_size, point.theta, lr, state, learns=True)
        return oracle.for_the_log(theta), memory


class Svrg(VarianceReduced):
    """It remembers the gradients at the theta with which each epoch begins (Johnson and Zhang, 2013)."""

    def step(self, oracle: Oracle, point: Point, state: NoState, lr: Array) -> tuple[Point, NoState]:
        if oracle.is_linear:
            theta, _ = oracle.row_by_row(self.batch_size, point.theta, lr, oracle.memory_at(point.theta), learns=False)
            return oracle.for_the_log(theta), state
        theta, mean = point.theta, oracle.at(point.theta).gradient
        for gradient_at, share in oracle.epoch(self.batch_size, gradients=2):
            gradient = gradient_at(theta) - gradient_at(point.theta) + share * mean
            theta = oracle.proximal(theta - lr * gradient, share * lr)
        return oracle.for_the_log(theta), state
