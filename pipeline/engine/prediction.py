"""A run's theta and preprocessing, applied to new rows."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.data.table import Sheet, encode, numeric_recipe
from pipeline.engine.predictor import Predictor
from pipeline.record.inputs import Inputs
from pipeline.record.reading import Recorded
from pipeline.support.errors import GdsweepError


def source_columns(recorded: Recorded) -> list[str]:
    return list(_recipe(recorded)["columns"])


def predictions(recorded: Recorded, inputs: Inputs, sheet: Sheet, taken: Collection[Any]) -> pd.DataFrame:
    """A row for each of the sheet's, empty where it lacks a feature. No column has a name that is `taken`."""
    run, data = recorded.run, recorded.data
    if run.status in ("diverged", "failed"):
        raise GdsweepError(f"Run {run.id[:8]} {run.status}, so it has no theta worth applying. Choose another run.")
    x = encode(sheet, _recipe(recorded))
    whole, classes = ~np.isnan(x).any(axis=1), data["classes"]
    if not whole.any():
        raise GdsweepError(f"No row of {sheet.name} has all the features that run {run.id[:8]} uses.")
    plugins = {"model": inputs.plugin(recorded, "model")} if "model._target_" in recorded.settings else {}
    predictor, theta = (
        Predictor.of(recorded.settings, len(classes), plugins),
        np.array(list(recorded.result.theta.values())),
    )
    if plugins and plugins["model"].digest != recorded.plugins["model"]["digest"]:
        raise GdsweepError(
            f"The plug-in {plugins['model'].file} has changed since run {run.id[:8]}. Run the job again."
        )
    (values,) = predictor.values(theta[None], x[whole])
    if plugins and np.isnan(values).all():
        raise GdsweepError(f"{plugins['model'].origin} has no method predict(theta, x).")
    columns = {"prediction": _labels(classes)[values] if classes else values}
    if (probabilities := predictor.probabilities(theta, x[whole])) is not None:
        columns |= {f"probability {label}": row for label, row in zip(classes, probabilities, strict=True)}
    table = pd.DataFrame(index=range(len(x)))
    for name, column in columns.items():
        while name in taken:
            name = f"new {name}"
        table[name] = pd.Series(column, index=np.flatnonzero(whole)).reindex(table.index).infer_objects()
    return table


def _recipe(recorded: Recorded) -> dict[str, Any]:
    if not recorded.data:
        raise GdsweepError(f"Run {recorded.run.id[:8]} failed before it had any data. Choose another run.")
    return recorded.data["recipe"] or numeric_recipe(recorded.data["features"], recorded.data["target"])


def _labels(classes: Sequence[str]) -> NDArray[Any]:
    """As the target had them, so that the two can be compared."""
    if list(classes) == ["False", "True"]:
        return np.array([False, True], dtype=object)
    numbers = pd.to_numeric(pd.Series(classes), errors="coerce")
    return np.array(
        numbers.tolist() if [f"{number:.15g}" for number in numbers] == list(classes) else classes, dtype=object
    )
