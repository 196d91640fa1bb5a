"""The classic test functions, with their minima and customary starts."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pipeline.data.dataset import numbered
from pipeline.problems.function import Function, FunctionProblem
from pipeline.problems.model import Statement
from pipeline.problems.problem import MAX_PARAMETERS, Point
from pipeline.problems.spectrum import Spectrum
from pipeline.support.arrays import Array, dots
from pipeline.support.kinds import whole
from pipeline.support.parts import key

MAX_THEORY = 1001  # dimensions up to which the Hessian's eigenvectors are worked out


def _in_the_plane(start: tuple[float, float], *argmin: tuple[float, float]) -> Statement:
    return Statement(numbered(2), np.array(start, float), list(np.array(argmin, float)))


@dataclass(frozen=True)
class AnyDimension(Function):
    dimension: int = key(whole(2, MAX_PARAMETERS), "How many parameters the function has")


class Rosenbrock(AnyDimension):
    """The sum of 100 (x[i+1] - x[i]^2)^2 + (1 - x[i])^2. From 4 dimensions, it has a local minimum near x1 = -1 too."""

    @cached_property
    def statement(self) -> Statement:
        return Statement(numbered(self.dimension), np.resize([-1.2, 1.0], self.dimension), [np.ones(self.dimension)])

    def evaluate(self, theta: Array) -> tuple[Array, Array]:
        before, gradient = theta[:, :-1], np.zeros_like(theta)
        across, along = theta[:, 1:] - before * before, 1 - before
        gradient[:, :-1] = -400 * before * across - 2 * along
        gradient[:, 1:] += 200 * across
        return 100 * dots(across, across) + dots(along, along), gradient


class Beale(Function):
    """(1.5 - x1 + x1 x2)^2 + (2.25 - x1 + x1 x2^2)^2 + (2.625 - x1 + x1 x2^3)^2"""

    statement = _in_the_plane((1, 1), (3, 0.5))

    def evaluate(self, theta: Array) -> tuple[Array, Array]:
        x, y = theta[:, :1], theta[:, 1:]
        lower_powers = np.hstack([np.ones_like(y), y, y * y])
        by_x, by_y = lower_powers * y - 1, x * lower_powers * [1, 2, 3]
        terms = x * by_x + [1.5, 2.25, 2.625]
        return dots(terms, terms), 2 * np.column_stack([dots(terms, by_x), dots(terms, by_y)])


class Himmelblau(Function):
    """(x1^2 + x2 - 11)^2 + (x1 + x2^2 - 7)^2"""

    statement = _in_the_plane(
        (0, 0),
        (3, 2),
        (-2.805118086952745, 3.131312518250573),
        (-3.779310253377747, -3.2831859912861696),
        (3.5844283403304917, -1.8481265269644036),
    )

    def evaluate(self, theta: Array) -> tuple[Array, Array]:
        terms = theta * theta + theta[:, ::-1] - [11, 7]
        return dots(terms, terms), 4 * theta * terms + 2 * terms[:, ::-1]


class Saddle(Function):
    """x1^2 / 2 + (x2^2 - 1)^2 / 4. The start lies just off the line x2 = 0, which leads to the saddle at zero."""

    statement = _in_the_plane((1, 1e-3), (0, 1), (0, -1))

    def evaluate(self, theta: Array) -> tuple[Array, Array]:
        x, y = theta.T
        well = y * y - 1
        return x * x / 2 + well * well / 4, np.column_stack([x, y * well])


class WorstCase(AnyDimension):
    """(x1^2 + the sum of (x[i+1] - x[i])^2 + xn^2) / 8 - x1 / 4, from Nesterov's proof of his lower bound.

    From zero, each gradient reaches just one more parameter. `evaluate` gives the gap, which keeps its digits.
    """

    convex = True

    @cached_property
    def statement(self) -> Statement:
        best = 1 - np.arange(1, self.dimension + 1) / (self.dimension + 1)
        return Statement(numbered(self.dimension), np.zeros(self.dimension), [best])

    def evaluate(self, theta: Array) -> tuple[Array, Array]:
        chain = np.zeros((len(theta), self.dimension + 2))  # at the optimum, it falls evenly from 1 to 0
        chain[:, 0], chain[:, 1:-1] = 1, theta
        falls = chain[:, :-1] - chain[:, 1:]
        uneven = falls - 1 / (self.dimension + 1)
        return dots(uneven, uneven) / 8, (falls[:, 1:] - falls[:, :-1]) / 4

    def problem(self) -> "WorstCaseProblem":
        return WorstCaseProblem(self)


class WorstCaseProblem(FunctionProblem):
    def __init__(self, function: WorstCase) -> None:
        super().__init__(function)
        self.offset = -float(self.origin.loss)

    def curvature(self, start: Array) -> float:
        return 1.0

    @property
    def condition(self) -> float:
        return float(1 / np.tan(np.pi / (2 * self.size + 2)) ** 2)

    @cached_property
    def hessian(self) -> Spectrum | None:
        return Spectrum.of(np.diff(np.eye(self.size + 2), axis=0)[:, 1:-1] / 2) if self.size <= MAX_THEORY else None

    def _flattest(self, point: Point) -> float:
        return float(np.sin(np.pi / (2 * self.size + 2)) ** 2)
