"""What the descent asks of a problem. One need only name its parameters and give its loss and gradient."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from pipeline.problems.spectrum import Spectrum
from pipeline.support.arrays import Array

TIGHT = 1e-12  # the share of its scale at which a gradient is as good as zero
SOLVED_GAP_FLOOR = 1e-14  # what rounding leaves of a difference of losses, as a share of the loss at theta = 0
POWER_ITERATIONS = 30


class Point(NamedTuple):
    """Of one run, or of several with the runs first."""

    theta: Array
    loss: Array
    gradient: Array


@dataclass(frozen=True, eq=False)
class Optimum:
    theta: Array | None = None  # where it is known and unique
    loss: float | None = None  # where it is known and attained
    endless: str = ""  # why the loss falls for ever, where it does


class Objective(ABC):
    """The problems of several runs, evaluated together."""

    @abstractmethod
    def at(self, theta: Array) -> Point: ...

    def take(self, runs: Array) -> Self:
        """That of some of the runs."""
        return self

    def epoch(self, shufflers: Sequence[np.random.Generator], size: int) -> Iterator[Callable[[Array], Array]]:
        """For each mini-batch in turn, the function that gives each run's gradient on it."""
        raise NotImplementedError

    def steps_within(self, work: int, batch_size: int | None) -> int:
        """How many steps of all its runs take about this many multiplications. One, where a step may raise."""
        return work


class Problem(ABC):
    names: Sequence[str]  # of the parameters

    rows = 0  # of data
    convex = False

    @classmethod
    @abstractmethod
    def together(cls, problems: Sequence[Self]) -> Objective:
        """The objective of runs on these problems, which are all of one kind."""

    @property
    def kind(self) -> Hashable:
        return self

    @property
    def size(self) -> int:
        return len(self.names)

    def at(self, theta: Array) -> Point:
        return Point(*(values[0] for values in self.objective.at(theta[None])))

    @cached_property
    def objective(self) -> Objective:
        return self.together([self])

    # Its scales, by which no threshold depends on units.

    @cached_property
    def origin(self) -> Point:
        return self.at(np.zeros(self.size))

    @cached_property
    def loss_scale(self) -> float:
        """What losses are measured against. It may be zero."""
        return abs(float(self.origin.loss)) if np.isfinite(self.origin.loss) else 0.0

    @cached_property
    def gradient_weights(self) -> Array:
        """Times these, no part of the gradient depends on its parameter's unit."""
        return np.ones(self.size)

    @cached_property
    def gradient_scale(self) -> float:
        """What the weighted gradient is measured against. It may be zero."""
        return float(np.nan_to_num(np.linalg.norm(self.origin.gradient * self.gradient_weights), posinf=0))

    def small_gradient(self, tol: float) -> float:
        """The weighted gradient that counts as `tol`."""
        return self.gradient_scale * tol

    # Its curvature.

    @property
    def hessian(self) -> Spectrum | None:
        """Where it is the same at every theta."""
        return None

    @property
    def condition(self) -> float:
        """The largest curvature over the smallest, as far as that is known."""
        return 1.0

    def curvature(self, start: Array) -> float:
        """The largest that a descent from here is likely to meet."""
        points = [start] if self.optimum.theta is None else [start, self.optimum.theta]
        return 2 * max(map(self._measured_curvature, points)) or 1.0

    def batch_steepness(self, batch_size: int | None) -> float:
        """The expected curvature of a random mini-batch, over that of all rows."""
        return 1.0

    def distance(self, start: Array) -> float:
        """An estimate of how far theta has to go."""
        fall = max(abs(float(self.at(start).loss)), self.loss_scale)
        return float(np.sqrt(2 * fall / self.curvature(start)) or 1.0)

    # What a run is held against.

    @cached_property
    def optimum(self) -> Optimum:
        return Optimum()

    @cached_property
    def gap_floor(self) -> float:
        return SOLVED_GAP_FLOOR * (self.loss_scale or 1.0)

    def gaps(self, theta: Array, loss: Array) -> Array:
        """The loss minus the optimum's, for some steps of some runs. NaN where no optimum is known."""
        if self.optimum.loss is None:
            return np.full(loss.shape, np.nan)
        return np.maximum(loss - self.optimum.loss, self.gap_floor)

    def errors(self, theta: Array, start: Array) -> tuple[float, float]:
        """How far off the predictions and theta are, each as a share of the optimum's."""
        assert self.optimum.theta is not None
        yardstick = np.linalg.norm(self.optimum.theta) or np.linalg.norm(start) or 1.0
        return 0.0, float(np.linalg.norm(theta - self.optimum.theta) / yardstick)

    def dead_end(self, theta: Array, loss: float) -> str:
        """Why no descent can get from here to a minimum, and the remedy, where that is so."""
        return self.optimum.endless

    # What is reported.

    @property
    def is_undetermined(self) -> bool:
        """Whether many thetas give the same predictions."""
        return False

    @property
    def needs_standardizing(self) -> bool:
        return False

    def to_user(self, theta: Array) -> Array:
        """From the coordinates of the descent to the user's units."""
        return theta

    def from_user(self, theta: Array) -> Array:
        return theta

    def metrics(self) -> dict[str, float]:
        """Numbers that each of its runs logs."""
        return {}

    def scores(self, theta: Array) -> dict[str, Array]:
        """How well each of several thetas predicts."""
        return {}

    def _measured_curvature(self, theta: Array) -> float:
        """Power iteration on differences of the gradient."""
        gradient, step = self.at(theta).gradient, 1e-6 * max(float(np.linalg.norm(theta)), 1.0)
        direction = np.random.default_rng(0).normal(size=len(theta))
        for _ in range(POWER_ITERATIONS):
            direction = (self.at(theta + step * direction / np.linalg.norm(direction)).gradient - gradient) / step
            if not 0 < np.linalg.norm(direction) < np.inf:
                return 0.0
        return float(np.linalg.norm(direction))
