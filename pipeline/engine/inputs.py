"""What a record needs from outside itself: its table and its plug-ins."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from pipeline.data.dataset import Dataset
from pipeline.data.library import Library
from pipeline.engine.preflight import Preflight
from pipeline.jobs.job import Job
from pipeline.jobs.schema import job_of, part_of
from pipeline.record.record import Record
from pipeline.support.errors import GdsweepError
from pipeline.support.plugin import Plugin, module_of
from pipeline.tracking.store import Store


class MissingInputError(GdsweepError):
    """The record is sound, but the user must provide or allow something."""


class Inputs:
    """`allow` holds the modules that may be imported, each by its name or its file."""

    def __init__(self, store: Store, allow: Sequence[str | Path], config_dir: str | Path | None = None) -> None:
        self._store, self._allow = store, [str(item) for item in allow]
        self._folders = [Path(config_dir).expanduser()] if config_dir else []
        self._preflights: dict[Any, Preflight] = {}

    def job(self, record: Record) -> Job:
        return job_of(record.settings, partial(self.plugin, record))

    def part(self, record: Record, group: str) -> Any:
        """One part of its job, for which no other plug-in need be allowed."""
        return part_of(group, record.settings, partial(self.plugin, record))

    def preflight(self, record: Record) -> Preflight:
        """Records of one table share one, so that the table is read once."""
        # A variation of a format 1 run keeps that run's rows.
        may_be_format_1 = record.file and (record.format == 1 or record.parent)
        key = record.settings.get("data.path"), record.file, may_be_format_1 and record.data and record.data.digest
        if key not in self._preflights:
            library = Library(self._tables(record))
            if may_be_format_1 and record.data:
                from pipeline.record.format_1_tables import as_first_read

                table = self.part(record, "data")
                if dataset := as_first_read(library.files.stand_ins[table.path], table.dialect, record.data):
                    library.recorded[table.unprepared] = dataset
            self._preflights[key] = Preflight(library)
        return self._preflights[key]

    def dataset(self, record: Record) -> Dataset:
        dataset = self.preflight(record).data(self.part(record, "data"))
        if isinstance(dataset, str):
            raise GdsweepError(f"The data of run {record.label} cannot be made: {dataset}")
        if record.data and record.file and dataset.digest != record.data.digest:
            raise MissingInputError(
                f"{record.settings['data.path']} has changed since run {record.label}, and the store has no "
                "copy of it as it was. Put the original file back."
            )
        return dataset

    def plugin(self, record: Record, target: str, group: str) -> Plugin:
        module = module_of(target)
        for file in (Path(item).expanduser() for item in self._allow if item.endswith(".py")):
            if file.stem == module.rpartition(".")[2]:
                if not file.is_file():
                    raise MissingInputError(f"--allow: there is no file {file}.")
                return Plugin.read(target, group, file)
        if module not in self._allow:
            raise MissingInputError(
                f"Run {record.label} uses the plug-in {target}, and a record is not trusted to run code. "
                f"If you trust that module, add --allow {module}, or --allow with its file."
            )
        # The record's own path is followed only inside the working directory, and only to a file of that name.
        was = Path(record.plugins[group].file if group in record.plugins else "/").parent
        tails = [Path(*was.parts[at:]).resolve() for at in range(1, len(was.parts))]
        try:
            return Plugin.find(target, group, self._folders + [one for one in tails if one.is_relative_to(Path.cwd())])
        except GdsweepError:
            raise MissingInputError(
                f"Cannot find the plug-in {target}. Name its file, as in --allow FOLDER/{module}.py."
            ) from None

    def _tables(self, record: Record) -> dict[str, Path]:
        """The store's copy, or else the file where it was or where it would be now."""
        if not record.file:
            return {}
        typed, key = record.settings["data.path"], str(record.file.copy)
        kept = self._store.kept_table(record.run, key) if re.fullmatch(r"[0-9a-f]{32}(\.\w+)*", key) else None
        for path in (kept, Path(record.file.path), Path(typed).expanduser().absolute()):
            if path and path.is_file():
                return {typed: path}
        raise MissingInputError(
            f"{typed} is gone, and the store has no copy of it for run {record.label}. Put it back."
        )
