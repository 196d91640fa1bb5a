"""What every option of the group `model` declares: a loss on rows of data, or a function of theta alone."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from pipeline.problems.penalty import Penalty
from pipeline.problems.problem import TIGHT
from pipeline.support.arrays import Array
from pipeline.support.parts import Part, Settings
from pipeline.support.words import listed

NO_CLASSES, TWO_CLASSES, MANY_CLASSES = range(0), range(2, 3), range(2, 101)


class Statement(NamedTuple):
    """What a model says of its parameters, where they are its own and not weights on the data's columns."""

    names: Sequence[str]
    start: Array  # the customary one
    argmin: Sequence[Array] = ()  # every theta with the lowest loss, where those are known
    minimum: float | None = None  # that loss


class Model(Part):
    group = "model"

    # The targets that it takes.
    takes_values = False
    class_counts = NO_CLASSES

    convex = False
    is_linear = False  # in its scores, so that its gradient on a row is a multiple of that row
    quadratic = False  # so a QR factorization can stand for the rows, and the optimum is exact
    is_foreign = False  # so it may raise, fall without bound, or depend on theta other than through its scores
    tolerance = TIGHT  # for stop.tol=auto

    @property
    def statement(self) -> Statement | None:
        return None

    @property
    def has_optimum(self) -> bool:
        """Whether its lowest loss is stated, or is solved for."""
        stated = self.statement
        return self.convex or bool(stated and (len(stated.argmin) or stated.minimum is not None))

    @property
    def parameter_order(self) -> str:
        """What its parameters are, in words."""
        return listed(self.statement.names) if self.statement else ""

    @property
    def imposed(self) -> Settings:
        """Keys that can have no other value with this model."""
        return {}

    def why_not(self, key: str) -> str:
        """Why a key does not apply, in words, where the model is the cause."""
        return ""

    @property
    def penalty(self) -> Penalty:
        return Penalty()

    @property
    def unpenalized(self) -> Self:
        return self

    @property
    def starts_at_zero(self) -> bool:
        """Whether init=auto starts it at zero."""
        return self.statement is None and self.penalty.allows_zero
