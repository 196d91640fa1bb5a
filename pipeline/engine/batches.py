"""Tasks cut into batches that fit in memory and end soon enough to be stored."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from pipeline.data.dataset import Dataset
from pipeline.descent.history import history_bytes
from pipeline.descent.rows import SMALL
from pipeline.engine.fit import fit_key
from pipeline.engine.tasks import Task, Tasks

MAX_BYTES = 200_000_000
MAX_RUNS = 1024
MAX_WORK = 2e10  # multiplications, if no run stops early
EFFICIENT_RUNS = 32  # past this, large data gains nothing from a wider batch


@dataclass(frozen=True)
class Batch:
    tasks: Sequence[Task]
    datasets: Sequence[Dataset | None]  # one a task
    whole_path: bool


def batches(tasks: Sequence[Task], maker: Tasks, parts: int = 1) -> Iterator[Batch]:
    """At least `parts` batches where there are tasks enough. Data is loaded as each is asked for."""
    most = min(MAX_RUNS, -(-len(tasks) // parts))
    chunk: list[Task] = []
    largest, work, last_data = 0, 0.0, ""

    def batch() -> Batch:
        datasets = [None if task.error else maker.dataset(task.settings, task.plugins) for task in chunk]
        return Batch(chunk, datasets, maker.whole_path)

    for data, task in sorted(((_data_of(task), task) for task in tasks), key=_order):
        size = _bytes(task.settings["stop.max_iter"], task.shape.parameters, task.shape.rows, maker.whole_path)
        full = len(chunk) >= most or max(largest, size) * (len(chunk) + 1) > MAX_BYTES
        if chunk and (full or data != last_data or (work > MAX_WORK and len(chunk) >= EFFICIENT_RUNS)):
            yield batch()
            chunk, largest, work = [], 0, 0.0
        chunk.append(task)
        largest, work, last_data = max(largest, size), work + _work(task), data
    if chunk:
        yield batch()


def _data_of(task: Task) -> str:
    """Tasks share a batch where this is equal. Small datasets of one shape can be stacked."""
    small = task.shape.rows * task.shape.columns <= SMALL
    return fit_key(task.settings, ("model.l2", "data.seed", "data.noise", "data.condition") if small else ("model.l2",))


def _order(pair: tuple[str, Task]) -> tuple[object, ...]:
    data, task = pair
    return data, task.settings["optimizer"], task.settings["stop.max_iter"], task.settings["model.l2"]


@lru_cache(maxsize=256)
def _bytes(max_iter: int, parameters: int, rows: int, whole_path: bool) -> int:
    data = 32 * min(rows * parameters, SMALL) + 64 * parameters + 8 * rows
    return history_bytes(max_iter, max(parameters, 1), whole_path) + data + 32 * min(parameters**2, 2**20)


def _work(task: Task) -> float:
    settings, shape = task.settings, task.shape
    reduced = settings["model"] in ("linear", "adaline") and "optimizer.batch_size" not in settings
    rows = min(shape.rows, shape.columns) if reduced else shape.rows
    return float(settings["stop.max_iter"] * (rows * (shape.parameters + 10) + 30_000 * bool(task.plugins)))
