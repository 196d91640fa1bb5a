"""The errors that users are meant to read."""

import difflib
from collections.abc import Iterable

from pipeline.support.words import printable


class GdsweepError(Exception):
    """A refusal or a fault outside the program. The message names the cause and the likely fix."""

    def __str__(self) -> str:
        return printable(super().__str__())  # it may quote users' text

    def _render_traceback_(self) -> list[str]:
        """What IPython and notebooks show. The way through our code would only bury the message."""
        return [f"GdsweepError: {self}"]


class Interrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM, with a message on how to go on."""

    def _render_traceback_(self) -> list[str]:
        return [f"KeyboardInterrupt: {self}"]


def nearest(word: str, known: Iterable[str], count: int = 3, cutoff: float = 0.6) -> list[str]:
    return difflib.get_close_matches(word, list(known), count, cutoff)


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence to append to a message, or nothing where no known word is close."""
    matches = nearest(word, known, 1)
    return f" Did you mean {matches[0]}?" if matches else ""
