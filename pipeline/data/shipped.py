"""The public data sets that come with scikit-learn."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from pipeline.data.base import Source
from pipeline.data.dataset import Dataset
from pipeline.data.files import Files
from pipeline.support.errors import GdsweepError, did_you_mean
from pipeline.support.kinds import NAMES, Or, Text
from pipeline.support.parts import key


@dataclass(frozen=True)
class Shipped(Source):
    target: str | None = key(Or(Text("a column's name"), None), "The column to predict; null is the customary one")
    features: tuple[str, ...] | None = key(NAMES, "The columns to predict it from; null is all the others")

    usual_target: ClassVar[str]

    def bunch(self, datasets: Any) -> Any:
        """What scikit-learn's module of data sets gives for it."""
        return getattr(datasets, f"load_{self.name}")()

    def load(self, files: Files) -> Dataset:
        from sklearn import datasets

        bunch = self.bunch(datasets)
        columns = {_short(name): values for name, values in zip(bunch.feature_names, bunch.data.T, strict=True)}
        target = _one_of("data.target", self.target or self.usual_target, [*columns, self.usual_target])
        others = [column for column in columns if column != target]
        features = tuple(_one_of("data.features", feature, others) for feature in self.features or others)
        if len(set(features)) < len(features):
            raise GdsweepError("data.features names a column twice.")
        x, y = np.column_stack([columns[feature] for feature in features]), columns.get(target, bunch.target)
        if target in columns or "target_names" not in bunch:
            return Dataset(self.name, x, y.astype(float), features, target)
        classes, numbers = np.unique(bunch.target_names[y], return_inverse=True)
        return Dataset(self.name, x, numbers.astype(float), features, target, tuple(classes.tolist()))


@dataclass(frozen=True)
class Iris(Shipped):
    classes: tuple[str, ...] | None = key(NAMES, "The species to keep; null is all three")

    usual_target = "species"

    def bunch(self, datasets: Any) -> Any:
        bunch = super().bunch(datasets)
        labels = bunch.target_names.tolist()
        kept = [labels.index(_one_of("data.classes", label, labels)) for label in self.classes or labels]
        rows = np.isin(bunch.target, kept)
        bunch.data, bunch.target = bunch.data[rows], bunch.target[rows]
        return bunch


class Diabetes(Shipped):
    usual_target = "progression"

    def bunch(self, datasets: Any) -> Any:
        bunch = datasets.load_diabetes(scaled=False)
        bunch.data = bunch.data.round(4)  # scikit-learn 1.6 has 4.803999999999999 for 4.804, which changes job ids
        return bunch


class BreastCancer(Shipped):
    usual_target = "diagnosis"


def _short(column: str) -> str:
    return column.strip().lower().removesuffix(" (cm)").replace(" ", "_")


def _one_of(key: str, name: str, known: Collection[str]) -> str:
    if _short(name) not in known:
        raise GdsweepError(
            f"{key}: there is no '{name}'.{did_you_mean(name, known)} The choices are {', '.join(known)}."
        )
    return _short(name)
