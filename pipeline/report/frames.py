"""Stored runs as pandas frames."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pipeline.descent.history import HELD_OUT_CURVES
from pipeline.jobs.keys import JOB_GROUPS, group_of
from pipeline.jobs.schema import KEYS
from pipeline.record.display import LOG_GAP
from pipeline.record.reading import sound, tried_histories, tried_records
from pipeline.report.view import EVALS
from pipeline.support.kinds import Number
from pipeline.support.observer import Observer
from pipeline.tracking.store import Store, StoredRun

CURVES = ("loss", "gap", "grad_norm")
_KEY_ORDER = {key: place for place, key in enumerate([*JOB_GROUPS, *KEYS])}


def runs_frame(runs: Sequence[StoredRun]) -> pd.DataFrame:
    """A row a run: its id, name and status, then its settings, then its final metrics."""
    summaries = [run.summary for run in runs]
    head = {
        "run_id": [run.id for run in runs],
        "name": [run.uncut_name for run in runs],
        "status": [summary.status for summary in summaries],
        "status_reason": [summary.reason for summary in summaries],
    }
    tail = {
        "job_id": [summary.job_id for summary in summaries],
        "rerun_of": [summary.parent or None for summary in summaries],
        "problem": [summary.problem for summary in summaries],
        "held_out": [summary.held_out or None for summary in summaries],
        "reached": [summary.reached for summary in summaries],
    }
    params = pd.DataFrame([{**run.params, **run.summary.versions} for run in runs])
    # Others may log params and metrics to our runs; ours are the ones that do not take a name of the frame's own.
    keys = sorted((key for key in params if group_of(str(key)) in JOB_GROUPS), key=_place)
    settings = pd.DataFrame({key: _typed(str(key), params[key]) for key in keys})
    metrics = pd.DataFrame([run.metrics for run in runs], index=params.index, dtype=float)
    left_out = (*head, *tail, "loss", "gap", LOG_GAP, EVALS)  # the last two are only for MLflow's UI
    names = [name for name in metrics if name not in left_out and group_of(str(name)) not in JOB_GROUPS]
    names.sort(key=lambda name: (str(name).startswith("theta/"), name != "theta/intercept", name))
    return pd.concat([pd.DataFrame(head), settings, metrics[names], pd.DataFrame(tail)], axis=1)


def histories_frame(store: Store, runs: Sequence[StoredRun], theta: bool, observer: Observer) -> pd.DataFrame:
    """A row a step of each run. Theta is NaN at the steps that a long run's history has thinned out."""
    runs, left_out = [run for run in runs if run.status != "failed"], "Its steps are left out."
    records = sound(tried_records(store, runs), observer, left_out) if theta else []
    if theta:
        runs, curves = [record.run for record in records], [record.result.history.arrays() for record in records]
    else:
        tried = list(tried_histories(store, runs, (*CURVES, *HELD_OUT_CURVES)))
        curves = sound(tried, observer, left_out)
        runs = [run for run, one in zip(runs, tried, strict=True) if isinstance(one, dict)]
    lengths = [len(curve["loss"]) for curve in curves]
    columns: dict[str, Any] = {
        "run_id": pd.Categorical.from_codes(
            np.repeat(np.arange(len(runs)), lengths), pd.Index([run.id for run in runs])
        ),
        "step": np.concatenate([np.arange(length) for length in [0, *lengths]]),
    }
    for name in [*CURVES, *(name for name in HELD_OUT_CURVES if any(name in curve for curve in curves))]:
        parts = [curve[name] if name in curve else np.full(len(curve["loss"]), np.nan) for curve in curves]
        columns[name] = np.concatenate([np.empty(0), *parts])
    for start, recorded in zip(np.cumsum([0, *lengths]), records, strict=False):
        history = recorded.result.history
        for name, values in zip(recorded.result.theta, history.theta.T, strict=True):
            if f"theta/{name}" not in columns:
                columns[f"theta/{name}"] = np.full(sum(lengths), np.nan)
            columns[f"theta/{name}"][start + history.step] = values
    return pd.DataFrame(columns, copy=False)


def _place(key: Any) -> tuple[int, int, str]:
    return JOB_GROUPS.index(group_of(key)), _KEY_ORDER.get(key, len(_KEY_ORDER)), key


def _typed(key: str, texts: "pd.Series[str]") -> "pd.Series[Any]":
    """Numbers as numbers. A column called 2015 stays text."""
    is_number = (
        isinstance(KEYS[key].bare_kind, Number)
        if key in KEYS
        else "." in key and not key.endswith(("source", "digest"))
    )
    if not is_number:
        return texts
    listed = texts.tolist()
    values = {text: _number(text) for text in set(listed)}
    return pd.Series([values[text] for text in listed], texts.index)


def _number(text: str) -> Any:
    """NaN, for a run that lacks the key, stays NaN."""
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            pass
    return text
