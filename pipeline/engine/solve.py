"""The batch function. It is the same here, on a Dask worker and under a Hydra launcher."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pipeline.data.dataset import Dataset
from pipeline.descent.history import Trace
from pipeline.descent.loop import descend
from pipeline.descent.result import Result, conclude, scores
from pipeline.descent.rows import one_blas_thread
from pipeline.descent.run import Run
from pipeline.engine.batches import Batch
from pipeline.engine.fit import Builder, Fit
from pipeline.engine.plugins import describe
from pipeline.engine.provenance import environment
from pipeline.engine.tasks import Task


@dataclass(frozen=True)
class Solved:
    task: Task
    result: Result
    data: dict[str, Any]  # what the record keeps of the dataset
    environment: dict[str, str]


class Progress(NamedTuple):
    solved: list[Solved]
    under_way: float = 0.0  # how many tasks' worth of work is done on those not yet solved


class _Started(NamedTuple):
    task: Task
    data: dict[str, Any]
    run: Run
    fit: Fit


def solve(batch: Batch, builder: Builder) -> Iterator[Progress]:
    builder.next_batch({dataset.digest for dataset in batch.datasets if dataset})
    kinds: dict[Any, list[_Started]] = {}
    with one_blas_thread(), np.errstate(all="ignore"):
        for task, dataset in zip(batch.tasks, batch.datasets, strict=True):
            if dataset is None:
                yield Progress([Solved(task, Result("failed", str(task.error)), {}, environment())])
                continue
            try:
                run, fit = builder.build(task.settings, dataset, task.plugins, batch.whole_path)
                kinds.setdefault(run.kind, []).append(_Started(task, _facts(dataset, fit.classes), run, fit))
            except (Exception, SystemExit) as error:
                yield _failed(task, _facts(dataset, ()), error)
        for started in kinds.values():
            yield from _together(started)


def solve_whole(batch: Batch, builder: Builder) -> list[Solved]:
    return [solved for progress in solve(batch, builder) for solved in progress.solved]


def _together(started: Sequence[_Started]) -> Iterator[Progress]:
    left = dict(enumerate(started))
    try:
        for traces, share in descend([one.run for one in started]):
            solved = _concluded([(started[at], trace) for at, trace in traces.items()])
            for at in traces:
                del left[at]
            yield Progress(solved, share * len(started) - (len(started) - len(left)))
    except (Exception, SystemExit) as error:
        if len(started) == 1:
            yield _failed(started[0].task, started[0].data, error)
            return
    # No run's bits depend on its company, so the one that raised can be found by halving.
    rest = list(left.values())
    for half in (rest[: len(rest) // 2], rest[len(rest) // 2 :]):
        if half:
            yield from _together(half)


def _concluded(ended: Sequence[tuple[_Started, Trace]]) -> list[Solved]:
    by_fit: dict[Fit, list[tuple[_Started, Trace]]] = {}
    for one, trace in ended:
        by_fit.setdefault(one.fit, []).append((one, trace))
    solved = []
    for fit, pairs in by_fit.items():
        found = scores(fit.model, np.array([trace.theta[-1] for _, trace in pairs]), fit.design, fit.test)
        for at, (one, trace) in enumerate(pairs):
            result = conclude(one.run, trace, fit.names, {name: values[at] for name, values in found.items()})
            solved.append(Solved(one.task, result, one.data, environment()))
    return solved


def _failed(task: Task, data: dict[str, Any], error: BaseException) -> Progress:
    return Progress([Solved(task, Result("failed", describe(error, task.plugins.values())), data, environment())])


def _facts(dataset: Dataset, classes: tuple[str, ...]) -> dict[str, Any]:
    facts = {name: getattr(dataset, name) for name in ("name", "digest", "target", "features", "summary", "recipe")}
    return facts | {"rows": len(dataset.y), "classes": classes}
