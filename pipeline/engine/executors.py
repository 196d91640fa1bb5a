"""The places where batches run. Results always come back to the one process that writes the store."""

from collections.abc import Callable, Generator, Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING

from pipeline.engine.batches import Batch
from pipeline.engine.fit import Builder
from pipeline.engine.solve import Progress, solve
from pipeline.support.errors import GdsweepError
from pipeline.support.observer import Observer

if TYPE_CHECKING:
    from pipeline.jobs.plan import Plan


@dataclass(frozen=True)
class Executor:
    run: Callable[[Iterable[Batch]], Generator[Progress, None, None]]
    parts: int = 1  # how many batches it takes to keep it busy


def here() -> Executor:
    builder = Builder()
    return Executor(lambda batches: (progress for batch in batches for progress in solve(batch, builder)))


def executor_for(plan: "Plan", observer: Observer) -> AbstractContextManager[Executor]:
    address, launcher = plan.options["cluster.address"], plan.config.hydra.runtime.choices["hydra/launcher"]
    if address and launcher != "basic":
        raise GdsweepError(f"Choose one of cluster.address and hydra/launcher={launcher}.")
    if address:
        from pipeline.engine.cluster import dask_executor

        return dask_executor(address, observer)
    if launcher != "basic":
        from pipeline.engine.launcher import launcher_executor

        return launcher_executor(plan)
    return nullcontext(here())
