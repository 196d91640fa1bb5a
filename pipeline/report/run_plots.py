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
class Path:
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
        """To whose theta the last step goes back, where the run stopped early."""
        return int(self.metrics.get("best_step", self.last_step))

    @property
    def onward(self) -> History:
        """Without a last step that goes back."""
        if self.result_step == self.last_step:
            return self.history
        return History(**{name: values[:-1] for name, values in self.history.arrays().items()})


@dataclass(frozen=True)
class Fitted:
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
    fitted: Fitted | None  # where it has data

    def surface(self, names: Sequence[str], optimum: Array | None) -> Surface:
        return Surface(names, self.minima or ([] if optimum is None else [optimum]), self.loss, self.side)


def draw_run(path: Path, scene: Scene | None) -> dict[str, Picture]:
    plots = {"loss": partial(_loss, path), "gradient": partial(_gradient, path)}
    if scene and (fitted := scene.fitted):
        if fitted.classes:
            plots["fit"] = partial(_confusion if is_sparse(fitted.x) else _boundary, path, fitted)
        elif not np.isnan(fitted.predict(path.history.theta[:1], fitted.x[:1])).all():  # a plug-in may lack predict()
            draw = _fitted_lines if len(fitted.features) == 1 and not is_sparse(fitted.x) else _predicted_against_actual
            plots["fit"] = partial(draw, path, fitted)
    if scene and len(path.names) == 2:
        plots["path"] = partial(_contours, path, scene.surface(path.names, path.optimum))
    return {name: picture(draw) for name, draw in plots.items()}


def _by_step(axes: Axes, steps: Array, values: Array, title: str, name: str, log: bool) -> Line2D:
    shown = sampled_steps(len(steps))
    (line,) = axes.plot(steps[shown], values[shown], color=BLUE, marker="o" if len(steps) <= 40 else "", markersize=5)
    axes.set(title=title, xlabel="step", ylabel=name)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    if log and values.min() >= 0 and values.max() > 30 * values[values > 0].min(initial=np.inf):
        logarithmic(axes, "y")
    return line


def _loss(path: Path, axes: Axes) -> None:
    loss, onward = path.history.loss, path.onward.loss
    title = f"Loss: {path.status} after {counted(path.last_step, 'step')}"
    line = _by_step(axes, np.arange(len(onward)), onward, title, "loss", log=True)
    entries: Entries = []
    if path.history.gap is not None:
        closest = np.argmin(path.history.gap)
        best = loss[closest] - path.history.gap[closest]
        if best > 1e-9 * loss[closest]:  # else it is lost in rounding, or zero
            entries.append((axes.axhline(best, color=GREEN, linestyle="--", linewidth=1.5), f"optimum {best:.6g}"))
    if name := next((name for name in HELD_OUT_CURVES if name in path.history.arrays()), None):
        legend(axes, [(line, f"training {loss[-1]:.4g}"), *entries, *_held_out_loss(path, name, axes)], ncols=2)
    elif entries:
        legend(axes, [(line, f"last {loss[-1]:.6g}"), *entries])


def _held_out_loss(path: Path, name: str, axes: Axes) -> Entries:
    curve, baseline = path.onward.arrays()[name], path.metrics.get(baseline_name(name), np.nan)
    lowest = int(path.metrics.get("best_step", np.argmin(curve)))
    shown = np.union1d(sampled_steps(len(curve)), [lowest])
    (line,) = axes.plot(shown, curve[shown], color=ORANGE, marker=axes.lines[0].get_marker(), markersize=5)
    (dot,) = axes.plot(lowest, curve[lowest], "D", color=ORANGE, markeredgecolor="black", markersize=8)
    entries: Entries = [
        (line, f"{ROWS[name.removesuffix('loss')]} {path.history.arrays()[name][-1]:.4g}"),
        (dot, f"{'kept' if 'best_step' in path.metrics else 'lowest'}: step {lowest:,}"),
    ]
    if np.isfinite(baseline):
        rule = axes.axhline(baseline, color=GREY, linestyle=":", linewidth=1.5)
        entries.append((rule, f"{BASELINES['loss']} {baseline:.4g}"))
    close_in(axes, baseline, [np.array([path.onward.loss, curve])], headroom=0.3)
    return entries


