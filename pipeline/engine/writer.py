"""Finished jobs on their way into the store, committed every few seconds."""

import time
from collections.abc import Iterable

from pipeline.tracking.store import Experiment, NewRun, Store, StoredRun

SECONDS_BETWEEN_COMMITS = 2.0
MAX_BYTES = 100_000_000


class Writer:
    def __init__(self, store: Store, experiment: Experiment) -> None:
        self.stored: dict[str, StoredRun] = {}  # by job id
        self._store, self._experiment = store, experiment
        self._waiting: list[NewRun] = []
        self._rows = self._bytes = 0
        self._committed = time.monotonic()

    def add(self, new_runs: Iterable[NewRun]) -> None:
        """Call it often, with or without runs."""
        for new in new_runs:
            self._waiting.append(new)
            self._rows += new.size
            self._bytes += sum(map(len, new.artifacts.values()))
            if self._rows >= self._store.rows_per_write or self._bytes >= MAX_BYTES:
                self.commit()
        if time.monotonic() - self._committed >= SECONDS_BETWEEN_COMMITS:
            self.commit()

    def commit(self, hurry: bool = False) -> None:
        if self._waiting:
            self.stored |= {run.job_id: run for run in self._store.write(self._experiment, self._waiting, hurry)}
            self._waiting, self._rows, self._bytes = [], 0, 0
            self._committed = time.monotonic()
