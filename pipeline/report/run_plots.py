"""The plots of one run."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from pipeline.data.matrices import Matrix, is_sparse
from pipeline.descent.history import HELD_OUT_CURVES
from pipeline.descent.result import History
from pipeline.report.contours import Surface, draw_contours
from pipeline.report.palette import BLUE, GREEN, GREY, ORANGE, PALETTE, RED
from pipeline.report.style import Entries, Picture, close_in, legend, logarithmic, picture, plain, sampled_steps
from pipeline.support.arrays import Array
from pipeline.support.baselines import BASELINES, ROWS, baseline_name
from pipeline.support.words import counted


@dataclass(frozen=True)
class Course:
    """How one run went."""

    status: str
    names: Sequence[str]
    history: History
    optimum: Array | None
    metrics: Mapping[str, float]

    @property
    def last_step(self) -> int:
        return len(self.history.loss) - 1

    @property
    def result_step(self) -> int:
        """The step whose theta is the result: the last, or the best where the run stopped early."""
        return int(self.metrics.get("best_step", self.last_step))

    @property
    def onward(self) -> History:
        """The history without a last step that goes back."""
        if self.result_step == self.last_step:
            return self.history
        return History(**{name: values[:-1] for name, values in self.history.arrays().items()})


@dataclass(frozen=True)
class ShownData:
    """The data, and the model's view of it. All in the user's units."""

    x: Matrix
    y: Array
    held_out: Array
    features: Sequence[str]
    target: str
    classes: Sequence[str]
    predict: Callable[[Array, Array], Array]  # thetas and rows -> (thetas, rows)


@dataclass(frozen=True)
class Scene:
    """A run's problem, in the user's units."""

    loss: Callable[[Array], Array]  # NaN outside its bounds
    side: int  # of the grid on which it can be afforded
    minima: Sequence[Array]  # where it states them
    data: ShownData | None  # where it has data

    def surface(self, names: Sequence[str], optimum: Array | None) -> Surface:
        return Surface(names, self.minima or ([] if optimum is None else [optimum]), self.loss, self.side)


def draw_run(course: Course, scene: Scene | None) -> dict[str, Picture]:
    plots = {"loss": partial(_loss, course), "gradient": partial(_gradient, course)}
    if scene and (data := scene.data):
        if data.classes:
            plots["fit"] = partial(_confusion if is_sparse(data.x) else _boundary, course, data)
        elif not np.isnan(data.predict(course.history.theta[:1], data.x[:1])).all():  # a plug-in may lack predict()
            draw = _fitted_lines if len(data.features) == 1 and not is_sparse(data.x) else _predicted_against_actual
            plots["fit"] = partial(draw, course, data)
    if scene and len(course.names) == 2:
        plots["path"] = partial(_contours, course, scene.surface(course.names, course.optimum))
    return {name: picture(draw) for name, draw in plots.items()}


def _by_step(axes: Axes, steps: Array, values: Array, title: str, name: str, log: bool) -> Line2D:
    shown = sampled_steps(len(steps))
    (line,) = axes.plot(steps[shown], values[shown], color=BLUE, marker="o" if len(steps) <= 40 else "", markersize=5)
    axes.set(title=title, xlabel="step", ylabel=name)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    if log and values.min() >= 0 and values.max() > 30 * values[values > 0].min(initial=np.inf):
        logarithmic(axes, "y")
    return line


def _loss(course: Course, axes: Axes) -> None:
    loss, onward = course.history.loss, course.onward.loss
    title = f"Loss: {course.status} after {counted(course.last_step, 'step')}"
    line = _by_step(axes, np.arange(len(onward)), onward, title, "loss", log=True)
    entries: Entries = []
    if course.history.gap is not None:
        closest = np.argmin(course.history.gap)
        best = loss[closest] - course.history.gap[closest]
        if best > 1e-9 * loss[closest]:  # else it is lost in rounding, or zero
            entries.append((axes.axhline(best, color=GREEN, linestyle="--", linewidth=1.5), f"optimum {best:.6g}"))
    if name := next((name for name in HELD_OUT_CURVES if name in course.history.arrays()), None):
        legend(axes, [(line, f"training {loss[-1]:.4g}"), *entries, *_held_out_loss(course, name, axes)], ncols=2)
    elif entries:
        legend(axes, [(line, f"last {loss[-1]:.6g}"), *entries])


def _held_out_loss(course: Course, name: str, axes: Axes) -> Entries:
    curve, baseline = course.onward.arrays()[name], course.metrics.get(baseline_name(name), np.nan)
    lowest = int(course.metrics.get("best_step", np.argmin(curve)))
    shown = np.union1d(sampled_steps(len(curve)), [lowest])
    (line,) = axes.plot(shown, curve[shown], color=ORANGE, marker=axes.lines[0].get_marker(), markersize=5)
    (dot,) = axes.plot(lowest, curve[lowest], "D", color=ORANGE, markeredgecolor="black", markersize=8)
    entries: Entries = [
        (line, f"{ROWS[name.removesuffix('loss')]} {course.history.arrays()[name][-1]:.4g}"),
        (dot, f"{'kept' if 'best_step' in course.metrics else 'lowest'}: step {lowest:,}"),
    ]
    if np.isfinite(baseline):
        rule = axes.axhline(baseline, color=GREY, linestyle=":", linewidth=1.5)
        entries.append((rule, f"{BASELINES['loss']} {baseline:.4g}"))
    close_in(axes, baseline, [np.array([course.onward.loss, curve])], headroom=0.3)
    return entries


def _gradient(course: Course, axes: Axes) -> None:
    if len(course.names) == 1:
        axes.axhline(0, color=GREY, linewidth=1)
        _by_step(axes, course.onward.step, course.onward.gradient[:, 0], "Gradient", "gradient", log=False)
    else:
        norms = course.onward.grad_norm
        _by_step(axes, np.arange(len(norms)), norms, "Gradient", "length of the gradient", log=True)


def _milestones(course: Course, count: int) -> Array:
    """Places in the kept history that are evenly spread along theta's way, without the last."""
    theta = course.history.theta[: np.searchsorted(course.history.step, course.result_step) + 1]
    if course.status == "diverged":
        return np.arange(min(count, len(theta) - 1))
    way = np.concatenate([[0], np.cumsum(np.linalg.norm(np.diff(theta, axis=0), axis=1))])
    places = np.unique(np.searchsorted(way, way[-1] * np.linspace(0, 0.92, count)))
    return places[places < len(theta) - 1]


