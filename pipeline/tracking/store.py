"""What the rest of gdsweep asks of a store."""

import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from numpy.typing import NDArray

from pipeline.tracking.summary import Summary

MARKS = ("optimizer", "init", "stop.max_iter")  # params that all our runs have. Unlike tags, they cannot be removed.
NAME_TAG, DESCRIPTION_TAG = "mlflow.runName", "mlflow.note.content"
GIVEN_TAG = "gdsweep.given"  # name|colour, as we gave them to a run, by which the user's own are known
UNCUT_TAG = "gdsweep.uncut"  # the name that we gave, where its words were cut to fit MLflow's list
SERIES_TAG = "gdsweep.series"
WRITTEN_TAG = "gdsweep.written"  # on an experiment: when a launch last used it
SOUGHT_TAG = "gdsweep.sought"  # on an experiment: the score that its last search sought, if not the usual one
LAUNCH_TAG = "gdsweep.launch"  # on a live run alone: whose it is, and when it was last updated
MODEL_TYPE = "gdsweep"  # of the models that are exported from our runs
SECONDS_IN_A_HURRY = 2  # for the last write after Ctrl-C

Series = Mapping[str, NDArray[Any]]  # by metric key, with a value for each step from 0
Points = Mapping[str, Mapping[int, float]]  # by metric key, with a value for some steps
Params = Mapping[str, Collection[str]]  # by param key, the values that a run may have


def now() -> int:
    """In milliseconds, as MLflow counts time."""
    return time.time_ns() // 10**6


@dataclass(frozen=True)
class Experiment:
    id: str
    name: str
    tags: Mapping[str, str] = field(default_factory=dict)
    deleted: bool = False
    artifact_uri: str = ""  # where MLflow puts the files of its runs


@dataclass(frozen=True)
class StoredRun:
    id: str
    experiment_id: str
    started: int  # in milliseconds; also the timestamp of all its metrics, so that writing them twice is harmless
    params: Mapping[str, str]
    tags: Mapping[str, str]
    metrics: Mapping[str, float]  # the last value of each
    artifact_uri: str = ""
    deleted: bool = False
    from_files: Summary | None = None  # where its tags could not be trusted

    @cached_property
    def summary(self) -> Summary:
        return self.from_files or Summary.claimed(self.tags, self.started)

    @property
    def name(self) -> str:
        return self.tags.get(NAME_TAG, "")

    @property
    def uncut_name(self) -> str:
        """For everywhere but MLflow's list."""
        is_ours = self.name == self.tags.get(GIVEN_TAG, "").rpartition("|")[0]
        return (is_ours and self.tags.get(UNCUT_TAG)) or self.name

    @property
    def label(self) -> str:
        """How messages name it."""
        return self.id[:8]

    @property
    def status(self) -> str:
        return self.summary.status

    @property
    def job_id(self) -> str:
        return self.summary.job_id


@dataclass(frozen=True)
class LiveRun:
    """A long job's run while it is computed, or once it is interrupted. It is no result."""

    id: str
    experiment_id: str
    started: int
    params: Mapping[str, str]
    tags: Mapping[str, str]
    state: str = "RUNNING"  # or KILLED
    points: Points = field(default_factory=dict)  # those that it is known to have

    @property
    def job_id(self) -> str:
        return self.tags.get("job_id", "")


@dataclass(frozen=True)
class NewRun:
    """A run that is yet to be stored."""

    started: int
    ended: int
    params: Mapping[str, str]
    tags: Mapping[str, str]
    description: Callable[[str], str]  # from the run's id
    metrics: Mapping[str, float]  # logged once, at the last step
    series: Series
    points: Points
    artifacts: Mapping[str, bytes]
    dataset: tuple[str, str, str] | None  # name, digest, and the source as JSON
    replaces: frozenset[str] = frozenset()  # the runs of the same job that it supersedes
    live: LiveRun | None = None  # the run that it completes, unless that has been deleted

    @property
    def last_step(self) -> int:
        return int(self.metrics.get("iterations", 0))

    @property
    def state(self) -> str:
        return "FAILED" if self.tags["status"] == "failed" else "FINISHED"

    @property
    def size(self) -> int:
        """In rows of MLflow's tables, roughly."""
        return 200 + len(self.metrics) + sum(map(len, self.series.values()))

    def stored_as(self, run_id: str, experiment: Experiment, artifact_uri: str) -> StoredRun:
        latest = {**self.metrics, **{key: float(values[-1]) for key, values in self.series.items()}}
        run = StoredRun(run_id, experiment.id, self.started, self.params, self.tags, latest, artifact_uri)
        return Edit(run, {DESCRIPTION_TAG: self.description(run_id)}, self.points).applied()


@dataclass(frozen=True)
class Edit:
    """Tags to set on a stored run, and points to add to its metrics."""

    run: StoredRun
    tags: Mapping[str, str]
    points: Points

    def applied(self) -> StoredRun:
        latest = {key: values[max(values)] for key, values in self.points.items()}
        return replace(self.run, tags={**self.run.tags, **self.tags}, metrics={**self.run.metrics, **latest})


class LiveRuns(Protocol):
    """A run that has been finished or deleted meanwhile is left as it is."""

    def find(self, experiments: Sequence[Experiment]) -> list[LiveRun]: ...

    def begin(self, runs: Sequence[LiveRun]) -> Iterable[LiveRun]:
        """Gives each with its id."""

    def grow(self, additions: Sequence[tuple[LiveRun, Points]], tags: Mapping[str, str]) -> None:
        """Safe to repeat. One that was taken for killed is RUNNING again."""

    def kill(self, runs: Sequence[LiveRun], hurry: bool = False) -> None: ...

    def discard(self, runs: Sequence[LiveRun]) -> None: ...


