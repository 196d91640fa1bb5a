"""The look that all figures share. Nothing here touches pyplot or the caller's settings."""

import io
import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter
from numpy.typing import NDArray

Array = NDArray[Any]

BLUE, ORANGE, GREEN, RED, GREY = "#0072b2", "#e69f00", "#009e73", "#d0402b", "#8a8f98"
COLOURS = (BLUE, ORANGE, GREEN, "#cc79a7", "#56b4e9", "#7b4fa3", "#8c564b", "#9a9a1f", "#222222", "#17a2a8")
STATUS_COLOURS = {"converged": GREEN, "max_iter": ORANGE, "stalled": "#cc79a7", "diverged": RED, "failed": "#444444"}
_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
# For the scripts that matplotlib's own font lacks, where the machine has one of these.
_WIDER_FONTS = ("Noto Sans CJK JP", "Noto Sans CJK SC", "Arial Unicode MS", "Microsoft YaHei", "WenQuanYi Zen Hei")
_STYLE: Any = {
    "font.family": ["DejaVu Sans", *(name for name in _WIDER_FONTS if name in fontManager.get_font_names())],
    "font.size": 13,
    "text.usetex": False,
    "axes.titlesize": 15,
    "axes.titlelocation": "left",
    "axes.titley": 1.02,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8eaed",
    "lines.linewidth": 2,
    "legend.fontsize": 11,
    "legend.edgecolor": "none",
}


class Picture(Figure):
    def png(self) -> bytes:
        with _styled():
            self.savefig(file := io.BytesIO(), format="png", pil_kwargs={"compress_level": 3})
        return file.getvalue()

    _repr_png_ = png  # notebooks show it without pyplot


def picture(draw: Callable[[Axes], object], wide: bool = False) -> Picture:
    """A wide one has its legend outside, and is laid out to fit. Fixed margins take half the time."""
    with _styled():
        figure = Picture(figsize=(10.5, 5.2) if wide else (8, 5), dpi=130, layout="constrained" if wide else None)
        draw(figure.add_subplot() if wide else figure.add_axes((0.13, 0.13, 0.83, 0.77)))
    return figure


def plain(text: str, most: int = 48) -> str:
    """Users' text, kept from being read as mathematics."""
    text = "".join(character if character.isprintable() else " " for character in text)
    return (text if len(text) <= most else text[: most // 2 - 1] + "…" + text[-most // 2 :]).replace("$", r"\$")


def legend(axes: Axes, entries: Sequence[tuple[Any, str]], outside: bool = False, **place: Any) -> None:
    place = {"loc": "upper left", "bbox_to_anchor": (1.01, 1)} if outside else place
    drawn = axes.legend([handle for handle, _ in entries], ["-"] * len(entries), **place)
    for text, (_, name) in zip(drawn.get_texts(), entries, strict=True):
        text.set_text(plain(name))  # afterwards, as matplotlib hides a label that begins with _


def logarithmic(axes: Axes, which: str) -> None:
    """With ticks in plain text, since typesetting them would take longer than the rest of the figure."""
    (axes.set_xscale if which == "x" else axes.set_yscale)("log")
    axis: Axis = axes.xaxis if which == "x" else axes.yaxis
    low, high = axis.get_view_interval()
    if high < 300 * low:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axis.set_major_formatter(FuncFormatter(_tick))
    axis.set_minor_formatter(NullFormatter())
    if high > 1e4 * low:
        axis.set_ticks([], minor=True)


def sampled_steps(length: int, most: int = 2000) -> Array:
    """Enough steps to draw a curve on either a linear or a logarithmic axis."""
    if length <= most:
        return np.arange(length)
    spread = np.concatenate([np.linspace(0, length - 1, most // 2), np.geomspace(1, length - 1, most // 2)])
    return np.unique(np.round(spread).astype(int))


@contextmanager
def _styled() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")  # of glyphs that the font lacks, mostly
        yield


def _tick(value: float, position: Any = None) -> str:
    if not 0 < value < math.inf:
        return ""
    exponent = math.floor(math.log10(value) + 1e-9)
    if -3 <= exponent <= 4:
        return f"{value:g}"
    mantissa = f"{value / 10.0**exponent:.3g}"
    return f"{mantissa}\N{MULTIPLICATION SIGN}" * (mantissa != "1") + "10" + str(exponent).translate(_RAISED)
