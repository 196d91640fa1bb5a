"""What is needed of a library to run its optimizers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

from pipeline.optimizers.run_oracle import RunOracle
from pipeline.support.arrays import Array
from pipeline.support.plugin import Plugin


class RatePlace(NamedTuple):
    """The one argument that optimizer.lr is passed as."""

    key: str  # flat, such as _args_.1.learning_rate
    default: float | None  # the library's
    factory: Any  # that takes it


class Library(ABC):
    """An object steps one run, as a plug-in that takes the oracle does."""

    packages: ClassVar[tuple[str, ...]]  # whose versions decide its results

    def __init__(self, code: Plugin) -> None:
        self.code = code

    def packed_as(self) -> None:  # noqa: B027
        """No checkpoint may say which code runs, so a run that goes on gets a new object."""

    @staticmethod
    @abstractmethod
    def factory(code: Plugin) -> Any:
        """The class or function that `_target_` names."""

    @classmethod
    @abstractmethod
    def rate_place(cls, code: Plugin) -> RatePlace | None:
        """The argument that takes the rate. None where the rate is a schedule, or where there are several or none."""

    @staticmethod
    @abstractmethod
    def first_steps(factory: Any, cases: Sequence[tuple[float, float]]) -> list[float]:
        """How far one parameter moves, for each value of it and of its gradient, at rate 1 and the other defaults."""

    @abstractmethod
    def step(self, theta: Array, oracle: RunOracle, state: Any, lr: float) -> tuple[Array, Any]:
        """One update, or an epoch of them. The state is None at first, and its packed form after a checkpoint."""
