"""The datasets of one launch, kept while there is room."""

from collections.abc import Mapping
from pathlib import Path

from pipeline.data.base import Source
from pipeline.data.dataset import Dataset
from pipeline.data.files import Files

ROOM = 2**29  # bytes


class Library:
    def __init__(
        self, stand_ins: Mapping[str, Path] | None = None, recorded: Mapping[Source, Dataset] | None = None
    ) -> None:
        self.files = Files(stand_ins)
        self.recorded = dict(recorded or {})  # as stored runs had them, to be used in place of loading
        self._datasets: dict[Source, Dataset] = {}
        self._bytes = 0

    def load(self, source: Source) -> Dataset:
        source = source.unprepared
        if source in self.recorded:
            return self.recorded[source]
        if source not in self._datasets:
            while self._bytes > ROOM:
                self._bytes -= self._datasets.pop(next(iter(self._datasets))).x.nbytes
            self._datasets[source] = source.load(self.files)
            self._bytes += self._datasets[source].x.nbytes
        return self._datasets[source]
