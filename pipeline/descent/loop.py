"""The one loop: all runs of a kind advance together, and each leaves when it stops."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from pipeline.descent.best import Best
from pipeline.descent.history import Curves, Logbook, Trace
from pipeline.descent.run import Run
from pipeline.descent.stacking import of_runs, rows_of, stacked
from pipeline.descent.stopping import Ending, Watch
from pipeline.optimizers.base import NoState
from pipeline.optimizers.oracle import Cost, Oracle, Outset, runs_by_problem
from pipeline.problems.problem import Point
from pipeline.support.arrays import Array, norms

# Cheap steps are taken a window at a time and looked at together. Those past a run's end are thrown away,
# so no result depends on the window.
WINDOW_WORK = 2**21  # multiplications
FIRST_WINDOW, LONGEST_WINDOW = 16, 512


class State(NamedTuple):
    """Where the runs that go on stand. Each member is a NamedTuple of arrays with the runs first."""

    point: Point
    cost: Cost
    optimizer: Any
    best: Any  # a Best, where the stop rule keeps that


class Snapshot(NamedTuple):
    """Besides its logbook, all that one run needs to go on from between two windows."""

    step: int
    state: list[dict[str, Array]]  # its row of each array of each member of the State
    shuffler: "np.random.Generator | None"
    early_loss: float


class Descent:
    """Iterating over it gives, after each window, the traces of the runs that ended, by their positions."""

    def __init__(self, runs: Sequence[Run]) -> None:
        self._runs, self._active, self._step = runs, np.arange(len(runs)), -1
        self._objective = runs[0].problem.together([run.problem for run in runs])
        self._outsets = [run.outset for run in runs]
        self._optimizer = stacked([run.optimizer for run in runs])
        self._shufflers = [np.random.default_rng(run.optimizer.seed) for run in runs if run.optimizer.batch_size]
        point = self._objective.at(np.array([run.start for run in runs], dtype=float))
        if not np.isfinite(point.loss + norms(point.gradient) + norms(point.theta)).all():
            raise FloatingPointError("the loss or its gradient is not finite at the start")
        best: Any = NoState()
        if runs[0].rule.keeps_best:
            best = Best.at_start(point, self._held_out_losses(point.theta[:, None])["val_loss"][:, 0])
        self._state = State(point, Cost(np.zeros(len(runs)), np.zeros(len(runs))), self._optimizer.init(point), best)
        self._watch, self.logbook = Watch(runs, point), Logbook(runs)

    def __iter__(self) -> Iterator[dict[int, Trace]]:
        while len(self._active):
            start, cost, *_ = self._state
            window = self._advance() if self._step >= 0 else (_by_step([start, start]), _by_step([cost]))
            traces = self._examine(*window)
            yield traces
            if traces:  # only now, so that a snapshot can be taken of a run that has just ended
                self._keep(np.flatnonzero(~np.isin(self._active, list(traces))))

    @property
    def step(self) -> int:
        return self._step

    def snapshot(self, run: int) -> Snapshot:
        """The state of a run that goes on, or has just used up its steps. It changes as the descent goes on."""
        row = int(np.searchsorted(self._active, run))
        state = [rows_of(part, np.array([row]))._asdict() for part in self._state]
        shuffler = self._shufflers[row] if self._shufflers else None
        return Snapshot(self._step, state, shuffler, float(self._watch.early_loss[run]))

    def resume(self, snapshots: Sequence[Snapshot]) -> None:
        """Goes on from a snapshot of each run, before the first window. They were taken of one descent, at one step."""
        self._step = snapshots[0].step
        self._state = State._make(
            type(part)(*(np.concatenate([one.state[at][name] for one in snapshots]) for name in snapshots[0].state[at]))
            for at, part in enumerate(self._state)
        )
        self._shufflers = [one.shuffler for one in snapshots if one.shuffler]
        self._watch.early_loss[:] = [one.early_loss for one in snapshots]

    def _advance(self) -> tuple[Point, Cost]:
        point, cost, state, best = self._state
        oracle = Oracle(self._objective, self._outsets, self._shufflers, cost)
        max_iter = self._watch.max_iter[self._active, None]
        # No window passes a run's last step, so that more steps can go on from its state there.
        steps = self._step + np.arange(min(self._window_length(), max_iter.min() - self._step), dtype=float)
        rates = self._optimizer.rates(steps[:, None, None], max_iter)
        if self._step >= self._compiled_from:
            points, costs, state = oracle.descend(self._optimizer, point, state, rates)
        else:
            taken, spent = [point], []
            for lr in rates:
                point, state = self._optimizer.step(oracle, point, state, lr)
                taken.append(point)
                spent.append(oracle.cost)
            points, costs = _by_step(taken), _by_step(spent)
        self._state = State(Point(*(values[-1] for values in points)), oracle.cost, state, best)
        return points, costs

    @property
    def _compiled_from(self) -> float:
        return self._objective.compiled_from(self._optimizer.batch_size) if self._optimizer.is_elementwise else np.inf

    def _window_length(self) -> int:
        if self._optimizer.is_foreign:
            return 1  # users' code is never called past a run's end, where it might raise
        batch_size = self._optimizer.batch_size
        if self._step >= self._compiled_from:
            affordable = self._objective.compiled_window(batch_size)
        else:
            affordable = min(self._objective.steps_within(WINDOW_WORK, batch_size), LONGEST_WINDOW)
            affordable = int(min(affordable, self._compiled_from - self._step))
        if self._runs[0].rule.can_be_met:  # so that little is thrown away
            affordable = min(affordable, FIRST_WINDOW + self._step // 4)
        return max(affordable, 1)

    def _examine(self, points: Point, costs: Cost) -> dict[int, Trace]:
        """Both have the steps first. The points begin with the step before the window."""
        window = self._objective.with_slopes(Point(*_by_run(points)))
        steps = self._step + np.arange(1, len(points.loss))
        gaps = _gaps_of(self._outsets, window.theta[:, 1:], window.loss[:, 1:])
        held_out = self._held_out_losses(window.theta[:, 1:])
        curves = Curves(window.loss[:, 1:], gaps, norms(window.gradient[:, 1:]), *_by_run(costs), **held_out)
        self.logbook.add(self._active, steps[0], curves, window)
        best = self._state.best
        best_steps = best.steps_along(steps, curves.val_loss) if best else None
        endings = self._watch.endings(self._active, steps, window, curves.grad_norm, best_steps)
        ended, traces = endings.any(axis=1), {}
        if best_steps is not None:  # no step past a run's end counts
            last = np.where(ended, np.argmax(endings > 0, axis=1), -1)
            best = best.moved_to(best_steps[np.arange(len(last)), last], steps[0], curves.val_loss, window)
            self._state = self._state._replace(best=best)
        for row in np.flatnonzero(ended):
            run, column = int(self._active[row]), int(np.argmax(endings[row] > 0))
            ending = Ending(endings[row, column])
            if ending == Ending.OVERFLOW:  # the run ends at its last finite step
                column -= 1
            theta, gradient = window.theta[row, column + 1], window.gradient[row, column + 1]
            kept = rows_of(best, int(row)) if best and ending < Ending.BLEW_UP else None
            traces[run] = self.logbook.trace(run, ending, steps[0] + column, theta, gradient, kept)
        self._step = int(steps[-1])
        return traces

    def _held_out_losses(self, theta: Array) -> dict[str, Array]:
        """Of (runs, steps) of thetas. Runs that hold out the same rows share one pass over those."""
        curves = {name: np.empty(theta.shape[:2]) for name in self._runs[0].problem.held_out_losses}
        for name, curve in curves.items():
            sharing: dict[Any, list[int]] = {}
            for row, outset in enumerate(self._outsets):
                sharing.setdefault(outset.problem.held_out_losses[name], []).append(row)
            for loss_at, rows in sharing.items():
                curve[rows] = loss_at(theta[rows].reshape(-1, theta.shape[2])).reshape(len(rows), -1)
        return curves

    def _keep(self, rows: Array) -> None:
        self._active, self._objective = self._active[rows], self._objective.take(rows)
        self._optimizer, self._outsets = of_runs(self._optimizer, rows), [self._outsets[row] for row in rows]
        # Where the last runs end first, as those with most penalty do, a slice spares copying the others' state.
        kept = slice(len(rows)) if np.array_equal(rows, np.arange(len(rows))) else rows
        self._state = State._make(rows_of(part, kept) for part in self._state)
        self._shufflers = [self._shufflers[row] for row in rows] if self._shufflers else []


def _gaps_of(outsets: Sequence[Outset], theta: Array, loss: Array) -> Array:
    """Each run's gaps on its own problem, for some of its steps. They are NaN while its optimum is searched for."""
    gaps = np.full_like(loss, np.nan)
    for problem, runs in runs_by_problem(outsets).items():
        if not problem.is_being_solved:
            rows = slice(None) if len(runs) == len(outsets) else runs  # a slice copies nothing
            gaps[rows] = problem.gaps(theta[rows], loss[rows])
    return gaps


def _by_step(steps: Sequence[Any]) -> Any:
    """NamedTuples of arrays as one, with the steps first."""
    return type(steps[0])(*map(np.array, zip(*steps, strict=True)))


def _by_run(members: Iterable[Array]) -> list[Array]:
    return [values.swapaxes(0, 1) for values in members]
