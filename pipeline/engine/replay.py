"""A closer look at runs that come out otherwise in a changed environment: a replay, and its nudged twins."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, lru_cache
from itertools import islice
from typing import Any

import numpy as np

from pipeline.data.dataset import Dataset
from pipeline.descent.result import Result
from pipeline.descent.rules import Iterations
from pipeline.descent.starts import Given
from pipeline.engine.batches import batches
from pipeline.engine.preflight import Preflight
from pipeline.engine.solve import Solver
from pipeline.jobs.job import Job
from pipeline.optimizers.oracle import Oracle
from pipeline.problems.problem import Point, Problem
from pipeline.record.checking import Rerun
from pipeline.record.record import Record
from pipeline.record.tolerance import TOLERANCE, Measure, Measures
from pipeline.support.arrays import Array, norms
from pipeline.support.cores import one_blas_thread
from pipeline.support.parts import Part

TWINS = 3
NUDGE = 1e-14  # of each parameter: somewhat more than a step's rounding moves it
RUNS_AT_ONCE, THETAS_AT_ONCE = 32, 64

Case = tuple[Job, Rerun]


@dataclass(frozen=True)
class RecordedSteps(Iterations):
    """Ends where the record does. max_iter stays the job's, since a schedule may depend on it."""

    last: int = 0

    def threshold(self, problem: Problem, first_gradient: Array) -> float:
        return self.last

    def is_met(self, window: Point, steps: Array, weights: Array, threshold: Array) -> Array:
        return steps >= threshold


def looked_into(cases: Sequence[Case], preflight: Preflight) -> Iterator[Rerun]:
    """Each rerun with a replay and, where that still leaves doubt, with twins."""
    for start in range(0, len(cases), RUNS_AT_ONCE):
        some = replayed(cases[start : start + RUNS_AT_ONCE], preflight)
        yield from (rerun for _, rerun in some if not _needs_twins(rerun))
        yield from _twinned([(job, rerun) for job, rerun in some if _needs_twins(rerun)], preflight)


def replayed(cases: Sequence[Case], preflight: Preflight) -> list[Case]:
    """Gives the cases back, with a replay for each that is in doubt."""
    replays = _solved([_replay_of(job, rerun) for job, rerun in cases if rerun.is_in_doubt], preflight)
    return [(job, replace(rerun, replay=next(replays)) if rerun.is_in_doubt else rerun) for job, rerun in cases]


def _needs_twins(rerun: Rerun) -> bool:
    return rerun.is_in_doubt and bool(rerun.replay and rerun.replay.theta.keys() == rerun.recorded.result.theta.keys())


def _twinned(cases: Sequence[Case], preflight: Preflight) -> Iterator[Rerun]:
    solver, jobs, pending = Solver(), list[Job](), []
    for job, rerun in cases:
        replay, dataset = _replay_of(job, rerun), preflight.data(job.data)
        assert isinstance(dataset, Dataset)
        with one_blas_thread(), np.errstate(all="ignore"):
            problem = solver.problem(replay, dataset)
            twins, measures = _twins_of(replay, problem), _at_recorded_thetas(problem, rerun.recorded.result)
        # Today's stop rule says nothing about a run of another numerics version.
        free = [] if rerun.recorded.has_other_numerics else [replace(twin, stop=job.stop) for twin in twins]
        jobs += [*twins, *free]
        pending.append((replace(rerun, at_recorded_thetas=measures), len(free)))
    results = _solved(jobs, preflight)
    for rerun, free_count in pending:
        yield replace(rerun, twins=list(islice(results, TWINS)), free_twins=list(islice(results, free_count)))


def _replay_of(job: Job, rerun: Rerun) -> Job:
    recorded, start = rerun.recorded, job.init
    first, todays = recorded.result.history.theta[0], rerun.today.result.history.theta[:1]
    if recorded.has_other_numerics and todays.size == first.size and not np.allclose(first, todays, TOLERANCE, 0):
        start = Given(theta=tuple(first))
    model, optimizer = _pinned(job.model, recorded), _pinned(job.optimizer, recorded)
    # Only its own rule goes back to the best theta, and no number of gdsweep's choosing is in that rule.
    stop = job.stop if job.stop.keeps_best else RecordedSteps(max_iter=job.stop.max_iter, last=recorded.result.steps)
    return replace(job, model=model, optimizer=optimizer, init=start, stop=stop)


