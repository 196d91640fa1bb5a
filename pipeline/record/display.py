"""A record as MLflow shows it: its params, tags, metrics and series."""

import colorsys
import getpass
import json
import math
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from pipeline.descent.result import Result
from pipeline.jobs.options import SERIES
from pipeline.record.files import files_of, theta_metrics
from pipeline.record.provenance import git_state
from pipeline.record.record import Record
from pipeline.support.words import as_text
from pipeline.tracking.keys import MAX_NAME, clipped, valid_key
from pipeline.tracking.store import SERIES_TAG, NewRun, Series, StoredRun

COLOUR_TAG = "mlflow.runColor"


class Display:
    """Turns the records of one launch into runs for the store."""

    def __init__(self, series: Sequence[str], earlier: Iterable[StoredRun]) -> None:
        self._series, self._git, self._clock = series, git_state(), 0
        self._colours = {_setting(run.params): run.tags[COLOUR_TAG] for run in earlier if COLOUR_TAG in run.tags}
        self._source = {"mlflow.user": _user(), "mlflow.source.name": "gdsweep", "mlflow.source.type": "LOCAL"}
        if self._git["commit"]:
            self._source |= {"mlflow.source.git.commit": self._git["commit"], "git_dirty": as_text(self._git["dirty"])}

    def new_run(self, record: Record, replaces: Iterable[str], plots: Mapping[str, bytes]) -> NewRun:
        self._clock = max(time.time_ns() // 10**6, self._clock + 1)
        params, data = params_of(record.settings), record.data
        source = json.dumps({"tags": {"data": record.settings["data"]}})
        return NewRun(
            self._clock,
            params,
            self._tags(record, params),
            metrics_of(record.result),
            series_of(record.result, self._series),
            {**files_of(record, self._git), **plots},
            (clipped(data.name, MAX_NAME), data.digest, source) if data else None,
            frozenset(replaces),
        )

    def _tags(self, record: Record, params: Mapping[str, str]) -> dict[str, str]:
        tags = {
            **record.summary.tags(self._clock),
            "mlflow.runName": clipped(record.name, MAX_NAME),
            COLOUR_TAG: self._colours.setdefault(_setting(params), _colour(len(self._colours))),
            **self._source,
            "data_summary": clipped(record.data.summary) if record.data else None,
            SERIES_TAG: series_tag(self._series),
        }
        return {key: value for key, value in tags.items() if value}


def params_of(settings: Mapping[str, Any]) -> dict[str, str]:
    return {_param_key(key): clipped(as_text(value)) for key, value in settings.items()}


def metrics_of(result: Result) -> dict[str, float]:
    theta = zip(theta_metrics(result), result.theta.values(), strict=False)
    return result.metrics | {key: value for key, value in theta if math.isfinite(value)}


def series_of(result: Result, names: Collection[str]) -> Series:
    kept = result.history.arrays() if result.theta else {}
    series = {name: kept[name] for name in names if name != "theta" and name in kept}
    if "theta" in names and result.whole_path is not None:
        series |= dict(zip(theta_metrics(result), result.whole_path.T, strict=False))
    return series


def series_in(run: StoredRun) -> list[str]:
    """Those that its tag says it has. Where the tag has lost one, adding that again changes nothing."""
    return [name for name in SERIES if name in run.tags.get(SERIES_TAG, "").split(",")]


def series_tag(names: Iterable[str]) -> str:
    wanted = set(names)
    return ",".join(name for name in SERIES if name in wanted) or "none"


_param_key = lru_cache(maxsize=1024)(valid_key)


def _setting(params: Mapping[str, str]) -> int:
    return hash(frozenset(pair for pair in params.items() if not pair[0].endswith(".seed")))


def _colour(number: int) -> str:
    """Golden-angle hues keep neighbours apart."""
    channels = colorsys.hls_to_rgb((0.58 + 0.381966 * number) % 1, (0.42, 0.55, 0.32)[number // 5 % 3], 0.72)
    return "#" + "".join(f"{round(255 * channel):02x}" for channel in channels)


def _user() -> str:
    try:
        return getpass.getuser()
    except (OSError, KeyError):  # a container's user may have no name
        return "unknown"
