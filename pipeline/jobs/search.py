"""Which points of the swept axes are tried."""

import itertools
import math
import random
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pipeline.jobs.axes import MAX_JOBS, Axis, Interval, too_many
from pipeline.jobs.job import Job
from pipeline.support.errors import GdsweepError
from pipeline.support.kinds import SEED, Choice, whole
from pipeline.support.metrics import SOUGHT, higher_is_better
from pipeline.support.parts import AUTO, Part, key
from pipeline.support.statuses import WRECKED

Trial = Sequence[Any]  # a value for each axis
Trials = Generator[list[Trial], list[float], None]  # yields a round, and is sent how bad each trial turned out

TRIALS_PER_ROUND = 8
SCORES = ("r2", "accuracy", "test_r2", "test_accuracy", "val_r2", "val_accuracy", "val_auc", "val_loss")
UNCONVERGED = 1e9  # worse than any count of evaluations


class Search(Part):
    group = "search"

    samples = False  # it may never reach some values of an axis
    learns = False  # each round depends on the results of those before

    @property
    def ranks_by(self) -> str | None:
        """The validation score that chooses its winner, where that is not the usual one."""
        return None

    def rounds(self, axes: Sequence[Axis]) -> Trials:
        raise NotImplementedError

    def check(self, job: Job) -> None:
        """Refuses a job whose result it could not use."""

    def badness(self, job: Job, status: str, metrics: Mapping[str, float]) -> float:
        return 0.0

    def trials_after(self, done: int) -> int:
        """How many it may add in later rounds."""
        return 0


@dataclass(frozen=True)
class GridSearch(Search):
    points: int = key(whole(1, MAX_JOBS), "How many evenly spaced values an interval gives")

    def rounds(self, axes: Sequence[Axis]) -> Trials:
        lists = [axis.listed(self.points) for axis in axes]
        if (count := math.prod(map(len, lists))) > MAX_JOBS:
            raise too_many(count, " x ".join(axis.key for axis in axes))
        yield list(itertools.product(*lists))


class ZipSearch(GridSearch):
    def rounds(self, axes: Sequence[Axis]) -> Trials:
        lists = {axis.key: axis.listed(self.points) for axis in axes}
        if len(set(map(len, lists.values()))) > 1:
            lengths = ", ".join(f"{key} has {len(values)}" for key, values in lists.items())
            raise GdsweepError(f"search=zip needs lists of one length, but {lengths}.")
        yield list(zip(*lists.values(), strict=True)) or [()]


@dataclass(frozen=True)
class RandomSearch(Search):
    """Each axis has its own stream, so more trials or another order of overrides keep the points already tried."""

    trials: int = key(whole(1, MAX_JOBS), "How many points are tried")
    seed: int = key(SEED, "Draws the points that are tried")

    samples = True

    def rounds(self, axes: Sequence[Axis]) -> Trials:
        yield list(zip(*map(self._draws, axes), strict=True))

    def _draws(self, axis: Axis) -> list[Any]:
        rng, values = random.Random(f"{self.seed} {axis.key}"), axis.values
        shares = [rng.random() for _ in range(self.trials)]
        return [values.at(one) if isinstance(values, Interval) else values[int(one * len(values))] for one in shares]


@dataclass(frozen=True)
class TpeSearch(RandomSearch):
    """A seeded sampler that is told the same results asks for the same points, and so resumes."""

    metric: str = key(
        Choice((AUTO, "speed", "final_loss", "final_gap", "iterations", *SCORES)),
        "What the search seeks the best value of; auto is the validation score with data.folds, else speed",
    )

    learns = True

    @property
    def ranks_by(self) -> str | None:
        return self.metric if self.metric in SOUGHT else None

    def trials_after(self, done: int) -> int:
        return max(self.trials - done, 0)

    def rounds(self, axes: Sequence[Axis]) -> Trials:
        try:
            import optuna
        except ImportError:
            raise GdsweepError(
                "search=tpe needs Optuna. Install gdsweep with its tpe extra, or pip install optuna."
            ) from None
        verbosity, ordered = optuna.logging.get_verbosity(), sorted(axes, key=lambda axis: axis.key)
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        try:
            sampler = optuna.samplers.TPESampler(seed=self.seed, n_startup_trials=TRIALS_PER_ROUND)
            study = optuna.create_study(sampler=sampler)
            for done in range(0, self.trials, TRIALS_PER_ROUND):
                trials = [study.ask() for _ in range(min(TRIALS_PER_ROUND, self.trials - done))]
                chosen = [{axis.key: _suggested(trial, axis) for axis in ordered} for trial in trials]
                results = yield [[values[axis.key] for axis in axes] for values in chosen]
                for trial, result in zip(trials, results, strict=True):
                    study.tell(trial, result)
        finally:
            optuna.logging.set_verbosity(verbosity)

    def check(self, job: Job) -> None:
        rows, _, kind = self.metric.rpartition("_") if self.metric in SCORES else ("", "", self.metric)
        if rows == "val" and not job.data.validates:
            raise GdsweepError(f"search.metric={self.metric} needs validation rows. Set data.folds, such as 5.")
        if rows == "test" and job.data.validates:
            raise GdsweepError(f"With data.folds, test rows choose nothing. Use search.metric=val_{kind}.")
        if rows == "test" and not job.data.has_test_rows:
            raise GdsweepError(f"search.metric={self.metric} needs held-out rows. Set data.test_fraction, such as 0.2.")
        logged = {"accuracy": job.model.class_counts, "r2": job.model.takes_values, "final_gap": job.model.has_optimum}
        if not logged.get("accuracy" if kind == "auc" else kind, True):
            raise GdsweepError(f"search.metric={self.metric} is no metric of model={job.model.name}. Choose another.")

    def badness(self, job: Job, status: str, metrics: Mapping[str, float]) -> float:
        if status in WRECKED:
            return math.inf
        if self.metric == AUTO and job.data.validates:
            if not metrics.keys() & {"r2", "accuracy"}:  # a plug-in may predict nothing
                return metrics.get("val_loss", math.inf)
            return -metrics.get("val_accuracy", metrics.get("val_r2", 0.0))  # equal targets have no R squared
        if self.metric in (AUTO, "speed", "iterations"):
            if status == "converged":
                return metrics["gradient_evals"]
            return UNCONVERGED + math.log(max(metrics.get("final_gap", metrics["grad_norm"]), 1e-300))
        if self.metric not in metrics:
            raise GdsweepError(f"search.metric={self.metric}: these runs have no such metric.")
        return -metrics[self.metric] if higher_is_better(self.metric) else metrics[self.metric]


def _suggested(trial: Any, axis: Axis) -> Any:
    values = axis.values
    if not isinstance(values, Interval):
        return values[trial.suggest_categorical(axis.key, range(len(values)))]
    if values.whole:
        return trial.suggest_int(axis.key, math.ceil(values.low), math.floor(values.high), log=values.log)
    return values.tidy(trial.suggest_float(axis.key, values.low, values.high, log=values.log))


SEARCHES: dict[str, type[Search]] = {"grid": GridSearch, "zip": ZipSearch, "random": RandomSearch, "tpe": TpeSearch}
