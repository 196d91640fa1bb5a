"""Jobs cut into batches that fit in memory and end soon enough to be stored."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

from pipeline.data.dataset import Dataset
from pipeline.descent.history import logbook_bytes
from pipeline.engine.checkpoints import Offer
from pipeline.engine.preflight import Preflight, Size
from pipeline.jobs.job import Job
from pipeline.problems.design import LARGEST_GRAM
from pipeline.problems.rows import SMALL

MAX_BYTES = 200_000_000
MAX_RUNS = 1024
MAX_WORK = 2e10  # multiplications, if no run stops early
EFFICIENT_RUNS = 32  # past this, large data gains nothing from a wider batch
WORK_OF_A_ROW, WORK_OF_A_PLUGIN = 10, 30_000  # besides the products of a step


@dataclass(frozen=True)
class Batch:
    jobs: Sequence[Job]
    datasets: Sequence[Dataset | str]  # one a job, or why it has none
    whole_path: bool
    offers: Mapping[str, Offer] | None = None  # by job id; with none, no checkpoints are made either


def batches(jobs: Sequence[Job], preflight: Preflight, parts: int = 1) -> Iterator[Batch]:
    """Cuts jobs into batches, at least `parts` where there are jobs enough. Data is loaded as each is asked for."""
    alike: dict[Hashable, list[Job]] = {}
    for job in jobs:
        size = preflight.sizes[job.id]
        is_small = size.rows * size.columns <= SMALL  # small datasets of one shape can be stacked
        alike.setdefault((size if is_small else job.data, job.model.unpenalized), []).append(job)
    for key in sorted(alike, key=repr):  # those on one dataset follow each other
        ordered = sorted(alike[key], key=lambda job: (job.optimizer.name, job.stop.max_iter, job.model.penalty.l2))
        for chunk in _chunks(ordered, preflight, min(MAX_RUNS, -(-len(jobs) // parts))):
            data = cache(preflight.data)
            yield Batch(chunk, [data(job.data) for job in chunk], preflight.whole_path)


def _chunks(jobs: Sequence[Job], preflight: Preflight, most: int) -> Iterator[list[Job]]:
    chunk: list[Job] = []
    largest, work = 0, 0.0
    for job in jobs:
        size = preflight.sizes[job.id]
        room = _bytes(job.stop.max_iter, size, preflight.whole_path)
        full = len(chunk) >= most or max(largest, room) * (len(chunk) + 1) > MAX_BYTES
        if chunk and (full or (work > MAX_WORK and len(chunk) >= EFFICIENT_RUNS)):
            yield chunk
            chunk, largest, work = [], 0, 0.0
        chunk.append(job)
        largest, work = max(largest, room), work + _work(job, size)
    yield chunk


@lru_cache(maxsize=256)
def _bytes(max_iter: int, size: Size, whole_path: bool) -> int:
    # Matrices that factorize its Hessian, or past the columns that allow those, the vectors of iterations.
    curvature = 32 * min(size.columns**2, 2**20) if size.columns <= LARGEST_GRAM else min(256 * size.parameters, 2**25)
    data = 32 * min(size.rows * size.parameters, SMALL) + 64 * size.parameters + 8 * size.rows
    logbook = logbook_bytes(max_iter, max(size.parameters, 1), whole_path, size.holds_out)
    return logbook + data + curvature


def _work(job: Job, size: Size) -> float:
    rows = min(size.rows, size.columns) if job.model.quadratic and not job.optimizer.batch_size else size.rows
    return float(
        job.stop.max_iter * (max(rows, 1) * (size.parameters + WORK_OF_A_ROW) + WORK_OF_A_PLUGIN * len(job.plugins))
    )
