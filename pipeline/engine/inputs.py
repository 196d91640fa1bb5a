"""What a record needs from outside itself: its table and its plug-ins."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from pipeline.data.dataset import Dataset
from pipeline.data.library import DataLibrary
from pipeline.data.sources import FileSource
from pipeline.engine.preflight import Preflight
from pipeline.engine.recorded_tables import MissingInputError, RecordedTables
from pipeline.jobs.job import Job
from pipeline.jobs.keys import JOB_GROUPS
from pipeline.jobs.schema import job_of, part_of
from pipeline.record.kept import kept_plugin
from pipeline.record.record import Record
from pipeline.support.errors import GdsweepError
from pipeline.support.plugin import Plugin, library_in, module_of
from pipeline.tracking.store import Store


class NotAllowedError(MissingInputError):
    """A record names code that the user has not let run."""


class Inputs:
    """`allow` holds the plug-ins that may run: the user's own by module or file, and kept source by its digest."""

    def __init__(self, store: Store, allow: Sequence[str | Path], config_dir: str | Path | None = None) -> None:
        self._store, self._allow = store, [str(item) for item in allow]
        self._folders = [Path(config_dir).expanduser()] if config_dir else []
        self._preflights: dict[RecordedTables, Preflight] = {}
        self._kept: dict[tuple[str, str, str], Plugin | None] = {}

    def require(self, records: Iterable[Record], groups: Sequence[str] = JOB_GROUPS) -> None:
        """Names at once all the plug-ins of these groups that are not allowed. Of one alone, `plugin` tells."""
        uses = {
            (str(target), group, record.plugins.get(group)): record
            for record in records
            for group in groups
            if (target := record.settings.get(f"{group}._target_"))
        }
        modules, digests = {}, []
        for (target, group, facts), record in uses.items():
            with suppress(GdsweepError):  # any other fault is told where the plug-in is needed
                try:
                    self.plugin(record, target, group)
                except NotAllowedError:
                    modules[target] = library_in(target) or module_of(target)
                    if facts and record.way_to_source(group):
                        digests.append(facts.digest)
        if len(modules) > 1:
            kept = (
                " The store keeps source that ran, and `gdsweep show RUN_ID` saves a run's. "
                f"If you trust that, its digests can stand for their modules: {_as_options(digests)}"
            )
            raise NotAllowedError(
                f"This needs the plug-ins {', '.join(modules)}, and a record is not trusted to run code. "
                f"If you trust them, add {_as_options(modules.values())}, or --allow with their files."
                + (kept if digests else "")
            )

    def job(self, record: Record) -> Job:
        return job_of(record.settings, partial(self.plugin, record))

    def part(self, record: Record, group: str) -> Any:
        """One part of its job, for which no other plug-in need be allowed."""
        return part_of(group, record.settings, partial(self.plugin, record))

    def preflight(self, record: Record) -> Preflight:
        """Records share one, so that a table is read once, unless they had different versions of it."""
        table = self.table(record)
        for tables, preflight in self._preflights.items():
            if not table or tables.add(table, record):
                return preflight
        tables = RecordedTables(self._store)
        self._preflights[tables] = Preflight(DataLibrary(load=tables.load))
        return self.preflight(record)

    def table(self, record: Record) -> FileSource | None:
        return self.part(record, "data") if record.file and record.settings.get("data.path") else None

    def dataset(self, record: Record) -> Dataset:
        dataset = self.preflight(record).data(self.part(record, "data"))
        if isinstance(dataset, str):
            raise GdsweepError(f"The data of run {record.label} cannot be made: {dataset}")
        return dataset

    def plugin(self, record: Record, target: str, group: str) -> Plugin:
        """Allowing a module never lets kept source run: whoever wrote the record chose the module's name."""
        module, facts = module_of(target), record.plugins.get(group)
        if library := library_in(target):
            if library not in self._allow and module not in self._allow:
                raise NotAllowedError(
                    f"Run {record.label} uses {target}, and a record is not trusted to import code. "
                    f"To let it use the optimizers of that library, add --allow {library}"
                )
            return Plugin.find(target, group, [])
        if facts and facts.digest in self._allow and (kept := self.kept_plugin(record, target, group)):
            return kept
        if named := self._named_files(target, group):
            return next((plugin for plugin in named if facts and plugin.digest == facts.digest), named[0])
        if module not in self._allow:
            raise NotAllowedError(
                f"Run {record.label} uses the plug-in {target}, and a record is not trusted to run code. "
                f"If you trust that module, add --allow {module}, or --allow with its file."
                + record.way_to_source(group)
            )
        # The record's own path is followed only inside the working directory, and only to a file of that name.
        was = Path(facts.file if facts else "/").parent
        tails = [Path(*was.parts[at:]).resolve() for at in range(1, len(was.parts))]
        try:
            return Plugin.find(target, group, self._folders + [one for one in tails if one.is_relative_to(Path.cwd())])
        except GdsweepError:
            raise MissingInputError(
                f"Cannot find the plug-in {target}. Name its file, as in --allow FOLDER/{module}.py."
                + record.way_to_source(group)
            ) from None

    def kept_plugin(self, record: Record, target: str, group: str) -> Plugin | None:
        key = target, group, record.plugins[group].digest
        if not self._kept.get(key):
            self._kept[key] = kept_plugin(self._store, record, target, group)
        return self._kept[key]

    def _named_files(self, target: str, group: str) -> list[Plugin]:
        stem = module_of(target).rpartition(".")[2]
        files = [Path(item).expanduser() for item in self._allow if item.endswith(".py") and Path(item).stem == stem]
        if missing := [file for file in files if not file.is_file()]:
            raise MissingInputError(f"--allow: there is no file {missing[0]}.")
        return [Plugin.read(target, group, file) for file in files]


def _as_options(allowed: Iterable[str]) -> str:
    return " ".join(f"--allow {one}" for one in dict.fromkeys(allowed))
