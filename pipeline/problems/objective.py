"""The mean loss and penalty of many runs at once."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from pipeline.problems.design import Design
from pipeline.problems.loss import Loss, blocks_for
from pipeline.problems.nonsmooth import Nonsmooth
from pipeline.problems.passes import Passes
from pipeline.problems.penalty import Penalties, Penalty
from pipeline.problems.problem import Method, Objective, Point
from pipeline.problems.row_by_row import LinearRows
from pipeline.problems.rows import Rows, Sums, total
from pipeline.problems.sparse import SparseBatches, SparseRows, in_one_pass
from pipeline.support.arrays import Array

GATHERED_NUMBERS = 2**20  # the rows of many mini-batches are picked at once
WORK_OF_A_CALL = 2**14  # Python's time for one mini-batch, in multiplications
UNCOMPILED_STEPS = 1024  # they take a tenth as long as loading the compiled loop


@dataclass(frozen=True)
class MeanLoss(Objective):
    loss: Loss
    penalties: Penalties
    n: int
    blocks: Sequence[Rows]
    designs: Array  # one a run
    passes: Passes | None  # where the loss and its data can go through the compiled loops

    @classmethod
    def of(cls, loss: Loss, designs: Sequence[Design], penalties: list[Penalty]) -> "MeanLoss":
        """The designs are all the same one, or else small and of one shape."""
        blocks = [blocks_for(loss, design) for design in designs]
        shared = blocks[0]
        if any(design is not designs[0] for design in designs):
            shared = [Rows(np.stack([rows.columns for (rows,) in blocks]), np.stack([rows.y for (rows,) in blocks]))]
        passes = None if loss.is_foreign or designs[0].is_sparse else Passes.of(loss, designs)
        together = Penalties.of(penalties, loss.is_weight(designs[0].p))
        return cls(loss, together, designs[0].n, shared, np.array(designs), passes)

    def at(self, theta: Array) -> Point:
        if self.passes and not self._is_quick_uncompiled:
            return self._mean(theta, self.passes.sums(theta), self.n)
        return self._mean(theta, total(self._evaluate, theta, self.blocks), self.n)

    def compiled_from(self, batch_size: int | None) -> float:
        if not self.passes:
            return np.inf
        if batch_size is None and self._is_quick_uncompiled:
            return UNCOMPILED_STEPS
        return 0

    def compiled_window(self, batch_size: int | None) -> int:
        assert self.passes is not None
        return self.passes.steps_in_a_window(batch_size)

    def descend(self, method: Method, point: Point, state: Any, rates: Array) -> tuple[Point, Any]:
        assert self.passes is not None
        path = Point(*(np.empty((1 + len(rates), *values.shape)) for values in point))
        path.theta[0], path.loss[0], path.gradient[0] = point
        later = Point(*(values[1:] for values in path))
        state = self.passes.descend(method, self.penalties, point, state, rates, later)
        later.loss[:] /= self.n
        later.gradient[:] /= self.n
        self.penalties.add(*later)
        return path, state

    @property
    def nonsmooth(self) -> Nonsmooth | None:
        return self.penalties.nonsmooth

    @property
    def row_by_row(self) -> LinearRows | None:
        return LinearRows(self.loss, list(self.designs), self.penalties) if self.loss.is_linear else None

    def batch_shares(self, size: int) -> Array:
        return np.minimum(np.arange(self.n, 0, -size) / min(size, self.n), 1)

    def take(self, runs: Array) -> Self:
        blocks, passes = [rows.take(runs) for rows in self.blocks], self.passes and self.passes.take(runs)
        penalties = self.penalties.take(runs)
        return replace(self, blocks=blocks, penalties=penalties, designs=self.designs[runs], passes=passes)

    def epoch(self, shufflers: Sequence["np.random.Generator"], size: int) -> Iterator[Callable[[Array], Array]]:
        orders, size = np.array([shuffler.permutation(self.n) for shuffler in shufflers]), min(size, self.n)
        return (partial(self._batch_gradient, rows, size) for rows in self._batches(orders, size))

    def _batches(self, orders: Array, size: int) -> Iterator[Rows]:
        if (design := self.designs[0]).is_sparse:
            yield from (
                SparseBatches.of(design.x, design.y, orders[:, at : at + size]) for at in range(0, self.n, size)
            )
            return
        stride = size * max(GATHERED_NUMBERS // (size * len(orders) * self.designs[0].p), 1)
        for start in range(0, self.n, stride):
            picks = orders[:, start : start + stride]
            if self.blocks[0].columns.ndim == 2:
                x, y = self.designs[0].x[picks], self.designs[0].y[picks]
            else:
                x = np.stack([design.x[pick] for design, pick in zip(self.designs, picks, strict=True)])
                y = np.stack([design.y[pick] for design, pick in zip(self.designs, picks, strict=True)])
            for at in range(0, picks.shape[1], size):
                yield Rows(x[:, at : at + size].mT, y[:, at : at + size])

    def on_rows(self, theta: Array, picks: Array) -> Point:
        rows = next(self._batches(np.tile(picks, (len(theta), 1)), len(picks)))
        return self._mean(theta, self.loss.evaluate(theta, rows), len(picks))

    def steps_within(self, work: int, batch_size: int | None) -> int:
        if self.loss.is_foreign:
            return 1
        runs, rows = len(self.designs), sum(block.y.shape[-1] for block in self.blocks) + 2
        step = runs * len(self.loss.is_weight(self.designs[0].p)) * rows
        if batch_size is not None:
            return work // (step + WORK_OF_A_CALL * (self.n // batch_size))
        # The exact gaps of several steps are one product, which costs no more for a whole tile than for one row.
        return max(work // step, self.blocks[0].tile // runs if self.loss.quadratic else 0)

    @cached_property
    def _evaluate(self) -> Callable[[Array, Rows], Sums]:
        design, loss = self.designs[0], self.loss
        is_fused = isinstance(self.blocks[0], SparseRows) and loss.is_linear and loss.units == 1
        return in_one_pass(loss.kernel(design.p)) if is_fused else loss.evaluate

    @property
    def _is_quick_uncompiled(self) -> bool:
        """Least squares on few columns has few rows left, so its short runs need not wait for the compiler."""
        return self.loss.quadratic and len(self.blocks) == 1

    def _batch_gradient(self, rows: Rows, size: int, theta: Array) -> Array:
        count = rows.y.shape[-1]
        gradient = self._mean(theta, self.loss.evaluate(theta, rows), count).gradient
        if count < size:  # every row counts the same, or a short last batch would add noise that never averages out
            gradient *= count / size
        return gradient

    def _mean(self, theta: Array, sums: Sequence[Array], n: int) -> Point:
        loss, gradient = sums[0] / n, sums[1] / n
        self.penalties.add(theta, loss, gradient)
        return Point(theta, loss, gradient)
