"""What a batch tells the launch while it is computed, wherever that is."""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from pipeline.engine.checkpoints import Parts
from pipeline.record.record import Record
from pipeline.support.observer import Front
from pipeline.tracking.store import Points


class Update(NamedTuple):
    """What a long run has done since its last update."""

    began: float  # in seconds since 1970
    points: Points  # a few of its curves'
    parts: Parts  # of its checkpoint; none where its state cannot be saved

    def then(self, later: "Update") -> "Update":
        return Update(self.began, joined(self.points, later.points), {**self.parts, **later.parts})


class Progress(NamedTuple):
    records: list[Record]
    under_way: float = 0.0  # how many jobs' worth of work is done on those that have not ended
    front: Front | None = None
    updates: Mapping[str, Update] = {}  # by job id
    notes: Sequence[str] = ()

    def then(self, later: "Progress") -> "Progress":
        """Both as one, for a way that is too slow to carry each."""
        updates = {id: self.updates[id].then(one) if id in self.updates else one for id, one in later.updates.items()}
        records, notes = self.records + later.records, [*self.notes, *later.notes]
        return Progress(records, later.under_way, later.front, {**self.updates, **updates}, notes)


class Gathering:
    """The progress of batches that run side by side, as that of one."""

    def __init__(self) -> None:
        self._under_way: dict[Hashable, float] = {}
        self._front: Front | None = None

    def __call__(self, batch: Hashable, progress: Progress) -> Progress:
        self._under_way[batch], self._front = progress.under_way, progress.front or self._front
        if not progress.under_way:
            del self._under_way[batch]
        return progress._replace(under_way=sum(self._under_way.values()), front=self._front)


def joined(points: Points, later: Points) -> Points:
    return {key: {**points.get(key, {}), **later.get(key, {})} for key in {**points, **later}}
