"""gdsweep's Hydra sweeper. Every Hydra app on the machine imports this file, so it imports little."""

from typing import Any

from hydra.plugins.sweeper import Sweeper


class BatchSweeper(Sweeper):
    """Calls the task once, with the whole sweep, and composes no config for each job."""

    def __init__(self, params: dict[str, Any]) -> None:
        self.params = params

    def setup(self, *, hydra_context: Any, task_function: Any, config: Any) -> None:
        self.hydra_context, self.task, self.config = hydra_context, task_function, config

    def sweep(self, arguments: list[str]) -> Any:
        from pipeline.jobs.plan import Plan

        assert self.hydra_context is not None and self.config is not None
        return self.task(Plan(self.hydra_context, self.config, arguments, self.params))
