"""Work that starts from stored runs: looking at one, checking some, and varying them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.engine.inputs import Inputs
from pipeline.engine.lookup import chosen_runs, find_run
from pipeline.engine.outcome import Outcome
from pipeline.engine.reruns import vary, verify
from pipeline.jobs.keys import JOB_GROUPS
from pipeline.record.checking import Check
from pipeline.record.labels import labels_on
from pipeline.record.reading import read_records
from pipeline.record.record import Record
from pipeline.support.errors import GdsweepError
from pipeline.support.observer import Observer
from pipeline.support.plugin import plugin_faults_reported
from pipeline.tracking.address import Address, Uri
from pipeline.tracking.opening import open_store

if TYPE_CHECKING:
    from pipeline.report.style import Picture

Allowed = Sequence[str | Path]  # the plug-ins that may be imported, each by its module, its file or its digest


@dataclass(frozen=True)
class OpenRun:
    """A run's record, with the way to its data and plug-ins."""

    record: Record
    inputs: Inputs

    @property
    def labels(self) -> dict[str, str]:
        """The user's own tags and note."""
        return labels_on(self.record.run)

    def figures(self, observer: Observer) -> dict[str, "Picture"]:
        from pipeline.engine.pictures import recorded_figures

        return recorded_figures(self.record, self.inputs, observer)

    def sources(self, observer: Observer) -> dict[str, bytes]:
        """The kept source of its plug-ins, to be read. The names are ours, and none can be imported."""
        found = {}
        for group in [group for group in JOB_GROUPS if group in self.record.plugins]:
            try:
                if plugin := self.inputs.kept_plugin(self.record, self.record.plugins[group].target, group):
                    found[f"{group}-{plugin.digest}.txt"] = plugin.source
            except GdsweepError as error:
                observer.note(str(error))
        return found


@contextmanager
def open_run(
    run_id: str, uri: Uri, allow: Allowed, config_dir: str | None = None, with_history: bool = True
) -> Iterator[OpenRun]:
    address = Address.of(uri)
    with open_store(address) as store, plugin_faults_reported():
        (record,) = read_records(store, [find_run(store, address, run_id)], with_history)
        yield OpenRun(record, Inputs(store, allow, config_dir))


def check_runs(
    run_ids: Sequence[str],
    experiment: str | None,
    observer: Observer,
    uri: Uri,
    allow: Allowed,
    config_dir: str | None = None,
) -> list[Check]:
    address = Address.of(uri)
    with open_store(address) as store:
        runs = chosen_runs(store, address, run_ids, experiment, observer)
        return verify(store, runs, Inputs(store, allow, config_dir), observer)


def vary_runs(
    run_ids: Sequence[str],
    experiment: str | None,
    overrides: Sequence[str],
    observer: Observer,
    uri: Uri,
    allow: Allowed,
    config_dir: str | None = None,
) -> Outcome:
    address = Address.of(uri)
    with open_store(address) as store:
        runs = chosen_runs(store, address, run_ids, experiment, observer)
        return vary(store, address, runs, overrides, Inputs(store, allow, config_dir), observer, config_dir)