class Models(Protocol):
    """Both are safe to repeat."""

    def log(self, run: StoredRun, files: Mapping[str, bytes]) -> str:
        """The id of the run's model that has these files."""

    def register(self, model_id: str, name: str) -> int:
        """Makes it the latest version of that name, and gives its number."""


class Swept(NamedTuple):
    """The names of kept files that no run needs."""

    removed: Sequence[str] = ()
    claimed: Sequence[str] = ()  # by a launch that may still be going


class Upkeep(Protocol):
    """What listing, copying and deleting ask of a store."""

    @property
    def erases(self) -> bool:
        """Whether `erase` can work. A server only lets runs be hidden."""

    def runs(self, experiment: Experiment) -> list[StoredRun]:
        """As `Store.runs`, with the deleted ones."""

    def unfinished(self, experiment: Experiment) -> list[tuple[StoredRun, str]]:
        """Runs that are not whole, deleted ones too, each with its state in MLflow. Others' may be among them."""

    def ended(self, run: StoredRun) -> int | None: ...

    def points(self, run: StoredRun, key: str) -> dict[int, float]:
        """By step, in order, without NaN. Of two points at one step, the later."""

    def files(self, run: StoredRun) -> list[str]:
        """The names of its artifacts. That of a folder or a link ends in a slash."""

    def file_bytes(self, runs: Sequence[StoredRun]) -> int | None:
        """None where measuring would take a request a run."""

    def kept_bytes(self, experiment: Experiment) -> dict[str, int]:
        """By name, of the kept files that its runs can use."""

    def models(self, experiment: Experiment) -> dict[str, str]:
        """By the id of each exported model, that of its run."""

    def registered(self) -> dict[str, str]:
        """By the id of each run that a version in the registry comes from, that version, as NAME/NUMBER."""

    def claim(self, experiment: Experiment, name: str) -> None:
        """While the store is open, nobody sweeps this kept file away, though no run names it yet."""

    def owned(self, experiment: Experiment, runs: Sequence[StoredRun]) -> list[StoredRun]:
        """Those whose files are inside this store, and are no other store's too."""

    def hide(self, runs: Sequence[StoredRun]) -> None:
        """Mark them as deleted."""

    def sweep_kept(self, experiment: Experiment, going: Sequence[StoredRun]) -> Swept:
        """Remove the kept files that no run needs but those that are going."""

    def remove_files(self, experiment: Experiment, runs: Sequence[StoredRun]) -> None:
        """Of those that are owned, with their models'."""

    def erase(self, experiment: Experiment, runs: Sequence[StoredRun]) -> None:
        """Remove them from the database, with their models."""

    def compact(self) -> None:
        """Give the database's free space back to the disk, where that is worth the time."""


class Store(Protocol):
    rows_per_write: int  # what it can take in a second or two

    @property
    def live(self) -> LiveRuns: ...

    @property
    def upkeep(self) -> Upkeep: ...

    @property
    def models(self) -> Models: ...

    def experiments(self) -> list[Experiment]: ...

    def create_experiment(self, name: str, artifacts: str | None) -> Experiment:
        """Or the one that another process has just made. Refuses `artifacts` where it could not write there."""

    def check_files(self, experiment: Experiment, artifacts: str | None) -> None:
        """Refuse an experiment whose files cannot be written, or would not go where `artifacts` says."""

    def tag_experiment(self, experiment: Experiment, tags: Mapping[str, str]) -> None: ...

    def runs(self, experiment: Experiment) -> list[StoredRun]:
        """Ours that are whole and not deleted, oldest first. See record/listing before trusting their summaries."""

    def runs_with(self, experiment: Experiment, params: Params) -> list[StoredRun]:
        """Those of `runs` that have such params, and maybe others, without reading them all."""

    def runs_if_few(self, experiment: Experiment, most: int) -> list[StoredRun] | None:
        """`runs`, or none where the experiment has more than `most`, which then costs no more to find out."""

    def find(self, prefix: str, most: int) -> list[StoredRun]:
        """Our whole runs whose id starts so, deleted ones too."""

    def write(self, experiment: Experiment, new_runs: Sequence[NewRun], hurry: bool) -> list[StoredRun]:
        """Gives each as it is stored, or the run that another process has stored for its job. Safe to repeat.

        In a hurry, it stores only what it can in a few seconds.
        """

    def tidy(self, experiment: Experiment, params: Params) -> list[StoredRun]:
        """Leave each finished job with such params one run, whatever killed or rival processes left.

        Gives the runs it chose. Where the user may not delete runs, the others stay.
        """

    def add_series(self, additions: Sequence[tuple[StoredRun, Series, str]]) -> None:
        """Each with the run's new series tag."""

    def edit(self, edits: Sequence[Edit]) -> None: ...

    def series(self, run: StoredRun, key: str) -> NDArray[Any]: ...

    def artifacts(self, runs: Sequence[StoredRun], name: str) -> Iterator[bytes | None]:
        """That file of each run, where it has one."""

    def keep_file(self, experiment: Experiment, key: str, file: Path) -> None: ...

    def kept_file(self, run: StoredRun, key: str) -> Path | None: ...
