"""Where the runs that are being computed stand."""

from typing import NamedTuple


class Front(NamedTuple):
    step: int
    max_iter: int
    measure: str  # gap, or loss where no optimum is known
    best: float
    seconds_left: float  # until max_iter, at the pace of the last steps

    def __str__(self) -> str:
        return f"step {self.step:,}/{self.max_iter:,}  best {self.measure} {self.best:.3g}"
