"""The values that a swept key takes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from pipeline.support.errors import GdsweepError

MAX_JOBS = 200_000


@dataclass(frozen=True)
class Interval:
    low: float
    high: float
    log: bool
    whole: bool

    def at(self, share: float) -> float:
        if self.log:
            return self.tidy(self.low ** (1 - share) * self.high**share)
        return self.tidy(self.low * (1 - share) + self.high * share)

    def tidy(self, value: float) -> float:
        """Short enough to type again: six digits, and more on a narrow interval."""
        digits = 6 + max(int(math.log10(max(abs(self.low), abs(self.high)) / (self.high - self.low))), 0)
        return round(value) if self.whole else min(max(float(f"{value:.{digits}g}"), self.low), self.high)


@dataclass(frozen=True)
class Axis:
    key: str
    values: Sequence[Any] | Interval
    prefix: str | None = None  # of the override, where each value needs a composition of its own
    is_glob: bool = False  # the user named none of its values

    def listed(self, points: int) -> Sequence[Any]:
        if not isinstance(self.values, Interval):
            return self.values
        return [self.values.at(index / max(points - 1, 1)) for index in range(points)]


def range_values(*bounds: Any, what: str) -> list[float]:
    """The values from a start, stop and step. They are worked out in decimal, so that 0.1 + 0.2 is 0.3."""
    start, stop, step = (Decimal(repr(bound)) for bound in bounds)
    if not (start.is_finite() and stop.is_finite() and step.is_finite() and step):
        raise GdsweepError(f"{what} needs finite bounds and a step other than 0.")
    count = math.ceil((stop - start) / step)
    if count > MAX_JOBS:
        raise too_many(count, what)
    number = int if all(isinstance(bound, int) for bound in bounds) else float
    return [number(start + index * step) for index in range(count)]


def too_many(count: int, what: str) -> GdsweepError:
    return GdsweepError(
        f"{what} gives {count:,} jobs; the limit is {MAX_JOBS:,} a launch. Split it, or use search=random."
    )
