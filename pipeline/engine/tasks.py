"""Jobs held against their data and plug-ins, before anything runs or is stored."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pipeline.data.dataset import Dataset
from pipeline.data.features import expanded_count
from pipeline.data.library import Library
from pipeline.descent import NUMERICS_VERSION
from pipeline.descent.models.plugin import PluginLoss
from pipeline.descent.optimizers.plugin import PluginOptimizer
from pipeline.descent.rows import one_blas_thread
from pipeline.engine.fit import (
    Fit,
    Plugins,
    classes_for,
    fit_key,
    model_for,
    optimizer_for,
    tested_rows,
)
from pipeline.engine.plugins import Plugin, describe, own_arguments, targets
from pipeline.jobs.job import Job, job_id
from pipeline.jobs.schema import GENERATED, Settings
from pipeline.support.errors import GdsweepError

MAX_PARAMETERS = 200_000
MAX_PATH_VALUES = 50_000_000
LARGEST_EXPONENT = 100


@dataclass(frozen=True)
class Shape:
    rows: int = 0
    columns: int = 0
    parameters: int = 0


@dataclass(frozen=True)
class Task:
    id: str
    name: str
    settings: Settings
    plugins: Plugins
    shape: Shape
    parent: str | None = None
    error: str | None = None  # a plug-in raised while making the data


class Tasks:
    """Makes the tasks of one launch, and checks each distinct part once."""

    def __init__(self, library: Library, find_plugin: Callable[[str, str], Plugin], whole_path: bool = False) -> None:
        self.library, self.whole_path, self._find_plugin = library, whole_path, find_plugin
        self.summaries: dict[str, None] = {}  # what was read
        self._plugins: dict[tuple[str, str], Plugin] = {}
        self._shapes: dict[str, Shape] = {}
        self._optimizers: set[Any] = set()

    def of(self, jobs: Iterable[Job]) -> list[Task]:
        with one_blas_thread(), np.errstate(all="ignore"):
            return [self._task(job) for job in jobs]

    def dataset(self, settings: Settings, plugins: Plugins) -> Dataset:
        arguments, own = own_arguments(settings, "data"), plugins.get("data")
        if own or settings["data"] in GENERATED:
            arguments["seed"] = settings["data.seed"]
        with one_blas_thread():
            return self.library.load(own.origin if own else settings["data"], arguments, own.generate if own else None)

    def _task(self, job: Job) -> Task:
        settings, plugins = job.settings, {}
        for group, target in targets(settings).items():
            if (group, str(target)) not in self._plugins:
                self._plugins[group, target] = self._find_plugin(target, group)
            plugins[group] = self._plugins[group, target]
        digests = {group: plugin.digest for group, plugin in plugins.items()}
        try:
            # Made-up data follows from its settings, so a finished sweep is known without making it all again.
            digest = None if settings["data"] in GENERATED else self.dataset(settings, plugins).digest
        except Exception as error:
            if isinstance(error, GdsweepError) or "data" not in plugins:
                raise
            identity = job_id(settings, NUMERICS_VERSION, None, digests)
            return Task(identity, job.name, settings, plugins, Shape(), job.parent, describe(error, plugins.values()))
        key = fit_key(settings, ("model.l2", "data.seed") if digest is None else ("model.l2",))
        if key not in self._shapes:
            self._shapes[key] = self._check_fit(settings, plugins)
        self._check_descent(settings, plugins, self._shapes[key])
        identity = job_id(settings, NUMERICS_VERSION, digest, digests)
        return Task(identity, job.name, settings, plugins, self._shapes[key], job.parent)

    def _check_fit(self, settings: Settings, plugins: Plugins) -> Shape:
        dataset, degree = self.dataset(settings, plugins), settings["data.degree"]
        if dataset.summary:
            self.summaries[dataset.summary] = None
        columns = expanded_count(len(dataset.y), len(dataset.features), degree) + settings["model.intercept"]
        _check_magnitudes(dataset, degree)
        classes = classes_for(settings, dataset)
        model = model_for(settings, len(classes), plugins)
        tested_rows(settings, dataset, classes)
        parameters = len(model.penalized(columns))
        if parameters > MAX_PARAMETERS:
            raise GdsweepError(
                f"model={settings['model']} has {parameters:,} parameters here; the limit is {MAX_PARAMETERS:,}."
            )
        if isinstance(model, PluginLoss):
            sample = replace(dataset, x=dataset.x[:200], y=dataset.y[:200], source_rows=None)
            with _only_refusals():
                model.check(Fit.of({**settings, "data.test_fraction": 0}, sample, plugins).design)
        return Shape(len(dataset.y), columns, parameters)

    def _check_descent(self, settings: Settings, plugins: Plugins, shape: Shape) -> None:
        given = len(settings.get("init.theta", ()))
        if given and given != shape.parameters:
            order = "the intercept, then one a feature" if settings["model.intercept"] else "one a feature"
            raise GdsweepError(f"init.theta has {given} values, but this model takes {shape.parameters}: {order}.")
        values = settings["stop.max_iter"] * shape.parameters
        if self.whole_path and values > MAX_PATH_VALUES:
            raise GdsweepError(
                f"theta in tracking.series could come to {values:,} values a run; the limit is {MAX_PATH_VALUES:,}. "
                "Lower stop.max_iter, or leave it out."
            )
        optimizer = optimizer_for(settings, plugins)
        if isinstance(optimizer, PluginOptimizer) and optimizer not in self._optimizers:
            self._optimizers.add(optimizer)
            with _only_refusals():
                optimizer.check(shape.parameters)


@contextlib.contextmanager
def _only_refusals() -> Iterator[None]:
    """Whatever else a plug-in raises is left to fail its own jobs, and no others."""
    try:
        yield
    except GdsweepError:
        raise
    except Exception:
        return


def _check_magnitudes(dataset: Dataset, degree: int) -> None:
    """Past these bounds, squares overflow or vanish."""
    sizes = [*np.maximum(dataset.x.max(axis=0), -dataset.x.min(axis=0)), np.abs(dataset.y).max()]
    powers = [degree] * len(dataset.features) + [1]
    for name, size, power in zip([*dataset.features, dataset.target], sizes, powers, strict=True):
        if size and abs(np.log10(size)) * power > LARGEST_EXPONENT:
            raise GdsweepError(
                f"Column '{name}' has values of size {size:.3g}{f' to the power data.degree={power}' * (power > 1)}; "
                f"the limits are 1e-{LARGEST_EXPONENT} and 1e{LARGEST_EXPONENT}. Change its unit."
            )
