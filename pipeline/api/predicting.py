"""A run's predictions for a file, a frame or an array."""

from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import pandas as pd
from numpy.typing import ArrayLike

from pipeline.api.in_memory import as_frame, as_sparse
from pipeline.api.runs import OpenRun
from pipeline.data.files import Files
from pipeline.data.libsvm import read_examples
from pipeline.data.sources import Table
from pipeline.data.table.grid import Dialect
from pipeline.data.table.typed import sheet_of
from pipeline.engine.prediction import predictions, reads_pairs, source_columns, sparse_predictions
from pipeline.jobs.schema import KEYS
from pipeline.report.spreadsheet import csv_text
from pipeline.support.errors import GdsweepError
from pipeline.support.observer import Observer

__all__ = ["csv_text", "predict_rows"]

DIALECT_KEYS = [f"data.{field.name}" for field in fields(Dialect)]


def predict_rows(
    run: OpenRun, rows: pd.DataFrame | ArrayLike | Path, observer: Observer, dialect: Sequence[str] = ()
) -> pd.DataFrame:
    """The rows as they came, then the new columns. `dialect` says how a file is saved, as in data.separator=tab."""
    if reads_pairs(run.record):
        return _predict_sparse(run, rows, observer, dialect)
    if isinstance(rows, str | Path):
        sheet = Table(path=str(rows), **dict(map(_dialect_setting, dialect))).read(Files())
        frame = sheet.frame()
    else:
        frame = as_frame(rows, source_columns(run.record))
        sheet = sheet_of(frame)
    if sheet.grid.left_out:
        observer.note(f"Left out: {'; '.join(sheet.grid.left_out)}.")
    predicted = predictions(run.record, run.inputs, sheet, frame.columns, observer)
    return pd.concat([frame, predicted.set_axis(frame.index)], axis=1)


def _predict_sparse(run: OpenRun, rows: Any, observer: Observer, dialect: Sequence[str]) -> pd.DataFrame:
    """Their features are too many to repeat, so only a file's labels stand beside the predictions."""
    if dialect:
        raise GdsweepError(f"Run {run.record.label} takes rows in LIBSVM's format, which has no {dialect[0]}.")
    if not isinstance(rows, str | Path):
        return sparse_predictions(run.record, run.inputs, as_sparse(rows), None, observer)
    x, y, first, *_ = Files().content(str(rows), None, read_examples)
    labels = pd.DataFrame({"y": y}).convert_dtypes()
    return labels.join(sparse_predictions(run.record, run.inputs, x, first, observer))


def _dialect_setting(word: str) -> tuple[str, Any]:
    key, _, text = word.partition("=")
    if key not in DIALECT_KEYS:
        raise GdsweepError(f"predict takes no key {key}; only {', '.join(DIALECT_KEYS)}.")
    value = int(text) if text.isdecimal() and "skip" in key else {"true": True, "false": False}.get(text.lower(), text)
    return key.removeprefix("data."), KEYS[key].checked(key, value)
