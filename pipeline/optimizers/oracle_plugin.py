"""A user's optimizer that takes the oracle, as an optimizer of the batched loop."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from pipeline.optimizers.base import Optimizer
from pipeline.optimizers.oracle import Cost, Oracle, Outset
from pipeline.optimizers.plugin import checked_pair
from pipeline.optimizers.run_oracle import Account, RunOracle
from pipeline.problems.problem import Objective, Point, Problem
from pipeline.support.arrays import Array, dots
from pipeline.support.errors import GdsweepError
from pipeline.support.kinds import SEED
from pipeline.support.parts import key


@dataclass
class Visit:
    """One object of the user's class, with its state, which is never looked into."""

    instance: Any
    account: Account
    state: Any = None
    has_begun: bool = False


class Visits(NamedTuple):
    visit: Array  # of each run


class OracleTaker(Optimizer):
    """`init(theta, oracle)` gives a state, and `step(theta, oracle, state, lr)` the theta to report and the state."""

    is_foreign, is_known = True, False

    def new_instance(self) -> Any:
        """One for each run, so that what it keeps on itself cannot leak between them."""
        raise NotImplementedError

    def init(self, point: Point) -> Visits:
        seeds = np.broadcast_to(0 if self.seed is None else np.ravel(self.seed), len(point.loss))
        accounts = [
            Account(np.random.default_rng(int(seed)), self.batch_size, point.take(run))
            for run, seed in enumerate(seeds)
        ]
        return Visits(np.fromiter((Visit(self.new_instance(), account) for account in accounts), object))

    def step(self, oracle: Oracle, point: Point, state: Visits, lr: Array) -> tuple[Point, Visits]:
        theta = np.array(list(map(self._step, state.visit, oracle.outsets, point.theta, lr[:, 0].tolist())))
        if not np.array_equal(oracle.proximal(theta, np.zeros_like(lr)), theta, equal_nan=True):
            raise GdsweepError(f"{self.code.origin}: step() reported a theta outside the bounds.")
        found, costs = oracle.for_the_log(theta), []
        for run, (visit, outset) in enumerate(zip(state.visit, oracle.outsets, strict=True)):
            visit.account.report(found.take(run))
            costs.append(visit.account.passes(max(outset.problem.rows, 1)))
        oracle.cost = Cost(*np.transpose(costs))
        return found, state

    def check(self, parameters: int) -> None:
        outset = Outset(_Bowl(parameters), np.ones(parameters), 1)
        (visit,) = self.init(outset.problem.objective.at(outset.start[None])).visit
        visit.account.batch_size = None
        self._step(visit, outset, outset.start, 0.01)

    def _step(self, visit: Visit, outset: Outset, theta: Array, lr: float) -> Array:
        if visit.instance is None:  # it was left out of a checkpoint
            visit.instance = self.new_instance()
        oracle, instance = RunOracle(outset, visit.account), visit.instance
        if not visit.has_begun and hasattr(instance, "init"):  # only now, so that what it asks is charged to a step
            takes_oracle = len(inspect.signature(instance.init).parameters) > 1
            visit.state = instance.init(theta.copy(), oracle) if takes_oracle else instance.init(theta.copy())
        visit.has_begun = True
        result = instance.step(theta.copy(), oracle, visit.state, lr)
        theta, visit.state = checked_pair(result, theta.shape, f"{self.code.origin}: step()")
        return theta


@dataclass(frozen=True)
class OraclePlugin(OracleTaker):
    seed: int = key(SEED, "Seeds the oracle's random numbers")

    def new_instance(self) -> Any:
        return self.code.instance(self.declared_keys(), ("step",))

    @cached_property
    def is_proximal(self) -> bool:  # type: ignore[override]
        return getattr(self.new_instance(), "proximal", False) is True


class _Bowl(Problem, Objective):
    """To try a step on, before any problem is made."""

    def __init__(self, size: int) -> None:
        self.names = [""] * size

    @classmethod
    def together(cls, problems: Sequence[Self]) -> Objective:
        return problems[0]

    def at(self, theta: Array) -> Point:
        return Point(theta, dots(theta, theta) / 2, theta)
