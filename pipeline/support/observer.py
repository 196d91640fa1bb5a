"""What long work tells whoever is waiting for it."""

from contextvars import ContextVar


class Observer:
    """Ignores what it is told. A subclass shows it to the user."""

    def note(self, text: str) -> None:
        """Something that the user should know, such as what was read from a table."""

    def progress(self, done: float, total: int) -> None:
        """How many jobs' worth of work is done."""


WATCHING = ContextVar("watching", default=Observer())  # noqa: B039  # for work too deep down to be handed one
