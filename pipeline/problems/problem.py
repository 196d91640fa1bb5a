"""What the descent asks of a problem. One need only name its parameters and give its loss and gradient."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from pipeline.problems.nonsmooth import Nonsmooth
from pipeline.problems.penalty import Penalty
from pipeline.problems.spectrum import Curvatures
from pipeline.support.arrays import Array, dots, length, norms

TIGHT = 1e-12  # the share of its scale at which a gradient is as good as zero
ROUNDING = 64 * np.finfo(float).eps  # what a sum of many terms can be trusted to, as a share of their size
NOTHING_EXPLAINED = 1e-6  # of the loss without features: the least that gaps are measured against
NO_SPREAD = 1e-9  # of a target's size: the least that its errors are measured against
AVERAGED = 1 / 16  # what is left of the rounding of each row's score in their mean loss
EXACT_GAP_FLOOR = 1e-32  # rounding squared, as a share of the loss at theta = 0
CLEAR = 100  # how many times its rounding a difference of losses must be
MAX_PARAMETERS = 200_000
POWER_ITERATIONS, DIFFERENCE = 30, 1e-6
MAX_HESSIAN = 200  # parameters
LEAST_CURVATURE = 1e-7  # that differences of gradients can tell from none, as a share of the largest


class Point(NamedTuple):
    """A theta with its loss and gradient: of one run, or of several with the runs first.

    The loss includes any l1, and the gradient leaves it out.
    """

    theta: Array
    loss: Array
    gradient: Array

    def take(self, runs: Array | Sequence[int] | int) -> "Point":
        """A copy of some runs' points, or of one run's."""
        return Point(*(np.take(values, runs, axis=0) for values in self))


Evaluate = Callable[[Array], Point]  # at one theta


@dataclass(frozen=True, eq=False)
class Optimum:
    """It has a loss only where that is proved: by an exact solution, or by a certificate."""

    theta: Array | None = None  # where it is known and unique
    loss: float | None = None  # where it is known and attained
    endless: str = ""  # why the loss falls for ever towards a bound, where it does
    is_unbounded: bool = False  # a convex loss falls below any number
    doubt: Array | float = 0.0  # how far theta may be from the true optimum
    flattest: float = np.nan  # an estimate of the smallest curvature there
    is_stated: bool = False  # by the model, whose word is taken for it


class Obstacle(NamedTuple):
    """Why no descent can get from some point to a minimum."""

    cause: str
    is_saddle: bool = False  # else the loss falls for ever


class Method(NamedTuple):
    """What the compiled loop needs of an optimizer."""

    update: Callable[..., Any]  # (keys, theta, gradient, state, lr) -> (theta, state)
    keys: Any
    batch_size: int | None
    is_anchored: bool
    shufflers: Sequence["np.random.Generator"]


class RowMemory(NamedTuple):
    """A gradient for each row of a linear model, for each run."""

    slopes: Array  # (runs, rows, units), or empty for zeros
    mean: Array  # of the gradients

    @classmethod
    def empty(cls, theta: Array) -> "RowMemory":
        return cls(np.empty((len(theta), 0, 0)), np.zeros_like(theta))


class RowByRow(ABC):
    """What a linear model can do, whose gradient on a row is a multiple of that row."""

    @abstractmethod
    def memory_at(self, theta: Array) -> RowMemory: ...

    @abstractmethod
    def epoch(
        self, orders: Sequence[Array], size: int, theta: Array, lr: Array, memory: RowMemory, learns: bool
    ) -> tuple[Array, RowMemory]:
        """Proximal steps along each mini-batch's gradient, less that in the memory, plus the memory's mean."""


class Objective(ABC):
    """The problems of several runs, evaluated together."""

    @abstractmethod
    def at(self, theta: Array) -> Point: ...

    @property
    def nonsmooth(self) -> Nonsmooth | None:
        """The runs' l1 and bounds, where they have any."""
        return None

    def with_slopes(self, window: Point) -> Point:
        """Points of (runs, steps), with the gradient that is logged and stopped by, which is 0 at the optimum."""
        if not self.nonsmooth:
            return window
        by_step = Nonsmooth(*(values[:, None] for values in self.nonsmooth))
        return window._replace(gradient=by_step.slope(window.theta, window.gradient))

    @property
    def row_by_row(self) -> RowByRow | None:
        return None

    def take(self, runs: Array) -> Self:
        """The objective of some of the runs."""
        return self

    def epoch(self, shufflers: Sequence["np.random.Generator"], size: int) -> Iterator[Callable[[Array], Array]]:
        """For each mini-batch in turn, the function that gives each run's gradient on it."""
        raise NotImplementedError

    def on_rows(self, theta: Array, picks: Array) -> Point:
        """The mean over these rows alone, with the whole penalty."""
        raise NotImplementedError

    def batch_shares(self, size: int) -> Array:
        """What each mini-batch of an epoch counts for: 1, but for a short last one."""
        raise NotImplementedError

    def steps_within(self, work: int, batch_size: int | None) -> int:
        """How many steps of all its runs take about this many multiplications. One, where a step may raise."""
        return work

    def compiled_from(self, batch_size: int | None) -> float:
        """The step from which `descend` takes the steps. That changes bits, so it follows from the job alone."""
        return np.inf

    def compiled_window(self, batch_size: int | None) -> int:
        """How many steps `descend` should take at once."""
        raise NotImplementedError

    def descend(self, method: Method, point: Point, state: Any, rates: Array) -> tuple[Point, Any]:
        """A step for each row of rates, in one compiled call. Gives the points from this one on, and the state."""
        raise NotImplementedError


