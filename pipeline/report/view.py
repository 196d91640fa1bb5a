"""The saved views that make MLflow's UI open on the comparison: its order, its charts and its columns."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from pipeline.data.base import REFIT
from pipeline.descent.history import HELD_OUT_CURVES
from pipeline.optimizers.rates import PER_CURVATURE
from pipeline.record.display import LOG_GAP
from pipeline.support.baselines import baseline_name
from pipeline.support.metrics import HELD_OUT
from pipeline.support.statuses import WRECKED
from pipeline.tracking.store import Experiment, Points, StoredRun

COMPARISON, ALL_RUNS, RUNNING = "gdsweep", "gdsweep-all", "gdsweep-running"
RANK_TAG, EVALS = "rank", "evals"  # on each run: its row of `compare`, and its cost there
RUNS_CHARTED = 100  # one of MLflow's pages
MAX_KEYS, MAX_THETA = 8, 4  # an older MLflow holds a view in 5,000 characters
MAX_CATEGORIES = 30  # on an axis of parallel coordinates
# In pixels. MLflow writes all of a number's digits, and a narrow cell would cut off its exponent.
_WIDTH_OF_A_NUMBER, _WIDTH_OF_A_LETTER, _WIDTH_OF_AN_ICON, _WIDEST_NAME = 180, 8, 44, 300


def link(base: str, experiment: Experiment, view: str, kept: bool) -> str:
    """`kept` is for our own server, which puts the view where the browser keeps it."""
    runs = f"#/experiments/{experiment.id}/runs?compareRunsMode={'TABLE' if view == ALL_RUNS else 'CHART'}"
    if kept:
        return f"{base}/?view={view}{runs}"
    return f"{base}/{runs}&workflowType=machine_learning&viewStateShareKey={view}"


def view_tags(runs: Sequence[StoredRun], keys: Sequence[str] = (), measure: str = "loss") -> dict[str, str]:
    """One view without the wrecked runs, which would flatten its charts, and one with every run.

    `keys` are the settings that differ, and `measure` is the ranking's.
    """
    sound = [run for run in runs if run.status not in WRECKED]
    results = "tags.status != 'diverged' and attributes.status = 'FINISHED'" if sound else "tags.status LIKE '%'"
    views = {COMPARISON: ("Comparison", sound or runs, results), ALL_RUNS: ("All runs", runs, "")}
    tags: dict[str, str] = {}
    for key, (name, shown, condition) in views.items():
        state = {"searchFilter": condition, **_state(shown, keys[:MAX_KEYS], measure)}
        tags |= _saved(key, name, max(run.started for run in runs), state)
    return tags


def running_view_tags(curves: Sequence[Points], started: int) -> dict[str, str]:
    """The curves of the runs that are still going, which have these points so far."""
    positive = all(loss > 0 for points in curves for loss in points.get("loss", {}).values())
    scales = {"gap": "log", "loss": "log" if positive else "linear", "grad_norm": "log"}
    metrics = set[str]().union(*curves)
    charts = [*_held_out(scales["loss"], metrics, steps="linear"), *_lines(scales, metrics, steps="linear")]
    state = {"searchFilter": "attributes.status = 'RUNNING'", **_layout(charts, "Running")}
    return _saved(RUNNING, "Running", started, state)


def _saved(key: str, name: str, created: int, state: dict[str, Any]) -> dict[str, str]:
    """Every MLflow opens a link to the bare state. The newer ones list a view in their menu if it has a name."""
    listed = _compact({"name": name, "createdAt": created, "state": _compact(state)})
    return {f"mlflow.sharedViewState.{key}": _compact(state), f"mlflow.sharedViewState.{key}-listed": listed}


def _state(runs: Sequence[StoredRun], keys: Sequence[str], measure: str) -> dict[str, Any]:
    metrics = set().union(*(run.metrics for run in runs))
    deciding = {"gap": LOG_GAP if LOG_GAP in metrics else "final_gap", "loss": "final_loss"}.get(measure, measure)
    charts, columns = _charts(runs, keys, metrics, deciding), _columns(keys, metrics, measure)
    name_width = min(_WIDTH_OF_A_LETTER * max(len(run.name) for run in runs) + _WIDTH_OF_AN_ICON, _WIDEST_NAME)
    always_shown = {"attributes.`Run Name`": name_width, "runDateAndNestInfo": _WIDTH_OF_AN_ICON}
    return {
        "orderByKey": f"tags.`{RANK_TAG}`",
        "orderByAsc": True,
        "selectedColumns": list(columns),
        "columnOrder": [*always_shown, *columns],
        "columnWidths": always_shown | {column: width for column, width in columns.items() if width},
        **_layout(charts, "Comparison"),
    }


def _layout(charts: Sequence[dict[str, Any]], title: str) -> dict[str, Any]:
    """The first two charts stand side by side under the title, and the rest below."""
    placed = [
        {"uuid": f"{chart['type']}-{place}", "metricSectionId": title if place < 2 else "More", **chart}
        | {"runsCountToCompare": RUNS_CHARTED}
        for place, chart in enumerate(charts)
    ]
    sections = [
        {"uuid": section, "name": section, "display": True, "columns": across, "isReordered": True}
        for section, across in ((title, 2), ("More", 1))
        if any(chart["metricSectionId"] == section for chart in placed)
    ]
    # MLflow fills these with a chart for every metric.
    sections += [{"uuid": section, "name": section, "display": False} for section in ("Model metrics", "theta")]
    return {
        "runsHiddenMode": "SHOW_ALL",
        "isAccordionReordered": True,
        "compareRunSections": sections,
        "compareRunCharts": placed,
    }


def _columns(keys: Sequence[str], metrics: set[str], measure: str) -> dict[str, int | None]:
    """With their widths. A laptop's screen holds them as far as the reason."""
    training = "final_gap" if "final_gap" in metrics and measure != "loss" else "final_loss"
    scores = [key for score in HELD_OUT for key in (score, baseline_name(score)) if key in metrics]
    ordered = sorted(metrics, key=lambda key: (key != "theta/intercept", key))
    theta = [key for key in ordered if key.startswith("theta/")]
    return {
        f"tags.`{RANK_TAG}`": 70,
        "tags.`status`": 95,
        f"metrics.`{EVALS}`": 70,
        **{f"metrics.`{key}`": _WIDTH_OF_A_NUMBER for key in (scores if measure in HELD_OUT else [training])},
        "tags.`status_reason`": 900,
        **{f"params.`{key}`": None for key in keys},
        "metrics.`iterations`": None,
        **{f"metrics.`{key}`": _WIDTH_OF_A_NUMBER for key in theta[:MAX_THETA]},
    }


