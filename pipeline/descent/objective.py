"""The mean loss and penalty of many runs at once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pipeline.descent.design import Design
from pipeline.descent.models import Model
from pipeline.descent.rows import Array, Rows, total


class Point(NamedTuple):
    theta: Array
    loss: Array
    gradient: Array


@dataclass(frozen=True)
class Objective:
    model: Model
    n: int
    blocks: Sequence[Rows]
    ridge: Array | None  # (runs, parameters): l2 on each weight, 0 on each intercept
    designs: Array  # one a run

    @classmethod
    def of(cls, model: Model, designs: Sequence[Design], l2: Sequence[float]) -> "Objective":
        """The designs are all the same one, or else small and of one shape."""
        blocks = [blocks_for(model, design) for design in designs]
        shared = blocks[0]
        if any(design is not designs[0] for design in designs):
            shared = [Rows(np.stack([rows.columns for (rows,) in blocks]), np.stack([rows.y for (rows,) in blocks]))]
        ridge = np.outer(l2, model.penalized(designs[0].p)) if any(l2) else None
        return cls(model, designs[0].n, shared, ridge, np.array(designs))

    def at(self, theta: Array) -> Point:
        return self._mean(theta, total(self.model.evaluate, theta, self.blocks), self.n)

    def on(self, rows: Rows, theta: Array) -> Point:
        return self._mean(theta, self.model.evaluate(theta, rows), rows.y.shape[-1])

    def mini_batches(self, orders: Array, size: int) -> Iterator[Rows]:
        """One epoch, with each run's rows in its own order."""
        shared = self.blocks[0].columns.ndim == 2
        stride = size * max(2**20 // (size * len(orders) * self.designs[0].p), 1)  # gather many batches at once
        for start in range(0, self.n, stride):
            picks = orders[:, start : start + stride]
            if shared:
                x, y = self.designs[0].x[picks], self.designs[0].y[picks]
            else:
                x = np.stack([design.x[pick] for design, pick in zip(self.designs, picks, strict=True)])
                y = np.stack([design.y[pick] for design, pick in zip(self.designs, picks, strict=True)])
            for at in range(0, picks.shape[1], size):
                yield Rows(x[:, at : at + size].mT, y[:, at : at + size])

    def take(self, runs: Array) -> "Objective":
        blocks = [rows.take(runs) for rows in self.blocks]
        ridge = None if self.ridge is None else self.ridge[runs]
        return replace(self, blocks=blocks, ridge=ridge, designs=self.designs[runs])

    def _mean(self, theta: Array, sums: tuple[Array, ...], n: int) -> Point:
        loss, gradient = sums[0] / n, sums[1] / n
        if self.ridge is not None:
            pull = self.ridge * theta
            loss += 0.5 * np.vecdot(pull, theta)
            gradient += pull
        return Point(theta, loss, gradient)


def blocks_for(model: Model, design: Design) -> list[Rows]:
    return design.reduced if model.quadratic else design.blocks
