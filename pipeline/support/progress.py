"""Notes and a progress bar, in a terminal or a notebook. Rich is imported only once there is something to show."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pipeline.support.observer import WATCHING, Observer
from pipeline.support.words import printable

QUIET_SECONDS = 1.0


class _Display(Observer):
    def __init__(self, aside: bool) -> None:
        self.bar: Any = None
        self._aside = aside
        self._next_update = time.monotonic() + QUIET_SECONDS

    def note(self, text: str) -> None:
        from rich.text import Text

        from pipeline.support.console import PlainConsole

        PlainConsole(self._aside).print(Text(printable(text)))

    def progress(self, done: float, total: int) -> None:
        # A notebook is no terminal, but it too redraws a line that ends in a carriage return.
        if time.monotonic() < self._next_update or not (sys.stderr.isatty() or "ipykernel" in sys.modules):
            return
        if self.bar is None:
            from rich.console import Console
            from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

            console = Console(stderr=sys.stderr.isatty(), force_terminal=True, force_jupyter=False)
            columns = BarColumn(), "{task.percentage:.0f}%", MofNCompleteColumn(), TimeElapsedColumn()
            self.bar = Progress("jobs", *columns, console=console, transient=True)
            self.bar.add_task("", completed=int(done), total=total)
            self.bar.start()
        self.bar.update(self.bar.task_ids[0], completed=done, total=total)
        self._next_update = time.monotonic() + 0.1


@contextmanager
def watching(aside: bool = False) -> Iterator[Observer]:
    """A progress bar appears once the work has taken a while. With `aside`, notes go to standard error."""
    display = _Display(aside)
    before = WATCHING.set(display)
    try:
        yield display
    finally:
        WATCHING.reset(before)
        if display.bar:
            display.bar.stop()
