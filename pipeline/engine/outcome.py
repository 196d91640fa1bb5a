"""What a launch came to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pipeline.engine.preflight import Size
from pipeline.engine.space import most_room
from pipeline.jobs.job import Job
from pipeline.record.reading import read_records
from pipeline.record.record import Record
from pipeline.tracking.address import Address
from pipeline.tracking.opening import open_store
from pipeline.tracking.store import StoredRun


@dataclass(frozen=True)
class Outcome:
    experiment: str
    address: Address
    runs: list[StoredRun]  # of the launch's jobs, stored earlier or now
    computed: list[Job]  # in a dry run, those that would be
    sizes: Mapping[str, Size]  # by job id
    series: Sequence[str]
    dry_run: bool = False
    earlier: Sequence[StoredRun] | None = ()  # the experiment's runs of other jobs; none where too many to read
    sought: str | None = None  # the score by which a search has asked to choose its experiment's winner

    def only_record(self) -> Record:
        with open_store(self.address) as store:
            (record,) = read_records(store, self.runs)
        return record

    def expected_size(self) -> tuple[int, int, bool]:
        """The metric points and bytes of the computed jobs, and whether they are sure to take all their steps."""
        room = most_room(self.computed, self.sizes, self.series)
        return room.points, room.bytes, not any(job.stop.can_be_met for job in self.computed)
