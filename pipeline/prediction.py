"""A run's theta and preprocessing, applied to new rows."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pipeline.compute.predictor import Predictor
from pipeline.data.library import Library
from pipeline.data.table import encode, numeric_recipe
from pipeline.errors import GdsweepError
from pipeline.record.inputs import Inputs
from pipeline.record.reading import Recorded


def predictions(recorded: Recorded, inputs: Inputs, file: str | Path, dialect: Mapping[str, Any]) -> pd.DataFrame:
    """The rows as read, and the prediction beside each. It is empty where a row lacks a feature."""
    run, data = recorded.run, recorded.data
    if run.status in ("diverged", "failed"):
        raise GdsweepError(f"Run {run.id[:8]} {run.status}, so it has no theta worth applying. Choose another run.")
    sheet = Library().sheet(str(file), dialect)
    x = encode(sheet, data["recipe"] or numeric_recipe(data["features"], data["target"]))
    whole, classes = ~np.isnan(x).any(axis=1), data["classes"]
    if not whole.any():
        raise GdsweepError(f"No row of {file} has all the features that run {run.id[:8]} uses.")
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
    columns = {"prediction": np.array(classes, dtype=object)[values] if classes else values}
    if (probabilities := predictor.probabilities(theta, x[whole])) is not None:
        columns |= {f"probability {label}": row for label, row in zip(classes, probabilities, strict=True)}
    table = sheet.frame().reset_index(drop=True)
    for name, column in columns.items():
        while name in table:
            name = f"new {name}"
        table[name] = pd.Series(column, index=np.flatnonzero(whole))
    return table
