"""What is kept of each step."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.descent.objective import Point
from pipeline.descent.rows import Array
from pipeline.descent.run import Run
from pipeline.descent.stopping import Ending

CURVES = 5


@dataclass(frozen=True)
class Trace:
    """One run's steps. The curves have all of them; theta and the gradient those in `steps`."""

    ending: Ending
    loss: Array
    gap: Array  # NaN where no optimum is known
    grad_norm: Array
    gradient_evals: Array  # spent up to each step
    loss_evals: Array
    steps: Array
    theta: Array
    gradient: Array

    @property
    def iterations(self) -> int:
        return len(self.loss) - 1


def path_steps(last: int, parameters: int) -> Array:
    """The steps whose theta is kept: all at first, then half as densely each time the count doubles."""
    dense = min(max(2**16 >> (parameters - 1).bit_length(), 16), 4096)
    parts, stride = [np.arange(min(dense, last))], 2
    while dense < last:
        parts.append(np.arange(dense, min(2 * dense, last), stride))
        dense, stride = 2 * dense, 2 * stride
    return np.concatenate([*parts, [last]])


def history_bytes(max_iter: int, parameters: int, whole_path: bool) -> int:
    kept = max_iter + 1 if whole_path else len(path_steps(max_iter, parameters))
    return 8 * (CURVES * (max_iter + 1) + 2 * parameters * kept)


class History:
    """Room for the longest run is reserved at once. The system only provides the pages that get written."""

    def __init__(self, runs: Sequence[Run]) -> None:
        last, parameters = max(run.max_iter for run in runs), runs[0].problem.size
        self.steps = np.arange(last + 1) if runs[0].whole_path else path_steps(last, parameters)
        self.curves = np.empty((last + 1, len(runs), CURVES))
        self.path = np.empty((len(self.steps), len(runs), 2, parameters))

    def add(self, runs: Array, first: int, curves: Array, window: Point) -> None:
        end = first + curves.shape[1]
        self.curves[first:end, runs] = curves.swapaxes(0, 1)
        kept = slice(*np.searchsorted(self.steps, [first, end]))
        columns = self.steps[kept] - first + 1
        self.path[kept, runs, 0] = window.theta[:, columns].swapaxes(0, 1)
        self.path[kept, runs, 1] = window.gradient[:, columns].swapaxes(0, 1)

    def trace(self, run: int, ending: Ending, last: int, theta: Array, gradient: Array) -> Trace:
        count = int(np.searchsorted(self.steps, last))
        loss, gap, grad_norm, gradient_evals, loss_evals = self.curves[: last + 1, run].T.copy()
        thetas = np.concatenate([self.path[:count, run, 0], theta[None]])
        gradients = np.concatenate([self.path[:count, run, 1], gradient[None]])
        steps = np.append(self.steps[:count], last)
        return Trace(ending, loss, gap, grad_norm, gradient_evals, loss_evals, steps, thetas, gradients)
