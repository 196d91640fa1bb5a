"""The one loop: all runs of a kind advance together, and each leaves when it stops."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from pipeline.descent.history import CURVES, History, Trace
from pipeline.descent.objective import Objective, Point
from pipeline.descent.optimizers.base import State
from pipeline.descent.rates import SCHEDULES
from pipeline.descent.rows import Array
from pipeline.descent.run import Run
from pipeline.descent.stopping import Ending, Watch, norms

# Cheap steps are taken a window at a time and looked at together. Those past a run's end are thrown away,
# so no result depends on the window.
WINDOW_WORK = 2**21
LONGEST_WINDOW = 512


def descend(runs: Sequence[Run]) -> Iterator[tuple[dict[int, Trace], float]]:
    """After each window: the traces of the runs that ended, by position, and the share of the work done."""
    first = runs[0]
    problems = [run.problem for run in runs]
    objective = Objective.of(first.problem.model, [p.design for p in problems], [p.l2 for p in problems])
    point = objective.at(np.array([run.start for run in runs], dtype=float))
    if not np.isfinite(point.loss + norms(point.gradient) + norms(point.theta)).all():
        raise FloatingPointError("the loss or its gradient is not finite at the start")
    state = _initial_state(runs)
    first.optimizer.init(point, state)
    watch, history = Watch(runs, point), History(runs)
    active, steps, points, extra = np.arange(len(runs)), np.arange(1), [point, point], [0.0]
    while True:
        window = Point(*(np.stack(values, axis=1) for values in zip(*points, strict=True)))
        gradient_norms = norms(window.gradient)
        curves = np.zeros((len(active), len(steps), CURVES))
        curves[..., 0], curves[..., 2] = window.loss[:, 1:], gradient_norms[:, 1:]
        curves[..., 1] = _gaps([runs[run] for run in active.tolist()], window)
        curves[..., 3:] = np.stack(extra, axis=1) if np.ndim(extra[0]) else 0
        curves[..., 3] += steps
        history.add(active, steps[0], curves, window)

        endings = watch.endings(active, steps, window, gradient_norms)
        ended, traces = endings.any(axis=1), {}
        for row in np.flatnonzero(ended):
            column = int(np.argmax(endings[row] > 0))
            ending = Ending(endings[row, column])
            column -= ending == Ending.OVERFLOW  # the run ends at its last finite step
            theta, gradient = window.theta[row, column + 1], window.gradient[row, column + 1]
            traces[int(active[row])] = history.trace(active[row], ending, steps[0] + column, theta, gradient)
        if traces:
            going = np.flatnonzero(~ended)
            active, objective = active[going], objective.take(going)
            point, state = Point(*(values[going] for values in point)), _take(state, going, len(endings))
        yield traces, 1 - np.sum(1 - steps[-1] / watch.max_iter[active]) / len(runs)
        if not len(active):
            return

        done = int(steps[-1])
        count = min(_window_length(first, objective, done), watch.max_iter[active].max() - done)
        steps, points, extra = np.arange(done + 1, done + count + 1), [point], []
        for lr in state["lr"] * SCHEDULES[first.schedule](steps[:, None, None] - 1.0, state):
            point = _step(first, objective, point, state, lr)
            points.append(point)
            extra.append(state.get("extra_evals", 0.0))


def _step(kind: Run, objective: Objective, point: Point, state: State, lr: Array) -> Point:
    if kind.batch_size is None:
        return kind.optimizer.advance(objective, point, state, lr)
    theta, orders = point.theta, np.array([rng.permutation(objective.n) for rng in state["shuffler"]])
    size = min(kind.batch_size, objective.n)
    for rows in objective.mini_batches(orders, size):
        gradient, count = objective.on(rows, theta).gradient, rows.y.shape[-1]
        if count < size:  # every row counts the same, or a short last batch would add noise that never averages out
            gradient *= count / size
        theta = kind.optimizer.update(theta, gradient, state, lr)
    return objective.at(theta)


def _initial_state(runs: Sequence[Run]) -> State:
    settings = [{"lr": run.lr, "max_iter": run.max_iter, **run.hyperparameters} for run in runs]
    state = {name: np.array([[values[name]] for values in settings], dtype=float) for name in settings[0]}
    if runs[0].batch_size is not None:
        state["shuffler"] = np.array([np.random.default_rng(run.shuffle_seed) for run in runs])
    return state


def _take(state: Any, going: Array, runs: int) -> Any:
    """The state of the runs that go on. A plug-in's may be nested, and may hold values common to all."""
    if isinstance(state, dict):
        return {name: _take(part, going, runs) for name, part in state.items()}
    if isinstance(state, tuple | list):
        return getattr(type(state), "_make", type(state))(_take(part, going, runs) for part in state)
    return state[going] if isinstance(state, np.ndarray) and state.shape[:1] == (runs,) else state


def _gaps(runs: Sequence[Run], window: Point) -> Array:
    rows_of: dict[Any, list[int]] = {}
    for row, run in enumerate(runs):
        rows_of.setdefault(run.optimum, []).append(row)
    gaps = np.empty_like(window.loss[:, 1:])
    for optimum, rows in rows_of.items():
        gaps[rows] = optimum.gaps(window.theta[rows, 1:], window.loss[rows, 1:])
    return gaps


def _window_length(kind: Run, objective: Objective, done: int) -> int:
    if hasattr(kind.optimizer, "plugin") or hasattr(objective.model, "plugin"):
        return 1  # users' code is never called past a run's end, where it might raise
    rows = sum(block.y.shape[-1] for block in objective.blocks) + 2
    work = len(objective.designs) * kind.problem.size * rows
    if kind.batch_size is not None:
        work += 2**14 * (objective.n // kind.batch_size)
    # The gaps of a window's steps are one product, which costs no more for a whole tile than for one row.
    least = objective.blocks[0].tile // len(objective.designs) if objective.model.quadratic else 0
    return max(min(WINDOW_WORK // work, LONGEST_WINDOW, 16 + done // 4), least * (kind.batch_size is None), 1)
