"""The datasets of one launch, kept while there is room."""

from collections.abc import Callable, Mapping
from pathlib import Path

from pipeline.data.base import Source
from pipeline.data.dataset import Dataset
from pipeline.data.files import Files

ROOM = 2**29  # bytes


class DataLibrary:
    """`load` stands in for each source's own way of loading, where the data of stored runs is wanted."""

    def __init__(
        self,
        stand_ins: Mapping[str, Path] | None = None,
        load: Callable[[Source, Files], Dataset] = lambda source, files: source.load(files),
    ) -> None:
        self.files, self._load = Files(stand_ins, from_python=tuple(stand_ins or ())), load
        self._datasets: dict[Source, Dataset] = {}
        self._bytes = 0

    def load(self, source: Source) -> Dataset:
        source = source.unprepared
        if source not in self._datasets:
            while self._bytes > ROOM:
                self._bytes -= self._datasets.pop(next(iter(self._datasets))).nbytes
            self._datasets[source] = self._load(source, self.files)
            self._bytes += self._datasets[source].nbytes
        return self._datasets[source]
