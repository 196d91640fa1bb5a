"""Printing. Users' text is never read as markup, and never reaches the terminal as control codes."""

import sys
from pathlib import Path
from typing import Any

from rich.text import Text

from pipeline.support.console import PlainConsole
from pipeline.support.errors import GdsweepError
from pipeline.support.words import printable

STATUS_STYLES = {
    "converged": "green",
    "early_stop": "cyan",
    "max_iter": "yellow",
    "stalled": "magenta",
    "diverged": "red",
    "failed": "bold red",
}


def text(content: str, style: str = "") -> Text:
    return Text(printable(content), style)


def say(content: Any = "", style: str = "", wrap: bool = True, aside: bool = False) -> None:
    """Commands, remedies and links are not wrapped, so that they can be copied."""
    PlainConsole(aside).print(text(content, style) if isinstance(content, str) else content, soft_wrap=not wrap)


def save(content: str | bytes, destination: str | Path) -> None:
    """Writes to a file, which is never left half written, or with - to standard output."""
    content = content.encode(errors="backslashreplace") if isinstance(content, str) else content
    if destination == "-":
        sys.stdout.buffer.write(content)
        return
    file = Path(destination).expanduser()
    partial = file.with_name(f".{file.name}.partial") if file.is_file() or not file.exists() else file
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        partial.write_bytes(content)
        partial.replace(file)
    except OSError as error:
        raise GdsweepError(f"Cannot write {file}: {error.strerror}.") from None
