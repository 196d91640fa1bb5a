"""The cost of each accuracy for runs of record format 1, by today's measure, so that they rank with newer ones."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from pipeline.descent.result import ACCURACY_LEVELS, costs_to_reach
from pipeline.record.reading import sound, tried_histories
from pipeline.record.upgrades import passes_in_format_1
from pipeline.support.arrays import Array
from pipeline.support.errors import GdsweepError
from pipeline.support.observer import Observer
from pipeline.tracking.store import Store, StoredRun
from pipeline.tracking.summary import STATUSES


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
                known = {"gap_scale": scale} if fit in scales else {}
                renewed[run.id] = _reaching(run, costs_to_reach(history["gap"], history["evals"], scale), **known)
    sound([error for error in damaged if error.run.summary.is_checked], observer, "Its costs are those of its tags.")
    if _verdicts_may_clash(runs):
        observer.note(
            "Runs of version 0.1 keep its verdicts, and today's rules may judge them otherwise: "
            "`gdsweep rerun` says which. To judge all alike, launch them again with force=true."
        )
    return [renewed.get(run.id, run) for run in runs]


def _verdicts_may_clash(runs: Sequence[StoredRun]) -> bool:
    """Whether an old and a newer run of one problem have other verdicts, which the rules alone might explain."""
    judged = [run for run in runs if run.status not in ("diverged", "failed")]
    old = {(run.summary.problem, run.status) for run in judged if run.summary.format == "1"}
    new = {(run.summary.problem, run.status) for run in judged if run.summary.format != "1"}
    return any((problem, other) in new for problem, status in old for other in STATUSES if other != status)


def _fit(run: StoredRun) -> tuple[str, str | None]:
    """Equal for runs with the same optimum."""
    return run.summary.problem, run.params.get("data.seed")


def _counting_passes(run: StoredRun) -> StoredRun:
    passes = passes_in_format_1(run.metrics)
    return (
        run
        if passes == run.metrics.get("gradient_evals")
        else _reaching(run, run.summary.reached, gradient_evals=passes)
    )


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
