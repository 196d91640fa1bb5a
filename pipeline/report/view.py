"""The saved views that make MLflow's UI open on the comparison."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any

from pipeline.tracking.store import Experiment, StoredRun

VIEW, ALL_RUNS_VIEW = "gdsweep", "gdsweep-all"
MAX_PARAMS, MAX_THETA, RUNS_CHARTED = 12, 6, 100
_SCORES = ("test_accuracy", "test_r2")


def link(base: str, experiment: Experiment, view: str = VIEW, mode: str = "CHART") -> str:
    query = f"workflowType=machine_learning&viewStateShareKey={view}&compareRunsMode={mode}"
    return f"{base.rstrip('/')}/#/experiments/{experiment.id}/runs?{query}"


def view_tags(runs: Sequence[StoredRun]) -> dict[str, str]:
    """One view without the diverged runs, which would flatten its charts, and one with every run."""
    swept, metrics = _swept(runs)[:MAX_PARAMS], Counter(key for run in runs for key in run.metrics)
    scores = [key for key in _SCORES if key in metrics]
    theta = sorted(
        (key for key in metrics if key.startswith("theta/")), key=lambda key: (key != "theta/intercept", key)
    )
    order = next(
        (key for key in ("evals_to_converge", "final_gap") if key in metrics and "final_gap" in metrics), "final_loss"
    )
    shown = dict.fromkeys(["iterations", order, *scores, *theta[:MAX_THETA]])
    charts = [_line(key, runs) for key in ("gap", "loss") if key in metrics]
    if swept:
        axes = {"selectedParams": swept, "selectedMetrics": ["iterations"], "showAllRuns": True}
        charts.append({"uuid": "parallel", "type": "PARALLEL", "metricSectionId": "settings", **axes})
    state = {
        "orderByKey": f"metrics.`{order}`",
        "orderByAsc": True,
        "runsHiddenMode": "SHOW_ALL",
        "selectedColumns": [
            *(f"params.`{key}`" for key in swept),
            *(f"metrics.`{key}`" for key in shown if key in metrics),
            "tags.`status`",
            "tags.`status_reason`",
        ],
        "compareRunSections": [
            {"uuid": "curves", "name": "Convergence", "display": True, "columns": 2, "isReordered": True},
            {"uuid": "settings", "name": "Settings", "display": True, "columns": 1, "isReordered": True},
        ],
        "compareRunCharts": charts,
        "globalLineChartConfig": {"xAxisKey": "step", "lineSmoothness": 0, "selectedXAxisMetricKey": ""},
    }
    some_finite = any(run.status != "diverged" for run in runs)
    views = {
        VIEW: ("Comparison", "tags.status != 'diverged'" if some_finite else ""),
        ALL_RUNS_VIEW: ("All runs", ""),
    }
    created = max((run.started for run in runs), default=0)
    return {
        f"mlflow.sharedViewState.{key}": json.dumps(
            {"name": name, "createdAt": created, "state": json.dumps({**state, "searchFilter": condition})}
        )
        for key, (name, condition) in views.items()
    }


def _swept(runs: Sequence[StoredRun]) -> list[str]:
    values: dict[str, set[str]] = {}
    for run in runs:
        for key, value in run.params.items():
            values.setdefault(key, set()).add(value)
    return sorted((key for key in values if len(values[key]) > 1), key=lambda key: (key.endswith("seed"), key))


def _line(key: str, runs: Sequence[StoredRun]) -> dict[str, Any]:
    scale = "log" if all(run.metrics.get(key, 1) >= 0 for run in runs) else "linear"
    axes = {"scaleType": scale, "xAxisKey": "step", "xAxisScaleType": "linear", "runsCountToCompare": RUNS_CHARTED}
    return {"uuid": key, "type": "LINE", "metricSectionId": "curves", "metricKey": key, "lineSmoothness": 0, **axes}
