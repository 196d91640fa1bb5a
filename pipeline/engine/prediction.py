"""A run's theta and preprocessing, applied to new rows."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pipeline.data.base import NO_DATA, Source
from pipeline.data.dataset import laid_out
from pipeline.data.features import Polynomial
from pipeline.data.libsvm import aligned
from pipeline.data.matrices import Matrix
from pipeline.data.sources import SOURCES
from pipeline.data.table.recipe import numeric_recipe
from pipeline.data.table.sheet import Sheet
from pipeline.engine.fitted import Fitted
from pipeline.engine.inputs import Inputs
from pipeline.problems.predictor import Predictor
from pipeline.record.record import Record
from pipeline.support.errors import GdsweepError
from pipeline.support.observer import Observer
from pipeline.support.statuses import ENDED_WELL, WRECKED
from pipeline.support.words import counted


def source_columns(record: Record) -> list[str]:
    return list(_recipe(record)["columns"])


def reads_pairs(record: Record) -> bool:
    return SOURCES.get(record.settings["data"], Source).reads_pairs


def predictions(
    record: Record, inputs: Inputs, sheet: Sheet, taken: Collection[Any], observer: Observer
) -> pd.DataFrame:
    """A row for each of the sheet's, empty for a missing number or an unseen category. No name is `taken`."""
    table, causes = fitted_of(record, inputs).of_sheet(sheet, taken)
    if causes and table.isna().all(axis=None):
        raise GdsweepError(f"Run {record.label} can predict no row of {sheet.name}: {causes}.")
    if causes:
        observer.note(f"No prediction for {causes}.")
    tell_of_doubts(record, observer)
    return table


def sparse_predictions(
    record: Record, inputs: Inputs, x: Matrix, first: int | None, observer: Observer
) -> pd.DataFrame:
    """The columns of a file begin at the index `first`, and end at its highest. Others must be just the run's."""
    fitted, features = fitted_of(record, inputs), source_columns(record)
    if first is None and x.shape[1] != len(features):
        raise GdsweepError(f"x has shape {x.shape}, but the run needs shape (rows, {len(features)}).")
    x, unseen = aligned(x, first, features)
    if unseen:
        observer.note(f"Left out: {counted(unseen, 'value')} past {features[-1]}, the run's last feature.")
    tell_of_doubts(record, observer)
    return fitted.of_matrix(laid_out(x))


def fitted_of(record: Record, inputs: Inputs) -> Fitted:
    """Refuses a run that cannot predict."""
    if (status := record.result.status) in WRECKED:
        raise GdsweepError(f"Run {record.label} {status}, so it has no theta worth applying. Choose another run.")
    recipe, classes = _recipe(record), record.data.classes if record.data else ()
    model = replace(inputs.part(record, "model"), classes=len(classes))
    if model.plugin and model.plugin.digest != record.plugins["model"].digest:
        way_on = record.way_to_source("model") or " Run the job again."
        raise GdsweepError(f"The plug-in {model.plugin.file} has changed since run {record.label}.{way_on}")
    if model.plugin and not hasattr(model.users.instance, "predict"):
        raise GdsweepError(f"{model.plugin.origin} has no method predict(theta, x).")
    theta = np.array(list(record.result.theta.values()))
    return Fitted(Predictor(model, Polynomial.of(record.settings["data.degree"], recipe)), theta, classes, recipe)


def tell_of_doubts(record: Record, observer: Observer) -> None:
    if isinstance(fold := record.settings.get("data.fold"), int):
        observer.note(f"Run {record.label} was fitted without fold {fold}. `gdsweep compare` names the winner's refit.")
    if (status := record.result.status) not in ENDED_WELL:
        observer.note(f"Run {record.label} did not converge. Its status is {status}: {record.result.reason}")


def _recipe(record: Record) -> dict[str, Any]:
    if record.settings["data"] == NO_DATA.name:
        raise GdsweepError(f"Run {record.label} minimized a function with no data, so it predicts nothing.")
    if not record.data:
        raise GdsweepError(f"Run {record.label} failed before it had any data. Choose another run.")
    return record.data.recipe or numeric_recipe(record.data.features, record.data.target)