class Problem(ABC):
    names: Sequence[str]  # of the parameters

    rows = 0  # of data
    penalty = Penalty()
    if_disproved = "it is not convex; take convex = True out of the plug-in"  # what a loss below the optimum's shows
    outputs = "theta"  # what the first of its `errors` is about
    convex = False
    is_bounded_below = False
    is_worth_solving_ahead = False  # its optimum takes many passes over large data, and no step needs it
    ahead: Future[Optimum] | None = None  # its optimum, where another thread searches for it
    offset = 0.0  # a part of the loss that no theta changes. It is left out until the end, as it would drown the rest.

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
        return self.objective.at(theta[None]).take(0)

    @cached_property
    def objective(self) -> Objective:
        return self.together([self])

    def check(self) -> None:  # noqa: B027
        """Refuses a model that says something untrue of itself."""

    @property
    def own_start(self) -> Array:
        return self.within_bounds(np.zeros(self.size))

    def within_bounds(self, theta: Array) -> Array:
        """The nearest point that its bounds allow."""
        return theta

    # Its scales, by which no threshold depends on units.

    @cached_property
    def origin(self) -> Point:
        return self.at(np.zeros(self.size))

    @cached_property
    def baseline(self) -> Point:
        """The best that can be done without features. Accuracy is measured from here, so no offset inflates it."""
        return self.origin

    @cached_property
    def loss_scale(self) -> float:
        """The size of the baseline's loss. It may be zero."""
        return abs(float(self.baseline.loss)) if np.isfinite(self.baseline.loss) else 0.0

    @cached_property
    def gradient_weights(self) -> Array:
        """Factors by which no part of the gradient depends on its parameter's unit."""
        return np.ones(self.size)

    @cached_property
    def gradient_scale(self) -> float:
        """What the weighted gradient is measured against. It may be zero."""
        return self.steepness(self.baseline.gradient)

    @cached_property
    def gradient_rounding(self) -> float:
        """The weighted gradient below which there is only rounding."""
        return ROUNDING * self.steepness(self.origin.gradient)

    def steepness(self, gradient: Array) -> float:
        """The length of the weighted gradient, or 0 where it has none."""
        return float(steep) if (steep := length(gradient * self.gradient_weights)) < np.inf else 0.0

    def small_gradient(self, tol: float) -> float:
        """The weighted gradient that counts as `tol`."""
        return max(self.gradient_scale * tol, self.gradient_rounding * min(tol / TIGHT, 1))

    # Its curvature.

    @property
    def hessian(self) -> Curvatures | None:
        """The Hessian's curvatures, where they are the same at every theta."""
        return None

    @property
    def condition(self) -> float:
        """The largest curvature over the smallest, as far as that is known."""
        return 1.0

    def curvature(self, start: Array) -> float:
        """The largest that a descent from here is likely to meet."""
        points = [start] if self.optimum.theta is None else [start, self.optimum.theta]
        return 2 * max(map(self._measured_curvature, points)) or 1.0

    def evened(self, gradient: Array) -> Array:
        """The gradient times a guess at the inverse Hessian, and times L, so that 1 / L stays a good rate."""
        return gradient

    def hessian_times(self, point: Point, direction: Array) -> Array:
        """The Hessian times a direction of length 1, by a difference of gradients."""
        step = DIFFERENCE * max(length(point.theta), 1.0)
        return (self.at(point.theta + step * direction).gradient - point.gradient) / step

    def curvatures_at(self, point: Point) -> Array:
        """The Hessian's eigenvalues, rising. There are none where they cost too much, or are not finite."""
        if self.size > MAX_HESSIAN:
            return np.empty(0)
        hessian = np.array([self.hessian_times(point, direction) for direction in np.eye(self.size)])
        return np.linalg.eigvalsh(hessian + hessian.T) / 2 if np.isfinite(hessian).all() else np.empty(0)

    @cached_property
    def smallest_curvature(self) -> float:
        """The least curvature at the optimum, along the directions that change the loss. NaN where it is not known."""
        if self.hessian:
            return self.hessian.smallest
        found = np.empty(0) if self.optimum.theta is None else self.curvatures_at(self.at(self.optimum.theta))
        found = found[found > LEAST_CURVATURE * found.max(initial=0)]
        return float(found[0]) if len(found) else self.optimum.flattest

    def batch_steepness(self, batch_size: int | None) -> float:
        """The expected curvature of a random mini-batch, over that of all rows."""
        return 1.0

    def distance(self, start: Array) -> float:
        """An estimate of how far theta has to go."""
        fall = max(abs(float(self.at(start).loss)), abs(float(self.origin.loss)))
        return float(np.sqrt(2 * fall / self.curvature(start)) or 1.0)

    # What a run is held against.

    @cached_property
    def optimum(self) -> Optimum:
        return self.ahead.result() if self.ahead else self.solved(self.at)

    def solved(self, at: Evaluate) -> Optimum:
        """`at` does as its own does, and may share its passes with other searches."""
        return Optimum()

    @property
    def is_being_solved(self) -> bool:
        return self.ahead is not None and not self.ahead.done()

    @cached_property
    def minima(self) -> list[Optimum]:
        """Each theta that is known to have the optimum's loss."""
        return [] if self.optimum.theta is None else [self.optimum]

    def optimum_near(self, theta: Array) -> Optimum:
        if len(self.minima) > 1:
            return min(self.minima, key=lambda one: length(theta - one.theta))
        return self.minima[0] if self.minima else self.optimum

    def leads_to_optimum(self, theta: Array) -> bool:
        """Whether a good descent from here is expected to end at its optimum, and at no other minimum."""
        return True

    @cached_property
    def gap_scale(self) -> float:
        """What the features have to explain: the baseline's gap. Accuracies are shares of it."""
        explained = float(self.gaps(self.baseline.theta[None], self.baseline.loss[None])[0])
        return max(explained, self._least_gap_scale)

    @cached_property
    def gap_floor(self) -> float:
        """What rounding leaves of a difference of losses."""
        reach = 0.0 if self.optimum.theta is None else length(self.optimum.theta / self.gradient_weights)
        sizes = max(self.loss_scale, abs(self.optimum.loss or 0.0)), self.gradient_scale * reach * AVERAGED
        return ROUNDING * max(*sizes, self._least_gap_scale)

    def gaps(self, theta: Array, loss: Array) -> Array:
        """The loss minus the optimum's, for some steps of some runs. NaN where no optimum is known."""
        return self.gaps_of_losses(loss)

    def gaps_of_losses(self, loss: Array) -> Array:
        if self.optimum.loss is None:
            return np.full(loss.shape, np.nan)
        return np.maximum(loss - self.optimum.loss, self.gap_floor)

    def fine_gaps(self, point: Point) -> Array:
        """Some runs' losses less the optimum's, also where rounding hides that; 0 where they cannot be told."""
        if self.optimum.loss is None:
            return np.zeros_like(point.loss)
        gaps, rounding = point.loss - self.optimum.loss, np.maximum(ROUNDING * np.abs(point.loss), self.gap_floor)
        if not self.minima or self.objective.nonsmooth:
            return np.where(gaps > rounding, gaps, 0)
        if (clear := gaps > CLEAR * rounding).all():
            return gaps
        # So near the optimum, the loss is a quadratic, and its gradient keeps the digits that it has lost.
        errors = np.array([point.theta - one.theta for one in self.minima])
        nearest = errors[norms(errors).argmin(axis=0), np.arange(len(gaps))]
        return np.where(clear, gaps, np.maximum(dots(point.gradient, nearest) / 2, 0))

    def errors(self, theta: Array, start: Array) -> tuple[float, float]:
        """How far off the predictions and theta are, each as a share of the optimum's. Here, the worst parameter."""
        best = self.optimum_near(theta).theta
        assert best is not None
        sizes = (float(np.abs(values).max()) for values in (best, self.own_start, start))
        # A minimum at zero is known only to rounding, which is no yardstick.
        yardstick = next((size for size in sizes if size > NOTHING_EXPLAINED * length(self.own_start - best)), 1.0)
        return (error := float(np.abs(theta - best).max() / yardstick)), error

    def obstacle(self, theta: Array, loss: float) -> Obstacle | None:
        """An obstacle that the problem knows of by its form."""
        return Obstacle(self.optimum.endless) if self.optimum.endless else None

    # What is reported.

    def caveat(self, theta: Array) -> str:
        """What to add of a theta that is near the optimum's."""
        return ""

    @property
    def standardized_condition(self) -> float | None:
        """The condition number that standardizing would give, where it is not done yet and would help."""
        return None

    @property
    def l2(self) -> float:
        return self.penalty.l2

    def to_user(self, theta: Array) -> Array:
        """Converts theta from the coordinates of the descent to the user's units."""
        return theta

    def from_user(self, theta: Array) -> Array:
        return theta

    def metrics(self) -> dict[str, float]:
        """Numbers that each of its runs logs."""
        return {}

    @property
    def held_out_losses(self) -> Mapping[str, Callable[[Array], Array]]:
        """By the name of its curve: what gives the loss of several thetas on rows that are not fitted."""
        return {}

    def scores(self, theta: Array) -> dict[str, Array]:
        """How well each of several thetas predicts."""
        return {}

    @property
    def _least_gap_scale(self) -> float:
        least = max(NOTHING_EXPLAINED * self.loss_scale, NO_SPREAD**2 * abs(float(np.nan_to_num(self.origin.loss))))
        return least or NOTHING_EXPLAINED

    def _measured_curvature(self, theta: Array) -> float:
        """The largest curvature at theta, by power iteration."""
        point, direction = self.at(theta), np.random.default_rng(0).normal(size=len(theta))
        for _ in range(POWER_ITERATIONS):
            direction = self.hessian_times(point, direction / length(direction))
            if not 0 < np.linalg.norm(direction) < np.inf:
                return 0.0
        return float(np.linalg.norm(direction))
