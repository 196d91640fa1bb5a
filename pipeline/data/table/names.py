"""Column names: making them distinct, and finding the one that a user means."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from pipeline.data.table.messages import listed
from pipeline.support.errors import GdsweepError, did_you_mean


def distinct(names: Sequence[str]) -> list[str]:
    """Repeats become `a (2)`, `a (3)`. A name that occurs once is never changed."""
    taken, copies, result = set(names), Counter[str](), []
    for name in names:
        copies[name] += 1
        unique = name
        if copies[name] > 1:
            while (unique := f"{name} ({copies[name]})") in taken:
                copies[name] += 1
            taken.add(unique)
        result.append(unique)
    return result


def folded(text: str) -> str:
    text = re.sub(r"^\s*#(?=\s*\w)", "", unicodedata.normalize("NFKC", text).casefold())
    return " ".join(re.split(r"[\s_]+", text)).strip()


def find(wanted: Iterable[str], names: Sequence[str], role: str) -> list[int]:
    """Positions in `names`: by the exact name, or else regardless of case and padding."""
    exact = {name: [position] for position, name in enumerate(names)}
    loose = defaultdict(list)
    for position, name in enumerate(names):
        loose[folded(name)].append(position)
    positions = []
    for name in map(str, wanted):
        matches = exact.get(name.strip()) or loose[folded(name)]
        if not matches:
            raise GdsweepError(
                f"there is no column {name!r} for {role}.{did_you_mean(name, names)} "
                f"The columns are: {listed(names, 60)}."
            )
        if len(matches) > 1:
            choices = " or ".join(repr(names[position]) for position in matches)
            raise GdsweepError(f"{name!r} for {role} could be {choices}. Spell it exactly.")
        positions += matches
    return positions
