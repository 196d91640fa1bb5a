"""Adding to stored runs the series that a later launch asks for."""

from collections.abc import Sequence
from dataclasses import replace

from pipeline.descent.result import Result
from pipeline.engine.preflight import Preflight
from pipeline.engine.replay import replayed
from pipeline.jobs.job import Job
from pipeline.record.checking import Rerun
from pipeline.record.display import series_in, series_of, series_tag
from pipeline.record.reading import read_records, sound, tried_records
from pipeline.record.record import Record
from pipeline.support.observer import Observer
from pipeline.tracking.store import Series, Store, StoredRun

RUNS_AT_ONCE = 100


def add_from_histories(store: Store, runs: Sequence[StoredRun], wanted: Sequence[str], observer: Observer) -> set[str]:
    """Gives the ids of the jobs whose theta was thinned, which must be computed again."""
    runs, thinned = [run for run in runs if _missing(run, wanted)], set()
    for start in range(0, len(runs), RUNS_AT_ONCE):
        additions = []
        for record in sound(tried_records(store, runs[start : start + RUNS_AT_ONCE]), observer, "It gets no series."):
            if "theta" in _missing(record.run, wanted) and record.result.whole_path is None:
                thinned.add(record.run.job_id)
            else:
                additions.append(_addition(record.run, record.result, wanted))
        store.add_series(additions)
    return thinned


def add_from_recomputed(
    store: Store,
    recomputed: Sequence[tuple[StoredRun, Job, Record]],
    preflight: Preflight,
    wanted: Sequence[str],
    observer: Observer,
) -> None:
    """Theta comes from the new descent, or from a replay where that differs. What was recorded stays as it is."""
    records = read_records(store, [run for run, _, _ in recomputed])
    pairs = [(job, Rerun(record, today)) for record, (_, job, today) in zip(records, recomputed, strict=True)]
    additions = []
    for _, rerun in replayed(pairs, preflight):
        run, result, path = rerun.recorded.run, rerun.recorded.result, (rerun.replay or rerun.today.result).whole_path
        if rerun.excess or path is None or len(path) != result.steps + 1:
            observer.note(f"Run {run.label} takes another path here, so it gets no theta. force=true replaces it.")
            additions.append(_addition(run, result, [name for name in wanted if name != "theta"]))
        else:
            path[result.history.step] = result.history.theta
            additions.append(_addition(run, replace(result, whole_path=path), wanted))
    store.add_series(additions)


def _missing(run: StoredRun, wanted: Sequence[str]) -> list[str]:
    return [name for name in wanted if name not in series_in(run)]


def _addition(run: StoredRun, result: Result, wanted: Sequence[str]) -> tuple[StoredRun, Series, str]:
    return run, series_of(result, _missing(run, wanted)), series_tag([*series_in(run), *wanted])
