"""A long run's state as bytes, and whether a job can go on from them with the same bits.

A checkpoint has named parts: a head, which each save replaces, and pages of the logbook, of which each save adds one.
"""

import hashlib
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from pipeline.descent.history import Curves, Page
from pipeline.descent.loop import Descent
from pipeline.descent.run import Run
from pipeline.jobs.job import Job
from pipeline.record.provenance import NUMERIC_FACTS, environment_with
from pipeline.record.record import DataFacts
from pipeline.support.packing import classes_in, packed, unpacked

Parts = Mapping[str, bytes]

HEAD = "head"


class Head(NamedTuple):
    facts: dict[str, str]
    origin: str  # of the descent. Runs that were saved by one at the same step go on together.
    step: int
    max_iter: int
    seconds: float
    snapshot: bytes


class Offer(NamedTuple):
    """What a job may go on from. Neither is trusted."""

    own: Parts | None = None  # from a launch that was interrupted
    end: bytes | None = None  # the packed parts of the run to which the job gives more steps


class Checkpoint(NamedTuple):
    head: Head
    pages: Sequence[bytes]
    is_own: bool


class Started:
    """A job that is ready to descend."""

    def __init__(self, job: Job, data: DataFacts | None, run: Run) -> None:
        self.job, self.data, self.run = job, data, run
        self.checkpoint: Checkpoint | None = None

    @cached_property
    def facts(self) -> dict[str, str]:
        """All that decides the bits of its steps but max_iter, by the name that a message gives each."""
        packages = self.job.optimizer.packages
        endless = replace(self.job, stop=replace(self.job.stop, max_iter=0))
        return {
            "the job": (
                endless.identified(self.data.digest, self.data.recipe) if self.data else endless.identified()
            ).id,
            **{fact: environment_with(packages)[fact] for fact in (*NUMERIC_FACTS, *packages)},
            **{f"optimizer.{key}": repr(value) for key, value in self.run.optimizer.metrics().items()},
            "the start": hashlib.sha256(self.run.start.tobytes()).hexdigest(),
            "the optimum": repr(self.run.problem.optimum.loss),
        }

    def saved(self, descent: Descent, place: int, first: int, origin: str, seconds: float) -> Parts:
        """A checkpoint with its steps from `first` on. Raises NotPlainError where a plug-in's state cannot be saved."""
        snapshot = packed(descent.snapshot(place))
        head = Head(self.facts, origin, descent.step, self.run.rule.max_iter, seconds, snapshot)
        page = descent.logbook.page(place, first, descent.step)
        return {HEAD: packed(head), f"steps {first} to {descent.step}": packed((self.facts, page))}

    @property
    def company(self) -> Hashable:
        """Runs can descend together where this is equal."""
        return self.run.kind, self.checkpoint and (self.checkpoint.head.origin, self.checkpoint.head.step)

    def consider(self, offer: Offer) -> list[str]:
        """Takes the first that will do as its checkpoint. Gives a note on each that it passes over."""
        notes = []
        for is_own, saved in ((True, offer.own), (False, offer.end)):
            if saved and not self.checkpoint:
                try:
                    self.checkpoint = self._checked(unpacked(saved) if isinstance(saved, bytes) else saved, is_own)
                except Exception as error:
                    notes.append(passed_over(is_own, error))
        return notes

    def _checked(self, parts: Parts, is_own: bool) -> Checkpoint:
        """Raises ValueError, with the reason, where going on from it could give other bits."""
        head = unpacked(parts.get(HEAD, b""), [Head])
        if changed := [name for name in self.facts | head.facts if head.facts.get(name) != self.facts.get(name)]:
            raise ValueError(f"{changed[0]} is not the same")
        if head.step >= self.run.rule.max_iter:
            raise ValueError("it is past stop.max_iter")
        if head.max_iter != self.run.rule.max_iter:
            steps, rates = np.arange(head.step, dtype=float), self.run.optimizer.rates
            then, now = (rates(steps, np.array(max_iter)) for max_iter in (head.max_iter, self.run.rule.max_iter))
            if not np.array_equal(then, now):
                raise ValueError("the rate's schedule depends on stop.max_iter")
        return Checkpoint(head, [part for name, part in parts.items() if name != HEAD], is_own)


def passed_over(is_own: bool, error: BaseException) -> str:
    reason = error if type(error) is ValueError else "it does not fit the run"
    return f"{'A checkpoint' if is_own else 'The last state of the earlier run'} is passed over, since {reason}."


def resume(descent: Descent, started: Sequence[Started]) -> None:
    """Puts a new descent in the state of its runs' checkpoints."""
    classes, snapshots = _classes_in_state(started[0].run), []
    for place, one in enumerate(started):
        assert one.checkpoint is not None
        head, pages, _ = one.checkpoint
        snapshots.append(unpacked(head.snapshot, classes))
        descent.logbook.restore(place, [page for part in pages if (page := _page(part, one.facts))], head.step)
    descent.resume(snapshots)


def _classes_in_state(run: Run) -> list[type]:
    """Only these may be made from a checkpoint. A plug-in may make its own as late as its first step."""
    trial = Descent([run])
    windows = islice(trial, 2 if run.optimizer.plugin else 1)
    return [kind for _ in windows for kind in classes_in(trial.snapshot(0))]


def _page(part: bytes, facts: Mapping[str, str]) -> Page | None:
    """Other pages may make up for one that is damaged, or of other bits."""
    try:
        theirs, page = unpacked(part, [Page, Curves])
    except ValueError:
        return None
    return page if theirs == facts else None
