"""A record as the files among a run's artifacts."""

import io
import json
import math
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import yaml

from pipeline.descent.result import Result
from pipeline.jobs.keys import nested
from pipeline.record.record import FORMAT, Record
from pipeline.tracking.keys import theta_keys
from pipeline.tracking.upkeep import NAMING_FILE

CONFIG, RESULT, HISTORY = "config.yaml", NAMING_FILE, "history.npz"
STATE = "state.bin"  # of a long run that used up its steps
OF_SINGLE_ROWS = STATE, "fit.png"  # these may give away data that a run holds back
MAX_THETA_METRICS = 100

_theta_keys = lru_cache(maxsize=16)(theta_keys)


def files_of(record: Record, git: Mapping[str, Any], plots: Mapping[str, bytes]) -> dict[str, bytes]:
    files = {CONFIG: _config(record.settings), RESULT: _result(record, git), **plots}
    if record.result.theta:
        np.savez(history := io.BytesIO(), allow_pickle=False, **record.result.history.arrays())
        files[HISTORY] = history.getvalue()
    if record.state:
        files[STATE] = record.state
    return {name: content for name, content in files.items() if record.keep_data or name not in OF_SINGLE_ROWS}


def theta_metrics(result: Result) -> list[str]:
    """The keys in MLflow of the first parameters."""
    return _theta_keys(tuple(result.theta)[:MAX_THETA_METRICS])


def _result(record: Record, git: Mapping[str, Any]) -> bytes:
    result = record.result
    content = {
        "format": FORMAT,
        "job_id": record.job_id,
        "rerun_of": record.parent,
        "automatic": record.automatic,
        "status": result.status,
        "status_reason": result.reason,
        "iterations": int(result.metrics.get("iterations", 0)),
        "theta": _named(result.theta, result.theta.values()),
        "optimum": result.optimum and _named(result.theta, result.optimum),
        "theta_keys": dict(zip(result.theta, theta_metrics(result), strict=False)),
        "metrics": result.metrics,
        "reached": result.reached,
        "data": record.data,
        "keep_data": record.keep_data,
        "provenance": {
            "seeds": {key: value for key, value in record.settings.items() if key.endswith(".seed")},
            "data_digest": record.data and record.data.digest,
            "plugins": record.plugins,
            "git": git,
            "environment": record.environment,
        },
    }
    # One line a key: json's own indenting is five times slower.
    lines = (f' "{key}": {_json(value)}' for key, value in content.items())
    return ("{\n" + ",\n".join(lines) + "\n}\n").encode(errors="backslashreplace")


_json = json.JSONEncoder(ensure_ascii=False, default=vars).encode


def _named(names: Iterable[str], values: Iterable[float]) -> dict[str, float | None]:
    return {name: value if math.isfinite(value) else None for name, value in zip(names, values, strict=True)}


def _config(settings: Mapping[str, Any]) -> bytes:
    return b"".join(_group(json.dumps({group: node})) for group, node in nested(settings).items())


@lru_cache(maxsize=1024)
def _group(as_json: str) -> bytes:
    """Most groups are the same for many jobs, and YAML is slow to write."""
    return yaml.safe_dump(json.loads(as_json), sort_keys=False, allow_unicode=True, encoding="utf-8")
