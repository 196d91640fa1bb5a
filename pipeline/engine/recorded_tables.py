"""The data of stored runs that read a table: from the store's copy, or else from a file that still holds it."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import cast

import numpy as np

from pipeline.data.base import Source
from pipeline.data.dataset import Dataset
from pipeline.data.features import Polynomial
from pipeline.data.files import Files
from pipeline.data.sources import FileSource, Table
from pipeline.record.kept import kept_dataset, kept_file
from pipeline.record.reading import DamagedRecordError
from pipeline.record.record import Record
from pipeline.support.errors import GdsweepError
from pipeline.tracking.store import Store

NO_COPY = "the store has no copy of it"


class MissingInputError(GdsweepError):
    """The record is sound, but the user must provide or allow something."""


class RecordedTables:
    """Loads for a library. It holds one version of each table, as the runs that were added had it."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._records: dict[FileSource, Record] = {}
        self._files: dict[tuple[str, Path, Path], Files] = {}

    def add(self, table: FileSource, record: Record) -> bool:
        """Gives false where it holds another version: other numbers, or for a polynomial, other terms."""
        held = self._records.setdefault(table.unprepared, record)
        if not (held.data and record.data and held.data.digest == record.data.digest):
            return False
        degree = record.settings["data.degree"]
        return Polynomial.of(degree, held.data.recipe) == Polynomial.of(degree, record.data.recipe)

    def load(self, source: Source, files: Files) -> Dataset:
        same_file = [(table, record) for table, record in self._records.items() if table.path == source.users_file]
        for table, record in same_file:
            if table == source:
                return self._as_recorded(table, record)
        if same_file:
            return self._varied(cast(FileSource, source), *same_file[0])
        return source.load(files)

    def _as_recorded(self, table: FileSource, record: Record) -> Dataset:
        try:
            kept = kept_dataset(self._store, record)
        except DamagedRecordError:
            with suppress(MissingInputError):
                return self._from_file(table, record)[0]
            raise
        return kept or self._from_file(table, record)[0]

    def _varied(self, wanted: FileSource, table: FileSource, record: Record) -> Dataset:
        try:
            why = "the store keeps only the columns that were fitted, for that target" if record.keep_data else NO_COPY
            _, files = self._from_file(table, record, why)
        except MissingInputError:
            features = wanted.only_columns_of(table)
            kept = kept_dataset(self._store, record) if features else None
            if kept and (fewer := _only(kept, features)):
                return fewer
            raise
        dataset = wanted.load(files)
        assert record.file and dataset.file
        return replace(dataset, file=replace(record.file, test=dataset.file.test))

    def _from_file(self, table: FileSource, record: Record, why: str = NO_COPY) -> tuple[Dataset, Files]:
        """Record format 1 kept the whole file. Else it is where it was, or where it would be now."""
        assert record.data and record.file
        places = kept_file(self._store, record, record.file.copy), record.file.path, table.path
        paths = [path for place in places if place and (path := Path(place).expanduser().absolute()).is_file()]
        test = Path(record.file.test or "")
        tests = {table.test_path: test} if table.test_path and test.is_file() else {}
        for path in dict.fromkeys(paths):
            files = Files({table.path: path, **tests}, record.file.from_python)
            files = self._files.setdefault((table.path, path, test), files)
            with suppress(GdsweepError):
                if (dataset := table.load(files)).digest == record.data.digest:
                    return replace(dataset, file=record.file, recipe=record.data.recipe), files
            # A variation of a format 1 run keeps that run's rows.
            if isinstance(table, Table) and (record.format == 1 or record.parent):
                from pipeline.record.format_1_tables import as_first_read

                if first := as_first_read(path, table.dialect, record.data):
                    return first, files
        if paths and paths[0] == places[0]:
            raise DamagedRecordError.in_file(
                record.run, f"copy of its table, {paths[0].name}", "its numbers are others"
            )
        if record.file.from_python:
            raise MissingInputError(
                f"Run {record.label} took data from Python, and {why}. Pass that data to a new pipeline.run(...)."
            )
        fate = f"has changed since run {record.label}" if paths else f"is gone (run {record.label} read it)"
        name = f"{table.path} or {table.test_path}" if table.test_path and paths else table.path
        raise MissingInputError(
            f"{name} {fate}, and {why}. Put the original back, or make a new run with data.path=FILE."
        )


def _only(dataset: Dataset, columns: tuple[str, ...]) -> Dataset | None:
    """With some of its columns and all of its rows. None unless it has them all."""
    from pipeline.data.table.recipe import feature_names

    if not dataset.recipe or not set(columns) <= set(dataset.recipe["columns"]):
        return None
    categories = {name: levels for name, levels in dataset.recipe["categories"].items() if name in columns}
    recipe = dataset.recipe | {"columns": list(dict.fromkeys(columns)), "categories": categories}
    features = tuple(feature_names(recipe))
    if not set(features) <= set(dataset.features):  # a name that was numbered to tell it from another
        return None
    x = np.ascontiguousarray(dataset.x[:, [dataset.features.index(name) for name in features]])
    summary = f"{dataset.name}: the {len(x):,} rows that the store keeps, with {', '.join(recipe['columns'])} alone."
    return replace(dataset, x=x, features=features, recipe=recipe, summary=summary)
