"""What a launch came to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pipeline.engine.preflight import Size
from pipeline.jobs.job import Job
from pipeline.record.files import MAX_THETA_METRICS
from pipeline.record.reading import read_records
from pipeline.record.record import Record
from pipeline.tracking.address import Address
from pipeline.tracking.opening import open_store
from pipeline.tracking.store import StoredRun

# In a SQLite store, with its indexes and files.
BYTES_A_POINT, BYTES_A_RUN, BYTES_A_STEP, BYTES_A_THETA = 290, 35_000, 24, 16
MOST_THETAS = 2**18  # about where a history's thinning holds them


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

    def only_record(self) -> Record:
        with open_store(self.address) as store:
            (record,) = read_records(store, self.runs)
        return record

    def expected_size(self) -> tuple[int, int, bool]:
        """The metric points and bytes of the computed jobs, and whether they are sure to take all their steps."""
        points = size = 0
        for job in self.computed:
            steps, parameters = job.stop.max_iter + 1, self.sizes[job.id].parameters
            points += steps * sum(min(parameters, MAX_THETA_METRICS) if name == "theta" else 1 for name in self.series)
            size += BYTES_A_RUN + BYTES_A_STEP * steps + BYTES_A_THETA * min(steps * parameters, MOST_THETAS)
        return points, size + BYTES_A_POINT * points, not any(job.stop.can_be_met for job in self.computed)
