"""What a function with no data declares, and its problem."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import numpy as np

from pipeline.data.base import NO_DATA
from pipeline.problems.loss import Loss
from pipeline.problems.model import Model, Statement
from pipeline.problems.problem import EXACT_GAP_FLOOR, Objective, Point, Problem
from pipeline.problems.stated import Stated
from pipeline.support.arrays import Array
from pipeline.support.parts import Settings

WORK_OF_A_PARAMETER = 16  # in multiplications a step


class Function(Model):
    """It need only give its `statement` and `evaluate`. Ours are sums of squares whose least value is 0."""

    @property
    def takes_data(self) -> Literal[False]:
        return False

    @property
    def statement(self) -> Statement:
        raise NotImplementedError

    def evaluate(self, theta: Array) -> tuple[Array, Array]:
        """The value and its gradient for each run."""
        raise NotImplementedError

    def check(self) -> None:
        """Refuses a function that is wrongly written."""

    @property
    def imposed(self) -> Settings:
        return {"data": NO_DATA.name, "optimizer.batch_size": None}

    def why_not(self, key: str) -> str:
        needs_data = key.startswith("data.") or key in (*self.imposed, *map(Loss.full_name, Loss.declared_keys()))
        return f"model={self.name} is a function with no data" if needs_data else ""

    def problem(self) -> Problem:
        return FunctionProblem(self)


class FunctionProblem(Stated):
    def __init__(self, function: Function) -> None:
        super().__init__(function, function.statement)
        self.function = function

    @classmethod
    def together(cls, problems: Sequence[Self]) -> Objective:
        return Values(problems[0].function, len(problems) * problems[0].size)

    @cached_property
    def gap_floor(self) -> float:
        return super().gap_floor if self.function.is_foreign else EXACT_GAP_FLOOR * self.loss_scale


@dataclass(frozen=True)
class Values(Objective):
    function: Function
    numbers: int  # in the thetas of all its runs

    def at(self, theta: Array) -> Point:
        return Point(theta, *self.function.evaluate(np.ascontiguousarray(theta)))

    def steps_within(self, work: int, batch_size: int | None) -> int:
        return 1 if self.function.is_foreign else work // (WORK_OF_A_PARAMETER * self.numbers)
