"""The loss over two parameters, as contours."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes

from pipeline.report.palette import GREY
from pipeline.report.style import plain
from pipeline.support.arrays import Array


@dataclass(frozen=True)
class Surface:
    """A problem's loss, in the user's units."""

    names: Sequence[str]
    optima: Sequence[Array]
    loss: Callable[[Array], Array]  # of each row of thetas
    side: int  # of the grid on which it can be afforded


def draw_contours(axes: Axes, surface: Surface, points: Array) -> None:
    """Around these thetas and the optimum, which set the limits of the axes."""
    known = np.vstack([points, *surface.optima])
    low, high = known.min(axis=0), known.max(axis=0)
    margin = np.maximum(0.15 * (high - low), 0.1 * np.abs(known).max(axis=0))
    margin[margin == 0] = 1
    centre, reach = (low + high) / 2, (high - low) / 2 + margin
    # Widen the flatter direction until the contours close, or they would look like parallel lines.
    middle, *edges = surface.loss(centre + reach * np.array([[0, 0], [1, 0], [0, 1], [-1, 0], [0, -1]]))
    bends = np.add(edges[:2], edges[2:]) - 2 * middle
    reach *= np.nan_to_num(0.8 * np.sqrt(bends.max() / bends), nan=1).clip(1, 50)
    across, up = np.meshgrid(*np.linspace(centre - reach, centre + reach, surface.side).T)
    height = surface.loss(np.column_stack([across.ravel(), up.ravel()])).reshape(across.shape)
    if (finite := height[np.isfinite(height)]).size and finite.min() < finite.max():
        levels = np.unique(np.quantile(finite, np.linspace(0.08, 0.97, 11) ** 2))
        axes.contour(across, up, height, levels, colors=GREY, linewidths=0.7, linestyles="solid")
    axes.set(
        xlim=across[0, [0, -1]], ylim=up[[0, -1], 0], xlabel=plain(surface.names[0]), ylabel=plain(surface.names[1])
    )
    axes.grid(False)
