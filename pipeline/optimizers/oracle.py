"""An optimizer's one way to its problem. It counts what is asked of it, so that costs are fair."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from pipeline.problems.problem import Method, Objective, Point, Problem, RowMemory
from pipeline.support.arrays import Array

ANCHORED_EPOCH = 3  # gradients: one of all rows at the anchor, and two of each mini-batch


class Outset(NamedTuple):
    """What a run begins with. Its automatic keys are worked out from this."""

    problem: Problem
    start: Array
    max_iter: int


class Cost(NamedTuple):
    """What each run has spent so far."""

    gradient_evals: Array  # passes over the rows
    loss_evals: Array  # those among them that were trials of a line search


class Oracle:
    def __init__(
        self, objective: Objective, outsets: Sequence[Outset], shufflers: Sequence["np.random.Generator"], cost: Cost
    ) -> None:
        self._objective, self.outsets, self._shufflers = objective, outsets, shufflers
        self._gradient_evals, self._loss_evals = cost

    @property
    def cost(self) -> Cost:
        return Cost(self._gradient_evals, self._loss_evals)

    @cost.setter
    def cost(self, cost: Cost) -> None:
        """For runs that ask their problems one by one, and keep their own accounts."""
        self._gradient_evals, self._loss_evals = cost

    def at(self, theta: Array) -> Point:
        """The loss and gradient of every run, for one gradient each."""
        self._gradient_evals = self._gradient_evals + 1
        return self._objective.at(theta)

    def trial(self, theta: Array, runs: Array) -> Point:
        """The same for some of the runs. It is a pass over the rows like any other, and is also counted apart."""
        asked = np.bincount(runs, minlength=len(self._loss_evals))
        self._gradient_evals, self._loss_evals = self._gradient_evals + asked, self._loss_evals + asked
        return (self._objective if len(runs) == len(self._loss_evals) else self._objective.take(runs)).at(theta)

    def epoch(self, batch_size: int, gradients: int = 1) -> Iterator[tuple[Callable[[Array], Array], float]]:
        """The gradient on each mini-batch of a shuffled pass over the rows, of which so many may be taken.

        With each comes the share that it is weighted by, and so its proximal step too.
        """
        self._gradient_evals = self._gradient_evals + gradients
        batches = self._objective.epoch(self._shufflers, batch_size)
        return zip(batches, self._objective.batch_shares(batch_size).tolist(), strict=True)

    @property
    def is_linear(self) -> bool:
        """Whether it has the next two methods."""
        return self._objective.row_by_row is not None

    def memory_at(self, theta: Array) -> RowMemory:
        """Each row's gradient. It is charged as if each were worked out again when it is used, as on other models."""
        assert self._objective.row_by_row is not None
        self._gradient_evals = self._gradient_evals + ANCHORED_EPOCH - 1
        return self._objective.row_by_row.memory_at(theta)

    def row_by_row(
        self, size: int, theta: Array, lr: Array, memory: RowMemory, learns: bool
    ) -> tuple[Array, RowMemory]:
        """A shuffled `RowByRow.epoch`, for one gradient."""
        assert self._objective.row_by_row is not None
        self._gradient_evals = self._gradient_evals + 1
        orders = [shuffler.permutation(self.outsets[0].problem.rows) for shuffler in self._shufflers]
        return self._objective.row_by_row.epoch(orders, size, theta, lr, memory, learns)

    def compiled_from(self, batch_size: int | None) -> float:
        return self._objective.compiled_from(batch_size)

    def descend(self, optimizer: Any, point: Point, state: Any, rates: Array) -> tuple[Point, Cost, Any]:
        """Compiled steps of the optimizer's `update`. The steps are the first axis, and the points begin with this."""
        method = Method(type(optimizer).update, optimizer, optimizer.batch_size, optimizer.is_anchored, self._shufflers)
        points, state = self._objective.descend(method, point, state, rates[..., 0])
        each = ANCHORED_EPOCH if optimizer.is_anchored else 1
        spent = self._gradient_evals + each * np.arange(1, len(rates) + 1)[:, None]
        self._gradient_evals = spent[-1]
        return points, Cost(spent, np.broadcast_to(self._loss_evals, spent.shape)), state

    def proximal(self, theta: Array, lr: Array) -> Array:
        """The step of l1 and the bounds that follows a gradient step at this rate. Without them, theta itself.

        It reads no rows, and so costs nothing.
        """
        nonsmooth = self._objective.nonsmooth
        return nonsmooth.proximal(theta, lr) if nonsmooth else theta

    def slope(self, point: Point, lr: Array) -> Array:
        """(theta - proximal(theta - lr gradient)) / lr. Without l1 and bounds, the gradient itself."""
        nonsmooth = self._objective.nonsmooth
        return nonsmooth.slope(point.theta, point.gradient, lr) if nonsmooth else point.gradient

    def for_the_log(self, theta: Array) -> Point:
        """Free of charge, so the optimizer may not steer by it."""
        return self._objective.at(theta)


def runs_by_problem(outsets: Sequence[Outset]) -> dict[Problem, list[int]]:
    runs: dict[Problem, list[int]] = {}
    for run, outset in enumerate(outsets):
        runs.setdefault(outset.problem, []).append(run)
    return runs
