"""Choosing where a launch's batches run."""

from contextlib import AbstractContextManager, nullcontext

from pipeline.engine.solve import Executor, Solver
from pipeline.jobs.plan import Plan
from pipeline.support.errors import GdsweepError
from pipeline.support.observer import Observer


def executor_for(plan: Plan, observer: Observer) -> AbstractContextManager[Executor]:
    address, launcher = plan.cluster.address, plan.config.hydra.runtime.choices["hydra/launcher"]
    if address and launcher != "basic":
        raise GdsweepError(f"Choose one of cluster.address and hydra/launcher={launcher}.")
    if address:
        from pipeline.engine.cluster import dask_executor

        return dask_executor(address, observer)
    if launcher != "basic":
        from pipeline.engine.launcher import launcher_executor

        return launcher_executor(plan)
    return nullcontext(Executor(Solver().solve_all))
