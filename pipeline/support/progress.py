"""Notes and a progress bar, in a terminal or a notebook. Rich is imported only once there is something to show."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from html import escape
from typing import Any

from pipeline.support.observer import WATCHING, Front, Observer
from pipeline.support.threads import ctrl_c_never_lost
from pipeline.support.words import printable

QUIET_SECONDS = 1.0


class _Display(Observer):
    def __init__(self, aside: bool) -> None:
        self.bar: Any = None
        self._cell: Any = None
        self._aside, self._done, self._count = aside, 0.0, (0, 0)
        self._next_update = time.monotonic() + QUIET_SECONDS

    def note(self, text: str) -> None:
        from rich.text import Text

        from pipeline.support.console import PlainConsole

        self.stop()  # or the note would begin on the bar's line
        PlainConsole(self._aside).print(Text(printable(text)))

    def stop(self) -> None:
        if self._cell:
            self._show_in_cell("")
        elif self.bar:
            self.bar.stop()
        self.bar = self._cell = None

    def _show_in_cell(self, html: str) -> None:
        """A notebook would keep every line of a terminal's bar, where this leaves nothing behind."""
        content = {"text/html": html, "text/plain": ""}
        if self._cell:
            self._cell.update(content, raw=True)
        else:
            self._cell = sys.modules["IPython.display"].display(content, raw=True, display_id=True)

    def progress(self, ended: int, total: int, under_way: float = 0, front: Front | None = None) -> None:
        if time.monotonic() < self._next_update or not (sys.stderr.isatty() or _in_notebook()):
            return
        # Work that is done again, as after a plug-in's fault, holds the bar still.
        self._done = max(ended + under_way, self._done if (ended, total) >= self._count else 0)
        self._count = ended, total
        if self.bar is None:
            self.bar = _new_bar()
            self.bar.add_task("", completed=self._done, total=total)
        (task,) = self.bar.tasks
        self.bar.update(task.id, completed=self._done, total=total)
        # The share of the jobs says too little where a few are much longer than the rest.
        seconds = max(task.time_remaining or 0, front.seconds_left if front else 0)
        facts = [f"{ended:,}/{total:,} jobs", front, seconds and f"{timedelta(seconds=round(seconds))} left"]
        self.bar.update(task.id, description="  ".join(str(fact) for fact in facts if fact))
        if _in_notebook():
            self._show_in_cell(
                f'<progress max="100" value="{task.percentage:.0f}"></progress> {escape(task.description)}'
            )
        else:
            self.bar.start()  # only once it has its words; later calls do nothing
        self._next_update = time.monotonic() + 0.1


def _in_notebook() -> bool:
    shell = "IPython.display" in sys.modules and sys.modules["IPython"].get_ipython()
    return hasattr(shell, "kernel")


def _new_bar() -> Any:
    from rich.console import Console
    from rich.progress import BarColumn, Progress

    console = Console(stderr=True, force_terminal=True, force_jupyter=False)
    return Progress(BarColumn(10), "{task.percentage:.0f}%", "{task.description}", console=console, transient=True)


@contextmanager
def watching(aside: bool = False) -> Iterator[Observer]:
    """A progress bar appears once the work has taken a while. With `aside`, notes go to standard error."""
    display = _Display(aside)
    before = WATCHING.set(display)
    try:
        with ctrl_c_never_lost():
            yield display
    finally:
        WATCHING.reset(before)
        display.stop()
