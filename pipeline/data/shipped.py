"""The public data sets that come with scikit-learn."""

from collections.abc import Collection, Sequence

import numpy as np

from pipeline.data.dataset import Dataset
from pipeline.support.errors import GdsweepError, did_you_mean

TARGETS = {"iris": "species", "diabetes": "progression", "breast_cancer": "diagnosis"}


def shipped(
    name: str, target: str | None = None, features: Sequence[str] | None = None, classes: Sequence[str] | None = None
) -> Dataset:
    from sklearn import datasets

    bunch = datasets.load_diabetes(scaled=False) if name == "diabetes" else getattr(datasets, f"load_{name}")()
    labels = [str(label) for label in bunch.get("target_names", [])]
    columns = {_short(column): values for column, values in zip(bunch.feature_names, bunch.data.T, strict=True)}
    target = _one_of("data.target", target or TARGETS[name], [*columns, TARGETS[name]])
    default_features = [column for column in columns if column != target]
    features = [_one_of("data.features", feature, default_features) for feature in features or default_features]
    if len(set(features)) < len(features):
        raise GdsweepError("data.features names a column twice.")
    x, y, kept = np.column_stack([columns[feature] for feature in features]), columns.get(target, bunch.target), labels
    if classes:
        kept = sorted({_one_of("data.classes", label, labels) for label in classes})
        rows = np.isin(bunch.target, [labels.index(label) for label in kept])
        x, y = x[rows], y[rows]
    if labels and target == TARGETS[name]:
        kept = sorted(kept)
        return Dataset(
            name, x, np.searchsorted(kept, np.array(labels)[y]).astype(float), tuple(features), target, tuple(kept)
        )
    return Dataset(name, x, y.astype(float), tuple(features), target)


def _short(column: str) -> str:
    return column.strip().lower().removesuffix(" (cm)").replace(" ", "_")


def _one_of(key: str, name: str, known: Collection[str]) -> str:
    if _short(name) not in known:
        raise GdsweepError(
            f"{key}: there is no '{name}'.{did_you_mean(name, known)} The choices are {', '.join(known)}."
        )
    return _short(name)
