"""What the figures of a sweep need beyond its ranking, read only for the runs that are drawn."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from pipeline.record.reading import read_histories, read_records, sound, tried_records
from pipeline.record.record import Record
from pipeline.report.contours import Surface
from pipeline.support.arrays import Array
from pipeline.support.observer import Observer
from pipeline.tracking.store import Store, StoredRun


class Curve(NamedTuple):
    cost: Array  # the passes over the rows that were spent up to each step
    values: Array


class Sources:
    """`surface_of` gives the true loss of a run's problem, or nothing where that cannot be had."""

    def __init__(self, store: Store, runs: Sequence[StoredRun], surface_of: Callable[[Record], Surface | None]) -> None:
        self._store, self._runs, self._surface_of = store, {run.id: run for run in runs}, surface_of

    def curves(self, run_ids: Sequence[str], name: str) -> list[Curve]:
        """NaN for a run that lacks it."""
        histories = read_histories(self._store, [self._runs[id] for id in run_ids], ["loss", name, "evals"])
        return [
            Curve(one.get("evals", np.arange(len(one["loss"]))), one.get(name, np.nan * one["loss"]))
            for one in histories
        ]

    def thetas(self, run_ids: Sequence[str]) -> list[Array]:
        histories = read_histories(self._store, [self._runs[id] for id in run_ids], ["theta"])
        return [history["theta"] for history in histories]

    def undamaged(self, observer: Observer) -> list[StoredRun]:
        tried = tried_records(self._store, list(self._runs.values()))
        runs = (one.run if isinstance(one, Record) else one for one in tried)
        return sound(runs, observer, "The figures are drawn without it.")

    def surface(self, run_id: str) -> Surface | None:
        (record,) = read_records(self._store, [self._runs[run_id]])
        return self._surface_of(record)