def _charts(runs: Sequence[StoredRun], keys: Sequence[str], metrics: set[str], deciding: str) -> list[dict[str, Any]]:
    """First the curves, and beside them what decides the order."""
    positive = all(run.metrics.get("loss", 1) > 0 for run in runs)
    scale = "log" if positive else "linear"
    lines = _lines({LOG_GAP: "linear", "loss": scale}, metrics, steps="log")
    place = 0 if deciding in HELD_OUT or len(runs) == 1 else 1  # a race of optimizers is about the training rows
    lines[place:place] = _held_out(scale, metrics, steps="log")
    bars = [{"type": "BAR", "metricKey": deciding}] if deciding in metrics and len(runs) > 1 else []
    ranked = [run for run in runs if run.params.get("data.fold") != REFIT] or runs
    return [*lines[:1], *bars, *_parallel(ranked, keys, deciding), *lines[1:]]


def _lines(scales: Mapping[str, str], metrics: Collection[str], steps: str) -> list[dict[str, Any]]:
    """A chart of each of these metrics that the runs have, with the steps on that scale."""
    return [
        {"type": "LINE", "metricKey": key, "scaleType": scale, "xAxisKey": "step", "xAxisScaleType": steps}
        | {"lineSmoothness": 0, "displayPoints": False}
        for key, scale in scales.items()
        if key in metrics
    ]


def _held_out(scale: str, metrics: Collection[str], steps: str) -> list[dict[str, Any]]:
    """The loss on held-out rows in one chart with that on the training rows, so that they are seen to part."""
    charts = _lines(dict.fromkeys(HELD_OUT_CURVES, scale), metrics if "loss" in metrics else (), steps)
    return [chart | {"selectedMetricKeys": [chart["metricKey"], "loss"]} for chart in charts[:1]]


def _parallel(runs: Sequence[StoredRun], keys: Sequence[str], deciding: str) -> list[dict[str, Any]]:
    """MLflow drops each run that it cannot place on every axis, so only axes that take them all are chosen."""
    params = [key for key in keys if _is_axis([run.params.get(key) for run in runs])]
    rate = ["lr"] if "optimizer.lr" in keys and "optimizer.lr" not in params else []  # for auto and 1.9/L
    wanted = dict.fromkeys([*rate, "gradient_evals", LOG_GAP if deciding == EVALS else deciding])
    metrics = [key for key in wanted if all(key in run.metrics for run in runs)]
    if not (params or rate) or len(params + metrics) < 2:
        return []
    return [{"type": "PARALLEL", "selectedParams": params, "selectedMetrics": metrics, "showAllRuns": True}]


def _is_axis(values: Sequence[str | None]) -> bool:
    """An axis holds numbers, or else a few words. Rates such as 1.9/L would be sorted as words."""
    distinct = set(values)
    if any(str(value).endswith(PER_CURVATURE) for value in distinct):
        return False
    numbers = {value for value in distinct if re.fullmatch(r"-?[\d.]+(e[-+]?\d+)?", value or "")}
    return None not in distinct and (numbers == distinct or (not numbers and len(distinct) <= MAX_CATEGORIES))


def _compact(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)
