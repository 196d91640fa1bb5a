"""What an optimizer declares."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from pipeline.optimizers.oracle import Oracle, Outset
from pipeline.optimizers.rates import RATE, multiple_of
from pipeline.optimizers.schedules import SCHEDULES, Timescale, decay_period
from pipeline.optimizers.theory import Recurrence
from pipeline.problems.problem import Point
from pipeline.support.arrays import Array
from pipeline.support.kinds import MAX_STEPS, SEED, Choice, Kind, Number, Or, whole
from pipeline.support.parts import AUTO, Part, key
from pipeline.support.words import either


class NoState(NamedTuple):
    pass


def _schedule_key(name: str, kind: Kind, meaning: str, **facts: Any) -> Any:
    readers = [option for option, schedule in SCHEDULES.items() if name in schedule.keys]
    needs = f"optimizer.schedule={either(readers)}"
    return key(kind, meaning, applies=lambda optimizer: optimizer.schedule in readers, needs=needs, **facts)


def _with_rate(optimizer: "Optimizer", outset: Outset) -> "Optimizer":
    if multiple := multiple_of(optimizer.lr):
        return replace(optimizer, lr=float(multiple / outset.problem.curvature(outset.start)))
    return optimizer.at_safe_rate(outset)


def _with_decay_period(optimizer: "Optimizer", outset: Outset) -> "Optimizer":
    return replace(optimizer, decay_steps=decay_period(outset.problem, optimizer.batch_size, outset.max_iter))


@dataclass(frozen=True)
class Optimizer(Part):
    """Most need only give `init` and `update`.

    Those two and `step` serve several runs at once: each key that is a number is then a column with a row for each
    run. The state is a NamedTuple of arrays with the runs first, and is replaced rather than changed.
    """

    group = "optimizer"

    lr: float = key(
        Or(RATE, AUTO),
        "The learning rate, which scales each step; auto picks a safe one, and L is the largest curvature",
        automatic=_with_rate,
        needs="an optimizer with a single rate",
    )
    batch_size: int | None = key(
        Or(whole(1, 100_000_000), None), "How many rows each update sees; null is all of them", same_in_batch=True
    )
    seed: int = key(
        SEED,
        "Shuffles the mini-batches",
        applies=lambda optimizer: optimizer.batch_size is not None,
        needs="optimizer.batch_size",
    )
    schedule: str = key(Choice((AUTO, *SCHEDULES)), "How the rate changes from step to step")
    decay: float = _schedule_key(
        "decay",
        Or(Number("a number above 0 and at most 1", 0, 1, open_below=True), AUTO),
        "The factor by which each decay cuts the rate; auto is 0.5",
    )
    decay_steps: int = _schedule_key(
        "decay_steps",
        Or(whole(1, MAX_STEPS), AUTO),
        "The steps from one decay of the rate to the next",
        automatic=_with_decay_period,
    )
    warmup: int | None = key(Or(whole(0, MAX_STEPS), None), "How many first steps the rate takes to rise to lr")

    takes_mini_batches = True
    cancels_noise = False  # that of mini-batches, which it needs; so a constant rate gets to the optimum
    is_anchored = False  # `update` gets a batch's gradient less that at the epoch's start, plus the whole one there
    needs_linear_model = False
    needs_optimum = False  # it steers by the optimum's loss
    finds_its_rate = False  # so lr hardly matters
    is_proximal = False  # a proximal step after each update leads it to the optimum, so it takes l1 and bounds
    normalizes = False  # its steps are about lr long, whatever the gradient's size
    jitters = False  # at a constant rate it never comes to rest, even on all rows
    is_dependable = False  # it converges on hard problems too, so no remedy advises another
    is_known = True  # well enough to advise its automatic settings
    is_foreign = False  # its code may raise
    mini_batch_tolerance = 1e-5  # for stop.tol=auto

    def init(self, point: Point) -> Any:
        return NoState()

    def update(self, theta: Array, gradient: Array, state: Any, lr: Array) -> tuple[Array, Any]:
        """The next theta and state. It is plain arithmetic, and so runs on NumPy arrays and compiled alike."""
        raise NotImplementedError

    def step(self, oracle: Oracle, point: Point, state: Any, lr: Array) -> tuple[Point, Any]:
        """The next point and state: after one update, or an epoch of them."""
        if self.batch_size is None:
            theta, state = self.update(point.theta, point.gradient, state, lr)
            return oracle.at(oracle.proximal(theta, lr)), state
        if not self.is_foreign and oracle.compiled_from(self.batch_size) == 0:
            points, _, state = oracle.descend(self, point, state, lr[None])
            return points.take(1), state
        theta, state = self.epoch(oracle, self.batch_size, point.theta, state, lr)
        return oracle.for_the_log(theta), state

    def epoch(self, oracle: Oracle, batch_size: int, theta: Array, state: Any, lr: Array) -> tuple[Array, Any]:
        """An update for each mini-batch, in Python, for where the whole step cannot be compiled."""
        for gradient_at, share in oracle.epoch(batch_size):
            theta, state = self.update(theta, gradient_at(theta), state, lr)
            theta = oracle.proximal(theta, share * lr)
        return theta, state

    @property
    def is_noisy(self) -> bool:
        return self.batch_size is not None and not self.cancels_noise

    @property
    def is_elementwise(self) -> bool:
        """Whether a step is `update` and nothing else, so that a whole window of steps can be compiled."""
        return type(self).step is Optimizer.step and not self.is_foreign

    def check(self, parameters: int) -> None:
        """Refuses an optimizer that is wrongly written."""

    def rates(self, steps: Array, max_iter: Array) -> Array:
        """The rate of the update from each of these steps. The schedule begins where the warm-up ends."""
        lr: Any = self.lr
        if self.warmup is not None:
            lr = lr * np.minimum((steps + 1) / np.maximum(self.warmup, 1), 1)
            steps, max_iter = np.maximum(steps - self.warmup, 0), np.maximum(max_iter - self.warmup, 1)
        return lr * SCHEDULES[self.schedule].share(steps, Timescale(self.decay, self.decay_steps, max_iter))

    def at_safe_rate(self, outset: Outset) -> Self:
        """The optimizer with the rate of lr=auto: one over the largest curvature."""
        curvature = outset.problem.curvature(outset.start) * outset.problem.batch_steepness(self.batch_size)
        return replace(self, lr=float(self.noise_damping / curvature))

    @property
    def noise_damping(self) -> float:
        """The share of the safe rate that is left, for an optimizer that adds up the noise of mini-batches."""
        return 1.0

    @property
    def recurrence(self) -> Recurrence | None:
        """Its theory, where it has one."""
        return None

    def metrics(self) -> dict[str, float]:
        """The numbers that its automatic keys came to."""
        values = {name: getattr(self, name) for name, spec in self.declared_keys().items() if spec.automatic}
        return {name: value for name, value in values.items() if value is not None}


@dataclass(frozen=True)
class SelfPaced(Optimizer):
    """It works out the length of each step from the loss on all rows."""

    schedule: str = "constant"  # and so no key
    warmup: None = None

    takes_mini_batches, finds_its_rate = False, True
