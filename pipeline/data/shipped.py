"""The public data sets that come with scikit-learn. Its files are read directly, as importing it takes a second."""

from collections.abc import Collection
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np

from pipeline.data.base import Source
from pipeline.data.dataset import Dataset
from pipeline.data.files import Files
from pipeline.support.arrays import Array
from pipeline.support.errors import GdsweepError, did_you_mean
from pipeline.support.kinds import NAMES, Or, Text
from pipeline.support.parts import key

_OF_A_NUCLEUS = (
    *("radius", "texture", "perimeter", "area", "smoothness"),
    *("compactness", "concavity", "concave_points", "symmetry", "fractal_dimension"),
)


class _Rows(NamedTuple):
    x: Array
    y: Array  # values, or labels


@dataclass(frozen=True)
class Shipped(Source):
    target: str | None = key(Or(Text("a column's name"), None), "The column to predict; null is the customary one")
    features: tuple[str, ...] | None = key(NAMES, "The columns to predict it from; null is all the others")

    usual_target: ClassVar[str]
    columns: ClassVar[tuple[str, ...]]

    def rows(self) -> _Rows:
        """The file's first line has two sizes and the labels. The last column has the class's number."""
        head, *lines = _file(f"{self.name}.csv").read_text(encoding="ascii").splitlines()
        numbers = np.loadtxt(lines, delimiter=",")
        return _Rows(numbers[:, :-1], np.array(head.split(",")[2:])[numbers[:, -1].astype(int)])

    def load(self, files: Files) -> Dataset:
        rows = self.rows()
        columns = dict(zip(self.columns, rows.x.T, strict=True))
        target = _one_of("data.target", self.target or self.usual_target, [*columns, self.usual_target])
        others = [column for column in columns if column != target]
        features = tuple(_one_of("data.features", feature, others) for feature in self.features or others)
        if len(set(features)) < len(features):
            raise GdsweepError("data.features names a column twice.")
        x, y = np.column_stack([columns[feature] for feature in features]), columns.get(target, rows.y)
        if y.dtype.kind == "f":
            return Dataset(self.name, x, y.copy(), features, target)
        classes, numbers = np.unique(y, return_inverse=True)
        return Dataset(self.name, x, numbers.astype(float), features, target, tuple(classes.tolist()))


@dataclass(frozen=True)
class Iris(Shipped):
    classes: tuple[str, ...] | None = key(NAMES, "The species to keep; null is all three")

    usual_target = "species"
    columns = "sepal_length", "sepal_width", "petal_length", "petal_width"

    def rows(self) -> _Rows:
        x, y = super().rows()
        labels = np.unique(y).tolist()
        kept = np.isin(y, [_one_of("data.classes", label, labels) for label in self.classes or labels])
        return _Rows(x[kept], y[kept])


class Diabetes(Shipped):
    usual_target = "progression"
    columns = "age", "sex", "bmi", "bp", "s1", "s2", "s3", "s4", "s5", "s6"

    def rows(self) -> _Rows:
        x, y = (np.loadtxt(_file(f"diabetes_{part}.csv.gz")) for part in ("data_raw", "target"))
        return _Rows(x.round(4), y)  # scikit-learn 1.6 has 4.803999999999999 for 4.804, which changes job ids


class BreastCancer(Shipped):
    usual_target = "diagnosis"
    columns = tuple(form.format(measure) for form in ("mean_{}", "{}_error", "worst_{}") for measure in _OF_A_NUCLEUS)


def _file(name: str) -> Path:
    package = find_spec("sklearn")
    assert package and package.origin
    return Path(package.origin).parent / "datasets" / "data" / name


def _short(column: str) -> str:
    return column.strip().lower().removesuffix(" (cm)").replace(" ", "_")


def _one_of(key: str, name: str, known: Collection[str]) -> str:
    if _short(name) not in known:
        raise GdsweepError(
            f"{key}: there is no '{name}'.{did_you_mean(name, known)} The choices are {', '.join(known)}."
        )
    return _short(name)
