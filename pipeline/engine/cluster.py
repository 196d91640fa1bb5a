"""Batches on Dask workers."""

import logging
import os
import queue
import socket
import threading
import time
import uuid
from collections.abc import Collection, Generator, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from multiprocessing import resource_tracker
from typing import Any
from urllib.parse import urlsplit

from pipeline.data.dataset import Dataset
from pipeline.engine.batches import Batch
from pipeline.engine.progress import Gathering, Progress
from pipeline.engine.solve import Executor, Solver, failed
from pipeline.jobs.job import Job
from pipeline.support.errors import GdsweepError
from pipeline.support.observer import Observer
from pipeline.support.quiet import silenced
from pipeline.support.threads import ctrl_c_held

try:
    import dask
    import distributed
except ImportError:
    raise GdsweepError(
        "cluster.address needs Dask. Install gdsweep with its dask extra, or pip install 'dask[distributed]'."
    ) from None

BATCHES_PER_THREAD = 2  # in flight: one being computed and one waiting
PATIENCE = 5
SECONDS_BETWEEN_LOOKS = 1
_GONE = "The Dask scheduler no longer answers."
_worker = threading.local()
_unsent: dict[str, Progress] = {}  # on a worker: by the key of a batch's task, what the launch has yet to fetch
_unsent_lock = threading.Lock()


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
    flying: dict[str, dict[str, Job]] = {}  # by the key of a batch's task, its jobs that have no record yet, by id
    futures: dict[str, Any] = {}
    finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
    sent: dict[tuple[str, ...], Any] = {}
    gathered, looked = Gathering(), time.monotonic()
    while True:
        room = BATCHES_PER_THREAD * _threads(client, observer)
        while len(flying) < room and (batch := next(waiting, None)):
            datasets = {dataset.digest: dataset for dataset in batch.datasets if isinstance(dataset, Dataset)}
            key = tuple(datasets)
            if key not in sent:
                # As a task and not scattered, so that the scheduler can send it again when a worker is lost.
                sent = {key: client.compute(dask.delayed(_Parcel(datasets).open)())}
            digests = [dataset.digest if isinstance(dataset, Dataset) else dataset for dataset in batch.datasets]
            order, task = _Parcel(replace(batch, datasets=digests)), f"gdsweep-{uuid.uuid4().hex}"
            futures[task] = client.submit(_on_worker, _Parcel(task), order, sent[key], key=task)
            futures[task].add_done_callback(finished.put)
            flying[task] = {job.id: job for job in batch.jobs}
        if not flying:
            return
        with suppress(queue.Empty):
            task = finished.get(timeout=SECONDS_BETWEEN_LOOKS).key
            jobs = flying.pop(task)
            yield gathered(task, _news(_outcome(futures.pop(task), jobs.values()), jobs))
        if time.monotonic() - looked >= SECONDS_BETWEEN_LOOKS:
            yield gathered(None, Progress([]))
            for task, progress in _fetched(client, list(flying)):
                yield gathered(task, _news(progress, flying[task]))
            looked = time.monotonic()


def _news(progress: Progress, waiting: dict[str, Job]) -> Progress:
    """Records come again with a batch's result, and where a lost worker's batch is redone."""
    return progress._replace(records=[record for record in progress.records if waiting.pop(record.job_id, None)])


def _fetched(client: Any, tasks: list[str]) -> list[tuple[str, Progress]]:
    try:
        answers = client.run(_hand_over, tasks, on_error="ignore") if tasks else {}
    except Exception:  # Dask raises several kinds once its scheduler is gone
        raise GdsweepError(_GONE) from None
    return [pair for answer in answers.values() for pair in answer.open().items()]


def _outcome(future: Any, jobs: Collection[Job]) -> Progress:
    try:
        return future.result().open()
    except distributed.KilledWorker:
        return Progress([failed(job, "its batch killed several workers in turn") for job in jobs])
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


def _on_worker(task: _Parcel, order: _Parcel, datasets: dict[str, Dataset]) -> _Parcel:
    key, batch = task.open(), order.open()
    batch = replace(batch, datasets=[datasets.get(digest, digest) for digest in batch.datasets])
    whole = Progress([])
    try:
        for progress in vars(_worker).setdefault("solver", Solver()).solve(batch):
            whole = whole.then(Progress(progress.records, notes=progress.notes))
            with _unsent_lock:
                _unsent[key] = _unsent.get(key, Progress([])).then(progress)
    finally:
        with _unsent_lock:
            _unsent.pop(key, None)
    return _Parcel(whole)


def _hand_over(tasks: list[str]) -> _Parcel:
    with _unsent_lock:
        return _Parcel({task: _unsent.pop(task) for task in tasks if task in _unsent})
