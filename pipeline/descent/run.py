"""Everything that one descent needs."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field

from pipeline.descent.objective import blocks_for
from pipeline.descent.optimizers import Optimizer
from pipeline.descent.optimum import Optimum
from pipeline.descent.problem import Problem
from pipeline.descent.rows import Array


@dataclass(frozen=True, eq=False)
class Run:
    optimum: Optimum
    start: Array
    optimizer: Optimizer
    lr: float
    hyperparameters: Mapping[str, float] = field(default_factory=dict)  # the optimizer's and the schedule's own
    schedule: str = "constant"
    batch_size: int | None = None
    shuffle_seed: int = 0
    rule: str = "iterations"
    tol: float = 0.0
    max_iter: int = 1000
    whole_path: bool = False  # keep theta at every step, however long the run

    @property
    def problem(self) -> Problem:
        return self.optimum.problem

    @property
    def momentum(self) -> float:
        return self.hyperparameters.get("momentum", 0.0)

    @property
    def kind(self) -> Hashable:
        """Runs of one kind can advance together."""
        design, model = self.problem.design, self.problem.model
        stackable = not blocks_for(model, design)[0].tile and not hasattr(model, "plugin")
        data = (design.n, design.p) if stackable else design
        return data, model, self.optimizer, self.schedule, self.batch_size, self.rule, self.whole_path
