"""A record as MLflow shows it: its params, tags, metrics, series and times."""

import getpass
import json
import math
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from pipeline.descent.history import HELD_OUT_CURVES
from pipeline.descent.result import Result
from pipeline.jobs.job import Job
from pipeline.jobs.options import SERIES
from pipeline.record.description import Commands, description_of, live_description
from pipeline.record.files import files_of, theta_metrics
from pipeline.record.labels import with_note
from pipeline.record.provenance import git_state
from pipeline.record.record import FORMAT, Record, Timing
from pipeline.support.arrays import Array
from pipeline.support.words import as_text
from pipeline.tracking.keys import MAX_NAME, clipped, valid_key
from pipeline.tracking.store import (
    DESCRIPTION_TAG,
    GIVEN_TAG,
    NAME_TAG,
    SERIES_TAG,
    Experiment,
    LiveRun,
    NewRun,
    Points,
    Series,
    StoredRun,
)
from pipeline.tracking.summary import FORMAT_TAG

COLOUR_TAG = "mlflow.runColor"
LOG_GAP = "log10_gap"  # MLflow labels every tick below 1e-6 as 0, even on a logarithmic axis
# Ten to a decade, as it is charted against the logarithm of the step.
SAMPLED_STEPS = np.unique(np.rint(np.append(0, np.logspace(0, 7, 71))).astype(int))


class Display:
    """Turns the records of one launch into runs for the store."""

    def __init__(self, series: Sequence[str], commands: Commands, labels: Mapping[str, str]) -> None:
        self.labels = labels  # the user's own tags
        self._series, self._commands, self._git, self._started = series, commands, git_state(), 0
        self._source = {
            **labels,
            "mlflow.user": _user(),
            "mlflow.source.name": "gdsweep",
            "mlflow.source.type": "LOCAL",
        }
        if self._git["commit"]:
            self._source |= {"mlflow.source.git.commit": self._git["commit"], "git_dirty": as_text(self._git["dirty"])}

    def live_run(self, job: Job, began: float, experiment: Experiment) -> LiveRun:
        """It has no status, nor anything else by which it could pass for a result."""
        tags = {"job_id": job.id, FORMAT_TAG: str(FORMAT), NAME_TAG: clipped(job.name, MAX_NAME), **self._source}
        tags[DESCRIPTION_TAG] = live_description(job.parent, self._commands)
        return LiveRun("", experiment.id, self._start(began), params_of(job.settings), tags)

    def live_points(self, curves: Points) -> Points:
        return {name: curves[name] for name in with_held_out(self._series) if name in curves}

    def new_run(
        self, record: Record, replaces: Iterable[str], plots: Mapping[str, bytes], live: LiveRun | None = None
    ) -> NewRun:
        timing = record.timing or Timing(time.time(), time.time(), 0)
        series = series_of(record.result, self._series)
        if live and not _leads_to(live.points, series):
            live = None
        started = live.started if live else self._start(timing.began)
        ended = max(round(1000 * timing.ended), started + 1)
        description = description_of(record, self._commands)
        return NewRun(
            started,
            ended,
            params_of(record.settings),
            self._tags(record, started),
            lambda run_id: with_note(description(run_id), self.labels),
            metrics_of(record.result) | ({"seconds": timing.share} if record.result.theta else {}),
            series,
            log_gap(series["gap"]) if "gap" in series else {},
            files_of(record, self._git, plots),
            dataset_link(record),
            frozenset(replaces),
            live,
        )

    def _start(self, began: float) -> int:
        """Runs are kept in the order of their starts, so no two start in the same millisecond."""
        self._started = max(round(1000 * began), self._started + 1)
        return self._started

    def _tags(self, record: Record, started: int) -> dict[str, str]:
        name = clipped(record.name, MAX_NAME)
        tags = {
            **record.summary.tags(started),
            NAME_TAG: name,
            GIVEN_TAG: f"{name}|",
            **self._source,
            "data_summary": clipped(record.data.summary) if record.data else None,
            SERIES_TAG: series_tag(self._series),
        }
        return {key: value for key, value in tags.items() if value}


def _leads_to(points: Points, series: Series) -> bool:
    """MLflow cannot take a point back, and a run that fails, or disproves its optimum, keeps no curves or no gap."""
    return all(
        key in series and max(values) < len(series[key]) and series[key][list(values)].tolist() == [*values.values()]
        for key, values in points.items()
    )


def dataset_link(record: Record) -> tuple[str, str, str] | None:
    source = json.dumps({"tags": {"data": record.settings["data"]}})
    return (clipped(record.data.name, MAX_NAME), record.data.digest, source) if record.data else None


def params_of(settings: Mapping[str, Any]) -> dict[str, str]:
    return {_param_key(key): clipped(as_text(value)) for key, value in settings.items()}


def metrics_of(result: Result) -> dict[str, float]:
    theta = zip(theta_metrics(result), result.theta.values(), strict=False)
    return result.metrics | {key: value for key, value in theta if math.isfinite(value)}


def series_of(result: Result, names: Collection[str]) -> Series:
    kept = result.history.arrays() if result.theta else {}
    series = {name: kept[name] for name in with_held_out(names) if name != "theta" and name in kept}
    if "theta" in names and result.whole_path is not None:
        series |= dict(zip(theta_metrics(result), result.whole_path.T, strict=False))
    return series


def with_held_out(series: Collection[str]) -> list[str]:
    """Where the loss is logged, so is that of any held-out rows."""
    return [*series, *(HELD_OUT_CURVES if "loss" in series else ())]


def log_gap(gap: Array) -> Points:
    """At a few steps and the last."""
    steps = np.append(SAMPLED_STEPS[: SAMPLED_STEPS.searchsorted(len(gap) - 1)], len(gap) - 1)
    steps = steps[gap[steps] > 0]
    return {LOG_GAP: dict(zip(steps.tolist(), np.log10(gap[steps]).tolist(), strict=True))} if len(steps) else {}


def series_in(run: StoredRun) -> list[str]:
    """Those that its tag says it has. Where the tag has lost one, adding that again changes nothing."""
    return [name for name in SERIES if name in run.tags.get(SERIES_TAG, "").split(",")]


def series_tag(names: Iterable[str]) -> str:
    wanted = set(names)
    return ",".join(name for name in SERIES if name in wanted) or "none"


_param_key = lru_cache(maxsize=1024)(valid_key)


def _user() -> str:
    try:
        return getpass.getuser()
    except (OSError, KeyError):  # a container's user may have no name
        return "unknown"
