"""What is kept of each step."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pipeline.descent.run import Run
from pipeline.descent.stopping import Ending
from pipeline.problems.problem import Point
from pipeline.support.arrays import Array

# Theta is kept at every step until it has taken this many numbers, within these counts of steps.
DENSE_NUMBERS, LEAST_DENSE, MOST_DENSE = 2**16, 16, 4096
MANY_PARAMETERS = 10_000  # past this, it is kept only at powers of ten


class Curves(NamedTuple):
    """Each has a value for every step."""

    loss: Array
    gap: Array  # NaN where no optimum is known
    grad_norm: Array
    gradient_evals: Array  # spent so far
    loss_evals: Array


@dataclass(frozen=True)
class Trace:
    """One run's steps, in the coordinates of the descent. Theta and the gradient are those at `steps`."""

    ending: Ending
    curves: Curves
    steps: Array
    theta: Array
    gradient: Array

    @property
    def iterations(self) -> int:
        return int(self.steps[-1])

    @property
    def end(self) -> Point:
        return Point(self.theta[-1], self.curves.loss[-1], self.gradient[-1])


def path_steps(last: int, parameters: int) -> Array:
    """The steps whose theta is kept: all at first, then half as densely each time the count doubles."""
    if parameters > MANY_PARAMETERS:
        marks = np.append(0, 10 ** np.arange(len(str(last))))
        return np.append(marks[marks < last], last)
    dense = min(max(DENSE_NUMBERS >> (parameters - 1).bit_length(), LEAST_DENSE), MOST_DENSE)
    parts, stride = [np.arange(min(dense, last))], 2
    while dense < last:
        parts.append(np.arange(dense, min(2 * dense, last), stride))
        dense, stride = 2 * dense, 2 * stride
    return np.concatenate([*parts, [last]])


def logbook_bytes(max_iter: int, parameters: int, whole_path: bool) -> int:
    kept = max_iter + 1 if whole_path else len(path_steps(max_iter, parameters))
    return 8 * (len(Curves._fields) * (max_iter + 1) + 2 * parameters * kept)


class Page(NamedTuple):
    """A stretch of one run's logbook. Theta and the gradient are those at `steps`."""

    first: int
    curves: Curves
    steps: Array
    theta: Array
    gradient: Array


class Logbook:
    """Room for a batch's longest run is reserved at once. The system only provides the pages that get written."""

    def __init__(self, runs: Sequence[Run]) -> None:
        last, parameters = max(run.rule.max_iter for run in runs), runs[0].problem.size
        self.steps = np.arange(last + 1) if runs[0].whole_path else path_steps(last, parameters)
        self.curves = Curves(*(np.empty((last + 1, len(runs))) for _ in Curves._fields))
        self.theta, self.gradient = (np.empty((len(self.steps), len(runs), parameters)) for _ in range(2))

    def add(self, runs: Array, first: int, curves: Curves, window: Point) -> None:
        end = first + curves.loss.shape[1]
        for kept, new in zip(self.curves, curves, strict=True):
            kept[first:end, runs] = new.T
        places = slice(*np.searchsorted(self.steps, [first, end]))
        columns = self.steps[places] - first + 1
        self.theta[places, runs] = window.theta[:, columns].swapaxes(0, 1)
        self.gradient[places, runs] = window.gradient[:, columns].swapaxes(0, 1)

    def trace(self, run: int, ending: Ending, last: int, theta: Array, gradient: Array) -> Trace:
        count = int(np.searchsorted(self.steps, last))
        return Trace(
            ending,
            Curves(*(curve[: last + 1, run].copy() for curve in self.curves)),
            np.append(self.steps[:count], last),
            np.concatenate([self.theta[:count, run], theta[None]]),
            np.concatenate([self.gradient[:count, run], gradient[None]]),
        )

    def page(self, run: int, first: int, last: int) -> Page:
        places = slice(*np.searchsorted(self.steps, [first, last + 1]))
        curves = Curves(*(curve[first : last + 1, run] for curve in self.curves))
        return Page(first, curves, self.steps[places], self.theta[places, run], self.gradient[places, run])

    def restore(self, run: int, pages: Sequence[Page], last: int) -> None:
        """From pages of any logbooks of that run, which may overlap. Raises ValueError if they leave a step out."""
        has_curves, has_theta = np.zeros(last + 1, bool), self.steps > last
        for page in pages:
            stretch = slice(page.first, page.first + len(page.curves.loss))
            for kept, saved in zip(self.curves, page.curves, strict=True):
                kept[stretch, run] = saved
            places = np.searchsorted(self.steps, page.steps)
            wanted = self.steps[places] == page.steps
            self.theta[places[wanted], run] = page.theta[wanted]
            self.gradient[places[wanted], run] = page.gradient[wanted]
            has_curves[stretch] = has_theta[places[wanted]] = True
        if not (has_curves.all() and has_theta.all()):
            raise ValueError("some of its steps are missing")