def _scatter(axes: Axes, data: ShownData, x: Array, y: Array) -> Entries:
    size, held = 26 if len(x) < 300 else 9, data.held_out
    entries: Entries = [(axes.scatter(x[~held], y[~held], size, GREY, alpha=0.7, linewidths=0), "data")]
    if held.any():
        entries.append((axes.scatter(x[held], y[held], size, facecolors="none", edgecolors=RED), "held out"))
    return entries


def _fitted_lines(course: Course, data: ShownData, axes: Axes) -> None:
    entries = _scatter(axes, data, data.x[:, 0], data.y)
    axes.autoscale_view()
    low, high = axes.get_ylim()  # the data sets the scale, however far off a line is
    axes.set_ylim(low, high + 0.2 * (high - low))  # with room for the legend
    grid, places = np.linspace(data.x.min(), data.x.max(), 200), _milestones(course, 5)
    lines = data.predict(course.history.theta[[*places, -1]], grid[:, None]).clip(-1e150, 1e150)
    for place, values, shade in zip(places, lines, np.linspace(0.35, 0.75, len(places)), strict=False):
        (line,) = axes.plot(grid, values, color=colormaps["Blues"](shade), linewidth=1.3)
        entries.append((line, f"step {course.history.step[place]:,}"))
    (line,) = axes.plot(grid, lines[-1], color="#08306b", linewidth=3.5)
    legend(
        axes,
        [*entries, (line, f"step {course.result_step:,} ({course.status})")],
        loc="upper center",
        ncols=4,
        columnspacing=1,
    )
    axes.set(title="The fit, step by step", xlabel=plain(data.features[0]), ylabel=plain(data.target))


def _predicted_against_actual(course: Course, data: ShownData, axes: Axes) -> None:
    entries = _scatter(axes, data, data.y, data.predict(course.history.theta[-1:], data.x)[0].clip(-1e150, 1e150))
    ends = [data.y.min(), data.y.max()]
    legend(axes, [*entries, (axes.plot(ends, ends, color=BLUE)[0], "a perfect fit")])
    name = plain(data.target, 30)
    axes.set(
        title=f"Predicted against actual at step {course.result_step:,}",
        xlabel=f"actual {name}",
        ylabel=f"predicted {name}",
    )


