"""How the rate changes from step to step."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pipeline.problems.problem import Problem
from pipeline.support.arrays import Array

FULL_BATCH_PERIOD = 800  # steps between halvings; measured so that rmsprop and adam reach the optimum
# With mini-batches: the updates between halvings, for each unit of the condition number, and at the least.
UPDATES_IF_QUADRATIC, UPDATES_OTHERWISE, LEAST_UPDATES = 10, 200, 2000
HALVINGS, LEAST_PERIOD = 20, 10


class Timescale(NamedTuple):
    decay: float
    decay_steps: float
    max_iter: Array


class Schedule(NamedTuple):
    share: Callable[[Array, Timescale], Array]  # of lr, for the update from each step
    keys: tuple[str, ...] = ()  # those of the optimizer that it reads


SCHEDULES = {
    "constant": Schedule(lambda steps, scale: np.ones_like(steps)),
    "step": Schedule(
        lambda steps, scale: np.exp(np.log(scale.decay) * (steps // scale.decay_steps)), ("decay", "decay_steps")
    ),
    "inverse_time": Schedule(lambda steps, scale: 1 / (1 + steps / scale.decay_steps), ("decay_steps",)),
    "cosine": Schedule(lambda steps, scale: 0.5 * (1 + np.cos(np.pi * steps / scale.max_iter))),
}


def decay_period(problem: Problem, batch_size: int | None, max_iter: int) -> int:
    """Steps between halvings: enough for the flattest direction to keep up, with many halvings in the budget."""
    if batch_size is None:
        return FULL_BATCH_PERIOD
    flatness = problem.condition * problem.batch_steepness(batch_size)
    # Losses other than least squares flatten near their optimum.
    updates = max(flatness * (UPDATES_IF_QUADRATIC if problem.hessian else UPDATES_OTHERWISE), LEAST_UPDATES)
    return int(max(min(updates / -(-problem.rows // batch_size), max_iter / HALVINGS), LEAST_PERIOD))
