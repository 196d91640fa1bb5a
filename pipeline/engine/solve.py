"""The batch function. It is the same here, on a Dask worker and under a Hydra launcher."""

import time
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pipeline.data.base import Source
from pipeline.data.dataset import Dataset
from pipeline.data.splits import held_out_digest
from pipeline.descent.history import Trace
from pipeline.descent.loop import Descent
from pipeline.descent.result import Result, conclude
from pipeline.engine.batches import Batch
from pipeline.engine.checkpoints import Started, passed_over, resume
from pipeline.engine.following import Follower
from pipeline.engine.progress import Progress
from pipeline.jobs.automatic import fit_for, run_for, sample_for
from pipeline.jobs.job import Job
from pipeline.problems.ahead import optima_ahead
from pipeline.problems.loss import Loss
from pipeline.problems.problem import Problem
from pipeline.problems.sample import Sample
from pipeline.record.record import DataFacts, Record, Timing
from pipeline.support.cores import one_blas_thread
from pipeline.support.plugin import FAULTS, describe
from pipeline.support.words import counted


@dataclass
class _Clock:
    began: float  # in seconds since 1970
    share: float  # the seconds that each job which goes on has cost


class _Ended(NamedTuple):
    started: Started
    trace: Trace
    state: bytes | None  # from which more steps can go on


class Solver:
    """Jobs share their problems. It holds only those that the current batch uses."""

    def __init__(self) -> None:
        self._current: dict[Any, Any] = {}
        self._previous: dict[Any, Any] = {}

    def solve(self, batch: Batch) -> Iterator[Progress]:
        sources = {job.data for job in batch.jobs}  # each fold has its own copy of the rows, so the last one's must go
        self._previous, self._current = {key: one for key, one in self._current.items() if key[1] in sources}, {}
        kinds: dict[Hashable, list[Started]] = {}
        began = time.perf_counter()
        with one_blas_thread(), np.errstate(all="ignore"):
            for job, dataset in zip(batch.jobs, batch.datasets, strict=True):
                if isinstance(dataset, str):
                    yield Progress([failed(job, dataset)])
                    continue
                try:
                    run = run_for(job, self.problem(job, dataset), batch.whole_path)
                    one = Started(job, self._facts(job, dataset), run)
                    if batch.offers and job.id in batch.offers:
                        yield Progress([], notes=one.consider(batch.offers[job.id]))
                    kinds.setdefault(one.company, []).append(one)
                except FAULTS as error:
                    data = DataFacts.of(dataset) if job.model.takes_data else None
                    yield Progress([failed(job, describe(error, job.plugins), data)])
            preparing = (time.perf_counter() - began) / len(batch.jobs)
            for started in kinds.values():
                checkpoint = started[0].checkpoint
                clock = _Clock(time.time(), checkpoint.head.seconds if checkpoint else preparing)
                yield from _timed(_together(started, clock, batch.offers is not None), len(started), clock)

    def solve_all(self, batches: Iterable[Batch]) -> Generator[Progress, None, None]:
        for batch in batches:
            yield from self.solve(batch)

    def problem(self, job: Job, dataset: Dataset) -> Problem:
        model, key = job.model, (dataset.digest, job.data, job.model, Problem)
        if not model.takes_data:
            return self._shared(key, model.problem)
        sample = self._sample(model, job.data, dataset)
        return self._shared(key, lambda: fit_for(sample, model.penalty))

    def _sample(self, model: Loss, source: Source, dataset: Dataset) -> Sample:
        return self._shared((dataset.digest, source, model.unpenalized), lambda: sample_for(model, source, dataset))

    def _facts(self, job: Job, dataset: Dataset) -> DataFacts | None:
        if not job.model.takes_data:
            return None
        classes = self._sample(job.model, job.data, dataset).classes
        digest = partial(held_out_digest, job.data, dataset, classes)
        return DataFacts.of(dataset, classes, self._shared((dataset.digest, job.data, classes), digest))

    def _shared(self, key: Any, make: Callable[[], Any]) -> Any:
        if key not in self._current:
            self._current[key] = self._previous[key] if key in self._previous else make()
        return self._current[key]


@dataclass(frozen=True)
class Executor:
    """A place where batches run. Records always come back to the one process that writes the store."""

    run: Callable[[Iterable[Batch]], Generator[Progress, None, None]]
    parts: int = 1  # how many batches it takes to keep it busy


def failed(job: Job, reason: str, data: DataFacts | None = None) -> Record:
    return Record.of(job, Result("failed", reason), data)


def _timed(steps: Iterator[Progress], jobs: int, clock: _Clock) -> Iterator[Progress]:
    """The time of each step is shared among the jobs that had not yet ended. Time spent storing them is nobody's."""
    resumed = time.perf_counter()
    for progress in steps:
        clock.share += (time.perf_counter() - resumed) / max(jobs, 1)
        jobs -= len(progress.records)
        timing = Timing(clock.began, time.time(), clock.share)
        yield progress._replace(records=[replace(record, timing=timing) for record in progress.records])
        resumed = time.perf_counter()


def _together(started: Sequence[Started], clock: _Clock, saves: bool) -> Iterator[Progress]:
    left, first = dict(enumerate(started)), started[0]
    try:
        descent = Descent([one.run for one in started])
        if first.checkpoint:
            resume(descent, started)
            yield Progress([], notes=[f"Going on from step {descent.step:,} with {counted(len(started), 'run')}."])
        follower = Follower(descent, first, clock.began, saves)
        with optima_ahead(one.run.problem for one in started):
            for traces in descent:
                records = _concluded(
                    _Ended(started[at], trace, follower.last_state(at, started[at], trace, clock.share))
                    for at, trace in traces.items()
                )
                going = {at: one for at, one in left.items() if at not in traces} if traces else left
                progress = follower.progress(going, clock.share)
                left = going
                yield progress._replace(records=records)
    except FAULTS as error:
        if len(started) == 1 and not first.checkpoint:
            yield Progress([failed(first.job, describe(error, first.job.plugins), first.data)])
            return
        if len(started) == 1 and first.checkpoint:  # a checkpoint must never be what fails a job
            yield Progress([], notes=[passed_over(first.checkpoint.is_own, error)])
            first.checkpoint = None
    # No run's bits depend on its company, so the one that raised can be found by halving.
    rest = list(left.values())
    for half in (rest[: len(rest) // 2], rest[len(rest) // 2 :]):
        if half:
            yield from _together(half, clock, saves)


def _concluded(ended: Iterable[_Ended]) -> list[Record]:
    by_problem: dict[Problem, list[_Ended]] = {}
    for end in ended:
        by_problem.setdefault(end.started.run.problem, []).append(end)
    records = []
    for problem, ends in by_problem.items():
        scores = problem.scores(np.array([end.trace.returned.theta[-1] for end in ends]))
        for at, (one, trace, state) in enumerate(ends):
            result = conclude(one.run, trace, {name: values[at] for name, values in scores.items()})
            records.append(replace(Record.of(one.job, result, one.data), state=state))
    return records
