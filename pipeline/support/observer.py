"""What long work tells whoever is waiting for it."""

from contextvars import ContextVar
from typing import NamedTuple


class Front(NamedTuple):
    """Where the runs that are being computed stand."""

    step: int
    max_iter: int
    measure: str  # gap, or loss where no optimum is known
    best: float
    seconds_left: float  # until max_iter, at the pace of the last steps

    def __str__(self) -> str:
        return f"step {self.step:,}/{self.max_iter:,}  best {self.measure} {self.best:.3g}"


class Observer:
    """Ignores what it is told. A subclass shows it to the user."""

    def note(self, text: str) -> None:
        """Something that the user should know, such as what was read from a table."""

    def progress(self, ended: int, total: int, under_way: float = 0, front: Front | None = None) -> None:
        """How many jobs have ended, and how many jobs' worth of work is done on the others."""


WATCHING = ContextVar("watching", default=Observer())  # noqa: B039  # for work too deep down to be handed one
