"""The problem of fitting rows of data by a model with parameters of its own, such as a curve."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Self

from pipeline.problems.model import Statement
from pipeline.problems.objective import MeanLoss
from pipeline.problems.penalty import Penalty
from pipeline.problems.sample import Sample
from pipeline.problems.stated import Stated
from pipeline.support.arrays import Array


class StatedFit(Stated):
    """A penalty moves the minimum, so the stated one then counts for nothing."""

    def __init__(self, sample: Sample, penalty: Penalty) -> None:
        statement = sample.loss.statement
        assert statement is not None
        super().__init__(sample.loss, Statement(statement.names, statement.start) if penalty else statement)
        self.sample, self.penalty, self.rows = sample, penalty, sample.design.n

    @classmethod
    def together(cls, problems: Sequence[Self]) -> MeanLoss:
        designs, penalties = [fit.sample.design for fit in problems], [fit.penalty for fit in problems]
        return MeanLoss.of(problems[0].sample.loss, designs, penalties)

    @property
    def kind(self) -> Hashable:
        return self.sample

    @property
    def held_out_losses(self) -> Mapping[str, Callable[[Array], Array]]:
        return self.sample.held_out_losses

    def scores(self, theta: Array) -> dict[str, Array]:
        return self.sample.scores(theta)
