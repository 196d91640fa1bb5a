"""Batches on Dask workers."""

import logging
import os
import queue
import socket
import threading
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from functools import partial
from multiprocessing import resource_tracker
from typing import Any
from urllib.parse import urlsplit

from pipeline.data.dataset import Dataset
from pipeline.engine.batches import Batch
from pipeline.engine.solve import Executor, Progress, Solver, failed
from pipeline.jobs.job import Job
from pipeline.record.record import Record
from pipeline.support.errors import GdsweepError
from pipeline.support.observer import Observer
from pipeline.support.quiet import silenced
from pipeline.support.threads import ctrl_c_held

try:
    import dask
    import distributed
except ImportError:
    raise GdsweepError("cluster.address needs Dask. Install gdsweep with its dask extra.") from None

BATCHES_PER_THREAD = 2  # in flight: one being computed and one waiting
PATIENCE = 5
_GONE = "The Dask scheduler no longer answers."
_worker = threading.local()


@contextmanager
def dask_executor(address: str, observer: Observer) -> Iterator[Executor]:
    with silenced("distributed", "tornado", "asyncio"), ExitStack() as stack:
        target: Any = address
        if address == "local":
            options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": logging.CRITICAL}
            if os.name == "posix":
                resource_tracker.ensure_running()  # starting it later would let Ctrl-C through again
            with ctrl_c_held():
                target = stack.enter_context(distributed.LocalCluster(threads_per_worker=1, **options))
        try:
            _await_greeting(address)
            client = stack.enter_context(distributed.Client(target, timeout=PATIENCE, set_as_default=False))
        except (OSError, ValueError) as error:
            raise GdsweepError(f"cluster.address: no Dask scheduler answers at {address} ({error}).") from None
        yield Executor(partial(_run, client, observer), 2 * BATCHES_PER_THREAD * _threads(client, observer))


def _await_greeting(address: str) -> None:
    """A scheduler speaks first. At another server's port, such as its dashboard's, Dask would wait for ever."""
    place = urlsplit(address if "://" in address else f"tcp://{address}")
    if place.scheme == "tcp" and place.port:
        with socket.create_connection((place.hostname, place.port), PATIENCE) as connection:
            connection.recv(1)


def _threads(client: Any, observer: Observer) -> int:
    """Waits until there are some."""
    try:
        if not client.nthreads():
            observer.note("The Dask scheduler has no workers. Waiting for one; Ctrl-C stops.")
            client.wait_for_workers(1)
        return max(sum(client.nthreads().values()), 1)
    except Exception:  # Dask raises several kinds once its scheduler is gone
        raise GdsweepError(_GONE) from None


def _run(client: Any, observer: Observer, batches: Iterable[Batch]) -> Generator[Progress, None, None]:
    waiting = iter(batches)
    flying: dict[Any, Sequence[Job]] = {}
    finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
    sent: dict[tuple[str, ...], Any] = {}
    while True:
        room = BATCHES_PER_THREAD * _threads(client, observer)
        while len(flying) < room and (batch := next(waiting, None)):
            datasets = {dataset.digest: dataset for dataset in batch.datasets if isinstance(dataset, Dataset)}
            key = tuple(datasets)
            if key not in sent:
                # As a task and not scattered, so that the scheduler can send it again when a worker is lost.
                sent = {key: client.compute(dask.delayed(_Parcel(datasets).open)())}
            digests = [dataset.digest if isinstance(dataset, Dataset) else dataset for dataset in batch.datasets]
            order = _Parcel((batch.jobs, digests, batch.whole_path))
            future = client.submit(_on_worker, order, sent[key], pure=False)
            future.add_done_callback(finished.put)
            flying[future] = batch.jobs
        if not flying:
            return
        try:
            future = finished.get(timeout=1)
        except queue.Empty:
            yield Progress([])
        else:
            yield Progress(_outcome(future, flying.pop(future)))


def _outcome(future: Any, jobs: Sequence[Job]) -> list[Record]:
    try:
        return future.result()
    except distributed.KilledWorker:
        return [failed(job, "its batch killed several workers in turn") for job in jobs]
    except (CancelledError, OSError):
        raise GdsweepError(_GONE) from None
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


def _on_worker(order: _Parcel, datasets: dict[str, Dataset]) -> list[Record]:
    jobs, digests, whole_path = order.open()
    batch = Batch(jobs, [datasets.get(digest, digest) for digest in digests], whole_path)
    solver = vars(_worker).setdefault("solver", Solver())
    return [record for progress in solver.solve(batch) for record in progress.records]
