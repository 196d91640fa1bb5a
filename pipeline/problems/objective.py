"""The mean loss and penalty of many runs at once."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from pipeline.problems.design import Design
from pipeline.problems.loss import Loss
from pipeline.problems.nonsmooth import Nonsmooth
from pipeline.problems.penalty import Penalties, Penalty
from pipeline.problems.problem import Objective, Point
from pipeline.problems.rows import Rows, total
from pipeline.support.arrays import Array

GATHERED_NUMBERS = 2**20  # the rows of many mini-batches are picked at once
WORK_OF_A_CALL = 2**14  # Python's time for one mini-batch, in multiplications


@dataclass(frozen=True)
class MeanLoss(Objective):
    loss: Loss
    penalties: Penalties
    n: int
    blocks: Sequence[Rows]
    designs: Array  # one a run

    @classmethod
    def of(cls, loss: Loss, designs: Sequence[Design], penalties: list[Penalty]) -> "MeanLoss":
        """The designs are all the same one, or else small and of one shape."""
        blocks = [blocks_for(loss, design) for design in designs]
        shared = blocks[0]
        if any(design is not designs[0] for design in designs):
            shared = [Rows(np.stack([rows.columns for (rows,) in blocks]), np.stack([rows.y for (rows,) in blocks]))]
        return cls(loss, Penalties.of(penalties, loss.is_weight(designs[0].p)), designs[0].n, shared, np.array(designs))

    def at(self, theta: Array) -> Point:
        return self._mean(theta, total(self.loss.evaluate, theta, self.blocks), self.n)

    @property
    def nonsmooth(self) -> Nonsmooth | None:
        return self.penalties.nonsmooth

    def batch_shares(self, size: int) -> Array:
        return np.minimum(np.arange(self.n, 0, -size) / min(size, self.n), 1)

    def take(self, runs: Array) -> Self:
        blocks = [rows.take(runs) for rows in self.blocks]
        return replace(self, blocks=blocks, penalties=self.penalties.take(runs), designs=self.designs[runs])

    def epoch(self, shufflers: Sequence["np.random.Generator"], size: int) -> Iterator[Callable[[Array], Array]]:
        orders, size = np.array([shuffler.permutation(self.n) for shuffler in shufflers]), min(size, self.n)
        stride = size * max(GATHERED_NUMBERS // (size * len(orders) * self.designs[0].p), 1)
        for start in range(0, self.n, stride):
            picks = orders[:, start : start + stride]
            if self.blocks[0].columns.ndim == 2:
                x, y = self.designs[0].x[picks], self.designs[0].y[picks]
            else:
                x = np.stack([design.x[pick] for design, pick in zip(self.designs, picks, strict=True)])
                y = np.stack([design.y[pick] for design, pick in zip(self.designs, picks, strict=True)])
            for at in range(0, picks.shape[1], size):
                yield partial(self._batch_gradient, Rows(x[:, at : at + size].mT, y[:, at : at + size]), size)

    def steps_within(self, work: int, batch_size: int | None) -> int:
        if self.loss.is_foreign:
            return 1
        runs, rows = len(self.designs), sum(block.y.shape[-1] for block in self.blocks) + 2
        step = runs * len(self.loss.is_weight(self.designs[0].p)) * rows
        if batch_size is not None:
            return work // (step + WORK_OF_A_CALL * (self.n // batch_size))
        # The exact gaps of several steps are one product, which costs no more for a whole tile than for one row.
        return max(work // step, self.blocks[0].tile // runs if self.loss.quadratic else 0)

    def _batch_gradient(self, rows: Rows, size: int, theta: Array) -> Array:
        count = rows.y.shape[-1]
        gradient = self._mean(theta, self.loss.evaluate(theta, rows), count).gradient
        if count < size:  # every row counts the same, or a short last batch would add noise that never averages out
            gradient *= count / size
        return gradient

    def _mean(self, theta: Array, sums: tuple[Array, ...], n: int) -> Point:
        loss, gradient = sums[0] / n, sums[1] / n
        self.penalties.add(theta, loss, gradient)
        return Point(theta, loss, gradient)


def blocks_for(loss: Loss, design: Design) -> list[Rows]:
    return design.reduced if loss.quadratic else design.blocks