def _gradient(path: Path, axes: Axes) -> None:
    if len(path.names) == 1:
        axes.axhline(0, color=GREY, linewidth=1)
        _by_step(axes, path.onward.step, path.onward.gradient[:, 0], "Gradient", "gradient", log=False)
    else:
        norms = path.onward.grad_norm
        _by_step(axes, np.arange(len(norms)), norms, "Gradient", "length of the gradient", log=True)


def _milestones(path: Path, count: int) -> Array:
    """Places in the kept history that are evenly spread along theta's way, without the last."""
    theta = path.history.theta[: np.searchsorted(path.history.step, path.result_step) + 1]
    if path.status == "diverged":
        return np.arange(min(count, len(theta) - 1))
    way = np.concatenate([[0], np.cumsum(np.linalg.norm(np.diff(theta, axis=0), axis=1))])
    places = np.unique(np.searchsorted(way, way[-1] * np.linspace(0, 0.92, count)))
    return places[places < len(theta) - 1]


def _scatter(axes: Axes, scene: Fitted, x: Array, y: Array) -> list[tuple[object, str]]:
    size, held = 26 if len(x) < 300 else 9, scene.held_out
    entries: list[tuple[object, str]] = [
        (axes.scatter(x[~held], y[~held], size, GREY, alpha=0.7, linewidths=0), "data")
    ]
    if held.any():
        entries.append((axes.scatter(x[held], y[held], size, facecolors="none", edgecolors=RED), "held out"))
    return entries


def _fitted_lines(path: Path, scene: Fitted, axes: Axes) -> None:
    entries = _scatter(axes, scene, scene.x[:, 0], scene.y)
    axes.autoscale_view()
    low, high = axes.get_ylim()  # the data sets the scale, however far off a line is
    axes.set_ylim(low, high + 0.2 * (high - low))  # with room for the legend
    grid, places = np.linspace(scene.x.min(), scene.x.max(), 200), _milestones(path, 5)
    lines = scene.predict(path.history.theta[[*places, -1]], grid[:, None]).clip(-1e150, 1e150)
    for place, values, shade in zip(places, lines, np.linspace(0.35, 0.75, len(places)), strict=False):
        (line,) = axes.plot(grid, values, color=colormaps["Blues"](shade), linewidth=1.3)
        entries.append((line, f"step {path.history.step[place]:,}"))
    (line,) = axes.plot(grid, lines[-1], color="#08306b", linewidth=3.5)
    legend(
        axes,
        [*entries, (line, f"step {path.result_step:,} ({path.status})")],
        loc="upper center",
        ncols=4,
        columnspacing=1,
    )
    axes.set(title="The fit, step by step", xlabel=plain(scene.features[0]), ylabel=plain(scene.target))


def _predicted_against_actual(path: Path, scene: Fitted, axes: Axes) -> None:
    entries = _scatter(axes, scene, scene.y, scene.predict(path.history.theta[-1:], scene.x)[0].clip(-1e150, 1e150))
    ends = [scene.y.min(), scene.y.max()]
    legend(axes, [*entries, (axes.plot(ends, ends, color=BLUE)[0], "a perfect fit")])
    name = plain(scene.target, 30)
    axes.set(
        title=f"Predicted against actual at step {path.result_step:,}",
        xlabel=f"actual {name}",
        ylabel=f"predicted {name}",
    )


