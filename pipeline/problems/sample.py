"""A dataset as one loss sees it: split, expanded, standardized, and with names for theta."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pipeline.data.base import Source
from pipeline.data.dataset import Dataset
from pipeline.data.features import Polynomial
from pipeline.data.splits import split_of
from pipeline.problems.design import Design
from pipeline.problems.held_out import HeldOut
from pipeline.problems.loss import Loss, blocks_for
from pipeline.problems.rows import Rows
from pipeline.problems.scores import main_baseline, main_score
from pipeline.problems.targets import class_numbers, classes_for
from pipeline.support.arrays import Array
from pipeline.support.baselines import baseline_name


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
        polynomial = Polynomial.of(source.degree, dataset.recipe)
        x, y = polynomial.expand(dataset.x), loss.encode(class_numbers(dataset, classes))
        train = slice(None) if split.training.all() else split.training
        design = Design(x[train], y[train], _columns(loss, dataset, polynomial), loss.intercept, source.standardize)
        names = _distinct(loss.parameter_names(design.names, classes), range(0))

        def blocks(rows: Array) -> list[Rows]:
            return design.scaling.blocks(x[rows], y[rows]) if rows.any() else []

        return cls(loss, classes, names, design, blocks(split.validation), blocks(split.test))

    @cached_property
    def held_out(self) -> dict[str, HeldOut]:
        """The sets of held-out rows, by how the names of their scores begin."""
        blocks = {"val_": self.validation, "test_": self.test}
        return {prefix: HeldOut(self.loss, self.design, own) for prefix, own in blocks.items() if own}

    @cached_property
    def held_out_losses(self) -> dict[str, Callable[[Array], Array]]:
        return {f"{prefix}loss": rows.loss for prefix, rows in self.held_out.items()}

    def scores(self, theta: Array) -> dict[str, Array]:
        """Each theta's scores on the training rows and on any held-out ones, and each baseline that is known."""
        blocks = self.design.blocks if self.classes else blocks_for(self.loss, self.design)
        found = main_score(self.loss, theta, blocks, self.design.y) | self.held_out_scores(theta)
        return found | {
            baseline_name(name): np.where(np.isnan(values), np.nan, self._baselines[name])
            for name, values in found.items()
        }

    def held_out_scores(self, theta: Array) -> dict[str, Array]:
        parts = self.held_out.items()
        return {prefix + name: values for prefix, rows in parts for name, values in rows.scores(theta).items()}

    @cached_property
    def _baselines(self) -> dict[str, float]:
        found = main_baseline(self.loss, self.design.y, self.design.y) if self.classes else {"r2": 0.0}
        for prefix, rows in self.held_out.items():
            found |= {prefix + name: value for name, value in rows.baselines.items()}
        return found


def _columns(loss: Loss, dataset: Dataset, polynomial: Polynomial) -> list[str]:
    """Distinct names. Where one of ours meets one of the data's, ours gives way."""
    ours = ["intercept"] if loss.intercept else []
    theirs = range(len(ours), len(ours) + len(dataset.features))
    return _distinct(ours + polynomial.names(dataset.features), theirs)


def _distinct(names: list[str], first: range) -> list[str]:
    if len(set(names)) == len(names):
        return names
    taken: set[str] = set()
    for at in [*first, *(at for at in range(len(names)) if at not in first)]:
        while names[at] in taken:
            names[at] = f"({names[at]})"
        taken.add(names[at])
    return names
