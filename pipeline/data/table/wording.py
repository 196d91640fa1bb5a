"""Column names, and the pieces that the reader's messages share."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePath

from pipeline.support.errors import GdsweepError, did_you_mean
from pipeline.support.words import listed as listed_whole

EDGE_ROWS = 100  # titles and notes are looked for among this many rows at either end


@contextmanager
def naming(file: str) -> Iterator[None]:
    """Start every refusal with the file's name."""
    try:
        yield
    except GdsweepError as error:
        raise GdsweepError(f"{file}: {error}") from None


@contextmanager
def readable(path: Path) -> Iterator[None]:
    """Whatever goes wrong in reading this file becomes a refusal."""
    if not path.is_file():
        raise GdsweepError("it is a folder, not a file." if path.is_dir() else "there is no such file.")
    try:
        yield
    except (GdsweepError, ImportError):
        raise
    except Exception as error:  # every decompressor and format has errors of its own for a damaged file
        raise GdsweepError(f"it cannot be read: {clip(str(error) or repr(error), 200)}") from error


def stem_of(file: str) -> str:
    """Its name without its format, nor how it is compressed."""
    return PurePath(re.sub(r"(?i)\.(gz|bz2|xz|zst|zip)$", "", file)).stem


def clip(text: str, width: int = 40) -> str:
    text = " ".join(text.split())
    return text if len(text) <= width else text[: width - 3] + "..."


def listed(names: Sequence[str], most: int = 60) -> str:
    return listed_whole([clip(name) for name in names], most)


def layout_advice(row: int, last_row: int) -> str:
    """The keys that help where a faulty row is no row of data."""
    advice = f" If the table starts with it, set data.skip_rows={row - 1}." if row <= EDGE_ROWS else ""
    if last_row - row < EDGE_ROWS:
        advice += f" If the table ends above it, set data.skip_footer={last_row - row + 1}."
    return advice


def quotes_in(notes: Iterable[str], remarks: Iterable[str]) -> list[str]:
    """The parts of a summary that repeat a file's text: what each note has in brackets, and each remark's line."""
    return [note[note.index(" (") :] for note in notes if " (" in note] + [f"\n{remark}" for remark in remarks]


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


def find(wanted: Iterable[str], names: Sequence[str], role: str, noun: str = "column") -> list[str]:
    """The names meant: the exact ones, or else regardless of case and padding."""
    exact, loose, found = set(names), defaultdict(list), []
    for name in names:
        loose[folded(name)].append(name)
    for name in map(str, wanted):
        if not (matches := [name.strip()] if name.strip() in exact else loose[folded(name)]):
            choices = f"{did_you_mean(name, names)} The {noun}s are: {listed(names)}."
            raise GdsweepError(f"there is no {noun} {name!r} for {role}.{choices}")
        if len(matches) > 1:
            raise GdsweepError(f"{name!r} for {role} could be {' or '.join(map(repr, matches))}. Spell it exactly.")
        found += matches
    return found
