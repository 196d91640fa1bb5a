"""Printing. Users' text is never read as markup, and never reaches the terminal as control codes."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.text import Text

from pipeline.errors import GdsweepError
from pipeline.observer import Observer

STATUS_STYLES = {
    "converged": "green",
    "max_iter": "yellow",
    "stalled": "magenta",
    "diverged": "red",
    "failed": "bold red",
}
QUIET_SECONDS = 1.0


def text(content: str, style: str = "") -> Text:
    return Text("".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in content), style)


def say(content: Any = "", style: str = "", wrap: bool = True, aside: bool = False) -> None:
    """Commands and links are not wrapped, so that they can be copied."""
    console = Console(highlight=False, stderr=aside)
    console.print(text(content, style) if isinstance(content, str) else content, soft_wrap=not wrap)


def save(content: str | bytes, destination: str | Path) -> None:
    """To a file, which is never left half written, or with - to standard output."""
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


class _Terminal(Observer):
    def __init__(self) -> None:
        self.bar: Any = None
        self._next_update = time.monotonic() + QUIET_SECONDS

    def note(self, text: str) -> None:
        say(text)

    def progress(self, done: float, total: int) -> None:
        if time.monotonic() < self._next_update or not sys.stderr.isatty():
            return
        if self.bar is None:
            from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

            columns = BarColumn(), "{task.percentage:.0f}%", MofNCompleteColumn(), TimeElapsedColumn()
            self.bar = Progress("jobs", *columns, console=Console(stderr=True), transient=True)
            self.bar.add_task("")
            self.bar.start()
        self.bar.update(self.bar.task_ids[0], completed=done, total=total)
        self._next_update = time.monotonic() + 0.1


@contextmanager
def watching() -> Iterator[Observer]:
    """A progress bar appears once the work has taken a while."""
    terminal = _Terminal()
    try:
        yield terminal
    finally:
        if terminal.bar:
            terminal.bar.stop()
