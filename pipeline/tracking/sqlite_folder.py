"""The artifacts beside a SQLite store."""

import os
import re
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from pipeline.support.disk import flush
from pipeline.support.errors import GdsweepError
from pipeline.tracking.repositories import SERVED
from pipeline.tracking.store import StoredRun


class ArtifactFolder:
    def __init__(self, database: Path) -> None:
        self.root = database.parent / "artifacts"
        self.uri = self.root.as_uri()
        self._pending = self.root / f".{database.name}.pending"

    def of(self, run: StoredRun) -> Path:
        if not (run.id.isalnum() and run.experiment_id.isalnum()):
            raise GdsweepError(f"'{run.id}' is no run id.")
        return self.root / f"{run.experiment_id}/{run.id}/artifacts"

    def uri_of(self, experiment_id: str, run_id: str) -> str:
        return f"{self.uri}/{experiment_id}/{run_id}/artifacts"

    def elsewhere(self, run: StoredRun) -> str:
        """The URI of files that are not here. A server's own are mostly in another folder beside its database."""
        if run.artifact_uri.startswith(SERVED):
            for folder in self.root.parent.glob(f"*/{self.of(run).relative_to(self.root)}"):
                return folder.as_uri()
        return run.artifact_uri

    def check_writable(self, experiment_id: str) -> None:
        folder = self.root / experiment_id
        folder.mkdir(parents=True, exist_ok=True)
        if not (os.access(self.root, os.W_OK) and os.access(folder, os.W_OK)):
            raise PermissionError(f"{folder} is read-only")

    def remove(self, run: StoredRun) -> None:
        shutil.rmtree(self.of(run).parent, ignore_errors=True)

    def kept(self, key: str) -> Path:
        return self.root / "tables" / key

    @contextmanager
    def adding(
        self, files: Sequence[tuple[StoredRun, Mapping[str, bytes]]], is_stored: Callable[[str], bool]
    ) -> Iterator[Callable[[], None]]:
        """Writes runs' files while their rows go in. If those are never committed, the next writer removes them.

        It gives a function that waits until the files are on the disk.
        """
        self.root.mkdir(exist_ok=True)
        self._remove_orphans(is_stored)
        self._pending.write_text("".join(f"{run.experiment_id}/{run.id}\n" for run, _ in files))
        with ThreadPoolExecutor(1) as thread:
            yield thread.submit(self._write, files).result
        self._pending.unlink()

    def _write(self, files: Sequence[tuple[StoredRun, Mapping[str, bytes]]]) -> None:
        written: list[Path] = []
        for run, artifacts in files:
            folder = self.of(run)
            folder.mkdir(parents=True, exist_ok=True)
            for name, content in artifacts.items():
                (folder / name).write_bytes(content)
            written += [*(folder / name for name in artifacts), folder, folder.parent]
        if written:
            flush([*written, *{self.root / run.experiment_id for run, _ in files}, self.root])

    def _remove_orphans(self, is_stored: Callable[[str], bool]) -> None:
        listed = self._pending.read_text() if self._pending.exists() else ""
        for experiment_id, run_id in re.findall(r"^(\d+)/([0-9a-f]{32})$", listed, re.M):
            if not is_stored(run_id):
                shutil.rmtree(self.root / experiment_id / run_id, ignore_errors=True)
