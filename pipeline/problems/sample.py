"""A dataset as one loss sees it: split, expanded, standardized, and with names for theta."""

from dataclasses import dataclass, replace

import numpy as np

from pipeline.data.base import Source
from pipeline.data.dataset import Dataset
from pipeline.data.features import polynomial, polynomial_names
from pipeline.data.splits import split_of
from pipeline.problems.design import Design
from pipeline.problems.loss import Loss, blocks_for
from pipeline.problems.rows import Rows, total
from pipeline.problems.targets import class_numbers, classes_for
from pipeline.support.arrays import Array, dots


@dataclass(frozen=True, eq=False)
class Sample:
    """It has no penalty, so that runs with any can share it."""

    loss: Loss
    classes: tuple[str, ...]
    names: list[str]  # of theta
    design: Design  # the training rows
    validation: list[Rows]  # the fold that is held out. A run that has one has no test rows.
    test: list[Rows]

    @classmethod
    def of(cls, loss: Loss, source: Source, dataset: Dataset) -> "Sample":
        classes = classes_for(loss, dataset)
        loss, split = replace(loss.unpenalized, classes=len(classes)), split_of(source, dataset, classes)
        x, y = polynomial(dataset.x, source.degree), loss.encode(class_numbers(dataset, classes))
        train = slice(None) if split.training.all() else split.training
        design = Design(x[train], y[train], _columns(loss, dataset, source.degree), loss.intercept, source.standardize)
        names = _distinct(loss.parameter_names(design.names, classes), range(0))

        def blocks(rows: Array) -> list[Rows]:
            return design.scaling.blocks(x[rows], y[rows]) if rows.any() else []

        return cls(loss, classes, names, design, blocks(split.validation), blocks(split.test))

    def scores(self, theta: Array) -> dict[str, Array]:
        """Accuracy or R squared of each theta, on the training rows and on any held-out ones."""
        name, design = "accuracy" if self.classes else "r2", self.design
        found = {name: self._score(theta, design.blocks if self.classes else blocks_for(self.loss, design), design.y)}
        for prefix, blocks in (("val", self.validation), ("test", self.test)):
            if blocks:
                found[f"{prefix}_{name}"] = self._score(theta, blocks, np.concatenate([rows.y for rows in blocks]))
        return found

    def _score(self, theta: Array, blocks: list[Rows], y: Array) -> Array:
        def misfit(theta: Array, rows: Rows) -> tuple[Array]:
            errors = self.loss.predict(theta, rows) - rows.y
            return (np.count_nonzero(errors, axis=-1) if self.classes else dots(errors, errors),)

        (misfits,) = total(misfit, theta, blocks)
        if self.classes:
            return (len(y) - misfits) / len(y)
        return 1 - misfits / (len(y) * y.var() if y.min() < y.max() else np.nan)


def _columns(loss: Loss, dataset: Dataset, degree: int) -> list[str]:
    """Distinct names. Where one of ours meets one of the data's, ours gives way."""
    ours = ["intercept"] if loss.intercept else []
    theirs = range(len(ours), len(ours) + len(dataset.features))
    return _distinct(ours + polynomial_names(dataset.features, degree), theirs)


def _distinct(names: list[str], first: range) -> list[str]:
    if len(set(names)) == len(names):
        return names
    taken: set[str] = set()
    for at in [*first, *(at for at in range(len(names)) if at not in first)]:
        while names[at] in taken:
            names[at] = f"({names[at]})"
        taken.add(names[at])
    return names
