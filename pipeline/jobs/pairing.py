"""Whether a job's optimizer and stop rule can work on its problem."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from pipeline.data.base import REFIT
from pipeline.jobs.job import Job
from pipeline.optimizers.registry import OPTIMIZERS
from pipeline.support.errors import GdsweepError


class Unfit(NamedTuple):
    option: str
    cause: str  # follows the option's name in a sentence
    group: str = "optimizer"


class PairingError(GdsweepError):
    def __init__(self, unfit: Unfit, remedy: str = "") -> None:
        super().__init__(f"{unfit.group}={unfit.option} {unfit.cause}. {remedy}".rstrip())
        self.unfit = unfit


def check_pairing(job: Job) -> None:
    _check_stop(job)
    demands = dict(_demands(job))
    for cause, is_met in demands.items():
        if not is_met(job.optimizer):
            others = [name for name, other in OPTIMIZERS.items() if all(met(other) for met in demands.values())]
            raise PairingError(Unfit(job.optimizer.name, cause), f"These do: {', '.join(others)}.")


def check_pace(job: Job) -> None:
    """Refuses a very slow job that a glob led to, so that nobody waits for hours on one that they did not name."""
    if job.model.is_foreign and job.optimizer.cancels_noise:
        cause = "calls a plug-in's loss twice for each mini-batch, which is slow, so it runs only by name"
        raise PairingError(Unfit(job.optimizer.name, cause))


def notes_on(passed_over: Iterable[Unfit]) -> list[str]:
    """A sentence for each cause."""
    by_cause: dict[tuple[str, str], list[str]] = {}
    for option, cause, group in passed_over:
        by_cause.setdefault((group, cause), []).append(option)
    return [
        f"Passing over {group}={','.join(names)}: {'each' if len(names) > 1 else 'it'} {cause}."
        for (group, cause), names in by_cause.items()
    ]


def _check_stop(job: Job) -> None:
    if job.stop.knows_best and job.data.fold != REFIT:
        raise GdsweepError(f"stop.best_step is for data.fold={REFIT}, which has no validation rows. Leave it out.")
    if not job.stop.keeps_best or job.data.validates:
        return
    lack, remedy = "there are none", "Set data.folds, such as 5."
    if not job.model.takes_data:
        lack, remedy = f"model={job.model.name} has no rows", "Choose another stop rule."
    elif job.data.fold == REFIT:
        remedy = "Say where the refit ends, with stop.best_step."
    elif job.data.has_test_rows:
        remedy = f"Test rows would no longer test a step that they had chosen. {remedy}"
    raise PairingError(Unfit(job.stop.name, f"watches the loss on validation rows, and {lack}", "stop"), remedy)


def _demands(job: Job) -> Iterator[tuple[str, Callable[[Any], bool]]]:
    """What is said of an optimizer that fails each, and the test."""
    model = job.model
    if job.optimizer.batch_size:
        yield "needs all rows for each step, so it takes no optimizer.batch_size", lambda one: one.takes_mini_batches
    elif job.optimizer.cancels_noise or not model.takes_data:  # else those that do would bring their own
        needed = "an optimizer.batch_size" if model.takes_data else f"data, which model={model.name} has not"
        yield f"goes through the rows in mini-batches, so it needs {needed}", lambda one: not one.cancels_noise
    if not model.is_linear:
        cause = f"remembers a slope for each row of a linear model, so it does not work on model={model.name}"
        yield cause, lambda one: not one.needs_linear_model
    if not model.penalty.is_smooth:
        asked = "model.l1" if model.penalty.l1 else "model.lower or model.upper"
        yield f"takes no proximal steps, so it takes no {asked}", lambda one: one.is_proximal
    if job.optimizer.needs_optimum and not model.has_optimum:
        cause = f"needs the optimum's loss, so it does not work on model={model.name}"
        yield cause, lambda one: not one.needs_optimum
