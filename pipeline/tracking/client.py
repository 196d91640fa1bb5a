"""Any store, through MLflow's public client."""

import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, wait
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param, Run, RunTag, ViewType
from mlflow.exceptions import MlflowException
from numpy.typing import NDArray

from pipeline.support.errors import GdsweepError
from pipeline.support.redaction import redact
from pipeline.support.threads import DaemonThreads
from pipeline.tracking.address import DEFAULT, Address
from pipeline.tracking.client_live import ClientLiveRuns, active_run, as_metrics
from pipeline.tracking.client_models import ClientModels
from pipeline.tracking.client_upkeep import ClientUpkeep, owner_tags
from pipeline.tracking.connection import WRITERS, cause_of, each, is_forbidden, pages, reported, reporting, retried
from pipeline.tracking.repositories import SERVED, Repositories, as_uri
from pipeline.tracking.store import (
    LAUNCH_TAG,
    MARKS,
    SECONDS_IN_A_HURRY,
    SERIES_TAG,
    Edit,
    Experiment,
    NewRun,
    Params,
    Points,
    Series,
    StoredRun,
    now,
)
from pipeline.tracking.summary import FORMAT_TAG

POINTS_IN_HAND = 50_000
RUNS_A_PAGE = 200  # with 100 features, about 4 MB and a second of the server's time
MAX_ARTIFACTS_URI = 148  # MLflow's column holds 200 characters, and /EXPERIMENT/RUN_ID/artifacts is added
_OURS = " AND ".join(f"params.`{key}` LIKE '%'" for key in MARKS)
_WHOLE = ("FAILED", "FINISHED")  # the better one last
# Such a run may have no params yet.
_UNFINISHED = " AND ".join([f"tags.`{FORMAT_TAG}` LIKE '%'", *(f"attributes.status != '{state}'" for state in _WHOLE)])


