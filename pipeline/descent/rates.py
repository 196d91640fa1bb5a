"""The learning rate: a safe one for lr=auto, and its schedule."""

from collections.abc import Callable

import numpy as np

from pipeline.descent.optimizers import Optimizer
from pipeline.descent.optimizers.base import State
from pipeline.descent.optimum import Optimum
from pipeline.descent.problem import Problem
from pipeline.descent.rows import Array

# The share of lr that is used by the update from each step.
SCHEDULES: dict[str, Callable[[Array, State], Array]] = {
    "constant": lambda steps, state: np.ones_like(steps),
    "step": lambda steps, state: np.exp(np.log(state["decay"]) * (steps // state["decay_steps"])),
    "inverse_time": lambda steps, state: 1 / (1 + steps / state["decay_steps"]),
    "cosine": lambda steps, state: 0.5 * (1 + np.cos(np.pi * steps / state["max_iter"])),
}


def safe_rate(optimum: Optimum, optimizer: Optimizer, start: Array, batch_size: int | None) -> float:
    """1 / curvature, or for optimizers whose steps ignore the gradient's size, a share of the way to go."""
    problem, design = optimum.problem, optimum.problem.design
    if optimizer.stride is not None:
        if not problem.model.convex:
            return 0.5 * optimizer.stride * max(design.y_size, 1.0) ** 0.5
        reach = np.sqrt(2 * max(abs(float(problem.at(start).loss)), problem.loss_scale) / _curvature(optimum, start))
        return optimizer.stride * float(reach or 1.0)
    curvature = _curvature(optimum, start)
    if batch_size is not None and batch_size < design.n:
        # The expected curvature of a random batch lies between that of all rows and that of the steepest row.
        share = (design.n - batch_size) / (batch_size * (design.n - 1))
        steepest = design.longest_row * np.nan_to_num(problem.model.curvature, nan=1.0) + problem.l2
        curvature *= 1 - share + share * steepest / problem.spectrum.largest
    return float(1 / curvature)


def _curvature(optimum: Optimum, start: Array) -> float:
    problem, model = optimum.problem, optimum.problem.model
    if np.isnan(model.curvature):
        points = [start] if optimum.theta is None else [start, optimum.theta]
        return 2 * max(_measured_curvature(problem, theta) for theta in points) or 1.0
    if model.units * problem.design.p == problem.size:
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
