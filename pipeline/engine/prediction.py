"""A run's theta and preprocessing, applied to new rows."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.data.table import Sheet, encode, numeric_recipe
from pipeline.engine.inputs import Inputs
from pipeline.problems.predictor import Predictor
from pipeline.record.record import Record
from pipeline.support.errors import GdsweepError


def source_columns(record: Record) -> list[str]:
    return list(_recipe(record)["columns"])


def predictions(record: Record, inputs: Inputs, sheet: Sheet, taken: Collection[Any]) -> pd.DataFrame:
    """A row for each of the sheet's, empty where it lacks a feature. No column has a name that is `taken`."""
    run, recipe = record.run, _recipe(record)
    if run.status in ("diverged", "failed") or not record.data:
        raise GdsweepError(f"Run {record.label} {run.status}, so it has no theta worth applying. Choose another run.")
    x = encode(sheet, recipe)
    whole, classes = ~np.isnan(x).any(axis=1), record.data.classes
    if not whole.any():
        raise GdsweepError(f"No row of {sheet.name} has all the features that run {record.label} uses.")
    model, theta = inputs.part(record, "model"), np.array(list(record.result.theta.values()))
    if model.plugin and model.plugin.digest != record.plugins["model"].digest:
        raise GdsweepError(f"The plug-in {model.plugin.file} has changed since run {record.label}. Run the job again.")
    predictor = Predictor(replace(model, classes=len(classes)), record.settings["data.degree"])
    (values,) = predictor.values(theta[None], x[whole])
    if model.plugin and np.isnan(values).all():
        raise GdsweepError(f"{model.plugin.origin} has no method predict(theta, x).")
    columns = {"prediction": _labels(classes)[values] if classes else values}
    if (probabilities := predictor.probabilities(theta, x[whole])) is not None:
        columns |= {f"probability {label}": row for label, row in zip(classes, probabilities, strict=True)}
    table = pd.DataFrame(index=range(len(x)))
    for name, column in columns.items():
        while name in taken:
            name = f"new {name}"
        table[name] = pd.Series(column, index=np.flatnonzero(whole)).reindex(table.index).infer_objects()
    return table


def _recipe(record: Record) -> dict[str, Any]:
    if not record.data:
        raise GdsweepError(f"Run {record.label} failed before it had any data. Choose another run.")
    return record.data.recipe or numeric_recipe(record.data.features, record.data.target)


def _labels(classes: Sequence[str]) -> NDArray[Any]:
    """As the target had them, so that the two can be compared."""
    if list(classes) == ["False", "True"]:
        return np.array([False, True], dtype=object)
    numbers = pd.to_numeric(pd.Series(classes), errors="coerce")
    return np.array(
        numbers.tolist() if [f"{number:.15g}" for number in numbers] == list(classes) else classes, dtype=object
    )
