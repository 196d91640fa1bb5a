"""Stochastic steps whose noise vanishes at the optimum, so that a constant rate gets there."""

from pipeline.optimizers.base import NoState
from pipeline.optimizers.momentum import GradientDescent
from pipeline.optimizers.oracle import Oracle
from pipeline.problems.problem import Point, RowMemory
from pipeline.support.arrays import Array


class VarianceReduced(GradientDescent):
    """theta -= lr (g - remembered g + the mean of all remembered g), for each mini-batch's gradient g"""

    batch_size: int

    cancels_noise = True

    @property
    def noise_damping(self) -> float:
        return 1 / 3  # as in SAGA's theory


class Saga(VarianceReduced):
    """It remembers each row's last gradient, and zero before the first (Defazio, Bach and Lacoste-Julien, 2014)."""

    needs_linear_model = True

    def init(self, point: Point) -> RowMemory:
        return RowMemory.empty(point.theta)

    def step(self, oracle: Oracle, point: Point, state: RowMemory, lr: Array) -> tuple[Point, RowMemory]:
        theta, memory = oracle.row_by_row(self.batch_size, point.theta, lr, state, learns=True)
        return oracle.for_the_log(theta), memory


class Svrg(VarianceReduced):
    """It remembers the gradients at the theta with which each epoch begins (Johnson and Zhang, 2013)."""

    is_anchored = True

    def epoch(self, oracle: Oracle, batch_size: int, theta: Array, state: NoState, lr: Array) -> tuple[Array, NoState]:
        if oracle.is_linear:
            return oracle.row_by_row(batch_size, theta, lr, oracle.memory_at(theta), learns=False)[0], state
        anchor, mean = theta, oracle.at(theta).gradient
        for gradient_at, share in oracle.epoch(batch_size, gradients=2):
            theta = oracle.proximal(theta - lr * (gradient_at(theta) - gradient_at(anchor) + share * mean), share * lr)
        return theta, state
