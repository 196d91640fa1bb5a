"""Solving for the optimum of a convex problem."""

import numpy as np

from pipeline.problems.problem import Problem
from pipeline.problems.rows import one_blas_thread
from pipeline.support.arrays import Array

UNREACHABLE = 1e10  # a loss that sends the line search back


def minimize(problem: Problem, whitening: Array) -> tuple[Array, bool]:
    """L-BFGS until rounding stops it, in coordinates where the columns are orthonormal and the loss is near 1."""
    from scipy.optimize import minimize

    scale, units = problem.loss_scale or 1.0, problem.size // len(whitening)
    whitening = whitening * np.sqrt(scale)

    def theta_at(position: Array) -> Array:
        return (position.reshape(units, -1) @ whitening.T).ravel()

    def evaluate(position: Array) -> tuple[float, Array]:
        point = problem.at(theta_at(position))
        if not np.isfinite(point.loss):
            return UNREACHABLE, np.zeros_like(position)
        return float(point.loss) / scale, (point.gradient.reshape(units, -1) @ whitening).ravel() / scale

    position = np.zeros(units * whitening.shape[1])
    if not position.size:
        return np.zeros(problem.size), True
    options = {"ftol": 0, "gtol": 1e-11, "maxcor": 30, "maxiter": 5000, "maxls": 50}
    with one_blas_thread():
        found = minimize(evaluate, position, jac=True, method="L-BFGS-B", options=options)
    return theta_at(found.x), bool(np.abs(found.jac).max() < 1e-6 and found.fun < UNREACHABLE)
