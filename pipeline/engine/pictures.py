"""What plots need of a run, gathered from its settings, result and data."""

from contextlib import suppress
from dataclasses import replace
from functools import cache

import numpy as np

from pipeline.data.base import Source
from pipeline.data.dataset import Dataset
from pipeline.data.features import Polynomial
from pipeline.data.splits import split_of
from pipeline.descent.result import Result
from pipeline.engine.inputs import Inputs
from pipeline.jobs.automatic import problem_for
from pipeline.problems.function import Function
from pipeline.problems.loss import Loss
from pipeline.problems.predictor import Predictor
from pipeline.problems.problem import Objective
from pipeline.problems.targets import class_numbers, classes_for
from pipeline.record.record import Record
from pipeline.report.contours import Surface
from pipeline.report.run_plots import Course, Scene, ShownData, draw_run
from pipeline.report.style import Picture
from pipeline.support.arrays import Array
from pipeline.support.errors import GdsweepError
from pipeline.support.observer import Observer
from pipeline.support.plugin import FAULTS

MAX_POINTS = 1500
MAX_CONTOUR_ROWS = 20_000
COARSE_GRID, USUAL_GRID, FINE_GRID = 24, 70, 300  # points along each side. A narrow valley needs many.


def recorded_figures(record: Record, inputs: Inputs, observer: Observer) -> dict[str, Picture]:
    if record.result.status == "failed":
        return {}
    try:
        scene = _recorded_scene(record, inputs)
    except GdsweepError as error:
        observer.note(f"Only the curves are drawn. {error}")
        scene = None
    return run_figures(record.result, scene)


def run_figures(result: Result, scene: Scene | None) -> dict[str, Picture]:
    """A run's plots, by name. Without a scene, they are only the curves."""
    return draw_run(Course(result.status, list(result.theta), result.history, _optimum(result), result.metrics), scene)


def surface_of(record: Record, inputs: Inputs) -> Surface:
    """The true loss of a run's problem, for the contours beneath many runs."""
    return _recorded_scene(record, inputs).surface(list(record.result.theta), _optimum(record.result))


def scene_of(model: Loss | Function, source: Source, dataset: Dataset) -> Scene:
    problem = cache(lambda: problem_for(model, source, dataset))

    def loss(theta: Array) -> Array:
        theta = problem().from_user(theta)
        with np.errstate(all="ignore"):
            values = _losses(problem().objective, theta, model.is_foreign) + problem().offset
        return np.where((theta == problem().within_bounds(theta)).all(axis=1), values, np.nan)

    minima = model.statement.argmin if model.statement and not model.penalty else ()
    if not model.takes_data:
        return Scene(loss, USUAL_GRID if model.is_foreign else FINE_GRID, minima, None)
    is_costly = len(dataset.y) > MAX_CONTOUR_ROWS or model.is_foreign
    return Scene(loss, COARSE_GRID if is_costly else USUAL_GRID, minima, _shown_data(model, source, dataset))


def _losses(objective: Objective, theta: Array, may_raise: bool) -> Array:
    """A user's loss may raise where no run went, as math.log does. The contours have a hole there."""
    with suppress(*FAULTS if may_raise else ()):
        return objective.take(np.zeros(len(theta), int)).at(theta).loss
    if len(theta) == 1:
        return np.array([np.nan])
    return np.concatenate([_losses(objective, one[None], may_raise) for one in theta])


def _shown_data(model: Loss, source: Source, dataset: Dataset) -> ShownData:
    classes = classes_for(model, dataset)
    split = split_of(source, dataset, classes)
    seen = np.flatnonzero(split.training | split.validation | split.test)
    rows = np.sort(np.random.default_rng(0).permutation(seen)[:MAX_POINTS])
    return ShownData(
        x=dataset.x[rows],
        y=class_numbers(dataset, classes)[rows],
        held_out=~split.training[rows],
        features=dataset.features,
        target=dataset.target,
        classes=classes,
        predict=Predictor(replace(model, classes=len(classes)), Polynomial.of(source.degree, dataset.recipe)).values,
    )


def _recorded_scene(record: Record, inputs: Inputs) -> Scene:
    inputs.require([record], ["data", "model"])
    return scene_of(inputs.part(record, "model"), inputs.part(record, "data"), inputs.dataset(record))


def _optimum(result: Result) -> Array | None:
    return None if result.optimum is None else np.array(result.optimum, dtype=float)
