"""Batches on Dask workers."""

import logging
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from pipeline.compute.batches import Batch
from pipeline.compute.executors import Executor
from pipeline.compute.fit import Builder
from pipeline.compute.solve import Progress, Solved, solve_whole
from pipeline.compute.tasks import Task
from pipeline.data.dataset import Dataset
from pipeline.descent.result import Result
from pipeline.errors import GdsweepError
from pipeline.quiet import silenced

try:
    import dask
    import distributed
except ImportError:
    raise GdsweepError("cluster.address needs Dask. Install gdsweep with its dask extra.") from None

BATCHES_PER_THREAD = 2  # in flight: one being computed and one waiting
_worker = threading.local()


@contextmanager
def dask_executor(address: str) -> Iterator[Executor]:
    with silenced("distributed", "tornado", "asyncio"), ExitStack() as stack:
        target: Any = address
        if address == "local":
            options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": logging.CRITICAL}
            target = stack.enter_context(distributed.LocalCluster(threads_per_worker=1, **options))
        try:
            client = stack.enter_context(distributed.Client(target, timeout=5, set_as_default=False))
        except (OSError, ValueError) as error:
            raise GdsweepError(f"cluster.address: no Dask scheduler answers at {address} ({error}).") from None
        yield Executor(partial(_run, client), 2 * BATCHES_PER_THREAD * _threads(client))


def _threads(client: Any) -> int:
    return max(sum(client.nthreads().values()), 1)


def _run(client: Any, batches: Iterable[Batch]) -> Iterator[Progress]:
    waiting, flying = iter(batches), {}
    sent: dict[tuple[str, ...], Any] = {}
    while True:
        while len(flying) < BATCHES_PER_THREAD * _threads(client) and (batch := next(waiting, None)):
            datasets = {dataset.digest: dataset for dataset in batch.datasets if dataset}
            key = tuple(datasets)
            if key not in sent:
                # As a task and not scattered, so that the scheduler can send it again when a worker is lost.
                sent = {key: client.compute(dask.delayed(_Parcel(datasets).open)())}
            digests = [dataset.digest if dataset else None for dataset in batch.datasets]
            order = _Parcel((batch.tasks, digests, batch.whole_path))
            flying[client.submit(_on_worker, order, sent[key], pure=False)] = batch.tasks
        if not flying:
            return
        try:
            done = distributed.wait(list(flying), timeout=1, return_when="FIRST_COMPLETED").done
        except TimeoutError:
            done = ()
        yield Progress([solved for future in done for solved in _outcome(future, flying.pop(future))])


def _outcome(future: Any, tasks: list[Task]) -> list[Solved]:
    try:
        return future.result()
    except distributed.KilledWorker:
        return [Solved(task, Result("failed", "its batch killed several workers in turn"), {}, {}) for task in tasks]
    except Exception as error:
        raise GdsweepError(
            f"The Dask cluster failed ({type(error).__name__}: {error}). Workers need the same gdsweep installed."
        ) from None


class _Parcel:
    """Keeps Dask from searching what is inside for task keys."""

    def __init__(self, content: Any) -> None:
        self.content = content

    def open(self) -> Any:
        return self.content


def _on_worker(order: _Parcel, datasets: dict[str, Dataset]) -> list[Solved]:
    tasks, digests, whole_path = order.open()
    builder = vars(_worker).setdefault("builder", Builder())
    return solve_whole(Batch(tasks, [datasets.get(digest) for digest in digests], whole_path), builder)
