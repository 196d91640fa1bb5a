"""Listing a store's experiments, copying their runs to another, and deleting them."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple

from pipeline.api.study import Study
from pipeline.engine.copying import Copied, Copier
from pipeline.engine.deleting import Deleted, Deletion
from pipeline.engine.lookup import experiment_runs, find_experiment, last_written, sought_in, unfinished_runs
from pipeline.engine.space import stored_bytes
from pipeline.record.listing import checked, one_a_job
from pipeline.record.old_costs import with_todays_costs
from pipeline.support.errors import GdsweepError
from pipeline.support.observer import Observer
from pipeline.support.words import counted
from pipeline.tracking.address import DEFAULT, Address, NoStoreError, Uri
from pipeline.tracking.checkpoint_file import CheckpointFile
from pipeline.tracking.opening import open_store
from pipeline.tracking.store import Experiment, Store, StoredRun

__all__ = ["Copied", "Deleted", "Listed", "copy_runs", "delete_runs", "list_experiments"]


class Listed(NamedTuple):
    experiment: str
    runs: int  # that count
    unfinished: int
    deleted: int  # in MLflow, or replaced, and still taking room
    winner: str
    bytes: int
    last_launch: datetime  # in local time


def list_experiments(uri: Uri, observer: Observer) -> list[Listed]:
    """The experiments that hold runs of ours, the last launched first."""
    address = Address.of(uri)
    with open_store(address) as store:
        rows = [row for one in store.experiments() if (row := _listed(store, address, one, observer))]
    if not rows:
        raise NoStoreError(address)
    return sorted(rows, key=lambda row: row.last_launch, reverse=True)


def copy_runs(
    experiment: str, where: str | None, to: str | Path, uri: Uri, artifacts: str | None, observer: Observer
) -> Copied:
    address, target = Address.of(uri), _target(to)
    if _is_one_store(address, target):
        raise GdsweepError(f"{target} is the store that the runs are in. Name another.")
    target.refuse_artifacts(artifacts, "--artifacts")
    with open_store(address) as source:
        found = find_experiment(source, address, _named(experiment, where))
        runs = _passing(found, address, where, experiment_runs(source, found, observer))
        if unfinished := _unfinished(source, found):
            observer.note(f"Leaving out {counted(len(unfinished), 'unfinished run')}.")
        with open_store(target, create=True) as store:
            return Copier(source, store, target, observer).copy(found, runs, artifacts)


def delete_runs(
    experiment: str,
    where: str | None,
    unfinished: bool,
    uri: Uri,
    agrees: Callable[[str], bool] | None,
    observer: Observer,
) -> Deleted | None:
    """`agrees` puts the question to the user, if there is to be one. Gives none where the answer is no."""
    if unfinished and where:
        raise GdsweepError("No filter reads unfinished runs. Leave it out.")
    address = Address.of(uri)
    with open_store(address) as store:
        name = _named(experiment, where)
        deleted = [one for one in store.experiments() if one.deleted and one.name == name]
        found = deleted[0] if deleted else find_experiment(store, address, name)
        choose = partial(_passing, found, address, where) if where else None
        deletion = Deletion(store, address, found, choose, unfinished, observer)
        if not agrees:
            deletion.tell_exceptions()
        elif not agrees(deletion.question):
            return None
        return deletion.carry_out()


def _named(experiment: str, where: str | None) -> str:
    """An empty word, as from a shell's variable that is not set, must not stand for the default or for all."""
    if not experiment:
        raise GdsweepError("Name the experiment. `gdsweep list` shows them.")
    if where is not None and not where.strip():
        raise GdsweepError("The filter is empty. To take every run, leave it out.")
    return experiment


def _passing(experiment: Experiment, address: Address, where: str | None, runs: Sequence[StoredRun]) -> list[StoredRun]:
    return list(Study(experiment.name, address, runs).where(where).stored)


def _target(to: str | Path) -> Address:
    """A folder, which need not be there yet, stands for a store in it."""
    path = Path(to).expanduser()
    if not str(to).strip():
        raise GdsweepError("Name the store to copy to: a folder, FILE.db or a URI.")
    is_folder = path.is_dir() or (not path.suffix and not path.exists() and ":" not in str(to))
    return Address.of(Path(to, DEFAULT.name) if is_folder else to)


def _is_one_store(one: Address, other: Address) -> bool:
    if one.file and other.file:
        return one.file.exists() and other.file.exists() and one.file.samefile(other.file)
    return one.public == other.public


def _unfinished(store: Store, experiment: Experiment) -> list[StoredRun]:
    return [run for run, _ in unfinished_runs(store, experiment) if not run.deleted]


def _listed(store: Store, address: Address, experiment: Experiment, observer: Observer) -> Listed | None:
    runs = checked(
        store, [run for run in store.upkeep.runs(experiment) if store.upkeep.erases or not run.deleted], observer
    )
    unfinished = _unfinished(store, experiment)
    if not runs + unfinished:
        return None
    counting = with_todays_costs(store, one_a_job([run for run in runs if not run.deleted]), Observer())
    size, digests = stored_bytes(store, runs), {digest for run in runs for digest in run.summary.versions.values()}
    size += CheckpointFile(address, experiment.id).size({run.job_id for run in unfinished})
    with suppress(GdsweepError):  # files may be out of reach where the runs are not
        kept = store.upkeep.kept_bytes(experiment) if digests else {}
        size += sum(taken for name, taken in kept.items() if name.startswith(tuple(digests)))
    seconds = max(last_written(experiment) / 1e9, *(run.started / 1e3 for run in runs + unfinished))
    return Listed(
        experiment.name,
        len(counting),
        len(unfinished),
        len(runs) - len(counting),
        _winner(Study(experiment.name, address, counting, sought=sought_in(experiment))) if counting else "",
        size,
        datetime.fromtimestamp(seconds),
    )


def _winner(study: Study) -> str:
    winners = study.ranked.winners["label"]
    return f"one for each of {len(winners):,} problems" if len(winners) > 1 else "".join(winners)
