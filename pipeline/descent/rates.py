"""The learning rate: a safe one for lr=auto, and its schedule."""

from collections.abc import Callable

import numpy as np

from pipeline.descent.models.mlp import Mlp
from pipeline.descent.optimizers import Optimizer
from pipeline.descent.optimizers.base import State
from pipeline.descent.optimum import Optimum
from pipeline.descent.problem import Problem
from pipeline.descent.rows import Array

FULL_BATCH_PERIOD = 800
# The share of lr that is used by the update from each step.
SCHEDULES: dict[str, Callable[[Array, State], Array]] = {
    "constant": lambda steps, state: np.ones_like(steps),
    "step": lambda steps, state: np.exp(np.log(state["decay"]) * (steps // state["decay_steps"])),
    "inverse_time": lambda steps, state: 1 / (1 + steps / state["decay_steps"]),
    "cosine": lambda steps, state: 0.5 * (1 + np.cos(np.pi * steps / state["max_iter"])),
}


def safe_rate(optimum: Optimum, optimizer: Optimizer, start: Array, batch_size: int | None, momentum: float) -> float:
    """1 / curvature, or for optimizers whose steps ignore the gradient's size, a share of the way to go."""
    problem, design = optimum.problem, optimum.problem.design
    if optimizer.stride is not None:
        if not problem.model.convex:
            return 0.5 * optimizer.stride * max(design.y_size, 1.0) ** 0.5
        reach = np.sqrt(2 * max(abs(float(problem.at(start).loss)), problem.loss_scale) / _curvature(optimum, start))
        return optimizer.stride * float(reach or 1.0)
    damping = 1.0 if batch_size is None else 1 - momentum  # momentum adds up the batches' noise
    return float(damping / (_curvature(optimum, start) * _batch_steepness(problem, batch_size)))


def decay_period(problem: Problem, batch_size: int | None, max_iter: int) -> int:
    """Steps between halvings: enough for the flattest direction to keep up, with many halvings in the budget."""
    if batch_size is None:
        return FULL_BATCH_PERIOD
    flatness = problem.spectrum.condition * _batch_steepness(problem, batch_size)
    # Losses other than least squares flatten near their optimum.
    updates = max(flatness * (10 if problem.model.quadratic else 200), 2000)
    return int(max(min(updates / -(-problem.design.n // batch_size), max_iter / 20), 10))


def _batch_steepness(problem: Problem, batch_size: int | None) -> float:
    """The expected curvature of a random batch, over that of all rows. At most, it is that of the steepest row."""
    design = problem.design
    if batch_size is None or batch_size >= design.n:
        return 1.0
    share = (design.n - batch_size) / (batch_size * (design.n - 1))
    steepest = design.longest_row * np.nan_to_num(problem.model.curvature, nan=1.0) + problem.l2
    return float(1 - share + share * steepest / problem.spectrum.largest)


def _curvature(optimum: Optimum, start: Array) -> float:
    problem, model = optimum.problem, optimum.problem.model
    if np.isnan(model.curvature):
        points = [start] if optimum.theta is None else [start, optimum.theta]
        return 2 * max(_measured_curvature(problem, theta) for theta in points) or 1.0
    if not isinstance(model, Mlp):
        return problem.spectrum.largest
    # A network's curvature grows with its output weights, which end up about as large as the target.
    outer = start[model.units * problem.design.p :]
    weight = max(float(outer @ outer), 1.0 if model.classes else 4 * problem.design.y_size**2)
    return model.units + 1 + problem.spectrum.largest * weight


def _measured_curvature(problem: Problem, theta: Array) -> float:
    """Power iteration on differences of the gradient."""
    gradient, step = problem.at(theta).gradient, 1e-6 * max(float(np.linalg.norm(theta)), 1.0)
    direction = np.random.default_rng(0).normal(size=len(theta))
    for _ in range(30):
        direction = (problem.at(theta + step * direction / np.linalg.norm(direction)).gradient - gradient) / step
        if not 0 < np.linalg.norm(direction) < np.inf:
            return 0.0
    return float(np.linalg.norm(direction))