def _pinned(part: Part, recorded: Record) -> Any:
    """With the numbers that auto came to. One auto may set other keys too, as that of lr does eps."""
    keys = part.declared_keys()
    if not any(key.is_open(getattr(part, name)) for name, key in keys.items()):
        return part
    numbers: dict[str, Any] = recorded.numbers
    return replace(part, **{name: numbers[part.full_name(name)] for name in keys if part.full_name(name) in numbers})


def _twins_of(job: Job, problem: Problem) -> list[Job]:
    # A part of the gradient may be a sum that cancels, and is then as wrong as the largest part's last bit.
    weights = problem.gradient_weights
    rounding = np.finfo(float).eps * np.nan_to_num(np.abs(problem.origin.gradient * weights), posinf=0).max() / weights
    kind: Any = type(job.optimizer)
    optimizer = _nudging(kind, tuple(rounding))(**{one.name: getattr(job.optimizer, one.name) for one in fields(kind)})
    if (given := job.init.in_users_units) is None:
        return [replace(job, optimizer=optimizer)] * TWINS
    # A start in the data's units is rounded on its way to those of the descent.
    starts = [Given(theta=tuple(theta)) for theta in _nudged_copies(np.array(given))]
    return [replace(job, optimizer=optimizer, init=start) for start in starts]


@lru_cache(maxsize=RUNS_AT_ONCE)
def _nudging(optimizer: Any, gradient_nudges: tuple[float, ...]) -> Any:
    """The optimizer's class, with theta and the gradient nudged before each step.

    A nudged start alone is too little: a descent can forget it to the last bit, and only then turn unstable.
    """
    nudges = np.array(gradient_nudges)

    class Nudging(optimizer):
        @cached_property
        def noise(self) -> np.random.Generator:
            return np.random.default_rng(0)

        def step(self, oracle: Oracle, point: Point, state: Any, lr: Array) -> tuple[Point, Any]:
            first, second = self.noise.standard_normal((2, *point.theta.shape))
            theta, gradient = point.theta * (1 + NUDGE * first), point.gradient + second * nudges
            return super().step(oracle, point._replace(theta=theta, gradient=gradient), state, lr)

    return Nudging


def _at_recorded_thetas(problem: Problem, recorded: Result) -> list[Measures]:
    """However chaotic a path is, each of its thetas has one loss. It is nudged too, as a change of units rounds it."""
    steps, path = recorded.history.step, recorded.history.theta

    def measured(thetas: Array) -> Measures:
        parts = np.split(thetas, range(THETAS_AT_ONCE, len(thetas), THETAS_AT_ONCE))
        points = [problem.together([problem] * len(part)).at(part) for part in parts]
        as_one_run = Point(*(np.concatenate(values)[None] for values in zip(*points, strict=True)))
        _, (loss,), (gradient,) = problem.objective.with_slopes(as_one_run)
        gaps = {} if problem.optimum.loss is None else {"gap": Measure(steps, problem.gaps(thetas[None], loss[None]).T)}
        return {
            "loss": Measure(steps, loss[:, None] + problem.offset),
            **gaps,
            "grad_norm": Measure(steps, norms(gradient)[:, None]),
            **{name: Measure(steps[-1:], score[:, None]) for name, score in problem.scores(thetas[-1:]).items()},
        }

    return [measured(problem.from_user(thetas)) for thetas in (path, *_nudged_copies(path))]


def _nudged_copies(theta: Array) -> list[Array]:
    return [theta * (1 + NUDGE * noise) for noise in np.random.default_rng(0).standard_normal((TWINS, theta.shape[-1]))]


def _solved(jobs: Sequence[Job], preflight: Preflight) -> Iterator[Result]:
    """In the order of the jobs."""
    numbered = [replace(job, name=str(number)) for number, job in enumerate(jobs)]
    results = {
        one.name: one.result for step in Solver().solve_all(batches(numbered, preflight)) for one in step.records
    }
    return (results[job.name] for job in numbered)
