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
from matplotlib.figure import Figure, SubFigure
from matplotlib.font_manager import fontManager
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from pipeline.support.arrays import Array
from pipeline.support.words import on_one_line

MARGIN = 0.04  # around curves, as a share of their fall
NARROW = 5  # a logarithmic axis whose ends are a smaller multiple apart has too few ticks
RUN_FONT, SWEEP_FONT = 13, 10  # in points
PANEL_WIDTH, PANEL_HEIGHT = 5.0, 3.5  # in inches: a paper's text width, and narrow enough to be read on a phone
LEGEND_LINE, LEGEND_CHARACTERS = 0.2, 66  # a line's height in inches, and how much text fits across a panel
NOTEBOOK_PIXELS = 1050  # an inch, times the font's size
_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
# For the scripts that matplotlib's own font lacks, where the machine has one of these.
_WIDER_FONTS = ("Noto Sans CJK JP", "Noto Sans CJK SC", "Arial Unicode MS", "Microsoft YaHei", "WenQuanYi Zen Hei")
_COMPACT = {"fontsize": "medium", "columnspacing": 1.2, "handlelength": 1.6, "handletextpad": 0.5, "labelspacing": 0.35}
_STYLE: Any = {
    "font.family": ["DejaVu Sans", *(name for name in _WIDER_FONTS if name in fontManager.get_font_names())],
    "text.usetex": False,
    "axes.titlesize": "large",
    "axes.titlelocation": "left",
    "axes.titley": 1.02,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8eaed",
    "lines.linewidth": 2,
    "legend.fontsize": "small",
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
    "svg.hashsalt": "gdsweep",  # the same figure gives the same file
    "legend.edgecolor": "none",
}


Entries = list[tuple[Any, str]]  # of a legend: what was drawn, and its name
Panel = Callable[[Axes], Entries]


class Picture(Figure):
    """A figure that keeps its look wherever it is saved."""

    font_size = RUN_FONT

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with _styled(self.font_size):
            super().savefig(*arguments, **options)

    def fix_layout(self) -> None:
        with _styled(self.font_size):
            ConstrainedLayoutEngine().execute(self)
        self.set_layout_engine(None)

    def as_bytes(self, form: str) -> bytes:
        """The content of a file in one of the forms pdf, svg and png."""
        options: dict[str, Any] = {
            "png": {"pil_kwargs": {"compress_level": 3}},
            "svg": {"metadata": dict.fromkeys(["Date", "Creator", "Format", "Type"])},
            "pdf": {"metadata": {"CreationDate": None}},
        }
        self.savefig(file := io.BytesIO(), format=form, **options[form])
        return file.getvalue()

    def png(self) -> bytes:
        return self.as_bytes("png")

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        """Notebooks show it without pyplot, and with text of about the size of their own."""
        return self.png(), {"width": round(self.get_figwidth() * NOTEBOOK_PIXELS / self.font_size)}


def picture(draw: Callable[[Axes], object]) -> Picture:
    """One plot of a run. Its margins are fixed, which takes half the time of laying it out."""
    with _styled(RUN_FONT):
        figure = Picture(figsize=(8, 5), dpi=130)
        draw(figure.add_axes((0.13, 0.13, 0.83, 0.77)))
    return figure


def panels(draws: Sequence[Panel]) -> Picture:
    """Plots of a sweep, two abreast, each with its legend beneath."""
    columns = min(len(draws), 2)
    rows, legend_lines = math.ceil(len(draws) / columns), 0
    with _styled(SWEEP_FONT):
        figure = Picture(dpi=250, layout="constrained")
        figure.font_size = SWEEP_FONT
        for part, draw in zip(figure.subfigures(rows, columns, squeeze=False).flat, draws, strict=False):
            if entries := draw(part.add_subplot()):
                across = _legend_columns([name for _, name in entries])
                legend(part, entries, loc="outside lower center", ncols=across, **_COMPACT)
                legend_lines = max(legend_lines, math.ceil(len(entries) / across))
        figure.set_size_inches(columns * PANEL_WIDTH, rows * (PANEL_HEIGHT + legend_lines * LEGEND_LINE))
    return figure


