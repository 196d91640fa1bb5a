"""What is kept of each step."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pipeline.descent.best import Best
from pipeline.descent.run import Run
from pipeline.descent.stopping import Ending
from pipeline.problems.problem import Point
from pipeline.support.arrays import Array

# Theta is kept at every step until it has taken this many numbers, within these counts of steps.
DENSE_NUMBERS, LEAST_DENSE, MOST_DENSE = 2**16, 16, 4096
MANY_PARAMETERS = 10_000  # past this, it is kept only at powers of ten


class Curves(NamedTuple):
    """A run's series. Each has a value for every step."""

    loss: Array
    gap: Array  # NaN where no optimum is known
    grad_norm: Array
    gradient_evals: Array  # spent so far
    loss_evals: Array
    val_loss: Array | None = None  # where such rows are held out
    test_loss: Array | None = None

    def known(self) -> dict[str, Array]:
        return {name: curve for name, curve in zip(self._fields, self, strict=True) if curve is not None}

    def each(self, change: Callable[[Array], Array]) -> "Curves":
        return Curves(**{name: change(curve) for name, curve in self.known().items()})


HELD_OUT_CURVES = tuple(Curves._field_defaults)
_USUAL_CURVES = Curves._fields[: -len(HELD_OUT_CURVES)]


@dataclass(frozen=True)
class Trace:
    """One run's steps, in the coordinates of the descent. Theta and the gradient are those at `steps`."""

    ending: Ending
    curves: Curves
    steps: Array
    theta: Array
    gradient: Array
    best: Best | None = None  # where its rule keeps that

    @property
    def iterations(self) -> int:
        return int(self.steps[-1])

    @property
    def end(self) -> Point:
        return Point(self.theta[-1], self.curves.loss[-1], self.gradient[-1])

    @property
    def returned(self) -> "Trace":
        """The trace with a last step that goes back to the best theta, so that each curve but the costs ends there."""
        if self.best is None:
            return self
        step, theta, gradient = self.best.step, self.best.theta, self.best.gradient
        curves = self.curves.each(lambda curve: np.append(curve[:-1], curve[step]))
        curves = curves._replace(gradient_evals=self.curves.gradient_evals, loss_evals=self.curves.loss_evals)
        path = np.vstack([self.theta[:-1], theta]), np.vstack([self.gradient[:-1], gradient])
        return Trace(self.ending, curves, self.steps, *path, self.best)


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


def logbook_bytes(max_iter: int, parameters: int, whole_path: bool, holds_out: bool) -> int:
    kept = max_iter + 1 if whole_path else len(path_steps(max_iter, parameters))
    return 8 * ((len(_USUAL_CURVES) + holds_out) * (max_iter + 1) + 2 * parameters * kept)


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
        self._problems = [run.problem for run in runs]
        self.steps = np.arange(last + 1) if runs[0].whole_path else path_steps(last, parameters)
        names = *_USUAL_CURVES, *runs[0].problem.held_out_losses
        self.curves = Curves(**{name: np.empty((last + 1, len(runs))) for name in names})
        self.theta, self.gradient = (np.empty((len(self.steps), len(runs), parameters)) for _ in range(2))

    def add(self, runs: Array, first: int, curves: Curves, window: Point) -> None:
        end = first + curves.loss.shape[1]
        for name, new in curves.known().items():
            getattr(self.curves, name)[first:end, runs] = new.T
        places = slice(*np.searchsorted(self.steps, [first, end]))
        columns = self.steps[places] - first + 1
        self.theta[places, runs] = window.theta.swapaxes(0, 1)[columns]
        self.gradient[places, runs] = window.gradient.swapaxes(0, 1)[columns]

    def fill_gaps(self, run: int, first: int, last: int) -> None:
        """Fills in the gaps of the steps that were taken before its optimum was found. It waits for that."""
        gap, loss = (curve[first : last + 1, run] for curve in (self.curves.gap, self.curves.loss))
        if (early := np.isnan(gap)).any():
            gap[early] = self._problems[run].gaps_of_losses(loss[early])

    def trace(self, run: int, ending: Ending, last: int, theta: Array, gradient: Array, best: Best | None) -> Trace:
        """Its thetas and gradients are views of the logbook's."""
        self.fill_gaps(run, 0, last)
        count = int(np.searchsorted(self.steps, last))
        self.theta[count, run], self.gradient[count, run] = theta, gradient
        curves, kept = self.curves.each(lambda curve: curve[: last + 1, run].copy()), (slice(count + 1), run)
        return Trace(ending, curves, np.append(self.steps[:count], last), self.theta[kept], self.gradient[kept], best)

    def page(self, run: int, first: int, last: int) -> Page:
        self.fill_gaps(run, first, last)
        places = slice(*np.searchsorted(self.steps, [first, last + 1]))
        curves = self.curves.each(lambda curve: curve[first : last + 1, run])
        return Page(first, curves, self.steps[places], self.theta[places, run], self.gradient[places, run])

    def restore(self, run: int, pages: Sequence[Page], last: int) -> None:
        """Refills a run's steps from pages of any of its logbooks, which may overlap.

        Raises ValueError if they leave a step out.
        """
        has_curves, has_theta = np.zeros(last + 1, bool), self.steps > last
        for page in pages:
            stretch = slice(page.first, page.first + len(page.curves.loss))
            for kept, saved in zip(self.curves.known().values(), page.curves.known().values(), strict=True):
                kept[stretch, run] = saved
            places = np.searchsorted(self.steps, page.steps)
            wanted = self.steps[places] == page.steps
            self.theta[places[wanted], run] = page.theta[wanted]
            self.gradient[places[wanted], run] = page.gradient[wanted]
            has_curves[stretch] = has_theta[places[wanted]] = True
        if not (has_curves.all() and has_theta.all()):
            raise ValueError("some of its steps are missing")
