"""Upkeep of any store, through MLflow's public client, and for a database in SQL where the client has no way."""

import math
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

import sqlalchemy
from mlflow import MlflowClient
from mlflow.utils.file_utils import local_file_uri_to_path

from pipeline.tracking.address import Address
from pipeline.tracking.client_models import logged_models
from pipeline.tracking.connection import each, pages, reporting
from pipeline.tracking.database import checked_uri
from pipeline.tracking.repositories import SERVED, Repositories, as_uri
from pipeline.tracking.store import Experiment, StoredRun, Swept
from pipeline.tracking.upkeep import ERASE_DATASETS, ERASE_RUN, MODEL_ID, NAMING_FILE, unneeded

OWNER_TAG = "gdsweep.store"  # on an experiment: the store that made its folder, and not a copy of that store
SECONDS_OF_A_CLAIM = 7 * 24 * 3600  # nothing tells whether a launch on another machine was killed


def owner_tags(address: Address) -> dict[str, str]:
    return {OWNER_TAG: str(address.file or address.public)}


class ClientUpkeep:
    def __init__(
        self,
        client: MlflowClient,
        address: Address,
        files: Repositories,
        threads: Executor,
        every_run: Callable[[Experiment, bool], list[tuple[StoredRun, str]]],
        closers: ExitStack,
    ) -> None:
        self.address, self.erases = address, address.is_database
        self._client, self._files, self._threads = client, files, threads
        self._every_run, self._closers = every_run, closers

    @reporting("read")
    def runs(self, experiment: Experiment) -> list[StoredRun]:
        return [run for run, _ in self._every_run(experiment, True)]

    @reporting("read")
    def unfinished(self, experiment: Experiment) -> list[tuple[StoredRun, str]]:
        return self._every_run(experiment, False)

    @reporting("read")
    def ended(self, run: StoredRun) -> int | None:
        ended: int | None = self._client.get_run(run.id).info.end_time
        return ended

    @reporting("read")
    def points(self, run: StoredRun, key: str) -> dict[int, float]:
        history = sorted(self._client.get_metric_history(run.id, key), key=lambda one: (one.step, one.timestamp))
        return {point.step: point.value for point in history if not math.isnan(point.value)}

    @reporting("read the files of")
    def files(self, run: StoredRun) -> list[str]:
        return list(self._files.sizes(run.artifact_uri))

    def file_bytes(self, runs: Sequence[StoredRun]) -> None:
        return None

    @reporting("read the files of")
    def kept_bytes(self, experiment: Experiment) -> dict[str, int]:
        return self._files.sizes(f"{experiment.artifact_uri}/tables")

    @reporting("read")
    def models(self, experiment: Experiment) -> dict[str, str]:
        return {model.model_id: str(model.source_run_id) for model in logged_models(self._client, experiment.id) or ()}

    @reporting("read the registry of")
    def registered(self) -> dict[str, str]:
        return {one.run_id: f"{one.name}/{one.version}" for one in pages(self._client.search_model_versions)}

    @reporting("write the files of")
    def claim(self, experiment: Experiment, name: str) -> None:
        """Claims it by a file, whose name says when it was made."""
        folder, claim = f"{experiment.artifact_uri}/claims", f"{name}.{int(time.time())}-{uuid.uuid4().hex}"
        self._files.write(folder, {claim: b"A launch is using this kept file.\n"})
        self._closers.callback(self._files.remove_if_allowed, folder, claim)

    def owned(self, experiment: Experiment, runs: Sequence[StoredRun]) -> list[StoredRun]:
        return [
            run
            for run in runs
            if run.id.isalnum()
            and as_uri(run.artifact_uri) == f"{as_uri(experiment.artifact_uri)}/{run.id}/artifacts"
            and self._owns(experiment, run.id)
        ]

    @reporting("delete from")
    def hide(self, runs: Sequence[StoredRun]) -> None:
        list(each(self._threads, self._client.delete_run, [run.id for run in runs if not run.deleted]))

    @reporting("remove the files of")
    def sweep_kept(self, experiment: Experiment, going: Sequence[StoredRun]) -> Swept:
        tables = f"{experiment.artifact_uri}/tables"
        if not self._owns(experiment, "tables"):
            return Swept()
        claimed = self._claimed(experiment)  # first, so that the runs of a launch that ends meanwhile are seen
        names = unneeded(self._files.sizes(tables), self._naming_files(experiment, going))
        claimed |= self._claimed(experiment)  # and again, for one that began meanwhile
        removed = [name for name in names if name not in claimed]
        for name in removed:
            self._files.remove(tables, name)
        return Swept(removed, [name for name in names if name in claimed])

    @reporting("remove the files of")
    def remove_files(self, experiment: Experiment, runs: Sequence[StoredRun]) -> None:
        ids = {run.id for run in self.owned(experiment, runs)}
        for model_id, run_id in self.models(experiment).items():
            if run_id in ids:
                if MODEL_ID.fullmatch(model_id) and self._owns(experiment, "models"):
                    self._files.remove(f"{experiment.artifact_uri}/models", model_id)
                self._client.delete_logged_model(model_id)
        list(each(self._threads, partial(self._files.remove, experiment.artifact_uri), list(ids)))

    @reporting("delete from")
    def erase(self, experiment: Experiment, runs: Sequence[StoredRun]) -> None:
        with sqlalchemy.create_engine(checked_uri(self.address), poolclass=sqlalchemy.NullPool).begin() as database:
            for statement in ERASE_RUN if runs else ():
                database.execute(sqlalchemy.text(statement), [{"id": run.id} for run in runs])
            database.execute(sqlalchemy.text(ERASE_DATASETS), {"id": int(experiment.id)})

    def compact(self) -> None:
        """A database server does that itself."""

    def _owns(self, experiment: Experiment, name: str) -> bool:
        """That entry of the experiment's folder."""
        uri = as_uri(experiment.artifact_uri)
        if experiment.artifact_uri.startswith(SERVED):
            return not self.address.is_database
        if uri.startswith("file:"):
            folder = Path(local_file_uri_to_path(uri))
            if folder.is_symlink() or (folder / name).is_symlink():
                return False
        return owner_tags(self.address).items() <= experiment.tags.items()

    def _claimed(self, experiment: Experiment) -> set[str]:
        names = set()
        for claim in self._files.sizes(f"{experiment.artifact_uri}/claims"):
            name, _, made = claim.rpartition(".")
            with suppress(ValueError):
                if time.time() - int(made.partition("-")[0]) < SECONDS_OF_A_CLAIM:
                    names.add(name)
        return names

    def _naming_files(self, experiment: Experiment, going: Sequence[StoredRun]) -> Iterator[bytes | None]:
        """Also in the folders of unknown runs, since two databases may have been given one place for their files."""
        uris = {run.id: run.artifact_uri for run in self.runs(experiment)}
        if not experiment.artifact_uri.startswith(SERVED):
            folders = [name[:-1] for name in self._files.sizes(experiment.artifact_uri) if name.endswith("/")]
            uris = {name: f"{experiment.artifact_uri}/{name}/artifacts" for name in folders} | uris
        staying = [uris[id] for id in uris.keys() - {run.id for run in going}]
        yield from each(self._threads, partial(self._files.read, name=NAMING_FILE), staying)