def _boundary(course: Course, data: ShownData, axes: Axes) -> None:
    """With more than two features, in the plane along which the rows vary most."""
    count, centre, title = len(data.features), data.x.mean(axis=0), f"Decision boundary at step {course.result_step:,}"
    if count == 1:
        points, basis, centre = np.column_stack([data.x, data.y]), np.array([[1.0], [0.0]]), 0
        names = [data.features[0], "class number"]
    elif count == 2:
        points, basis, centre, names = data.x, np.eye(2), 0, list(data.features)
    else:
        scale = np.where(data.x.std(axis=0) > 0, data.x.std(axis=0), 1)
        directions = _principal_directions((data.x - centre) / scale)
        points, basis = (data.x - centre) / scale @ directions.T, directions * scale
        names = ["first principal component", "second principal component"]
        title += f", in a slice of {count} features"
    colours, entries = [PALETTE[number % len(PALETTE)] for number in range(len(data.classes))], []
    for number, name in enumerate(data.classes):
        x, y = points[data.y == number].T
        entries.append((axes.scatter(x, y, 24, colours[number], edgecolors="white", linewidths=0.4), name))
    axes.autoscale_view()
    side = 250 if count < 100 else 80
    across, up = np.meshgrid(np.linspace(*axes.get_xlim(), side), np.linspace(*axes.get_ylim(), side))
    plane = np.column_stack([across.ravel(), up.ravel()])
    parts = np.array_split(plane, max(count * side**2 // 10**6, 1))
    regions = np.concatenate([data.predict(course.history.theta[-1:], centre + part @ basis)[0] for part in parts])
    regions, extent = regions.reshape(across.shape), (*axes.get_xlim(), *axes.get_ylim())
    shades: Any = {"cmap": ListedColormap(colours), "vmin": -0.5, "vmax": len(colours) - 0.5, "alpha": 0.14}
    axes.imshow(regions, extent=extent, origin="lower", aspect="auto", interpolation="nearest", **shades)
    for number in np.unique(regions)[1:]:
        axes.contour(across, up, regions == number, [0.5], colors="#08306b", linewidths=2)
    legend(axes, entries[: len(PALETTE)])
    axes.set(title=title, xlabel=plain(names[0]), ylabel=plain(names[1]))
    axes.grid(False)


def _confusion(course: Course, data: ShownData, axes: Axes) -> None:
    """No plane shows much of sparse rows, so they are counted by their class and its prediction."""
    count = len(data.classes)
    shown = data.held_out if data.held_out.any() else ~data.held_out
    predicted = data.predict(course.history.theta[-1:], data.x)[0]
    counts = np.bincount((data.y.astype(int) * count + predicted)[shown], minlength=count**2).reshape(count, count)
    axes.imshow(counts, cmap="Blues", vmin=0, aspect="auto")
    for (row, column), rows in np.ndenumerate(counts if count <= len(PALETTE) else []):
        axes.text(
            column, row, f"{rows:,}", ha="center", va="center", color="white" if 2 * rows > counts.max() else "black"
        )
    named = range(0, count, -(-count // len(PALETTE)))
    names = [plain(data.classes[number], 10) for number in named]
    axes.set(xticks=named, xticklabels=names, yticks=named, yticklabels=names, xlabel="predicted", ylabel="actual")
    which = counted(int(shown.sum()), "held-out row" if data.held_out.any() else "row")
    axes.set_title(f"A sample of {which} at step {course.result_step:,}")
    axes.grid(False)


def _principal_directions(x: Array) -> Array:
    """The first two, from a few products: a whole SVD of thousands of features takes seconds."""
    span = np.random.default_rng(0).normal(size=(x.shape[1], 10))
    for _ in range(6):
        span = np.linalg.qr(x.T @ (x @ span))[0]
    return np.linalg.svd(x @ span, full_matrices=False)[2][:2] @ span.T


def _contours(course: Course, surface: Surface, axes: Axes) -> None:
    theta, title = course.onward.theta, "Theta's path over the loss"
    if course.status == "diverged":  # the first steps show why; the last would show nothing else
        loss = course.history.loss[course.history.step]
        theta = theta[: max(int(np.argmax(np.append(loss > 30 * abs(loss[0]), True))), 2)]
        title += f", up to step {course.history.step[len(theta) - 1]:,}"
    draw_contours(axes, surface, theta)
    shown = theta[sampled_steps(len(theta))]
    entries = [
        (axes.plot(*shown.T, color=BLUE, marker="o", markersize=4, linewidth=1.5)[0], "path"),
        (axes.plot(*theta[0], "s", color="black", markersize=8)[0], "start"),
    ]
    if course.result_step < course.last_step:
        entries.append((axes.plot(*course.history.theta[-1], "D", color=ORANGE, markersize=8)[0], "kept"))
    if surface.optima:
        entries.append((axes.plot(*np.transpose(surface.optima), "*", color=RED, markersize=15)[0], "optimum"))
    legend(axes, entries)
    axes.set_title(title)
