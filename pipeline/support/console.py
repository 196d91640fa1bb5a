"""Rich's console, as every part of the program prints with it."""

from rich.console import Console


class PlainConsole(Console):
    def __init__(self, aside: bool) -> None:
        super().__init__(highlight=False, stderr=aside)

    def on_broken_pipe(self) -> None:
        """Rich would exit with code 1, which here means that a job failed."""
        raise BrokenPipeError