def plain(text: str, most: int = 48) -> str:
    """Users' text, kept from being read as mathematics."""
    text = on_one_line(text)
    return (text if len(text) <= most else text[: most // 2 - 1] + "…" + text[-most // 2 :]).replace("$", r"\$")


def legend(owner: Axes | SubFigure, entries: Entries, **place: Any) -> None:
    drawn = owner.legend([handle for handle, _ in entries], ["-"] * len(entries), **place)
    for text, (_, name) in zip(drawn.get_texts(), entries, strict=True):
        text.set_text(plain(name))  # afterwards, as matplotlib hides a label that begins with _


def logarithmic(axes: Axes, which: str) -> None:
    (axes.set_xscale if which == "x" else axes.set_yscale)("log")
    log_ticks(axes.xaxis if which == "x" else axes.yaxis)


def log_ticks(axis: Axis, most: int = 8) -> None:
    """Sets logarithmic ticks in plain text, since typesetting them would take longer than the rest of the figure."""
    low, high = axis.get_view_interval()
    decades = math.log10(high) - math.log10(low)
    between = next((ticks for ticks in ((1, 2, 5), (1, 3)) if len(ticks) * decades < most - 1), (1,))
    axis.set_major_locator(LogLocator(subs=between, numticks=most))
    axis.set_major_formatter(FuncFormatter(log_tick))
    axis.set_minor_locator(NullLocator())


def close_in(axes: Axes, baseline: float, losses: Sequence[Array], headroom: float = 0.08) -> None:
    """Narrows the y axis to where pairs of a training and a held-out loss part, which a high start would flatten."""
    later = [pair[:, np.argmin(pair[1]) :] for pair in losses if pair[1].min() < baseline]
    if len(later) == len(losses):
        scale = axes.yaxis.get_transform()
        low = axes.dataLim.minposy if axes.get_yscale() == "log" else axes.dataLim.y0
        low, high = scale.transform([low, max(baseline, *(pair.max() for pair in later))])
        axes.set_ylim(*scale.inverted().transform([low - MARGIN * (high - low), high + headroom * (high - low)]))
    low, high = axes.get_ylim()
    if axes.get_yscale() == "log" and high < NARROW * low:
        axes.set(yscale="linear", ylim=(low, high))
    elif axes.get_yscale() == "log":
        log_ticks(axes.yaxis)


def sampled_steps(length: int, most: int = 2000) -> Array:
    """Enough steps to draw a curve on either a linear or a logarithmic axis."""
    if length <= most:
        return np.arange(length)
    spread = np.concatenate([np.linspace(0, length - 1, most // 2), np.geomspace(1, length - 1, most // 2)])
    return np.unique(np.round(spread).astype(int))


def _legend_columns(names: Sequence[str]) -> int:
    """As many as fit. A legend fills one column after the other, and each takes room for its samples too."""
    for count in (4, 3, 2):
        columns = np.array_split([len(plain(name)) for name in names], min(count, len(names)))
        if sum(column.max() + 8 for column in columns) <= LEGEND_CHARACTERS:
            return len(columns)
    return 1


@contextmanager
def _styled(font_size: int) -> Iterator[None]:
    with (
        matplotlib.rc_context({**_STYLE, "font.size": font_size}),
        warnings.catch_warnings(),
        np.errstate(all="ignore"),
    ):
        warnings.simplefilter("ignore")  # of glyphs that the font lacks, mostly
        yield


def log_tick(value: float, position: Any = None) -> str:
    if not 0 < value < math.inf:
        return ""
    exponent = math.floor(math.log10(value) + 1e-9)
    if -3 <= exponent <= 4:
        return f"{value:g}"
    mantissa = f"{value / 10.0**exponent:.3g}"
    power = "10" + str(exponent).translate(_RAISED)
    return power if mantissa == "1" else f"{mantissa}\N{MULTIPLICATION SIGN}{power}"
