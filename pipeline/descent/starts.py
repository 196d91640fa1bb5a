"""Where a descent begins."""

from dataclasses import dataclass

import numpy as np

from pipeline.problems.penalty import Penalty
from pipeline.problems.problem import Problem
from pipeline.support.arrays import Array
from pipeline.support.errors import GdsweepError
from pipeline.support.kinds import SEED, ListOf, Number
from pipeline.support.parts import AUTO, Part, key


class Start(Part):
    group = "init"

    def theta_for(self, problem: Problem, taken_seed: int | None) -> Array:
        """The start, in the coordinates of the descent. The stream of `taken_seed` has made the data."""
        raise NotImplementedError

    def check(self, parameters: int, order: str) -> None:
        """Refuses a model that it does not suit. `order` says in words what its parameters are."""

    def may_break(self, penalty: Penalty) -> bool:
        """Whether it can lie outside these bounds. Only the data's scale tells for sure."""
        return penalty.is_bounded

    def check_within(self, problem: Problem) -> None:
        """Refuses bounds that it lies outside of."""
        theta = self.theta_for(problem, None)
        for at in np.flatnonzero(theta != problem.within_bounds(theta))[:1]:
            value, bound = (problem.to_user(one)[at] for one in (theta, problem.within_bounds(theta)))
            side = "below model.lower" if theta[at] < problem.within_bounds(theta)[at] else "above model.upper"
            raise GdsweepError(
                f"init={self.name} starts {problem.names[at]} at {value:.12g}, which is {side}={bound:.12g}. "
                "Choose a start within the bounds: init=auto is the one nearest to zero."
            )

    @property
    def in_users_units(self) -> tuple[float, ...] | None:
        """Its theta, where that is stated in the data's units."""
        return None


class Own(Start):
    """The model's own. Where that is zero, a job has Zeros in its place."""

    def theta_for(self, problem: Problem, taken_seed: int | None) -> Array:
        return problem.own_start

    def may_break(self, penalty: Penalty) -> bool:
        return False


class Zeros(Start):
    def theta_for(self, problem: Problem, taken_seed: int | None) -> Array:
        return np.zeros(problem.size)

    def may_break(self, penalty: Penalty) -> bool:
        return not penalty.allows_zero


class Ones(Start):
    def theta_for(self, problem: Problem, taken_seed: int | None) -> Array:
        return np.ones(problem.size)


@dataclass(frozen=True)
class Uniform(Start):
    seed: int = key(SEED, "Draws the random start")

    def theta_for(self, problem: Problem, taken_seed: int | None) -> Array:
        stream = np.random.default_rng(self.seed)
        return problem.within_bounds(self.draw(stream.spawn(1)[0] if self.seed == taken_seed else stream, problem.size))

    def draw(self, stream: "np.random.Generator", size: int) -> Array:
        return stream.random(size)

    def may_break(self, penalty: Penalty) -> bool:
        return False


class Normal(Uniform):
    def draw(self, stream: "np.random.Generator", size: int) -> Array:
        return stream.standard_normal(size)


@dataclass(frozen=True)
class Given(Start):
    theta: tuple[float, ...] = key(
        ListOf(Number("a number", -1e100, 1e100), "a list of numbers, such as [0,1]"),
        "The start, in the data's units, intercept first",
    )

    def theta_for(self, problem: Problem, taken_seed: int | None) -> Array:
        return problem.from_user(np.array(self.theta))

    @property
    def in_users_units(self) -> tuple[float, ...]:
        return self.theta

    def check(self, parameters: int, order: str) -> None:
        if len(self.theta) != parameters:
            raise GdsweepError(f"init.theta has {len(self.theta)} values, but this model takes {parameters}: {order}.")


STARTS: dict[str, type[Start]] = {
    AUTO: Own,
    "zeros": Zeros,
    "ones": Ones,
    "uniform": Uniform,
    "normal": Normal,
    "given": Given,
}
