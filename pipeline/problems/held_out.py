"""Rows that the descent does not fit. Their loss has no penalty in it, and needs no gradient."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from pipeline.problems.design import Design
from pipeline.problems.loss import Loss, blocks_for
from pipeline.problems.passes import Passes, PassLayout
from pipeline.problems.rows import Rows, total
from pipeline.problems.scores import CHANCE_AUC, auc, main_baseline, main_score
from pipeline.support.arrays import Array

if TYPE_CHECKING:
    from pipeline.compiled.kernel import Kernel


class HeldOut:
    """Scores thetas on some held-out rows. Its methods take (thetas, parameters), and give a number for each."""

    def __init__(self, loss: Loss, training: Design, blocks: Sequence[Rows]) -> None:
        # A plug-in gets an object of its own, so that nothing which it remembers of these rows reaches the descent.
        self._loss, self._design, self._training_y = replace(loss), _ScaledLike(training, blocks), training.y
        self._offset = loss.offset(self._design)
        # Least squares is reduced to a few rows here too, and those are not worth waiting for the compiler.
        is_compiled = not (loss.is_foreign or loss.quadratic or training.is_sparse)
        self._layout = _ForwardLayout(loss, [self._design]) if is_compiled else None

    def loss(self, theta: Array) -> Array:
        if self._layout:
            sums, _ = Passes(self._layout, np.zeros(len(theta), int)).sums(theta)
        else:
            blocks = blocks_for(self._loss, self._design)
            (sums,) = total(lambda some, rows: (self._loss.summed(some, rows),), theta, blocks)
        return sums / self._design.n + self._offset

    def scores(self, theta: Array) -> dict[str, Array]:
        loss, blocks, y = self._loss, self._design.blocks, self._design.y
        ranking = {"auc": auc(loss, theta, blocks, y)} if loss.classes else {}
        return {**main_score(loss, theta, blocks, y), **ranking, "loss": self.loss(theta)}

    @cached_property
    def baselines(self) -> dict[str, float]:
        """The scores of a constant that is learnt from the training rows."""
        targets = self._training_y, self._design.y
        constant = self._loss.constant_loss(*targets) + self._offset
        return {**main_baseline(self._loss, *targets), "auc": CHANCE_AUC, "loss": constant}


class _ScaledLike(Design):
    """Rows that are laid out already, with the scaling that was learnt from the training rows."""

    def __init__(self, training: Design, blocks: Sequence[Rows]) -> None:
        self.names, self.intercept, self.is_sparse = training.names, training.intercept, training.is_sparse
        self.standardized, self.scaling = training.standardized, training.scaling
        self.blocks, self.y = list(blocks), np.concatenate([rows.y for rows in blocks])
        self.n, self.p = len(self.y), training.p


class _ForwardLayout(PassLayout):
    @cached_property
    def kernel(self) -> "Kernel":
        return replace(super().kernel, goes_back=False)
