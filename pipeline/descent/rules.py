"""The stop rules. Each holds one measure of a step against a threshold."""

from dataclasses import dataclass

import numpy as np

from pipeline.problems.problem import TIGHT, Point, Problem
from pipeline.support.arrays import Array, norms
from pipeline.support.kinds import MAX_STEPS, NOT_NEGATIVE, Or, whole
from pipeline.support.parts import AUTO, Part, key


@dataclass(frozen=True)
class StopRule(Part):
    group = "stop"

    max_iter: int = key(whole(1, MAX_STEPS), "The most steps that a run takes")
    tol: float = key(Or(NOT_NEGATIVE, AUTO), "The rule's threshold")

    can_be_met = True
    is_relative = False  # its threshold has no unit, so stop.tol can be auto

    def threshold(self, problem: Problem, first_gradient: Array) -> float:
        return self.tol

    def is_met(self, window: Point, steps: Array, weights: Array, threshold: Array) -> Array:
        """(runs, steps). The window begins with the step before these."""
        raise NotImplementedError

    def enough(self, problem: Problem, gradient: Array, shrinking: Array) -> Array | float:
        """For theory: how small a gradient's part along each eigendirection of the Hessian must get."""
        raise NotImplementedError


class Relative(StopRule):
    """The gradient is at most tol times its natural size, whatever the units."""

    is_relative = True

    def threshold(self, problem: Problem, first_gradient: Array) -> float:
        return problem.small_gradient(self.tol) or self.tol * float(norms(first_gradient * problem.gradient_weights))

    def is_met(self, window: Point, steps: Array, weights: Array, threshold: Array) -> Array:
        return norms(window.gradient[:, 1:] * weights[:, None]) <= threshold

    def enough(self, problem: Problem, gradient: Array, shrinking: Array) -> Array:
        assert problem.hessian is not None
        weights = np.linalg.norm(problem.hessian.vectors * problem.gradient_weights, axis=1)
        return (problem.small_gradient(self.tol) or self.tol * np.linalg.norm(gradient * weights)) / weights


class Gradient(StopRule):
    """After the update whose gradient was shorter than tol, as tutorials do."""

    def is_met(self, window: Point, steps: Array, weights: Array, threshold: Array) -> Array:
        return (norms(window.gradient[:, :-1]) < threshold) & (steps > 0)

    def enough(self, problem: Problem, gradient: Array, shrinking: Array) -> float:
        return self.tol


class LossChange(StopRule):
    """An update changed the loss by at most tol."""

    def is_met(self, window: Point, steps: Array, weights: Array, threshold: Array) -> Array:
        return (np.abs(np.diff(window.loss)) <= threshold) & (steps > 0)

    def enough(self, problem: Problem, gradient: Array, shrinking: Array) -> Array:
        assert problem.hessian is not None
        return np.sqrt(2 * self.tol * problem.hessian.values / -np.expm1(-2 * shrinking))


@dataclass(frozen=True)
class Iterations(Relative):
    """Exactly max_iter updates. Advice on how many are needed aims at full accuracy."""

    tol: float = TIGHT  # and so no key

    can_be_met = False

    def is_met(self, window: Point, steps: Array, weights: Array, threshold: Array) -> Array:
        return np.zeros(window.loss[:, 1:].shape, bool)


RULES: dict[str, type[StopRule]] = {
    "relative": Relative,
    "gradient": Gradient,
    "loss_change": LossChange,
    "iterations": Iterations,
}
