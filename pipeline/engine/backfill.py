"""Adding to stored runs the series that a later launch asks for."""

from collections.abc import Sequence

from pipeline.descent.result import Result
from pipeline.record.display import series_of, series_tag
from pipeline.record.reading import read_records
from pipeline.support.errors import GdsweepError
from pipeline.tracking.store import SERIES_TAG, Series, Store, StoredRun

RUNS_AT_ONCE = 100


def add_from_histories(store: Store, runs: Sequence[StoredRun], wanted: Sequence[str]) -> set[str]:
    """Gives the ids of the jobs whose theta was thinned, which must be computed again."""
    runs, thinned = [run for run in runs if _missing(run, wanted)], set()
    for start in range(0, len(runs), RUNS_AT_ONCE):
        additions = []
        for record in read_records(store, runs[start : start + RUNS_AT_ONCE]):
            if "theta" in _missing(record.run, wanted) and record.result.whole_path is None:
                thinned.add(record.run.job_id)
            else:
                additions.append(_addition(record.run, record.result, wanted))
        store.add_series(additions)
    return thinned


def add_from_recomputed(store: Store, run: StoredRun, result: Result, wanted: Sequence[str]) -> None:
    if any(result.metrics.get(key) != run.metrics[key] for key in ("final_loss", "grad_norm", "iterations")):
        raise GdsweepError(f"Run {run.id[:8]} comes out differently here, so no series can be added. Use force=true.")
    store.add_series([_addition(run, result, wanted)])


def _missing(run: StoredRun, wanted: Sequence[str]) -> list[str]:
    return [name for name in wanted if name not in run.tags[SERIES_TAG].split(",")]


def _addition(run: StoredRun, result: Result, wanted: Sequence[str]) -> tuple[StoredRun, Series, str]:
    return run, series_of(result, _missing(run, wanted)), series_tag([*run.tags[SERIES_TAG].split(","), *wanted])
