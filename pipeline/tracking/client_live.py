"""Runs that are still going, through MLflow's public client."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, Executor, wait
from dataclasses import replace
from functools import partial
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag
from mlflow.exceptions import MlflowException

from pipeline.tracking.address import Address
from pipeline.tracking.connection import interruptibly, is_forbidden, reported, retried
from pipeline.tracking.store import LAUNCH_TAG, SECONDS_IN_A_HURRY, Experiment, LiveRun, Points

_LIVE = f"tags.`{LAUNCH_TAG}` LIKE '%'"


class ClientLiveRuns:
    def __init__(
        self, client: MlflowClient, address: Address, threads: Executor, search: Callable[..., Iterator[Run]]
    ) -> None:
        self._client, self._address, self._threads, self._search = client, address, threads, search

    def find(self, experiments: Sequence[Experiment]) -> list[LiveRun]:
        with reported(self._address, "read"):
            found = interruptibly(lambda: list(self._search([experiment.id for experiment in experiments], _LIVE)))
        return [
            LiveRun(run.info.run_id, run.info.experiment_id, run.info.start_time, {}, run.data.tags, run.info.status)
            for run in found
            if run.info.status in ("RUNNING", "KILLED")
        ]

    def begin(self, runs: Sequence[LiveRun]) -> Iterator[LiveRun]:
        def create(run: LiveRun) -> LiveRun:
            made = retried(partial(self._client.create_run, run.experiment_id, run.started, dict(run.tags)))
            self._client.log_batch(
                made.info.run_id, params=[Param(*one) for one in run.params.items()], synchronous=True
            )
            return replace(run, id=made.info.run_id)

        with reported(self._address, "write to"):
            yield from self._threads.map(create, runs)

    def grow(self, additions: Sequence[tuple[LiveRun, Points]], tags: Mapping[str, str]) -> None:
        def send(addition: tuple[LiveRun, Points]) -> None:
            run, points = addition
            if state := self._state(run):
                signed = [RunTag(*tag) for tag in tags.items()]
                self._client.log_batch(run.id, as_metrics(points, run.started), tags=signed, synchronous=True)
            if state == "KILLED":
                self._client.update_run(run.id, "RUNNING")

        self._each(send, additions)

    def kill(self, runs: Sequence[LiveRun], hurry: bool = False) -> None:
        def mark(run: LiveRun) -> None:
            if self._state(run) == "RUNNING":
                self._client.set_terminated(run.id, "KILLED")

        self._each(_if_allowed(mark), runs, SECONDS_IN_A_HURRY if hurry else None)

    def discard(self, runs: Sequence[LiveRun]) -> None:
        def delete(run: LiveRun) -> None:
            if self._state(run) == "KILLED":
                self._client.delete_run(run.id)

        self.kill(runs)
        self._each(_if_allowed(delete), runs)

    def _state(self, run: LiveRun) -> str | None:
        """None where it has been deleted."""
        found = active_run(self._client, run.id)
        return found.info.status if found else None

    def _each(self, work: Callable[[Any], None], items: Iterable[Any], seconds: float | None = None) -> None:
        futures = [self._threads.submit(work, item) for item in items]
        try:
            with reported(self._address, "write to"):
                wait(futures, seconds, FIRST_EXCEPTION)
                for future in sorted(futures, key=lambda future: not future.done()):
                    future.result(0)
        finally:
            for future in futures:
                future.cancel()


def active_run(client: MlflowClient, run_id: str) -> Run | None:
    try:
        run = client.get_run(run_id)
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        return None
    return run if run.info.lifecycle_stage == "active" else None


def as_metrics(points: Points, timestamp: int) -> list[Metric]:
    return [Metric(key, value, timestamp, step) for key, values in points.items() for step, value in values.items()]


def _if_allowed(change: Callable[[LiveRun], None]) -> Callable[[LiveRun], None]:
    """A server's user may not be allowed to change others' runs, or to delete any."""

    def tried(run: LiveRun) -> None:
        try:
            change(run)
        except MlflowException as error:
            if not is_forbidden(error):
                raise

    return tried