class ClientStore:
    """Nothing is atomic here, so a run stays RUNNING until all of it is stored, and is no run of ours until then."""

    rows_per_write = 10_000 * WRITERS

    def __init__(self, client: MlflowClient, address: Address, files: Repositories, closers: ExitStack) -> None:
        self.address, self._client, self._files = address, client, files
        self._threads = DaemonThreads(1 if address.file else WRITERS)
        self._writes: dict[str, Future[StoredRun]] = {}  # by job id
        self.live = ClientLiveRuns(client, address, self._threads, self._search)
        self.upkeep = ClientUpkeep(client, address, files, self._threads, self._every_run, closers)
        self.models = ClientModels(client, address, files)
        self._may_delete = True  # until a server says otherwise

    @reporting("read")
    def experiments(self) -> list[Experiment]:
        return [_experiment(one) for one in pages(partial(self._client.search_experiments, ViewType.ALL))]

    @reporting("write to")
    def create_experiment(self, name: str, artifacts: str | None) -> Experiment:
        location = None  # a server chooses its own place
        if artifacts or self.address.is_database:
            root = as_uri(artifacts or str((self.address.file or DEFAULT).parent / "artifacts"))
            if len(root) > MAX_ARTIFACTS_URI and not self.address.file:
                raise GdsweepError(
                    redact(f"As a URI, tracking.artifacts may have {MAX_ARTIFACTS_URI} characters. {root} has more.")
                )
            location = f"{root}/{hashlib.sha256(name.encode()).hexdigest()[:8]}"
            self._try_writing(location, "Choose another tracking.artifacts.")  # an experiment keeps its place for good
        try:
            retried(partial(self._client.create_experiment, name, location, owner_tags(self.address)))
        except MlflowException:
            if self._client.get_experiment_by_name(name) is None:
                raise
        return _experiment(self._client.get_experiment_by_name(name))

    @reporting("write to")
    def check_files(self, experiment: Experiment, artifacts: str | None) -> None:
        location = as_uri(experiment.artifact_uri)
        if artifacts and as_uri(artifacts) not in (location, location.rpartition("/")[0]):
            raise GdsweepError(
                f"The experiment '{experiment.name}' keeps its files in {redact(location)}, and MLflow cannot change "
                "that. Leave out tracking.artifacts, or choose a new tracking.experiment."
            )
        if self.address.is_database or not location.startswith(SERVED):
            advice = f"The experiment '{experiment.name}' keeps its files there for good."
            self._try_writing(location, f"{advice} Choose a new tracking.experiment, with tracking.artifacts.")

    @reporting("write to")
    def tag_experiment(self, experiment: Experiment, tags: Mapping[str, str]) -> None:
        for key, value in tags.items():
            try:
                self._client.set_experiment_tag(experiment.id, key, value)
            except MlflowException:  # two processes adding one tag at once; a second try updates it
                self._client.set_experiment_tag(experiment.id, key, value)

    @reporting("read")
    def runs(self, experiment: Experiment) -> list[StoredRun]:
        return self._whole(experiment, _OURS)

    @reporting("read")
    def runs_with(self, experiment: Experiment, params: Params) -> list[StoredRun]:
        return self._whole(experiment, _ours_with(params))

    @reporting("read")
    def runs_if_few(self, experiment: Experiment, most: int) -> list[StoredRun] | None:
        found = self._all(experiment, _OURS, most + 1)
        return None if len(found) > most else [_stored(run) for run in found if _is_whole(run)]

    @reporting("read")
    def find(self, prefix: str, most: int) -> list[StoredRun]:
        experiments = [experiment.id for experiment in self.experiments()]
        found = self._search(experiments, f"{_OURS} AND attributes.run_id LIKE '{prefix}%'", ViewType.ALL)
        return [_stored(run) for run in islice(filter(_is_whole, found), most)]

    def write(self, experiment: Experiment, new_runs: Sequence[NewRun], hurry: bool) -> list[StoredRun]:
        for new in new_runs:
            if new.tags["job_id"] not in self._writes:  # it is, when a write is repeated after Ctrl-C
                self._writes[new.tags["job_id"]] = self._threads.submit(self._write, experiment, new)
        futures = [self._writes[new.tags["job_id"]] for new in new_runs]
        wait(futures, SECONDS_IN_A_HURRY if hurry else None, FIRST_EXCEPTION)
        wait([future for future in futures if not future.cancel()], SECONDS_IN_A_HURRY)
        with reported(self.address, "write to"):
            return [future.result() for future in futures if future.done() and not future.cancelled()]

    @reporting("write to")
    def tidy(self, experiment: Experiment, params: Params) -> list[StoredRun]:
        jobs: dict[str, list[Run]] = {}
        found = [*self._all(experiment, _UNFINISHED), *self._all(experiment, _ours_with(params))]
        for run in {run.info.run_id: run for run in found}.values():
            if run.info.status == "RUNNING" and LAUNCH_TAG in run.data.tags:
                continue  # its launch may be alive, and will then see to it
            summary = _stored(run).summary
            if summary.is_checked or not _is_whole(run):  # an edited job_id must not cost a run
                jobs.setdefault(summary.job_id, []).append(run)
        kept = []
        for runs in jobs.values():
            best = max(reversed(runs), key=lambda run: _WHOLE.index(run.info.status) if _is_whole(run) else -1)
            if not _is_whole(best):
                continue
            kept.append(_stored(best))
            for run in runs:
                deleted = run is not best and self._discard(run.info.run_id, running=run.info.status == "RUNNING")
                # A rival process may have chosen the other way round. The job must not lose both.
                if deleted and self._client.get_run(best.info.run_id).info.lifecycle_stage == "deleted":
                    self._client.restore_run((run if _is_whole(run) else best).info.run_id)
        return kept

    @reporting("write to")
    def add_series(self, additions: Sequence[tuple[StoredRun, Series, str]]) -> None:
        def add(addition: tuple[StoredRun, Series, str]) -> None:
            run, series, tag = addition
            self._log(run, series, [], {})
            self._client.set_tag(run.id, SERIES_TAG, tag, synchronous=True)

        list(self._threads.map(add, additions))

    @reporting("write to")
    def edit(self, edits: Sequence[Edit]) -> None:
        timestamp = now()  # of two points at one step, MLflow shows the later

        def send(edit: Edit) -> None:
            tags = [RunTag(*pair) for pair in edit.tags.items()]
            self._client.log_batch(edit.run.id, as_metrics(edit.points, timestamp), tags=tags, synchronous=True)

        list(self._threads.map(send, edits))

    @reporting("read")
    def series(self, run: StoredRun, key: str) -> NDArray[Any]:
        points = sorted(self._client.get_metric_history(run.id, key), key=lambda point: point.step)
        return np.array([point.value for point in points], dtype=float)

    def artifacts(self, runs: Sequence[StoredRun], name: str) -> Iterator[bytes | None]:
        with reported(self.address, "read the files of"):
            yield from each(self._threads, partial(self._files.read, name=name), [run.artifact_uri for run in runs])

    @reporting("write the files of")
    def keep_file(self, experiment: Experiment, key: str, file: Path) -> None:
        self._files.keep_file(experiment.artifact_uri, key, file)

    @reporting("read the files of")
    def kept_file(self, run: StoredRun, key: str) -> Path | None:
        return self._files.kept_file(run.artifact_uri, key)

    def _try_writing(self, uri: str, advice: str) -> None:
        try:
            self._files.try_writing(uri)
        except GdsweepError:
            raise
        except Exception as error:
            raise GdsweepError(redact(f"Cannot write files to {uri}: {cause_of(error)}. {advice}", uri)) from None

    def _search(self, experiment_ids: list[str], condition: str, view: int = ViewType.ACTIVE_ONLY) -> Iterator[Run]:
        """Oldest first, so that runs which are added meanwhile do not shift the pages."""
        order = ["attributes.start_time ASC"]
        return pages(partial(self._client.search_runs, experiment_ids, condition, view, RUNS_A_PAGE, order))

    def _all(self, experiment: Experiment, condition: str, most: int | None = None) -> list[Run]:
        """Each once, though pages may overlap."""
        runs: dict[str, Run] = {}
        for run in self._search([experiment.id], condition):
            runs[run.info.run_id] = run
            if len(runs) == most:
                break
        return list(runs.values())

    def _every_run(self, experiment: Experiment, whole: bool) -> list[tuple[StoredRun, str]]:
        """Deleted ones too, each with its state."""
        found = self._search([experiment.id], _OURS if whole else _UNFINISHED, ViewType.ALL)
        runs = {run.info.run_id: run for run in found if _is_whole(run) == whole}
        return [(_stored(run), run.info.status) for run in runs.values()]

    def _whole(self, experiment: Experiment, condition: str) -> list[StoredRun]:
        return [_stored(run) for run in self._all(experiment, condition) if _is_whole(run)]

    def _write(self, experiment: Experiment, new: NewRun) -> StoredRun:
        if not (found := new.live and active_run(self._client, new.live.id)):
            new = replace(new, live=None)
            # If the server made a run and its answer was lost, that run stays RUNNING until tidy() clears it.
            found = retried(partial(self._client.create_run, experiment.id, new.started, dict(new.tags)))
        run, has = found.info, found.data.tags
        stored = new.stored_as(run.run_id, experiment, run.artifact_uri)
        # A tag of a live run that a user has set meanwhile stays.
        ours = new.live.tags if new.live else {}
        tags = [RunTag(key, text) for key, text in stored.tags.items() if key not in has or has[key] == ours.get(key)]
        try:
            self._fill(stored, new, tags)
            if new.live:
                with suppress(MlflowException):  # a user may have removed it
                    self._client.delete_tag(run.run_id, LAUNCH_TAG)
            self._client.set_terminated(run.run_id, new.state, new.ended)
        except MlflowException as error:
            if "must be in the 'active' state" not in str(error):  # else another process stored the job meanwhile
                raise
        else:
            for replaced in new.replaces:
                self._discard(replaced, running=False)
        return stored

    def _discard(self, run_id: str, running: bool) -> bool:
        """Gives whether it is deleted. A server's user may be allowed to add runs and not to delete them."""
        try:
            if self._may_delete:
                if running:
                    with suppress(MlflowException):  # another process may have deleted it already
                        self._client.set_terminated(run_id, "KILLED")
                self._client.delete_run(run_id)
        except MlflowException as error:
            if not is_forbidden(error):
                raise
            self._may_delete = False
        return self._may_delete

    def _fill(self, run: StoredRun, new: NewRun, tags: Sequence[RunTag]) -> None:
        finals = {key: {new.last_step: value} for key, value in new.metrics.items() if key not in new.series}
        params = [Param(*pair) for pair in new.params.items()]
        others = as_metrics({**finals, **new.points}, run.started)
        self._log(run, new.series, others, new.live.points if new.live else {}, params=params, tags=tags)
        if new.dataset:
            name, digest, source = new.dataset
            inputs = [
                DatasetInput(Dataset(name, digest, "code", source), [InputTag("mlflow.data.context", "training")])
            ]
            link = partial(self._client.log_inputs, run.id, inputs)
            try:
                retried(link)
            except MlflowException:  # two writers adding one new dataset at once; a second try finds it
                retried(link)
        self._files.write(run.artifact_uri, new.artifacts)

    def _log(
        self, run: StoredRun, series: Series, others: Sequence[Metric], sent: Points, **params_and_tags: Any
    ) -> None:
        """Without what was sent before, as MLflow reads a whole curve to pass over a point that it has."""
        points = list(others)
        for key, values in series.items():
            known = sent.get(key, ())
            for start in range(0, len(values), POINTS_IN_HAND):
                part = values[start : start + POINTS_IN_HAND].tolist()
                points += [
                    Metric(key, value, run.started, step) for step, value in enumerate(part, start) if step not in known
                ]
                if len(points) > POINTS_IN_HAND:
                    self._client.log_batch(run.id, points, synchronous=True)
                    points = []
        self._client.log_batch(run.id, points, **params_and_tags, synchronous=True)  # it is cut to MLflow's limits


def _ours_with(params: Params) -> str:
    """MLflow's filters have neither OR nor escapes, so only a key with one plain value narrows them."""
    tests = dict.fromkeys(MARKS, "LIKE '%'")
    for key, (value, *others) in params.items():
        if not others and re.fullmatch(r"[\w.+-]+", value):
            tests[key] = f"= '{value}'"
    return " AND ".join(f"params.`{key}` {test}" for key, test in tests.items())


def _is_whole(run: Run) -> bool:
    return run.info.status in _WHOLE


def _experiment(one: Any) -> Experiment:
    return Experiment(one.experiment_id, one.name, one.tags, one.lifecycle_stage == "deleted", one.artifact_location)


def _stored(run: Run) -> StoredRun:
    info, data = run.info, run.data
    place = info.artifact_uri, info.lifecycle_stage == "deleted"
    return StoredRun(info.run_id, info.experiment_id, info.start_time, data.params, data.tags, data.metrics, *place)
