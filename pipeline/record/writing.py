"""A solved job as a record."""

import colorsys
import getpass
import hashlib
import io
import json
import math
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import yaml

from pipeline.data.library import TableFile
from pipeline.descent.result import Result
from pipeline.engine.provenance import git_state
from pipeline.engine.solve import Solved
from pipeline.jobs.job import READING_KEYS, nested
from pipeline.jobs.schema import SERIES
from pipeline.record import CONFIG, FORMAT, HISTORY, MAX_THETA_METRICS, PROBLEM_TAG, REACHED_TAG, RESULT, VERSIONS_TAG
from pipeline.support.words import as_text
from pipeline.tracking.keys import MAX_NAME, clipped, theta_keys, valid_key
from pipeline.tracking.store import FORMAT_TAG, SERIES_TAG, NewRun, Series, StoredRun

COLOUR_TAG = "mlflow.runColor"


class Recorder:
    def __init__(self, series: Sequence[str], files: Mapping[str, TableFile], earlier: Iterable[StoredRun]) -> None:
        self._series, self._files, self._git, self._clock = series, files, git_state(), 0
        self._colours = {_setting(run.params): run.tags[COLOUR_TAG] for run in earlier if COLOUR_TAG in run.tags}
        self._source = {"mlflow.user": _user(), "mlflow.source.name": "gdsweep", "mlflow.source.type": "LOCAL"}
        if self._git["commit"]:
            self._source |= {"mlflow.source.git.commit": self._git["commit"], "git_dirty": as_text(self._git["dirty"])}

    def record(self, solved: Solved, replaces: Iterable[str], plots: Mapping[str, bytes]) -> NewRun:
        task, result, data = solved.task, solved.result, solved.data
        self._clock = max(time.time_ns() // 10**6, self._clock + 1)
        params = params_of(task.settings)
        artifacts = {CONFIG: _config(task.settings), RESULT: self._result(solved), **plots}
        if result.history:
            np.savez(file := io.BytesIO(), allow_pickle=False, **result.history)
            artifacts[HISTORY] = file.getvalue()
        source = json.dumps({"tags": {"data": task.settings["data"]}})
        return NewRun(
            self._clock,
            params,
            self._tags(solved, params),
            metrics_of(result),
            series_of(result, self._series),
            artifacts,
            (clipped(data["name"], MAX_NAME), data["digest"], source) if data else None,
            frozenset(replaces),
        )

    def _tags(self, solved: Solved, params: Mapping[str, str]) -> dict[str, str]:
        task, result = solved.task, solved.result
        versions = {f"{group}.source": plugin.digest[:8] for group, plugin in task.plugins.items()}
        if task.settings["data"] == "table":
            versions["data.digest"] = solved.data.get("digest", "")[:8]
        facts = sorted({**task.settings, **versions}.items())
        ignored = ("data.seed", *READING_KEYS) if task.settings["data"] == "table" else ("data.seed",)
        problem = [fact for fact in facts if fact[0].startswith(("data", "model")) and fact[0] not in ignored]
        tags = {
            "status": result.status,
            "status_reason": clipped(result.reason),
            "job_id": task.id,
            "rerun_of": task.parent,
            "mlflow.runName": clipped(task.name, MAX_NAME),
            COLOUR_TAG: self._colours.setdefault(_setting(params), _colour(len(self._colours))),
            **self._source,
            "data_summary": clipped(solved.data.get("summary", "")),
            FORMAT_TAG: str(FORMAT),
            SERIES_TAG: series_tag(self._series),
            PROBLEM_TAG: hashlib.sha256(repr(problem).encode()).hexdigest()[:12],
            VERSIONS_TAG: json.dumps(versions) if versions else None,
            REACHED_TAG: as_text(result.reached),
        }
        return {key: value for key, value in tags.items() if value}

    def _result(self, solved: Solved) -> bytes:
        task, result = solved.task, solved.result
        file = self._files.get(task.settings["data.path"]) if task.settings["data"] == "table" else None
        content = {
            "format": FORMAT,
            "job_id": task.id,
            "status": result.status,
            "status_reason": result.reason,
            "iterations": int(result.metrics.get("iterations", 0)),
            "theta": _named(result.theta, result.theta.values()),
            "optimum": result.optimum and _named(result.theta, result.optimum),
            "theta_keys": dict(zip(result.theta, theta_metrics(result), strict=False)),
            "metrics": result.metrics,
            "data": {**solved.data, "file": file and {"path": str(file.path), "bytes": file.size, "copy": file.key}},
            "provenance": {
                "seeds": {key: value for key, value in task.settings.items() if key.endswith(".seed")},
                "data_digest": solved.data.get("digest"),
                "plugins": {
                    group: {"target": plugin.target, "file": plugin.file, "digest": plugin.digest}
                    for group, plugin in task.plugins.items()
                },
                "git": self._git,
                "environment": solved.environment,
            },
        }
        # One line a key: json's own indenting is five times slower.
        lines = (f' "{key}": {json.dumps(value, ensure_ascii=False)}' for key, value in content.items())
        return ("{\n" + ",\n".join(lines) + "\n}\n").encode(errors="backslashreplace")


def params_of(settings: Mapping[str, Any]) -> dict[str, str]:
    return {_param_key(key): clipped(as_text(value)) for key, value in settings.items()}


def metrics_of(result: Result) -> dict[str, float]:
    theta = zip(theta_metrics(result), result.theta.values(), strict=False)
    return result.metrics | {key: value for key, value in theta if math.isfinite(value)}


def series_of(result: Result, names: Collection[str]) -> Series:
    series = {name: result.history[name] for name in names if name != "theta" and name in result.history}
    if "theta" in names and result.whole_path is not None:
        series |= dict(zip(theta_metrics(result), result.whole_path.T, strict=False))
    return series


def series_tag(names: Iterable[str]) -> str:
    wanted = set(names)
    return ",".join(name for name in SERIES if name in wanted) or "none"


_param_key = lru_cache(maxsize=1024)(valid_key)
_theta_keys = lru_cache(maxsize=16)(theta_keys)


def theta_metrics(result: Result) -> list[str]:
    return _theta_keys(tuple(result.theta)[:MAX_THETA_METRICS])


def _named(names: Iterable[str], values: Iterable[float]) -> dict[str, float | None]:
    return {name: value if math.isfinite(value) else None for name, value in zip(names, values, strict=True)}


def _config(settings: Mapping[str, Any]) -> bytes:
    return b"".join(_group(json.dumps({group: node})) for group, node in nested(settings).items())


@lru_cache(maxsize=1024)
def _group(as_json: str) -> bytes:
    """Most groups are the same for many jobs, and YAML is slow to write."""
    return yaml.safe_dump(json.loads(as_json), sort_keys=False, allow_unicode=True, encoding="utf-8")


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
