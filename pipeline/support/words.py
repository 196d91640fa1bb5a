"""Numbers and keys as they stand in messages."""

from collections import Counter
from collections.abc import Sequence
from decimal import ROUND_UP, Context
from typing import Any

_UNITS = ((1e12, "TB"), (1e9, "GB"), (1e6, "MB"), (1e3, "kB"))


def counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}" + ("" if count == 1 else "s")


def in_bytes(count: float) -> str:
    """Such as 450 MB or 1.2 GB."""
    size, unit = next((count / scale, unit) for scale, unit in _UNITS if count >= scale or unit == "kB")
    return f"{size:,.0f} {unit}" if size >= 9.95 else f"{size:.1f} {unit}"


def either(words: Sequence[str]) -> str:
    """Such as 'a, b or c'."""
    return " or ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def listed(names: Sequence[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def rounded_up(value: float, digits: int) -> float:
    return float(Context(digits, ROUND_UP).create_decimal(repr(float(value))))


def short(value: float, digits: int = 3) -> str:
    return f"{value:.{digits}g}".replace("e-0", "e-").replace("e+0", "e").replace("e+", "e")


def printable(text: str) -> str:
    """The text with control codes spelled out, so that users' text cannot steer a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)


def on_one_line(text: str) -> str:
    """The text with a space for each line break or other control code."""
    return "".join(character if character.isprintable() else " " for character in text)


def as_text(value: Any) -> str:
    """A value as it would be typed on the command line."""
    if isinstance(value, list | tuple):
        return f"[{','.join(map(as_text, value))}]"
    return "null" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def short_names(keys: Sequence[str]) -> dict[str, str]:
    """Each key's last word, where no other key ends in it."""
    last_words = Counter(key.rpartition(".")[2] for key in keys)
    return {key: key if last_words[word := key.rpartition(".")[2]] > 1 else word for key in keys}
