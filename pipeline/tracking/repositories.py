"""Artifacts wherever a URI says that they are, through MLflow's repositories."""

import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlparse

from pipeline.support.disk import flush, write_files
from pipeline.support.errors import GdsweepError
from pipeline.tracking.address import Address
from pipeline.tracking.connection import mlflow_settings

SERVED = "mlflow-artifacts:"  # begins the URIs of files that a server keeps in a place of its own


def as_uri(place: str) -> str:
    """A folder or a URI, as a URI with no slash at its end."""
    has_scheme = re.match(r"[a-zA-Z][\w+.-]+:/", place)  # a single letter is a drive
    return (place if has_scheme else Path(place).expanduser().absolute().as_uri()).rstrip("/")


@contextmanager
def open_repositories(address: Address) -> Iterator["Repositories"]:
    with mlflow_settings(), tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        yield Repositories(address, Path(scratch))


class Repositories:
    """Each method takes the URI of a folder."""

    def __init__(self, address: Address, scratch: Path) -> None:
        self._address, self._scratch = address, scratch

    def read(self, uri: str, name: str) -> bytes | None:
        repository = self._repository(uri)
        with tempfile.TemporaryDirectory(dir=self._scratch) as folder:
            try:
                return Path(repository.download_artifacts(name, folder)).read_bytes()
            except Exception:  # each kind of repository has its own for a missing file
                if any(file.path == name for file in repository.list_artifacts()):
                    raise
                return None

    def write(self, uri: str, files: Mapping[str, bytes]) -> None:
        with tempfile.TemporaryDirectory(dir=self._scratch) as folder:
            write_files(Path(folder), files)
            self._repository(uri).log_artifacts(folder)
        self._flush(uri, files)

    def try_writing(self, uri: str) -> None:
        name = f"gdsweep-trial-{uuid.uuid4().hex}"
        self.write(uri, {name: b""})
        self.remove_if_allowed(uri, name)

    def sizes(self, uri: str) -> dict[str, int]:
        """The sizes of a folder's entries, by name. That of a folder or a link ends in a slash."""
        repository = self._repository(uri)
        local = getattr(repository, "artifact_dir", None)  # MLflow follows links
        sizes = {}
        for one in repository.list_artifacts():
            is_no_file = one.is_dir or (local and Path(local, one.path).is_symlink())
            sizes[f"{one.path}/" if is_no_file else one.path] = one.file_size or 0
        return sizes

    def remove(self, uri: str, name: str) -> None:
        self._repository(uri).delete_artifacts(name)

    def remove_if_allowed(self, uri: str, name: str) -> None:
        with suppress(Exception):  # a user may be allowed to add files and not to delete them
            self.remove(uri, name)

    def keep_file(self, experiment_uri: str, key: str, file: Path) -> None:
        tables = self._repository(f"{experiment_uri}/tables")
        if not any(one.path == key and one.file_size == file.stat().st_size for one in tables.list_artifacts()):
            tables.log_artifact(str(shutil.copyfile(file, self._scratch / key)))
            self._flush(f"{experiment_uri}/tables", [key])

    def kept_file(self, run_uri: str, key: str) -> Path | None:
        """The client keeps tables in the experiment's folder, and the bulk writer beside that folder."""
        experiment_uri = run_uri.rsplit("/", 2)[0]
        beside = [experiment_uri.rpartition("/")[0]] if run_uri.startswith("file:") else []
        for tables in (self._repository(f"{uri}/tables") for uri in (experiment_uri, *beside)):
            if any(one.path == key for one in tables.list_artifacts()):
                return Path(tables.download_artifacts(key, str(self._scratch)))
        return None

    def _flush(self, uri: str, names: Iterable[str]) -> None:
        """Where the files are on a disk of this machine."""
        if local := getattr(self._repository(uri), "artifact_dir", None):
            folder = Path(local)
            flush([*(folder / name for name in names), folder, *folder.parents[:2]])

    def _repository(self, uri: str) -> Any:
        from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

        if uri.startswith(SERVED) and self._address.is_database:
            if not (destination := os.environ.get("MLFLOW_ARTIFACTS_DESTINATION")):
                raise GdsweepError(
                    f"An MLflow server keeps the files of {self._address}. Name that server as the store, or set "
                    "MLFLOW_ARTIFACTS_DESTINATION to its --artifacts-destination."
                )
            uri = as_uri(destination) + urlparse(uri).path
        return get_artifact_repository(uri, self._address.uri)
