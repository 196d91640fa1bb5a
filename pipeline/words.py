"""Numbers and keys as they stand in messages."""

from collections import Counter
from collections.abc import Sequence


def counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}" + ("" if count == 1 else "s")


def short(value: float, digits: int = 3) -> str:
    return f"{value:.{digits}g}".replace("e-0", "e-").replace("e+0", "e").replace("e+", "e")


def short_names(keys: Sequence[str]) -> dict[str, str]:
    """Each key's last word, where no other key ends in it."""
    last_words = Counter(key.rpartition(".")[2] for key in keys)
    return {key: key if last_words[word := key.rpartition(".")[2]] > 1 else word for key in keys}
