"""What the plots of one run need, gathered from its settings, result and data."""

import numpy as np

from pipeline.data.dataset import Dataset
from pipeline.descent.result import Result
from pipeline.descent.rows import Array
from pipeline.engine.fit import Fit, Plugins, class_numbers, classes_for, tested_rows
from pipeline.engine.predictor import Predictor
from pipeline.jobs.schema import Settings
from pipeline.record.inputs import Inputs
from pipeline.record.reading import Recorded
from pipeline.report.run_plots import Path, Scene, draw_run
from pipeline.report.style import Picture
from pipeline.support.errors import GdsweepError
from pipeline.support.observer import Observer

MAX_POINTS = 1500
MAX_CONTOUR_ROWS = 20_000


def recorded_figures(recorded: Recorded, inputs: Inputs, observer: Observer) -> dict[str, Picture]:
    if recorded.run.status == "failed":
        return {}
    try:
        dataset, plugins = inputs.dataset(recorded), inputs.plugins(recorded)
    except GdsweepError as error:
        observer.note(f"Only the curves are drawn. {error}")
        return run_figures(recorded.settings, recorded.result, None, {})
    return run_figures(recorded.settings, recorded.result, dataset, plugins)


def run_figures(settings: Settings, result: Result, dataset: Dataset | None, plugins: Plugins) -> dict[str, Picture]:
    """Without the dataset, only the curves."""
    optimum = None if result.optimum is None else np.array(result.optimum, dtype=float)
    path = Path(result.status, list(result.theta), result.history, optimum)
    if dataset is None:
        return draw_run(path, None)
    classes = classes_for(settings, dataset)
    rows = np.sort(np.random.default_rng(0).permutation(len(dataset.y))[:MAX_POINTS])

    def loss(theta: Array) -> Array:
        problem = Fit.of(settings, dataset, plugins).problem(settings)
        with np.errstate(all="ignore"):
            return problem.objective.take(np.zeros(len(theta), int)).at(problem.from_user(theta)).loss

    scene = Scene(
        x=dataset.x[rows],
        y=class_numbers(dataset, classes)[rows],
        held_out=tested_rows(settings, dataset, classes)[rows],
        features=dataset.features,
        target=dataset.target,
        classes=classes,
        predict=Predictor.of(settings, len(classes), plugins).values,
        loss=loss,
        costly=len(dataset.y) > MAX_CONTOUR_ROWS or bool(plugins),
    )
    return draw_run(path, scene)
