"""Asking the user, in a terminal or a notebook."""

from pipeline.support.errors import GdsweepError
from pipeline.support.words import printable


def agrees(question: str, way_around: str) -> bool:
    try:
        return input(f"{printable(question)} [y/N] ").strip().lower() in ("y", "yes")
    except (EOFError, OSError, RuntimeError):  # there is no input, or it is closed
        print()
        raise GdsweepError(f"Nobody answered, so nothing was changed. To go ahead unasked, add {way_around}.") from None
