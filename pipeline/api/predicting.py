"""A run's predictions for a file, a frame or an array."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from numpy.typing import ArrayLike

from pipeline.api.runs import OpenRun
from pipeline.data.files import Files
from pipeline.data.in_memory import as_file, as_frame
from pipeline.data.sources import Table
from pipeline.engine.prediction import predictions, source_columns
from pipeline.jobs.schema import KEYS
from pipeline.report.spreadsheet import csv_text
from pipeline.support.errors import GdsweepError

DIALECT_KEYS = ("data.separator", "data.decimal", "data.header", "data.encoding", "data.sheet")


@dataclass(frozen=True)
class Predictions:
    table: pd.DataFrame  # the rows as they came, then the new columns
    left_out: Sequence[str]  # what the file held besides its table

    def csv(self) -> str:
        return csv_text(self.table)


def predict_rows(run: OpenRun, rows: pd.DataFrame | ArrayLike | Path, dialect: Sequence[str] = ()) -> Predictions:
    """`dialect` says how a file is saved, in words such as data.separator=tab."""
    if isinstance(rows, str | Path):
        sheet = Table(path=str(rows), **dict(map(_dialect_setting, dialect))).read(Files())
        frame = sheet.frame()
    else:
        frame = as_frame(rows, source_columns(run.record))
        with as_file(frame) as files:
            sheet = Table(path=next(iter(files))).read(Files(files))
    predicted = predictions(run.record, run.inputs, sheet, frame.columns)
    return Predictions(pd.concat([frame, predicted.set_axis(frame.index)], axis=1), sheet.notes)


def _dialect_setting(word: str) -> tuple[str, Any]:
    key, _, value = word.partition("=")
    if key not in DIALECT_KEYS:
        raise GdsweepError(f"predict takes no key {key}; only {', '.join(DIALECT_KEYS)}.")
    return key.removeprefix("data."), KEYS[key].checked(key, {"true": True, "false": False}.get(value.lower(), value))
