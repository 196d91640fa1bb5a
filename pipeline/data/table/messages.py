"""Pieces that the reader's messages share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from pipeline.support.errors import GdsweepError


@contextmanager
def naming(file: str) -> Iterator[None]:
    """Start every refusal with the file's name."""
    try:
        yield
    except GdsweepError as error:
        raise GdsweepError(f"{file}: {error}") from None


def clip(text: str, width: int = 40) -> str:
    text = " ".join(text.split())
    return text if len(text) <= width else text[: width - 3] + "..."


def listed(names: Sequence[str], most: int) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(clip, names[:most])) + rest
