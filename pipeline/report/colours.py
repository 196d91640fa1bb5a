"""The colours of settings, the same in every figure and in MLflow's UI."""

import colorsys
import zlib
from collections.abc import Iterable

import pandas as pd

from pipeline.optimizers.registry import OPTIMIZERS
from pipeline.report.palette import PALETTE
from pipeline.report.ranking import Ranking
from pipeline.report.settings import differing, in_order

PALEST, DARKEST = 0.65, 0.7  # how much white is mixed into the palest shade, and black into the darkest
GOLDEN_ANGLE = 0.381966  # as a share of the circle: steps of it keep any number of hues apart


def optimizer_colours(names: Iterable[str]) -> dict[str, str]:
    """A colour for each optimizer. A plug-in's follows from its name, unless another plug-in here has that one."""
    colours = dict(zip(OPTIMIZERS, PALETTE, strict=False))
    spare = list(PALETTE[len(colours) :])
    for name in sorted(set(names) - set(colours)):
        start = zlib.crc32(name.encode()) % len(spare)
        free = [colour for colour in spare[start:] + spare[:start] if colour not in colours.values()]
        colours[name] = free[0] if free else distinct_colour(len(PALETTE) + len(colours))
    return colours


def setting_colours(settings: pd.DataFrame, keys: list[str]) -> "pd.Series[str]":
    """A colour for each row: its optimizer's, in shades that darken as the keys' values rise.

    Where only restarts or problems differ, shades would be too alike, and each row gets a colour of its own.
    """
    keys = differing(settings, keys)
    ordered = in_order(settings, keys)
    if keys and not any(key.startswith("optimizer") for key in keys):
        return pd.Series(map(distinct_colour, range(len(ordered))), ordered.index).reindex(settings.index)
    own, groups = optimizer_colours(ordered["optimizer"]), ordered.groupby("optimizer")["optimizer"]
    places = zip(ordered["optimizer"], groups.cumcount(), groups.transform("size"), strict=True)
    colours = [_shade(own[name], (place + 0.5) / count) for name, place, count in places]
    return pd.Series(colours, ordered.index).reindex(settings.index)


def run_colours(ranking: Ranking) -> dict[str, str]:
    """Each run's colour, by its id. The seeds of a setting share its colour, unless there is no other setting."""
    runs = ranking.runs
    if len(ranking.table) == 1 < len(runs):
        return {run_id: distinct_colour(number) for number, run_id in enumerate(runs["run_id"])}
    colours = setting_colours(ranking.table, ranking.keys)
    return dict(zip(runs["run_id"], runs["setting"].map(colours), strict=True))


def distinct_colour(number: int) -> str:
    if number < len(PALETTE):
        return PALETTE[number]
    return _hex(colorsys.hls_to_rgb(GOLDEN_ANGLE * number % 1, (0.42, 0.55, 0.32)[number % 3], 0.72))


def _shade(colour: str, depth: float) -> str:
    """From pale at depth 0, through the colour itself, to dark at 1."""
    mixed_with, share = (1, PALEST * (1 - 2 * depth)) if depth < 0.5 else (0, DARKEST * (2 * depth - 1))
    return _hex((1 - share) * channel / 255 + share * mixed_with for channel in bytes.fromhex(colour[1:]))


def _hex(channels: Iterable[float]) -> str:
    return "#" + bytes(round(255 * channel) for channel in channels).hex()
