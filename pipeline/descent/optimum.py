"""The true optimum, which runs are held against."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pipeline.descent.models.classification import SquaredHinge
from pipeline.descent.problem import Problem
from pipeline.descent.rows import Array, Rows, one_blas_thread, split, total
from pipeline.descent.separation import SURE_MARGIN, separable

EXACT_GAP_FLOOR = 1e-32  # both in units of the loss at theta = 0
SOLVED_GAP_FLOOR = 1e-14
NEAR_PREDICTIONS, NEAR_THETA = 0.01, 0.05


@dataclass(frozen=True, eq=False)
class Optimum:
    problem: Problem
    theta: Array | None = None  # where it is known and unique
    loss: float | None = None  # where it is known and attained
    separable: bool = False

    @classmethod
    def of(cls, problem: Problem) -> "Optimum":
        model, design = problem.model, problem.design
        if not model.convex:
            return cls(problem)
        if model.quadratic:
            target = np.zeros(len(problem.spectrum.matrix))
            target[: len(design.root)] = design.triangle[:, -1] / np.sqrt(design.n)
            theta = problem.spectrum.solve(target)
            return cls(problem, theta, float(problem.at(theta).loss))
        theta, solved = _minimize(problem)
        loss = float(problem.at(theta).loss)
        if model.classes and not problem.l2:
            if isinstance(model, SquaredHinge):
                if loss * design.n < 1:  # less than one row on the wrong side costs
                    return cls(problem, loss=0.0, separable=True)
            elif _has_sure_rows(problem, theta) and separable(model.margins(design), theta):
                return cls(problem, separable=True)
        elif hasattr(model, "plugin") and not problem.l2 and problem.at(2 * theta).loss < loss:
            return cls(problem, separable=True)  # the solver stopped on a slope that never ends
        return cls(problem, theta, loss) if solved else cls(problem)

    @cached_property
    def gap_floor(self) -> float:
        floor = EXACT_GAP_FLOOR if self.problem.model.quadratic else SOLVED_GAP_FLOOR
        return floor * (self.problem.loss_scale or 1.0)

    @cached_property
    def hessian_root(self) -> list[Rows]:
        """For least squares: the gap is half the squared length of these rows times theta minus the optimum."""
        matrix = self.problem.spectrum.matrix
        return split(len(matrix), matrix.shape[1], lambda rows: (matrix[rows], np.zeros(len(matrix))[rows]))

    def gaps(self, theta: Array, loss: Array) -> Array:
        """Loss minus the optimum's, for some steps of runs on this problem."""
        if self.loss is None:
            return np.full(loss.shape, np.nan)
        if not self.problem.model.quadratic:
            return np.maximum(loss - self.loss, self.gap_floor)
        (gaps,) = total(_half_square, (theta - self.theta).reshape(loss.size, -1), self.hessian_root)
        return np.maximum(gaps.reshape(loss.shape), self.gap_floor)

    def errors(self, theta: Array, start: Array) -> tuple[float, float]:
        """How far off the predictions and theta are, each as a share of the optimum's."""
        problem, design = self.problem, self.problem.design
        assert self.theta is not None
        best, error = self._comparable(self.theta), self._comparable(theta - self.theta)
        slopes = slice(int(design.intercept), None)
        # Past its first row, the triangle sees the columns with their means taken out.
        spread = _length(best @ design.root[slopes].T)
        # The floor for a zero optimum. Only where the target is all zero can the start set it.
        floor = 1e-3 * (design.y_typical or _length(problem.first_layer(start) @ design.root.T)) or 1e-300
        best, weighted = best * design.column_sizes, error * design.column_sizes
        return _length(error @ design.root.T) / max(spread, floor), max(
            _length(weighted) / max(_length(best), floor),
            _length(weighted[:, slopes]) / max(_length(best[:, slopes]), floor),  # a large intercept hides nothing
        )

    def is_near(self, theta: Array, loss: float, start: Array) -> bool:
        assert self.loss is not None
        gap = (loss - self.loss) / (self.problem.loss_scale or 1.0)
        if self.theta is None:
            return gap <= NEAR_PREDICTIONS**2
        if not self.problem.model.quadratic and gap <= 1e-12:
            return True  # a piecewise loss can have a flat bottom, all of it optimal
        predictions, weights = self.errors(theta, start)
        return predictions <= NEAR_PREDICTIONS and weights <= NEAR_THETA

    def _comparable(self, theta: Array) -> Array:
        layer = self.problem.spectrum.determined(self.problem.first_layer(theta))
        return layer - layer.mean(axis=0) if len(layer) > 1 else layer  # softmax ignores a shift of all classes


def _length(values: Array) -> float:
    return float(np.sqrt(np.vdot(values, values)))


def _half_square(error: Array, rows: Rows) -> tuple[Array]:
    image = rows.forward(error)
    return (0.5 * np.vecdot(image, image),)


def _has_sure_rows(problem: Problem, theta: Array) -> bool:
    """A quick test that spares most data the search for a separating direction."""
    scores = (rows.forward(problem.first_layer(theta)[None]) for rows in problem.design.blocks)
    return any(np.abs(block).max() > SURE_MARGIN / 2 for block in scores)


def _minimize(problem: Problem) -> tuple[Array, bool]:
    """L-BFGS until rounding stops it, in coordinates where the columns are orthonormal and the loss is near 1."""
    from scipy.optimize import minimize

    scale = problem.loss_scale or 1.0
    whitening = problem.spectrum.whitening * np.sqrt(scale)

    def theta_at(position: Array) -> Array:
        return (position.reshape(problem.model.units, -1) @ whitening.T).ravel()

    def evaluate(position: Array) -> tuple[float, Array]:
        point = problem.at(theta_at(position))
        if not np.isfinite(point.loss):  # too long a step: send the line search back
            return 1e10, np.zeros_like(position)
        return float(point.loss) / scale, (problem.first_layer(point.gradient) @ whitening).ravel() / scale

    position = np.zeros(problem.model.units * whitening.shape[1])
    if not position.size:
        return np.zeros(problem.size), True
    options = {"ftol": 0, "gtol": 1e-11, "maxcor": 30, "maxiter": 5000, "maxls": 50}
    with one_blas_thread():
        found = minimize(evaluate, position, jac=True, method="L-BFGS-B", options=options)
    return theta_at(found.x), bool(np.abs(found.jac).max() < 1e-6 and found.fun < 1e10)
