"""Any store, through MLflow's public client."""

import hashlib
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, Executor, Future, wait
from contextlib import suppress
from functools import partial, wraps
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param, Run, ViewType
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from numpy.typing import NDArray

from pipeline.tracking.address import DEFAULT, Address
from pipeline.tracking.connection import WRITERS, reported
from pipeline.tracking.store import FORMAT_TAG, SERIES_TAG, Experiment, NewRun, Series, StoredRun

F = TypeVar("F", bound=Callable[..., Any])

POINTS_IN_HAND = 50_000
_OURS = f"tags.`{FORMAT_TAG}` LIKE '%'"
_WHOLE = ("FAILED", "FINISHED")  # the better one last
SECONDS_IN_A_HURRY = 2


def _reporting(action: str) -> Callable[[F], F]:
    def decorate(method: F) -> F:
        @wraps(method)
        def call(store: "ClientStore", *arguments: Any) -> Any:
            with reported(store.address, action):
                return method(store, *arguments)

        return cast(F, call)

    return decorate


class ClientStore:
    """Nothing is atomic here, so a run stays RUNNING until all of it is stored, and is no run of ours until then."""

    rows_per_write = 10_000 * WRITERS

    def __init__(self, client: MlflowClient, address: Address, threads: Executor, scratch: Path, direct: bool) -> None:
        self.address, self._client, self._threads, self._scratch, self._direct = (
            address,
            client,
            threads,
            scratch,
            direct,
        )
        self._writes: dict[str, Future[StoredRun]] = {}  # by job id

    @_reporting("read")
    def experiments(self) -> list[Experiment]:
        found = _pages(partial(self._client.search_experiments, ViewType.ALL))
        return [Experiment(one.experiment_id, one.name, one.tags, one.lifecycle_stage == "deleted") for one in found]

    @_reporting("write to")
    def create_experiment(self, name: str, artifacts: str | None) -> Experiment:
        if artifacts is not None or self._direct:  # a server chooses its own place
            root = artifacts or str((self.address.file or DEFAULT).parent / "artifacts")
            root = root if "://" in root else Path(root).expanduser().absolute().as_uri()
            artifacts = f"{root.rstrip('/')}/{hashlib.sha256(name.encode()).hexdigest()[:8]}"
        try:
            self._client.create_experiment(name, artifacts)
        except MlflowException:
            if self._client.get_experiment_by_name(name) is None:
                raise
        return next(experiment for experiment in self.experiments() if experiment.name == name)

    @_reporting("write to")
    def tag_experiment(self, experiment: Experiment, tags: Mapping[str, str]) -> None:
        for key, value in tags.items():
            try:
                self._client.set_experiment_tag(experiment.id, key, value)
            except MlflowException:  # two processes adding one tag at once; a second try updates it
                self._client.set_experiment_tag(experiment.id, key, value)

    @_reporting("read")
    def runs(self, experiment: Experiment) -> list[StoredRun]:
        return [_stored(run) for run in self._ours(experiment) if _is_whole(run)]

    @_reporting("read")
    def find(self, prefix: str, most: int) -> list[StoredRun]:
        experiments = [experiment.id for experiment in self.experiments()]
        found = self._client.search_runs(
            experiments, f"{_OURS} AND attributes.run_id LIKE '{prefix}%'", ViewType.ALL, most
        )
        return [_stored(run) for run in found if _is_whole(run)]

    @_reporting("write to")
    def write(self, experiment: Experiment, new_runs: Sequence[NewRun], hurry: bool) -> list[StoredRun]:
        for new in new_runs:
            if new.tags["job_id"] not in self._writes:  # it is, when a write is repeated after Ctrl-C
                self._writes[new.tags["job_id"]] = self._threads.submit(self._write, experiment, new)
        futures = [self._writes[new.tags["job_id"]] for new in new_runs]
        wait(futures, SECONDS_IN_A_HURRY if hurry else None, FIRST_EXCEPTION)
        wait([future for future in futures if not future.cancel()], SECONDS_IN_A_HURRY)
        return [future.result() for future in futures if future.done() and not future.cancelled()]

    @_reporting("write to")
    def tidy(self, experiment: Experiment) -> list[StoredRun]:
        jobs: dict[str, list[Run]] = {}
        for run in self._ours(experiment):
            jobs.setdefault(run.data.tags["job_id"], []).append(run)
        kept = []
        for runs in jobs.values():
            best = max(reversed(runs), key=lambda run: _WHOLE.index(run.info.status) if _is_whole(run) else -1)
            if not _is_whole(best):
                continue
            kept.append(_stored(best))
            for run in runs:
                if run is not best:
                    self._discard(run.info.run_id, running=not _is_whole(run))
                    # A rival process may have chosen the other way round. The job must not lose both.
                    if self._client.get_run(best.info.run_id).info.lifecycle_stage == "deleted":
                        self._client.restore_run((run if _is_whole(run) else best).info.run_id)
        return kept

    @_reporting("write to")
    def add_series(self, additions: Sequence[tuple[StoredRun, Series, str]]) -> None:
        def add(addition: tuple[StoredRun, Series, str]) -> None:
            run, series, tag = addition
            self._log(run.id, run.started, {}, {}, 0, series)
            self._client.set_tag(run.id, SERIES_TAG, tag, synchronous=True)

        list(self._threads.map(add, additions))

    @_reporting("read")
    def series(self, run: StoredRun, key: str) -> NDArray[Any]:
        points = sorted(self._client.get_metric_history(run.id, key), key=lambda point: point.step)
        return np.array([point.value for point in points], dtype=float)

    def artifacts(self, runs: Sequence[StoredRun], name: str) -> Iterator[bytes | None]:
        for start in range(0, len(runs), 64):
            yield from self._threads.map(lambda run: self._artifact(run, name), runs[start : start + 64])

    @_reporting("write to")
    def keep_table(self, experiment: Experiment, key: str, file: Path) -> None:
        tables = self._tables(experiment.id)
        if not any(one.path == key and one.file_size == file.stat().st_size for one in tables.list_artifacts()):
            tables.log_artifact(str(shutil.copyfile(file, self._scratch / key)))

    @_reporting("read")
    def kept_table(self, run: StoredRun, key: str) -> Path | None:
        tables = self._tables(run.experiment_id)
        if not any(one.path == key for one in tables.list_artifacts()):
            return None
        return Path(tables.download_artifacts(key, str(self._scratch)))

    @_reporting("read")
    def _artifact(self, run: StoredRun, name: str) -> bytes | None:
        with tempfile.TemporaryDirectory(dir=self._scratch) as folder:
            try:
                return Path(self._client.download_artifacts(run.id, name, folder)).read_bytes()
            except (MlflowException, OSError):
                if any(file.path == name for file in self._client.list_artifacts(run.id)):
                    raise
                return None

    def _tables(self, experiment_id: str) -> Any:
        location = self._client.get_experiment(experiment_id).artifact_location
        return get_artifact_repository(f"{location}/tables", self._client.tracking_uri)

    def _ours(self, experiment: Experiment) -> list[Run]:
        found = _pages(partial(self._client.search_runs, [experiment.id], _OURS, max_results=5000))
        return sorted(found, key=lambda run: (run.info.start_time, run.info.run_id))

    def _write(self, experiment: Experiment, new: NewRun) -> StoredRun:
        run = self._client.create_run(experiment.id, new.started, dict(new.tags)).info
        try:
            self._fill(run.run_id, run.artifact_uri, new)
            self._client.set_terminated(run.run_id, new.state, new.started)
        except MlflowException as error:
            if "must be in the 'active' state" not in str(error):  # else another process stored the job meanwhile
                raise
        else:
            for replaced in new.replaces:
                self._discard(replaced, running=False)
        return new.stored_as(run.run_id, experiment)

    def _discard(self, run_id: str, running: bool) -> None:
        if running:
            with suppress(MlflowException):  # another process may have deleted it already
                self._client.set_terminated(run_id, "KILLED")
        self._client.delete_run(run_id)

    def _fill(self, run_id: str, artifact_uri: str, new: NewRun) -> None:
        self._log(run_id, new.started, new.params, new.metrics, new.last_step, new.series)
        if new.dataset:
            name, digest, source = new.dataset
            inputs = [
                DatasetInput(Dataset(name, digest, "code", source), [InputTag("mlflow.data.context", "training")])
            ]
            try:
                self._client.log_inputs(run_id, inputs)
            except MlflowException:  # two writers adding one new dataset at once; a second try finds it
                self._client.log_inputs(run_id, inputs)
        with tempfile.TemporaryDirectory(dir=self._scratch) as folder:
            for name, content in new.artifacts.items():
                Path(folder, name).write_bytes(content)
            get_artifact_repository(artifact_uri, self._client.tracking_uri).log_artifacts(folder)

    def _log(
        self, run_id: str, time: int, params: Mapping[str, str], finals: Mapping[str, float], last: int, series: Series
    ) -> None:
        pairs = [Param(*pair) for pair in params.items()]
        points = [Metric(key, value, time, last) for key, value in finals.items() if key not in series]
        for key, values in series.items():
            for start in range(0, len(values), POINTS_IN_HAND):
                part = values[start : start + POINTS_IN_HAND].tolist()
                points += [Metric(key, value, time, step) for step, value in enumerate(part, start)]
                if len(points) > POINTS_IN_HAND:
                    self._client.log_batch(run_id, points, synchronous=True)
                    points = []
        self._client.log_batch(run_id, points, pairs, synchronous=True)  # the client cuts it to MLflow's limits


def _pages(search: Callable[..., Any]) -> Iterator[Any]:
    page = search()
    yield from page
    while page.token:
        page = search(page_token=page.token)
        yield from page


def _is_whole(run: Run) -> bool:
    return run.info.status in _WHOLE


def _stored(run: Run) -> StoredRun:
    return StoredRun(
        run.info.run_id, run.info.experiment_id, run.info.start_time, run.data.params, run.data.tags, run.data.metrics
    )
