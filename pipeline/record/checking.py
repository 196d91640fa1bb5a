"""Holding a recomputed job against its record."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from pipeline.descent.history import HELD_OUT_CURVES
from pipeline.descent.result import Result
from pipeline.record.display import metrics_of, params_of, series_in, series_of
from pipeline.record.files import theta_metrics
from pipeline.record.provenance import changes_since
from pipeline.record.record import Record
from pipeline.record.tolerance import TOLERANCE, Measures, before, chaotic_step, excesses, measures_of
from pipeline.support.arrays import Array
from pipeline.support.words import counted
from pipeline.tracking.store import Store

# Rounding can move the step at which a tight stop rule is met: by this many steps, or this share of them.
STEP_SLACK, STEP_SHARE = 2, 0.02
REDEFINED = ("gap", "grad_norm")  # another numerics version may mean something else by these


@dataclass(frozen=True)
class Check:
    run_id: str
    name: str
    verdict: str  # identical, within tolerance or different
    detail: str = ""


@dataclass(frozen=True)
class Rerun:
    """A record and what was computed to check it. Each later field is only filled where the earlier leave doubt."""

    recorded: Record
    today: Record  # its job, as a launch would compute it now
    replay: Result | None = None  # with the recorded numbers, for the recorded steps
    twins: Sequence[Result] = ()  # the replay, nudged as if by rounding
    free_twins: Sequence[Result] = ()  # the same, but ended by the job's own stop rule
    at_recorded_thetas: Sequence[Measures] = ()  # as they are, and then nudged

    @cached_property
    def changes(self) -> list[str]:
        return changes_since(self.recorded.environment, self.today.environment)

    @cached_property
    def edits(self) -> list[str]:
        return self.recorded.edits(self.today.plugins)

    @property
    def is_in_doubt(self) -> bool:
        """Whether it differs in a way that a closer look might explain."""
        return bool(self.changes and not self.edits and self.excess)

    @cached_property
    def excess(self) -> str | None:
        """The first difference that rounding and the recorded numbers do not explain."""
        return next(self._excesses(), None)

    @cached_property
    def chaotic_step(self) -> int | None:
        if not (self.replay and self.replay.theta and self.twins):
            return None
        return chaotic_step(measures_of(self.replay), _measures(self.twins))

    @property
    def remarks(self) -> Iterator[str]:
        """On a run that is within tolerance."""
        was, now = self.recorded.result, self.today.result
        yield f"the environment changed: {', '.join(self.changes)}"
        if self.replay and self.recorded.has_other_numerics:
            yield "replayed with its recorded numbers for its recorded steps"
        if self.chaotic_step is not None:
            yield f"it is chaotic from step {self.chaotic_step}, where a nudged twin parts from it too"
        if now.status != was.status:
            yield f"today's verdict is {now.status}, not {was.status}: {now.reason}"
        elif now.steps != was.steps:
            yield f"today it takes {counted(now.steps, 'step')}, not {was.steps:,}"

    def _excesses(self) -> Iterator[str]:
        was, again, is_older = self.recorded.result, self.replay or self.today.result, self.recorded.has_other_numerics
        yield from _mismatches(was, again)
        recorded = {name: one for name, one in measures_of(was).items() if not (is_older and name in REDEFINED)}
        yield from excesses(recorded, before(self.chaotic_step, measures_of(again)), _measures(self.twins))
        if self.at_recorded_thetas:
            plain, *nudged = self.at_recorded_thetas
            yield from (f"at the recorded theta, {excess}" for excess in excesses(recorded, plain, nudged))
        if is_older and self.replay:
            return  # today's numbers and stop rule may be others
        now = self.today.result
        for key, value in self.recorded.numbers.items():
            if not math.isclose(value, number := self.today.numbers.get(key, math.nan), rel_tol=TOLERANCE):
                yield f"{key} differs: {value} recorded, {number} now"
        rounding_ends_it = any(any(_other_ending(now, twin, slack=True)) for twin in self.free_twins)
        if self.chaotic_step is None and not rounding_ends_it:
            yield from _other_ending(was, now, slack=self.replay is not None)


def check(store: Store, rerun: Rerun) -> Check:
    recorded, today, run = rerun.recorded, rerun.today, rerun.recorded.run
    own = next(_contradictions(store, recorded), None)
    exact = next(_differences(recorded.result, today.result), None)
    if not (own or exact):
        return Check(run.id, run.uncut_name, "identical", "; ".join(rerun.edits))
    if rerun.changes and not (own or rerun.edits or rerun.excess):
        return Check(run.id, run.uncut_name, "within tolerance", "; ".join(rerun.remarks))
    same_data = (today.data and today.data.digest) == (recorded.data and recorded.data.digest)
    data = [] if same_data else ["the generated data differs"]
    first = own or (rerun.excess if rerun.changes else None) or exact
    return Check(run.id, run.uncut_name, "different", "; ".join([str(first), *rerun.edits, *data, *rerun.changes]))


def _measures(results: Sequence[Result]) -> list[Measures]:
    return [measures_of(result) for result in results if result.theta]


def _mismatches(was: Result, now: Result) -> Iterator[str]:
    """After one of these, there is nothing to compare."""
    if now.status == "failed":
        yield f"it now fails: {now.reason}"
    elif list(was.theta) != list(now.theta):
        yield "theta has other names"


def _other_ending(was: Result, now: Result, slack: bool = False) -> Iterator[str]:
    if abs(was.steps - now.steps) > (max(STEP_SLACK, STEP_SHARE * was.steps) if slack else 0):
        first = min(was.steps, now.steps) + 1
        yield f"loss first differs at step {first}: {was.steps} steps recorded, {now.steps} now"
    if was.status != now.status:
        yield f"the status differs: {was.status} recorded, {now.status} now"


def _differences(was: Result, now: Result) -> Iterator[str]:
    """Each way in which two results differ, in any bit."""
    yield from _mismatches(was, now)
    old, new = was.history.loss, now.history.loss
    if (step := _first(old[: len(new)] != new[: len(old)])) is not None:
        yield f"loss first differs at step {step}: {old[step]} recorded, {new[step]} now"
    yield from _other_ending(was, now)
    held_out = [name for name in HELD_OUT_CURVES if name in was.history.arrays()]  # an older record has none
    for name in ("theta", "gradient", "grad_norm", "gap", *held_out):
        old, new = (result.history.arrays().get(name, np.empty(0)) for result in (was, now))
        if not np.array_equal(old, new):
            at = _first((old != new).reshape(len(old), -1).any(axis=1)) if old.shape == new.shape else 0
            yield f"{name} first differs at step {now.history.step[at] if old.ndim > 1 else at}"
    for name, value in {**was.metrics, "the optimum": was.optimum}.items():
        if (again := {**now.metrics, "the optimum": now.optimum}.get(name)) != value:
            yield f"{name} differs: {value} recorded, {again} now"


def _contradictions(store: Store, recorded: Record) -> Iterator[str]:
    """Between what MLflow shows and the record's own files. No change of environment explains these."""
    run, result = recorded.run, recorded.result
    loss, names = result.history.loss, series_in(run)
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
    if not np.array_equal(_finite(list(result.theta.values())), _finite(result.history.theta[-1])):
        yield f"theta differs at step {len(loss) - 1}, between the run's result and its history"
    if (result.status == "converged") != result.metrics.get("converged"):
        yield f"the status differs: {result.status} recorded, but converged is {result.metrics.get('converged')}"
    for key, text in {**params_of(recorded.settings), "status": result.status}.items():
        if (shown := run.params.get(key, run.tags.get(key))) != text:
            yield f"{key} differs: {shown} in MLflow, {text} in the run's files"


def _first(flags: Array) -> int | None:
    return int(np.argmax(flags)) if flags.any() else None


def _finite(values: ArrayLike) -> Array:
    return np.nan_to_num(np.array(values), posinf=0, neginf=0)
