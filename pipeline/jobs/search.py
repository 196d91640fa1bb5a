"""Which points of the swept axes are tried."""

import itertools
import math
import random
from collections.abc import Generator, Sequence
from typing import Any

from pipeline.jobs.axes import Axis, Interval, too_many
from pipeline.jobs.schema import MAX_JOBS, Settings
from pipeline.support.errors import GdsweepError

Point = Sequence[Any]  # a value for each axis
# Yields a round of points, and is sent how bad each turned out.
Search = Generator[list[Point], list[float], None]

TRIALS_PER_ROUND = 8


def grid(axes: Sequence[Axis], options: Settings) -> Search:
    lists = [axis.listed(options["search.points"]) for axis in axes]
    count = math.prod(map(len, lists))
    if count > MAX_JOBS:
        raise too_many(count, " x ".join(axis.key for axis in axes))
    yield list(itertools.product(*lists))


def zipped(axes: Sequence[Axis], options: Settings) -> Search:
    lists = {axis.key: axis.listed(options["search.points"]) for axis in axes}
    if len(set(map(len, lists.values()))) > 1:
        lengths = ", ".join(f"{key} has {len(values)}" for key, values in lists.items())
        raise GdsweepError(f"search=zip needs lists of one length, but {lengths}.")
    yield list(zip(*lists.values(), strict=True)) or [()]


def at_random(axes: Sequence[Axis], options: Settings) -> Search:
    """Each axis has its own stream, so more trials or another order of overrides keep the points already tried."""

    def draws(axis: Axis) -> list[Any]:
        rng, values = random.Random(f"{options['search.seed']} {axis.key}"), axis.values
        shares = [rng.random() for _ in range(options["search.trials"])]
        return [
            values.at(share) if isinstance(values, Interval) else values[int(share * len(values))] for share in shares
        ]

    yield list(zip(*map(draws, axes), strict=True))


def tpe(axes: Sequence[Axis], options: Settings) -> Search:
    """A seeded sampler that is told the same results asks for the same points, and so resumes."""
    try:
        import optuna
    except ImportError:
        raise GdsweepError(
            "search=tpe needs Optuna. Install gdsweep with its tpe extra, or pip install optuna."
        ) from None

    def suggest(trial: optuna.Trial, axis: Axis) -> Any:
        values = axis.values
        if not isinstance(values, Interval):
            return values[trial.suggest_categorical(axis.key, range(len(values)))]
        if values.whole:
            return trial.suggest_int(axis.key, math.ceil(values.low), math.floor(values.high), log=values.log)
        return values.tidy(trial.suggest_float(axis.key, values.low, values.high, log=values.log))

    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        sampler = optuna.samplers.TPESampler(seed=options["search.seed"], n_startup_trials=TRIALS_PER_ROUND)
        study = optuna.create_study(sampler=sampler)
        for done in range(0, options["search.trials"], TRIALS_PER_ROUND):
            trials = [study.ask() for _ in range(min(TRIALS_PER_ROUND, options["search.trials"] - done))]
            ordered = sorted(axes, key=lambda axis: axis.key)
            chosen = [{axis.key: suggest(trial, axis) for axis in ordered} for trial in trials]
            results = yield [[values[axis.key] for axis in axes] for values in chosen]
            for trial, result in zip(trials, results, strict=True):
                study.tell(trial, result)
    finally:
        optuna.logging.set_verbosity(verbosity)


def check_metric(metric: str, settings: Settings) -> None:
    if metric.startswith("test_") and not settings["data.test_fraction"]:
        raise GdsweepError(f"search.metric={metric} needs held-out rows. Set data.test_fraction, such as 0.2.")
    lacking = {"accuracy": ("linear", "huber"), "r2": ("logistic", "adaline", "svm", "softmax"), "final_gap": ("mlp",)}
    if settings["model"] in lacking.get(metric.removeprefix("test_"), ()):
        raise GdsweepError(f"search.metric={metric} is no metric of model={settings['model']}. Choose another.")


def badness(metric: str, status: str, metrics: Settings) -> float:
    """What `tpe` minimizes."""
    if status in ("diverged", "failed"):
        return math.inf
    if metric in ("speed", "iterations"):
        if status == "converged":
            return float(metrics["gradient_evals"])
        return 1e9 + math.log(max(metrics.get("final_gap", metrics["grad_norm"]), 1e-300))
    if metric not in metrics:
        raise GdsweepError(f"search.metric={metric}: these runs have no such metric.")
    return float(-metrics[metric] if metric.endswith(("r2", "accuracy")) else metrics[metric])


SEARCHES = {"grid": grid, "zip": zipped, "random": at_random, "tpe": tpe}
