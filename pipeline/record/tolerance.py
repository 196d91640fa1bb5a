"""How far a recomputed run may stray from its record once rounding has changed."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from pipeline.descent.history import HELD_OUT_CURVES
from pipeline.descent.result import Result
from pipeline.support.arrays import Array
from pipeline.support.metrics import SCORE_KINDS

LOSS_TOLERANCE, TOLERANCE = 1e-9, 1e-6  # relative; the second is for all but the loss
NEGLIGIBLE = 1e-6  # a value below this share of its kind's size has no digits of its own
TWIN_MARGIN = 1000  # a few twins show only roughly how far rounding can carry a run


class Measure(NamedTuple):
    """One quantity of a run, at the steps where it is known."""

    steps: Array
    values: Array  # a row a step


Measures = Mapping[str, Measure]


def measures_of(result: Result) -> Measures:
    history, every = result.history, np.arange(len(result.history.loss))
    curves = {name: getattr(history, name) for name in ("loss", "grad_norm", "gap", *HELD_OUT_CURVES)}
    scores = {name: value for name, value in result.metrics.items() if name.endswith(SCORE_KINDS)}
    return {
        **{name: Measure(every, curve[:, None]) for name, curve in curves.items() if curve is not None},
        "theta": Measure(history.step, history.theta),
        **{name: Measure(every[-1:], np.array([[value]])) for name, value in scores.items()},
    }


def excesses(recorded: Measures, again: Measures, twins: Sequence[Measures] = ()) -> Iterator[str]:
    """Where `again` is further from the record than the plain tolerance, plus what its twins show that it can stray."""
    for name in [name for name in recorded if name in again]:
        steps, old, new = _shared(recorded[name], again[name])
        allowed = _plain_tolerance(name, old, recorded)
        if twins:
            allowed = allowed + TWIN_MARGIN * _spread(name, Measure(steps, new), twins)
        with np.errstate(invalid="ignore"):
            beyond = np.argwhere(~(np.abs(old - new) <= allowed) & (old != new))
        for row, column in beyond[:1]:
            yield f"{name} first differs at step {steps[row]}: {old[row, column]} recorded, {new[row, column]} now"


def before(step: int | None, measures: Measures) -> Measures:
    if step is None:
        return measures
    return {name: Measure(steps[steps < step], values[steps < step]) for name, (steps, values) in measures.items()}


def chaotic_step(again: Measures, twins: Sequence[Measures]) -> int | None:
    """The first step at which a twin has left the plain tolerance."""
    parted = []
    for name in ("loss", "theta"):
        steps, values = again[name]
        beyond = _spread(name, again[name], twins) > _plain_tolerance(name, values, again)
        parted += steps[beyond.any(axis=1)][:1].tolist()
    return min(parted, default=None)


def _plain_tolerance(name: str, values: Array, run: Measures) -> Array:
    if name.endswith(SCORE_KINDS):
        return TOLERANCE * (np.abs(values) + 1)
    if name == "theta":
        size = np.abs(values).max(axis=1, keepdims=True)
    else:
        size = np.abs(run["loss" if name == "gap" else name].values[0])
    return (LOSS_TOLERANCE if name == "loss" else TOLERANCE) * (np.abs(values) + NEGLIGIBLE * size)


def _spread(name: str, own: Measure, twins: Sequence[Measures]) -> Array:
    """The furthest that any twin has been from it up to each step. Past a twin's end, anything is possible."""
    spread = np.zeros_like(own.values)
    for twin in twins:
        distance = np.full_like(own.values, np.inf)
        if name in twin:
            steps, mine, theirs = _shared(own, twin[name])
            with np.errstate(invalid="ignore"):
                distance[np.searchsorted(own.steps, steps)] = np.abs(mine - theirs)
        spread = np.fmax(spread, distance)
    return np.maximum.accumulate(spread)


def _shared(one: Measure, other: Measure) -> tuple[Array, Array, Array]:
    """The steps that both have, and the values of each there."""
    steps, here, there = np.intersect1d(one.steps, other.steps, return_indices=True)
    return steps, one.values[here], other.values[there]
