"""The room that runs take in a store, and whether a launch's will fit."""

import shutil
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from pipeline.descent.history import HELD_OUT_CURVES, logbook_bytes, path_steps
from pipeline.engine.preflight import Size
from pipeline.jobs.job import Job
from pipeline.record.display import series_in
from pipeline.record.files import MAX_THETA_METRICS
from pipeline.support.errors import GdsweepError
from pipeline.support.observer import Observer
from pipeline.support.words import counted, in_bytes
from pipeline.tracking.address import Address
from pipeline.tracking.store import Store, StoredRun

# Measured in a SQLite store, with its indexes.
BYTES_A_POINT, BYTES_OF_ROWS, BYTES_OF_FILES, BYTES_A_STEP, BYTES_A_THETA = 290, 15_000, 20_000, 24, 16
BYTES_A_PARAMETER = 40  # in result.json
A_LOT = 250_000_000
SUREST_SHARE = 0.5  # of an estimate. No run takes less.


class Footprint(NamedTuple):
    points: int
    rows: int  # in bytes, as are the files
    files: int

    @classmethod
    @lru_cache(maxsize=1024)
    def of_run(cls, steps: int, size: Size, series: tuple[str, ...], with_state: bool = False) -> "Footprint":
        parameters = size.parameters
        widths = {"theta": min(parameters, MAX_THETA_METRICS), "loss": 1 + size.holds_out}
        points = (steps + 1) * sum(widths.get(name, 1) for name in series)
        history = BYTES_A_STEP * (steps + 1) + BYTES_A_THETA * parameters * len(path_steps(steps, parameters))
        state = logbook_bytes(steps, parameters, "theta" in series, size.holds_out) if with_state else 0
        files = BYTES_OF_FILES + BYTES_A_PARAMETER * parameters + history + state
        return cls(points, BYTES_OF_ROWS + BYTES_A_POINT * points, files)

    @classmethod
    def of_all(cls, rooms: Sequence["Footprint"]) -> "Footprint":
        return cls(*map(sum, zip(cls(0, 0, 0), *rooms, strict=True)))

    @property
    def bytes(self) -> int:
        return self.rows + self.files


def most_room(jobs: Sequence[Job], sizes: Mapping[str, Size], series: Sequence[str]) -> Footprint:
    """If each takes all its steps, and is slow enough to keep its last state."""
    rooms = [Footprint.of_run(job.stop.max_iter, sizes[job.id], tuple(series), with_state=True) for job in jobs]
    return Footprint.of_all(rooms)


def stored_bytes(store: Store, runs: Sequence[StoredRun]) -> int:
    """Files are measured where that is quick. The rest is estimated."""
    room = Footprint.of_all([_room_of(run) for run in runs])
    files = store.upkeep.file_bytes(runs)
    return room.rows + (room.files if files is None else files)


class Allowance:
    """Tells once of a launch that may write a lot, and refuses one that cannot fit."""

    def __init__(self, address: Address, series: Sequence[str], observer: Observer) -> None:
        self._address, self._series, self._observer, self._has_told = address, tuple(series), observer, False

    def check(self, jobs: Sequence[Job], sizes: Mapping[str, Size], later: int) -> None:
        """Call it before the jobs run. A search will add up to `later` more like them."""
        if not jobs:
            return
        steps = [0 if job.stop.can_be_met else job.stop.max_iter for job in jobs]
        rooms = [Footprint.of_run(count, sizes[job.id], self._series) for count, job in zip(steps, jobs, strict=True)]
        least, folder = Footprint.of_all(rooms).bytes, self._address.file and self._address.file.parent
        free = shutil.disk_usage(folder).free if folder else None  # of other stores, it is not known
        if free is not None and SUREST_SHARE * least > free:
            raise GdsweepError(
                f"{counted(len(jobs), 'new run')} would take {'at least' if not any(steps) else 'about'} "
                f"{in_bytes(least)}, and {folder} has {in_bytes(free)} free. {self._advice(jobs, sizes, 1, free)} "
                "`gdsweep list` and `gdsweep delete` help to make room."
            )
        scale = 1 + later / len(jobs)
        most = scale * most_room(jobs, sizes, self._series).bytes
        is_tight = free is not None and most > free
        if (most >= A_LOT or is_tight) and not self._has_told:
            self._has_told = True
            size = f"{counted(len(jobs) + later, 'new run')} may write up to {in_bytes(most)}, if none ends early"
            disk = f", and only {in_bytes(free or 0)} is free" if is_tight else ""
            self._observer.note(f"{size}{disk}. {self._advice(jobs, sizes, scale, free)}")

    def _advice(self, jobs: Sequence[Job], sizes: Mapping[str, Size], scale: float, free: int | None) -> str:
        whole, bare = (scale * most_room(jobs, sizes, series).bytes for series in (self._series, ()))
        if bare > whole / 2 or (free is not None and bare > free):
            return "Fewer jobs, a lower stop.max_iter or fewer tracking.series would write less."
        return (
            f"With 'tracking.series=[]' it is at most {in_bytes(bare)}: MLflow then charts no curves, "
            "but reports and reruns have them all."
        )


def _room_of(run: StoredRun) -> Footprint:
    parameters = sum(key.startswith("theta/") for key in run.metrics)
    series = tuple(name for name in series_in(run) if name in run.metrics or name == "theta")
    size = Size(parameters=parameters, holds_out=any(name in run.metrics for name in HELD_OUT_CURVES))
    return Footprint.of_run(int(run.metrics.get("iterations", 0)), size, series)
