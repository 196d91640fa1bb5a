"""Notes and a progress bar while the command works. Rich is imported only once there is something to show."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pipeline.support.observer import Observer

QUIET_SECONDS = 1.0


class _Terminal(Observer):
    def __init__(self) -> None:
        self.bar: Any = None
        self._next_update = time.monotonic() + QUIET_SECONDS

    def note(self, text: str) -> None:
        from pipeline.cli.terminal import say

        say(text)

    def progress(self, done: float, total: int) -> None:
        if time.monotonic() < self._next_update or not sys.stderr.isatty():
            return
        if self.bar is None:
            from rich.console import Console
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
