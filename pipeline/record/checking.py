"""Holding a recomputed job against its record."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pipeline.descent.result import Result
from pipeline.record.display import metrics_of, params_of, series_of
from pipeline.record.files import theta_metrics
from pipeline.record.provenance import NUMERIC_FACTS
from pipeline.record.record import Record
from pipeline.support.arrays import Array
from pipeline.tracking.store import SERIES_TAG, Store

TOLERANCE = 1e-9  # of the loss at each step
THETA_TOLERANCE = 1e-6


@dataclass(frozen=True)
class Check:
    run_id: str
    name: str
    verdict: str  # identical, within tolerance or different
    detail: str = ""


def check(store: Store, recorded: Record, again: Record) -> Check:
    run, was, now = recorded.run, recorded.result, again.result
    changes = [
        f"{fact} {recorded.environment.get(fact)} -> {again.environment[fact]}"
        for fact in NUMERIC_FACTS
        if recorded.environment.get(fact) != again.environment[fact]
    ]
    code = [
        f"the plug-in {plugin.file} has changed"
        for group, plugin in again.plugins.items()
        if group not in recorded.plugins or plugin.digest != recorded.plugins[group].digest
    ]
    same_data = again.data and recorded.data and again.data.digest == recorded.data.digest
    data = [] if same_data else ["the generated data differs"]
    exact, own = next(_differences(was, now, 0, 0), None), next(_contradictions(store, recorded), None)
    if not exact and not own:
        return Check(run.id, run.name, "identical", "; ".join(code))
    loose = next(_differences(was, now, TOLERANCE, THETA_TOLERANCE), None)
    if changes and not (own or loose or code):
        return Check(run.id, run.name, "within tolerance", f"the environment changed: {', '.join(changes)}")
    first = (loose if changes else None) or exact
    return Check(run.id, run.name, "different", "; ".join([str(own or first), *code, *data, *changes]))


def _differences(was: Result, now: Result, tolerance: float, theta_tolerance: float) -> Iterator[str]:
    if now.status == "failed":
        yield f"it now fails: {now.reason}"
        return
    old, new = was.history.loss, now.history.loss
    steps = min(len(old), len(new))
    # Near an exact fit, the loss is rounding and has no digits of its own.
    allowed = tolerance * (np.abs(old[:steps]) + 1e-6 * abs(old[0]))
    if (step := _first(~(np.abs(old[:steps] - new[:steps]) <= allowed))) is not None:
        yield f"the loss first differs at step {step}: {old[step]} recorded, {new[step]} now"
    # Rounding can move the step at which a tight stop rule is met.
    if abs(len(old) - len(new)) > (max(2, 0.02 * len(old)) if tolerance else 0):
        yield f"the loss first differs at step {steps}: {len(old) - 1} steps recorded, {len(new) - 1} now"
    if list(was.theta) != list(now.theta):
        yield "theta has other names"
        return
    old, new = np.array(list(was.theta.values())), np.array(list(now.theta.values()))
    allowed = theta_tolerance * (np.abs(old) + 1e-6 * np.abs(old).max())
    if (at := _first(~(np.abs(old - new) <= allowed))) is not None:
        yield f"theta[{list(was.theta)[at]}] differs at step {steps - 1}: {old[at]} recorded, {new[at]} now"
    if was.status != now.status:
        yield f"the status differs: {was.status} recorded, {now.status} now"
    if tolerance:
        return
    for name, value in {**was.metrics, "the optimum": was.optimum}.items():
        if (again := {**now.metrics, "the optimum": now.optimum}.get(name)) != value:
            yield f"{name} differs: {value} recorded, {again} now"
    for name in ("theta", "gradient", "grad_norm", "gap"):
        old, new = (result.history.arrays().get(name, np.empty(0)) for result in (was, now))
        if not np.array_equal(old, new):
            at = _first((old != new).reshape(len(old), -1).any(axis=1)) if old.shape == new.shape else 0
            yield f"{name} first differs at step {now.history.step[at] if old.ndim > 1 else at}"


def _contradictions(store: Store, recorded: Record) -> Iterator[str]:
    """Between what MLflow shows and the record's own files. No change of environment explains these."""
    run, result = recorded.run, recorded.result
    loss, names = result.history.loss, run.tags.get(SERIES_TAG, "").split(",")
    curves = {key: (np.arange(len(loss)), values) for key, values in series_of(result, set(names) - {"theta"}).items()}
    if "theta" in names:
        path = zip(theta_metrics(result), result.history.theta.T, strict=False)
        curves |= {key: (result.history.step, values) for key, values in path}
    for key, (steps, values) in curves.items():
        logged = store.series(run, key)
        padded = np.append(logged, np.full(len(loss), np.nan))
        if (at := _first(np.append(padded[steps] != values, len(logged) > len(loss)))) is not None:
            yield f"{key} first differs at step {np.append(steps, len(loss))[at]}, between MLflow and the run's history"
    for key, value in [*metrics_of(result).items(), ("final_loss", loss[-1])]:
        final = run.metrics.get(key)
        if final == value and key.startswith(("theta/", "final_loss")) and key not in curves:
            final = next((point for point in store.series(run, key) if point != value), value)
        if final != value:
            yield f"{key} differs at step {len(loss) - 1}: {final} in MLflow, {value} in the run's files"
    for key, text in {**params_of(recorded.settings), "status": result.status}.items():
        if (shown := run.params.get(key, run.tags.get(key))) != text:
            yield f"{key} differs: {shown} in MLflow, {text} in the run's files"


def _first(flags: Array) -> int | None:
    return int(np.argmax(flags)) if flags.any() else None
