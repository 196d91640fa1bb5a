"""The stop rules. Each holds one measure of a step against a threshold."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pipeline.problems.problem import TIGHT, Point, Problem
from pipeline.support.arrays import Array, length, norms
from pipeline.support.kinds import MAX_STEPS, NOT_NEGATIVE, Or, whole
from pipeline.support.parts import AUTO, Part, key


class Modes(NamedTuple):
    """The eigendirections of a Hessian, along each of which theory lets a descent move alone."""

    curvatures: Array
    shrinking: Array  # minus the logarithm of what a step leaves of the error
    weights: Array  # by which the gradient along it has no unit
    gradient: Array  # its size at the start

    def steps_until(self, enough: Array | float) -> float:
        needed = np.log(np.maximum(self.gradient / enough, 1)) / self.shrinking
        return float(np.max(needed, where=self.gradient > 0, initial=0))


@dataclass(frozen=True)
class StopRule(Part):
    group = "stop"

    max_iter: int = key(whole(1, MAX_STEPS), "The most steps that a run takes")
    tol: float = key(Or(NOT_NEGATIVE, AUTO), "The stop rule's threshold; a smaller one asks for more accuracy")

    can_be_met = watches_gradient = True
    is_relative = False  # its threshold has no unit, so stop.tol can be auto

    @property
    def keeps_best(self) -> bool:
        """Whether its result is the theta with the lowest validation loss."""
        return False

    @property
    def knows_best(self) -> bool:
        """Whether it ends at a step that other runs' validation rows chose."""
        return False

    def threshold(self, problem: Problem, first_gradient: Array) -> float:
        return self.tol

    def is_met(self, window: Point, steps: Array, weights: Array, threshold: Array) -> Array:
        """(runs, steps). The window begins with the step before these. With `keeps_best`, they count from the best."""
        raise NotImplementedError

    def enough(self, problem: Problem, modes: Modes) -> Array | float:
        """For theory: how small the gradient must get along each direction."""
        raise NotImplementedError


class Relative(StopRule):
    """The gradient is at most tol times its natural size, whatever the units."""

    is_relative = True

    def threshold(self, problem: Problem, first_gradient: Array) -> float:
        return problem.small_gradient(self.tol) or self.tol * problem.steepness(first_gradient)

    def is_met(self, window: Point, steps: Array, weights: Array, threshold: Array) -> Array:
        return norms(window.gradient[:, 1:] * weights[:, None]) <= threshold

    def enough(self, problem: Problem, modes: Modes) -> Array:
        return (problem.small_gradient(self.tol) or self.tol * length(modes.gradient * modes.weights)) / modes.weights


class Gradient(StopRule):
    """Ends after the update whose gradient was shorter than tol, as tutorials do."""

    def is_met(self, window: Point, steps: Array, weights: Array, threshold: Array) -> Array:
        return (norms(window.gradient[:, :-1]) < threshold) & (steps > 0)

    def enough(self, problem: Problem, modes: Modes) -> float:
        return self.tol


class LossChange(StopRule):
    """An update changed the loss by at most tol."""

    watches_gradient = False

    def is_met(self, window: Point, steps: Array, weights: Array, threshold: Array) -> Array:
        return (np.abs(np.diff(window.loss)) <= threshold) & (steps > 0)

    def enough(self, problem: Problem, modes: Modes) -> Array:
        return np.sqrt(2 * self.tol * modes.curvatures / -np.expm1(-2 * modes.shrinking))


@dataclass(frozen=True)
class Iterations(Relative):
    """Exactly max_iter updates. Advice on how many are needed aims at full accuracy."""

    tol: float = TIGHT  # and so no key

    can_be_met = False

    def is_met(self, window: Point, steps: Array, weights: Array, threshold: Array) -> Array:
        return np.zeros(window.loss[:, 1:].shape, bool)


@dataclass(frozen=True)
class Early(Iterations):
    """The validation loss has not improved for `patience` steps."""

    patience: int = key(whole(1, MAX_STEPS), "How many steps the validation loss may go without improving")
    best_step: int | None = key(Or(whole(1, MAX_STEPS), None), "Where a refit ends, as it has no validation rows")

    can_be_met = True
    is_relative = watches_gradient = False

    @property
    def keeps_best(self) -> bool:
        return self.best_step is None

    @property
    def knows_best(self) -> bool:
        return self.best_step is not None

    def threshold(self, problem: Problem, first_gradient: Array) -> float:
        return self.best_step or self.patience

    def is_met(self, window: Point, steps: Array, weights: Array, threshold: Array) -> Array:
        return steps >= threshold


RULES: dict[str, type[StopRule]] = {
    "relative": Relative,
    "gradient": Gradient,
    "loss_change": LossChange,
    "iterations": Iterations,
    "early": Early,
}
