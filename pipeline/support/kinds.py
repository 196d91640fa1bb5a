"""The kinds of value that a key can take. Each gives the value in one canonical form, or says what it wants."""

import math
from dataclasses import dataclass
from typing import Any, Protocol

from pipeline.support.words import as_text


class Kind(Protocol):
    @property
    def wants(self) -> str: ...

    def __call__(self, value: Any) -> Any:
        """Raises ValueError or TypeError for a value that does not fit."""


@dataclass(frozen=True)
class Number:
    wants: str
    least: float = -math.inf
    most: float = math.inf
    open_below: bool = False
    open_above: bool = False
    whole: bool = False

    def __call__(self, value: Any) -> float | int:
        number = float(value)  # YAML leaves .5e3 as text
        on_open_end = (self.open_below and number == self.least) or (self.open_above and number == self.most)
        if isinstance(value, bool) or not math.isfinite(number) or on_open_end or not self.least <= number <= self.most:
            raise ValueError
        if self.whole and not number.is_integer():
            raise ValueError
        return int(number) if self.whole else number + 0.0  # no -0.0


def whole(least: int, most: int) -> Number:
    return Number(f"a whole number from {least:,} to {most:,}", least, most, whole=True)


@dataclass(frozen=True)
class Choice:
    options: tuple[Any, ...]

    @property
    def wants(self) -> str:
        return "one of " + ", ".join(str(option).lower() for option in self.options)

    def __call__(self, value: Any) -> Any:
        return self.options[self.options.index(value)]


@dataclass(frozen=True)
class Text:
    wants: str = "text"
    may_hold_commas: bool = False  # elsewhere a comma makes a sweep
    longest: float = math.inf

    def __call__(self, value: Any) -> str:
        if isinstance(value, bool) or not isinstance(value, str | int | float) or value == "":
            raise ValueError
        if len(str(value)) > self.longest:
            raise ValueError
        return str(value)


@dataclass(frozen=True)
class NamedTexts:
    wants: str = "at most 50 names, each with a text of 1 to 1,000 characters"

    def __call__(self, value: Any) -> tuple[tuple[str, str], ...]:
        if len(named := dict(value or {})) > 50:
            raise ValueError
        text = Text(longest=1000)
        return tuple((str(name), text(as_text(one) if isinstance(one, bool) else one)) for name, one in named.items())


@dataclass(frozen=True)
class ListOf:
    item: Kind
    wants: str
    may_be_empty: bool = False

    def __call__(self, value: Any) -> tuple[Any, ...]:
        items = value if isinstance(value, list | tuple) else [value]
        if not (items or self.may_be_empty):
            raise ValueError
        return tuple(map(self.item, items))


@dataclass(frozen=True)
class Or:
    kind: Kind
    word: str | None

    @property
    def wants(self) -> str:
        return f"{self.kind.wants}, or {self.word or 'null'}"

    def __call__(self, value: Any) -> Any:
        return value if value == self.word else self.kind(value)


POSITIVE = Number("a number above 0", 0, open_below=True)
NOT_NEGATIVE = Number("a number of 0 or more", 0)
FRACTION = Number("a number of 0 or more and below 1", 0, 1, open_above=True)
INNER_FRACTION = Number("a number between 0 and 1", 0, 1, open_below=True, open_above=True)
FLAG = Choice((True, False))
SEED = whole(0, 2**32 - 1)
NAMES = Or(ListOf(Text(), "a list of names, such as [a,b]"), None)
MAX_STEPS = 10_000_000
