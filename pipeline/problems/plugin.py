"""A user's loss or function, written for one theta, as a model of the batched loop."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from pipeline.problems.design import Design
from pipeline.problems.function import Function
from pipeline.problems.loss import Loss
from pipeline.problems.minimizing import Solution
from pipeline.problems.model import Model
from pipeline.problems.problem import Optimum, Problem
from pipeline.problems.rows import Rows
from pipeline.problems.users_model import UsersModel
from pipeline.support.arrays import Array
from pipeline.support.parts import Settings
from pipeline.support.plugin import Plugin

LEVEL = 1e-8  # a rise that counts as none, as a share of the fall so far
ONWARDS = 16  # times as far again as the solver drifted
# For a model whose parameters are its own: they could not be carried over from scaled columns.
RAW_COLUMNS = {"model.intercept": False, "data.standardize": False}

_declared = lru_cache(maxsize=64)(UsersModel)  # only asked what it is, so that the jobs of a sweep can share it


class PluginModel(Model):
    is_foreign = True

    @cached_property
    def users(self) -> UsersModel:
        return UsersModel(self.code)

    @property
    def convex(self) -> bool:  # type: ignore[override]
        return _declared(self.code).convex

    @property
    def packages(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("jax", "jaxlib") if _declared(self.code).in_jax else ()

    @property
    def statement(self) -> Any:
        return _declared(self.code).statement


class PluginFunction(PluginModel, Function):
    """`loss(theta)`, and `gradient(theta)`."""

    def evaluate(self, theta: Array) -> tuple[Array, Array]:
        return self.users.evaluate(theta)

    def check(self) -> None:
        self.users.check()


@dataclass(frozen=True)
class PluginLoss(PluginModel, Loss):  # type: ignore[override]
    """`loss(theta, x, y)` is the mean over the rows, and `gradient(theta, x, y)` its gradient."""

    l1: None = None  # and so no keys: a plug-in may have its own of these names
    lower: None = None
    upper: None = None

    takes_labels_as_values = True

    @classmethod
    def of(cls, name: str, values: Settings, plugin: Plugin | None = None) -> Any:
        """Only its code shows which kind of model it is."""
        if not _declared(plugin).takes_data:
            return PluginFunction(name, plugin)
        return super().of(name, {**values, **cls(name, plugin).imposed}, plugin)

    @property
    def imposed(self) -> Settings:
        return RAW_COLUMNS if self.statement else {}

    def why_not(self, key: str) -> str:
        reason = f"model={self.name} names its own parameters, so it gets the columns as they are"
        return reason if key in self.imposed else ""

    @cached_property
    def curvature(self) -> float:  # type: ignore[override]
        return float(getattr(self.users.instance, "curvature", np.nan))

    def is_weight(self, columns: int) -> Array:
        return np.ones(len(self.statement.names)) if self.statement else super().is_weight(columns)

    def parameter_names(self, columns: Sequence[str], classes: Sequence[str]) -> list[str]:
        return list(self.statement.names if self.statement else columns)

    def evaluate(self, theta: Array, rows: Rows) -> tuple[Array, Array]:
        n, parts = rows.y.shape[-1], [self.users.evaluate(some, x, y) for some, x, y in _by_rows(theta, rows)]
        return n * np.concatenate([loss for loss, _ in parts]), n * np.concatenate([gradient for _, gradient in parts])

    def summed(self, theta: Array, rows: Rows) -> Array:
        return len(rows.y) * self.users.each("loss", (), theta, rows.columns.T, rows.y)

    def constant_loss(self, training_y: Array, y: Array) -> float:
        return np.nan  # only its own code knows what its scores mean

    def predict(self, theta: Array, rows: Rows) -> Array:
        if not hasattr(self.users.instance, "predict"):
            return np.full((len(theta), rows.y.shape[-1]), np.nan)
        return np.concatenate([self.users.each("predict", y.shape, some, x) for some, x, y in _by_rows(theta, rows)])

    def check(self, sample: Design) -> None:
        rows = sample.blocks[0]
        self.users.check(rows.columns.T, rows.y)

    def irregular_optimum(self, problem: Problem, design: Design, solution: Solution) -> Optimum | None:
        theta, loss, _ = solution.point
        level = loss + LEVEL * (problem.baseline.loss - loss)
        drifts_on = solution.drift is not None and problem.at(theta + ONWARDS * solution.drift).loss <= level
        if drifts_on or problem.at(2 * theta).loss < loss:  # the solver stopped on a slope that never ends
            return Optimum(endless="the loss falls for ever, as on separable classes, so no finite optimum exists")
        return None


def _by_rows(theta: Array, rows: Rows) -> list[tuple[Array, Array, Array]]:
    """The thetas that share their x and y, with those."""
    if rows.columns.ndim == 2:
        return [(theta, rows.columns.T, rows.y)]
    return [(own[None], rows.take(run).columns.T, rows.y[run]) for run, own in enumerate(theta)]
