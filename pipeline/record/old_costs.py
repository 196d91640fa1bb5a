"""The costs and verdicts of runs of record format 1, by today's measure, so that they rank with newer ones."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from pipeline.descent.accuracy import NEAR_GAP
from pipeline.descent.result import ACCURACY_LEVELS, costs_to_reach
from pipeline.record.reading import sound, tried_histories
from pipeline.record.upgrades import automatic_tol_in_format_1, passes_in_format_1
from pipeline.support.arrays import Array
from pipeline.support.errors import GdsweepError
from pipeline.support.observer import Observer
from pipeline.support.words import short
from pipeline.tracking.store import Store, StoredRun


def with_todays_costs(store: Store, runs: Sequence[StoredRun], observer: Observer) -> list[StoredRun]:
    """They come from the stored gaps. A run whose history cannot be read keeps those of its tag."""
    scales = {_fit(run): run.metrics["gap_scale"] for run in runs if "gap_scale" in run.metrics}
    old = [_counting_passes(run) for run in runs if run.summary.format == "1" and run.status != "failed"]
    renewed = {run.id: run for run in old}
    by_fit: dict[tuple[str, str | None], list[StoredRun]] = {}
    for run in old:
        if "final_gap" in run.metrics and run.status != "diverged":
            by_fit.setdefault(_fit(run), []).append(run)
        else:
            renewed[run.id] = _reaching(run, [])
    damaged = []
    with suppress(GdsweepError):  # files that are out of reach were told of when the runs were listed
        ordered = [run for siblings in by_fit.values() for run in siblings]
        histories = tried_histories(store, ordered, ["gap", "evals"])
        for fit, siblings in by_fit.items():
            read = list(zip(siblings, histories, strict=False))
            damaged += [history for _, history in read if not isinstance(history, dict)]
            whole = [(run, history) for run, history in read if isinstance(history, dict) and "gap" in history]
            scale = scales.get(fit) or _old_scale([(run, history["gap"]) for run, history in whole])
            for run, history in whole:
                reached = costs_to_reach(history["gap"], history["evals"], scale)
                is_rivalled = fit in scales  # by a newer run, which today's rules have judged
                renewed[run.id] = (
                    _judged(_reaching(run, reached, gap_scale=scale)) if is_rivalled else _reaching(run, reached)
                )
    sound([error for error in damaged if error.run.summary.is_checked], observer, "Its costs are those of its tags.")
    return [renewed.get(run.id, run) for run in runs]


def _judged(run: StoredRun) -> StoredRun:
    """From its gap, whose share of gap_scale is about the square of its predictions' error."""
    share, params = run.metrics["final_gap"] / run.metrics["gap_scale"], run.params
    tol = automatic_tol_in_format_1(params)
    has_automatic_rule = params["stop"] == "relative" and float(params["stop.tol"]) == tol
    if run.status == "max_iter" and has_automatic_rule and share <= tol:  # it has the digits that the rule promises
        status = "converged"
    elif run.status == "converged" and share > NEAR_GAP:
        status = "stalled" if run.metrics["iterations"] < int(params["stop.max_iter"]) else "max_iter"
    else:
        return run
    reason = f"its gap is {short(share, 2)} of what the features explain; version 0.1 called that {run.status}"
    return replace(run, from_files=run.summary._replace(status=status, reason=reason))


def _fit(run: StoredRun) -> tuple[str, str | None]:
    """Equal for runs with the same optimum."""
    return run.summary.problem, run.params.get("data.seed")


def _counting_passes(run: StoredRun) -> StoredRun:
    passes = passes_in_format_1(run.metrics)
    if passes == run.metrics.get("gradient_evals"):
        return run
    return _reaching(run, run.summary.reached, gradient_evals=passes)


def _reaching(run: StoredRun, reached: Sequence[float], **metrics: float) -> StoredRun:
    return replace(run, from_files=run.summary._replace(reached=reached), metrics={**run.metrics, **metrics})


def _old_scale(gaps: Sequence[tuple[StoredRun, Array]]) -> float:
    """The gap at theta = 0. Only a run that started there recorded it, but each evals_to_converge hems it in."""
    firsts = [gap[0] for run, gap in gaps if run.params.get("init") == "zeros"] or [gap[0] for _, gap in gaps]
    least, most = 0.0, np.inf
    for run, gap in gaps:
        step = int(run.metrics.get("evals_to_converge", 0))
        if 0 < step < len(gap) - 1 == run.metrics["gradient_evals"]:  # else it did not count steps to that accuracy
            least, most = max(least, gap[step:].max()), min(most, gap[step - 1])
    finest, margin = ACCURACY_LEVELS[-1], 1 + 1e-12  # past the rounding of dividing and multiplying by it
    return float(max(min(max(firsts, default=0), most / finest / margin), least / finest * margin))