def _boundary(path: Path, scene: Fitted, axes: Axes) -> None:
    """With more than two features, in the plane along which the rows vary most."""
    count, centre, title = len(scene.features), scene.x.mean(axis=0), f"Decision boundary at step {path.result_step:,}"
    if count == 1:
        points, basis, centre = np.column_stack([scene.x, scene.y]), np.array([[1.0], [0.0]]), 0
        names = [scene.features[0], "class number"]
    elif count == 2:
        points, basis, centre, names = scene.x, np.eye(2), 0, list(scene.features)
    else:
        scale = np.where(scene.x.std(axis=0) > 0, scene.x.std(axis=0), 1)
        directions = _principal_directions((scene.x - centre) / scale)
        points, basis = (scene.x - centre) / scale @ directions.T, directions * scale
        names, title = (
            ["first principal component", "second principal component"],
            f"{title}, in a slice of {count} features",
        )
    colours, entries = [PALETTE[number % len(PALETTE)] for number in range(len(scene.classes))], []
    for number, name in enumerate(scene.classes):
        x, y = points[scene.y == number].T
        entries.append((axes.scatter(x, y, 24, colours[number], edgecolors="white", linewidths=0.4), name))
    axes.autoscale_view()
    side = 250 if count < 100 else 80
    across, up = np.meshgrid(np.linspace(*axes.get_xlim(), side), np.linspace(*axes.get_ylim(), side))
    plane = np.column_stack([across.ravel(), up.ravel()])
    parts = np.array_split(plane, max(count * side**2 // 10**6, 1))
    regions = np.concatenate([scene.predict(path.history.theta[-1:], centre + part @ basis)[0] for part in parts])
    regions, extent = regions.reshape(across.shape), (*axes.get_xlim(), *axes.get_ylim())
    shades: Any = {"cmap": ListedColormap(colours), "vmin": -0.5, "vmax": len(colours) - 0.5, "alpha": 0.14}
    axes.imshow(regions, extent=extent, origin="lower", aspect="auto", interpolation="nearest", **shades)
    for number in np.unique(regions)[1:]:
        axes.contour(across, up, regions == number, [0.5], colors="#08306b", linewidths=2)
    legend(axes, entries[: len(PALETTE)])
    axes.set(title=title, xlabel=plain(names[0]), ylabel=plain(names[1]))
    axes.grid(False)


def _confusion(path: Path, fitted: Fitted, axes: Axes) -> None:
    """No plane shows much of sparse rows, so they are counted by their class and its prediction."""
    count = len(fitted.classes)
    shown = fitted.held_out if fitted.held_out.any() else ~fitted.held_out
    predicted = fitted.predict(path.history.theta[-1:], fitted.x)[0]
    counts = np.bincount((fitted.y.astype(int) * count + predicted)[shown], minlength=count**2).reshape(count, count)
    axes.imshow(counts, cmap="Blues", vmin=0, aspect="auto")
    for (row, column), rows in np.ndenumerate(counts if count <= len(PALETTE) else []):
        axes.text(
            column, row, f"{rows:,}", ha="center", va="center", color="white" if 2 * rows > counts.max() else "black"
        )
    named = range(0, count, -(-count // len(PALETTE)))
    names = [plain(fitted.classes[number], 10) for number in named]
    axes.set(xticks=named, xticklabels=names, yticks=named, yticklabels=names, xlabel="predicted", ylabel="actual")
    which = counted(int(shown.sum()), "held-out row" if fitted.held_out.any() else "row")
    axes.set_title(f"A sample of {which} at step {path.result_step:,}")
    axes.grid(False)


def _principal_directions(x: Array) -> Array:
    """The first two, from a few products: a whole SVD of thousands of features takes seconds."""
    span = np.random.default_rng(0).normal(size=(x.shape[1], 10))
    for _ in range(6):
        span = np.linalg.qr(x.T @ (x @ span))[0]
    return np.linalg.svd(x @ span, full_matrices=False)[2][:2] @ span.T


def _contours(path: Path, surface: Surface, axes: Axes) -> None:
    theta, title = path.onward.theta, "Theta's path over the loss"
    if path.status == "diverged":  # the first steps show why; the last would show nothing else
        loss = path.history.loss[path.history.step]
        theta = theta[: max(int(np.argmax(np.append(loss > 30 * abs(loss[0]), True))), 2)]
        title += f", up to step {path.history.step[len(theta) - 1]:,}"
    draw_contours(axes, surface, theta)
    shown = theta[sampled_steps(len(theta))]
    entries = [
        (axes.plot(*shown.T, color=BLUE, marker="o", markersize=4, linewidth=1.5)[0], "path"),
        (axes.plot(*theta[0], "s", color="black", markersize=8)[0], "start"),
    ]
    if path.result_step < path.last_step:
        entries.append((axes.plot(*path.history.theta[-1], "D", color=ORANGE, markersize=8)[0], "kept"))
    if surface.optima:
        entries.append((axes.plot(*np.transpose(surface.optima), "*", color=RED, markersize=15)[0], "optimum"))
    legend(axes, entries)
    axes.set_title(title)
