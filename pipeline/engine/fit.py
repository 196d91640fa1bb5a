"""A job's settings and its dataset, as the objects of the descent."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from pipeline.data.dataset import Dataset
from pipeline.data.features import held_out, polynomial, polynomial_names
from pipeline.descent.design import Design
from pipeline.descent.models import MODELS, Model
from pipeline.descent.models.plugin import PluginLoss
from pipeline.descent.optimizers import OPTIMIZERS, Optimizer
from pipeline.descent.optimizers.plugin import PluginOptimizer
from pipeline.descent.optimum import Optimum
from pipeline.descent.problem import Problem
from pipeline.descent.rates import decay_period, safe_rate
from pipeline.descent.rows import Array, Rows
from pipeline.descent.run import Run
from pipeline.engine.plugins import Plugin, own_arguments
from pipeline.jobs.job import section
from pipeline.jobs.schema import Settings
from pipeline.support.errors import GdsweepError

T = TypeVar("T")
Plugins = Mapping[str, Plugin]  # by group

MAX_CLASSES = 100
TWO_CLASS_MODELS = ("logistic", "adaline", "svm")
STARTS: dict[str, Callable[[np.random.Generator, int], Array]] = {
    "zeros": lambda rng, size: np.zeros(size),
    "ones": lambda rng, size: np.ones(size),
    "uniform": lambda rng, size: rng.random(size),
    "normal": lambda rng, size: rng.standard_normal(size),
}


@dataclass(frozen=True, eq=False)
class Fit:
    """A model on a dataset, with any penalty."""

    model: Model
    classes: tuple[str, ...]
    names: list[str]  # of theta
    design: Design
    test: list[Rows]

    @classmethod
    def of(cls, settings: Settings, dataset: Dataset, plugins: Plugins) -> "Fit":
        classes = classes_for(settings, dataset)
        model = model_for(settings, len(classes), plugins)
        x, y = polynomial(dataset.x, settings["data.degree"]), model.encode(class_numbers(dataset, classes))
        test = tested_rows(settings, dataset, classes)
        train = ~test if test.any() else slice(None)
        design = Design(x[train], y[train], model.intercept, settings["data.standardize"])
        held = design.scaling.blocks(x[test], y[test]) if test.any() else []
        return cls(model.suited_to(design), classes, theta_names(settings, dataset, model, classes), design, held)

    def problem(self, settings: Settings) -> Problem:
        return Problem(self.design, self.model, settings["model.l2"])


class Builder:
    """Makes runs, and shares what they have in common. It holds only what the current batch uses."""

    def __init__(self) -> None:
        self._current: dict[Any, Any] = {}
        self._previous: dict[Any, Any] = {}

    def next_batch(self, digests: set[str]) -> None:
        self._previous = {key: value for key, value in self._current.items() if key[0] in digests}
        self._current = {}

    def build(self, settings: Settings, dataset: Dataset, plugins: Plugins, whole_path: bool) -> tuple[Run, Fit]:
        key = dataset.digest, fit_key(settings), plugins.get("model")
        fit = self._shared(key, lambda: Fit.of(settings, dataset, plugins))
        optimum = self._shared((*key, settings["model.l2"]), lambda: Optimum.of(fit.problem(settings)))
        optimizer, batch_size = optimizer_for(settings, plugins), settings.get("optimizer.batch_size")
        if settings["init"] == "given":
            start = optimum.problem.from_user(np.array(settings["init.theta"]))
        else:
            start = STARTS[settings["init"]](np.random.default_rng(settings.get("init.seed", 0)), len(fit.names))
        lr = settings["optimizer.lr"]
        hyperparameters = {} if "optimizer" in plugins else own_arguments(settings, "optimizer")
        hyperparameters |= {
            name: value for name, value in section(settings, "optimizer").items() if name in ("decay", "decay_steps")
        }
        if hyperparameters.get("decay_steps") == "auto":
            hyperparameters["decay_steps"] = decay_period(optimum.problem, batch_size, settings["stop.max_iter"])
        if lr == "auto":
            if "eps" in hyperparameters:  # so that the target's unit changes nothing
                hyperparameters["eps"] *= optimum.problem.gradient_scale or 1.0
            lr = safe_rate(optimum, optimizer, start, batch_size, hyperparameters.get("momentum", 0.0))
        run = Run(
            optimum,
            start,
            optimizer,
            lr,
            hyperparameters,
            schedule=settings.get("optimizer.schedule", "constant"),
            batch_size=batch_size,
            shuffle_seed=settings.get("optimizer.seed", 0),
            rule=settings["stop"],
            tol=settings.get("stop.tol", 0.0),
            max_iter=settings["stop.max_iter"],
            whole_path=whole_path,
        )
        return run, fit

    def _shared(self, key: Any, make: Callable[[], T]) -> T:
        if key not in self._current:
            self._current[key] = self._previous[key] if key in self._previous else make()
        return self._current[key]


def fit_key(settings: Settings, ignoring: tuple[str, ...] = ("model.l2",)) -> str:
    wanted = {
        key: value for key, value in settings.items() if key.startswith(("data", "model")) and key not in ignoring
    }
    return json.dumps(wanted, sort_keys=True)


def tested_rows(settings: Settings, dataset: Dataset, classes: tuple[str, ...]) -> Array:
    if not settings["data.test_fraction"]:
        return np.zeros(len(dataset.y), bool)
    # Drawn among the file's rows, so that features with different gaps are tested on the same rows.
    test = held_out(dataset.source_count or len(dataset.y), settings["data.test_fraction"], settings["data.seed"])
    test = test if dataset.source_rows is None else test[dataset.source_rows]
    if not test.any() or np.sum(~test) < 2:
        raise GdsweepError(
            f"data.test_fraction={settings['data.test_fraction']} holds out {test.sum()} of {len(test)} rows. "
            + ("Lower it." if test.any() else "Raise it.")
        )
    if classes and len(np.unique(dataset.y[~test])) < len(classes):
        raise GdsweepError("A class has no row left to train on. Lower data.test_fraction, or change data.seed.")
    return test


def classes_for(settings: Settings, dataset: Dataset) -> tuple[str, ...]:
    """The labels that the model tells apart, or none for regression. Refuses a model that does not suit them."""
    name, task = settings["model"], settings.get("model.task")
    if "model._target_" in settings:
        return ()
    if name in ("linear", "huber") or task == "regression":
        if dataset.classes:
            raise _unsuited(name, dataset, len(dataset.classes), "fits numbers")
        return ()
    values = np.unique(dataset.y)
    if task == "auto" and not (dataset.classes or len(values) == 2 or settings["data"] == "classification"):
        return ()
    if name in TWO_CLASS_MODELS and len(values) != 2:
        raise _unsuited(name, dataset, len(values), "needs two classes")
    if not 2 <= len(values) <= MAX_CLASSES or (len(values) > 2 and np.any(values % 1)):
        raise _unsuited(name, dataset, len(values), f"needs 2 to {MAX_CLASSES} classes")
    return dataset.classes or tuple(np.format_float_positional(value, trim="-") for value in values)


def class_numbers(dataset: Dataset, classes: tuple[str, ...]) -> Array:
    """The target as it is, where there are no classes."""
    return np.unique(dataset.y, return_inverse=True)[1].astype(float) if classes and not dataset.classes else dataset.y


def model_for(settings: Settings, classes: int, plugins: Plugins) -> Model:
    if "model" in plugins:
        return PluginLoss(settings["model.intercept"], 0, *plugins["model"].instance("model", settings))
    own = {
        name: value for name, value in own_arguments(settings, "model").items() if name != "task" and value != "auto"
    }
    return MODELS[settings["model"]](settings["model.intercept"], classes, **own)


def optimizer_for(settings: Settings, plugins: Plugins) -> Optimizer:
    if "optimizer" in plugins:
        return PluginOptimizer(*plugins["optimizer"].instance("optimizer", settings))
    return OPTIMIZERS[settings["optimizer"]]


def theta_names(settings: Settings, dataset: Dataset, model: Model, classes: tuple[str, ...]) -> list[str]:
    """Distinct. Where a name of ours meets one of the data's, ours gives way."""
    columns = ["intercept"] * model.intercept + polynomial_names(dataset.features, settings["data.degree"])
    own = range(model.intercept, model.intercept + len(dataset.features))
    return _distinct(model.names(_distinct(columns, own), classes), range(0))


def _distinct(names: list[str], first: range) -> list[str]:
    taken: set[str] = set()
    for at in [*first, *(at for at in range(len(names)) if at not in first)]:
        while names[at] in taken:
            names[at] = f"({names[at]})"
        taken.add(names[at])
    return names


def _unsuited(model: str, dataset: Dataset, count: int, wants: str) -> GdsweepError:
    labels = bool(dataset.classes) or (count <= 20 and not np.any(dataset.y % 1))
    if count == 1 or (dataset.classes and count > MAX_CLASSES):
        remedy = "Choose another data.target."
    elif labels:
        remedy = f"Use model={'logistic, svm or adaline' if count == 2 else 'softmax or mlp'}, or another data.target."
    else:
        remedy = "Use model=linear, huber or mlp, or another data.target."
    kind = "class" + "es" * (count > 1) if labels else "distinct values"
    return GdsweepError(f"model={model} {wants}, but the target '{dataset.target}' has {count:,} {kind}. {remedy}")
