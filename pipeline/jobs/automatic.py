"""The one place where `auto` becomes a value. What it comes to is declared by the parts."""

from dataclasses import replace
from typing import Any, TypeVar

from pipeline.data.base import Source
from pipeline.data.dataset import Dataset
from pipeline.descent.rules import StopRule
from pipeline.descent.run import Asked, Run
from pipeline.jobs.job import Job
from pipeline.optimizers.base import Optimizer
from pipeline.optimizers.oracle import Outset
from pipeline.problems.composite import CompositeFit
from pipeline.problems.fit import Fit
from pipeline.problems.function import Function
from pipeline.problems.loss import Loss
from pipeline.problems.model import Model
from pipeline.problems.penalty import Penalty
from pipeline.problems.problem import Problem
from pipeline.problems.sample import Sample
from pipeline.problems.stated_fit import StatedFit
from pipeline.support.errors import GdsweepError
from pipeline.support.parts import AUTO, Part, Settings

P = TypeVar("P", bound=Part)

USUAL_DECAY = 0.5


def decay_for(values: Settings) -> Any:
    """The schedule's decay. Its default is auto, so that one which the user set can be a library's own `decay`."""
    return USUAL_DECAY if values.get("optimizer.decay") == AUTO else values.get("optimizer.decay")


def schedule_for(optimizer: Optimizer | type[Optimizer], values: Settings) -> Any:
    """A rate that the user chose stays as it is."""
    if values.get("optimizer.schedule") != AUTO:
        return values.get("optimizer.schedule")
    jitters = optimizer.jitters or (values.get("optimizer.batch_size") is not None and not optimizer.cancels_noise)
    return "step" if jitters and values.get("optimizer.lr") == AUTO else "constant"


def start_for(model: Model, values: Settings) -> Any:
    return "zeros" if values.get("init") == AUTO and model.starts_at_zero else values.get("init")


def rule_for(job: Job) -> StopRule:
    if job.stop.tol != AUTO:
        return job.stop
    if not job.stop.is_relative:
        raise GdsweepError(f"stop={job.stop.name} needs a number for stop.tol; auto is for stop=relative.")
    return replace(job.stop, tol=_tolerance(job))


def sample_for(model: Loss, source: Source, dataset: Dataset) -> Sample:
    sample = Sample.of(model, source, dataset)
    return replace(sample, loss=_resolved(sample.loss, sample.design).adapted_to(sample.design))


def fit_for(sample: Sample, penalty: Penalty) -> Problem:
    if sample.loss.statement:
        return StatedFit(sample, penalty)
    return (Fit if penalty.is_smooth else CompositeFit)(sample, penalty)


def problem_for(model: Loss | Function, source: Source, dataset: Dataset) -> Problem:
    return fit_for(sample_for(model, source, dataset), model.penalty) if model.takes_data else model.problem()


def run_for(job: Job, problem: Problem, whole_path: bool = False) -> Run:
    start = job.init.theta_for(problem, job.data.taken_seed)
    optimizer = _resolved(job.optimizer, Outset(problem, start, job.stop.max_iter))
    return Run(problem, start, optimizer, job.stop, Asked(job.optimizer, _tolerance(job)), whole_path)


def _tolerance(job: Job) -> float:
    return job.optimizer.mini_batch_tolerance if job.optimizer.is_noisy else job.model.tolerance


def _resolved(part: P, facts: Any) -> P:
    for name, key in part.declared_keys().items():
        if key.automatic and key.is_open(getattr(part, name)):
            part = key.automatic(part, facts)
    return part
