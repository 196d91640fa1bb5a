"""A run's theta and preprocessing, applied to new rows."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.data.base import NO_DATA
from pipeline.data.dataset import laid_out
from pipeline.data.matrices import Matrix, sparse_rows
from pipeline.data.table import Sheet, encode, gaps, numeric_recipe
from pipeline.engine.inputs import Inputs
from pipeline.problems.predictor import Predictor
from pipeline.record.record import Record
from pipeline.support.errors import GdsweepError
from pipeline.support.observer import Observer
from pipeline.support.words import counted


def source_columns(record: Record) -> list[str]:
    return list(_recipe(record)["columns"])


def predictions(
    record: Record, inputs: Inputs, sheet: Sheet, taken: Collection[Any], observer: Observer
) -> pd.DataFrame:
    """A row for each of the sheet's, empty for a missing number or an unseen category. No name is `taken`."""
    _check_usable(record)
    x = encode(sheet, recipe := _recipe(record))
    whole = ~np.asarray(np.isnan(x).any(axis=1))
    causes = "" if whole.all() else "; ".join(gaps(sheet, recipe))
    if not whole.any():
        raise GdsweepError(f"Run {record.label} can predict no row of {sheet.name}: {causes}.")
    if causes:
        observer.note(f"No prediction for {causes}.")
    return _applied(record, inputs, x[whole], whole, taken, observer)


def sparse_predictions(
    record: Record, inputs: Inputs, x: Matrix, first: int | None, observer: Observer
) -> pd.DataFrame:
    """The columns of a file begin at the index `first`, and end at its highest. Others must be just the run's."""
    _check_usable(record)
    features = source_columns(record)
    if first is None and x.shape[1] != len(features):
        raise GdsweepError(f"x has shape {x.shape}, but the run needs shape (rows, {len(features)}).")
    if first is not None:
        if (shift := first - int(features[0].removeprefix("x"))) < 0:
            raise GdsweepError(f"These rows have the index 0, but the features of run {record.label} count from 1.")
        x = sparse_rows(x.data, x.indices + shift, x.indptr, max(x.shape[1] + shift, len(features)))
        if unseen := int(np.sum(x.indices >= len(features))):
            observer.note(f"Left out: {counted(unseen, 'value')} past {features[-1]}, the run's last feature.")
    return _applied(record, inputs, laid_out(x[:, : len(features)]), np.ones(x.shape[0], bool), (), observer)


def _check_usable(record: Record) -> None:
    if (status := record.result.status) in ("diverged", "failed"):
        raise GdsweepError(f"Run {record.label} {status}, so it has no theta worth applying. Choose another run.")


def _applied(
    record: Record, inputs: Inputs, x: Matrix, whole: NDArray[np.bool_], taken: Collection[Any], observer: Observer
) -> pd.DataFrame:
    """`x` has the rows that are `whole`."""
    assert record.data
    status, classes = record.result.status, record.data.classes
    model, theta = inputs.part(record, "model"), np.array(list(record.result.theta.values()))
    if model.plugin and model.plugin.digest != record.plugins["model"].digest:
        way_on = record.way_to_source("model") or " Run the job again."
        raise GdsweepError(f"The plug-in {model.plugin.file} has changed since run {record.label}.{way_on}")
    predictor = Predictor(replace(model, classes=len(classes)), record.settings["data.degree"])
    (values,) = predictor.values(theta[None], x)
    if model.plugin and np.isnan(values).all():
        raise GdsweepError(f"{model.plugin.origin} has no method predict(theta, x).")
    labels = _labels(classes)
    columns = {"prediction": labels[values] if classes else values}
    if (probabilities := predictor.probabilities(theta, x)) is not None:
        columns |= {f"probability {label}": row for label, row in zip(classes, probabilities, strict=True)}
    table = pd.DataFrame(index=range(len(whole)))
    for name, column in columns.items():
        while name in taken:
            name = f"new {name}"
        known = pd.Series(column, np.flatnonzero(whole), column.dtype)
        if known.dtype == object and len(set(map(type, labels))) == 1:
            known = known.infer_objects() if whole.all() else known.convert_dtypes()  # a gap must not turn 0 into 0.0
        table[name] = known.reindex(table.index)
    if status != "converged":
        observer.note(f"Run {record.label} did not converge. Its status is {status}: {record.result.reason}")
    return table


def _recipe(record: Record) -> dict[str, Any]:
    if record.settings["data"] == NO_DATA.name:
        raise GdsweepError(f"Run {record.label} minimized a function with no data, so it predicts nothing.")
    if not record.data:
        raise GdsweepError(f"Run {record.label} failed before it had any data. Choose another run.")
    return record.data.recipe or numeric_recipe(record.data.features, record.data.target)


def _labels(classes: Sequence[str]) -> NDArray[Any]:
    """As the target had them, so that the two can be compared."""
    if list(classes) == ["False", "True"]:
        return np.array([False, True], dtype=object)
    numbers = [int(n) if float(n).is_integer() else n for n in pd.to_numeric(pd.Series(classes), errors="coerce")]
    return np.array(numbers if list(map(str, numbers)) == list(classes) else classes, dtype=object)
