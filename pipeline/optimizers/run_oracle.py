"""The oracle that a user's optimizer is given: one run's problem, for one theta at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from pipeline.optimizers.oracle import Outset
from pipeline.problems.problem import Point
from pipeline.support.arrays import Array, length

CENTRAL_DIFFERENCE = 1e-5  # as a share of theta's length. It evens the errors of rounding and of the third derivative.


@dataclass
class Account:
    """What a run has asked for. Costs are counted in rows, so that fractions of a pass add up exactly."""

    rng: "np.random.Generator"
    batch_size: int | None
    reported: Point  # the log has worked it out already
    is_paid: bool = False  # the reported point
    last: Point | None = None  # asking for it again is free,
    last_rows: Array | None = None  # on these rows
    spent: int = 0
    on_trials: int = 0
    curvature: float | None = None

    def report(self, point: Point) -> None:
        known = [self.reported] if self.is_paid else []
        known += [self.last] if self.last and self.last_rows is None else []
        self.is_paid, self.reported = any(_same(one.theta, point.theta) for one in known), point

    def passes(self, rows: int) -> tuple[float, float]:
        """The passes in all, and on trials.

        That at the reported point counts with the next step, as for our methods.
        """
        return self.spent / rows - int(self.is_paid), self.on_trials / rows


class RunOracle:
    """`rows` is a row's number, a list of them or a slice; without it, all rows count. Results are means."""

    def __init__(self, outset: Outset, account: Account) -> None:
        self._problem, self._start, self._account = outset.problem, outset.start, account
        self.n_rows, self.rng = outset.problem.rows, account.rng

    def loss(self, theta: Any, rows: Any = None) -> float:
        """The loss, with all penalties."""
        return float(self._at(theta, rows, is_trial=True).loss + self._problem.offset)

    def gradient(self, theta: Any, rows: Any = None) -> Array:
        """The gradient, with l2 but without l1."""
        return self._at(theta, rows).gradient.copy()

    def hessian_times(self, theta: Any, vector: Any, rows: Any = None) -> Array:
        """The Hessian times a vector, by a central difference of gradients, but at the cost of one."""
        theta, vector, rows = self._checked(theta), self._checked(vector, "the vector"), self._numbers(rows)
        self._pay(rows)
        if not vector.any():
            return vector
        sizes = 1 / self._problem.gradient_weights
        step = CENTRAL_DIFFERENCE * max(length(theta * sizes), 1.0) / length(vector * sizes)
        ahead, behind = (self._evaluated(theta + way * vector, rows).gradient for way in (step, -step))
        return (ahead - behind) / (2 * step)

    def proximal(self, theta: Any, lr: float) -> Array:
        """The step of l1 and the bounds that follows a gradient step at this rate."""
        theta, nonsmooth = self._checked(theta), self._problem.objective.nonsmooth
        return nonsmooth.proximal(theta[None], lr)[0] if nonsmooth else theta

    def gap(self, theta: Any) -> float:
        """The loss less the optimum's, with the digits that subtracting would lose. 0 where it cannot be told."""
        return float(self._problem.fine_gaps(Point(*(np.array([one]) for one in self._at(theta, None))))[0])

    def batches(self) -> Iterator[Array | None]:
        """The rows of each mini-batch of an epoch. Without a batch size, there is one batch, None."""
        if size := self._account.batch_size:
            return iter(np.split(self.rng.permutation(self.n_rows), range(size, self.n_rows, size)))
        return iter([None])

    @property
    def optimum_loss(self) -> float | None:
        lowest = self._problem.optimum.loss
        return None if lowest is None else lowest + self._problem.offset

    @property
    def L(self) -> float:
        """The largest curvature."""
        if self._account.curvature is None:  # it may have to be measured
            self._account.curvature = float(self._problem.curvature(self._start))
        return self._account.curvature

    @property
    def row_L(self) -> float:
        """The curvature of the steepest row."""
        return self.L * self._problem.batch_steepness(1)

    def _at(self, theta: Any, rows: Any, is_trial: bool = False) -> Point:
        theta, rows, account = self._checked(theta), self._numbers(rows), self._account
        if rows is None and _same(theta, account.reported.theta):
            if not account.is_paid:
                self._pay(rows)
            account.is_paid = True
            return account.reported
        if not (account.last and _same(rows, account.last_rows) and _same(theta, account.last.theta)):
            self._pay(rows, is_trial)
            account.last, account.last_rows = self._evaluated(theta, rows), rows
        return account.last

    def _evaluated(self, theta: Array, rows: Array | None) -> Point:
        objective = self._problem.objective
        return (objective.at(theta[None]) if rows is None else objective.on_rows(theta[None], rows)).take(0)

    def _pay(self, rows: Array | None, is_trial: bool = False) -> None:
        count = max(self.n_rows, 1) if rows is None else len(rows)
        self._account.spent += count
        if is_trial:
            self._account.on_trials += count

    def _checked(self, values: Any, name: str = "theta") -> Array:
        array = np.array(values, dtype=float)
        if array.shape != self._start.shape:
            raise ValueError(f"the oracle got shape {array.shape} for {name}, where {self._start.shape} was expected")
        return array

    def _numbers(self, rows: Any) -> Array | None:
        if rows is None:
            return None
        if not self.n_rows:
            raise ValueError("the oracle was asked for some rows, but this problem has no data")
        numbers = np.arange(*rows.indices(self.n_rows)) if isinstance(rows, slice) else np.array(rows, ndmin=1)
        if numbers.ndim != 1 or numbers.dtype.kind not in "iu" or not len(numbers):
            raise ValueError(f"the oracle takes one or more row numbers, or a slice; got {rows!r:.80}")
        return numbers


def _same(one: Array | None, other: Array | None) -> bool:
    return one is other if one is None or other is None else one.tobytes() == other.tobytes()
