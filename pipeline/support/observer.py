"""What long work tells whoever is waiting for it."""

from contextvars import ContextVar

from pipeline.support.front import Front


class Observer:
    """Ignores what it is told. A subclass shows it to the user."""

    def note(self, text: str) -> None:
        """Something that the user should know, such as what was read from a table."""

    def progress(self, ended: int, total: int, under_way: float = 0, front: Front | None = None) -> None:
        """How many jobs have ended, and how many jobs' worth of work is done on the others."""


WATCHING = ContextVar("watching", default=Observer())  # noqa: B039  # for work too deep down to be handed one
