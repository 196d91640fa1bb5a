"""A search along a line for a length that meets the strong Wolfe conditions, for many runs at once."""

import numpy as np

from pipeline.optimizers.line_search import MAX_TRIALS
from pipeline.optimizers.oracle import Oracle
from pipeline.problems.problem import Point
from pipeline.support.arrays import Array, dots, norms

ARMIJO = 1e-4  # the share of the promised fall in the loss that a step must achieve
MARGIN = 0.1  # the share of a bracket that a trial keeps from its ends
LEAST_GROWTH, MOST_GROWTH = 2, 100  # of a length that was too short


def wolfe_search(oracle: Oracle, point: Point, direction: Array, wolfe: Array, noise: Array) -> Point:
    """Begins at length 1. A run that finds none gets the last trial that lowered its loss enough, or stays put.

    `wolfe` is the share of the slope that may be left, and losses within `noise` of each other count as equal.
    """
    slope, runs = dots(point.gradient, direction), np.arange(len(direction))
    # Each run's bracket: a length that is too short and one that is too long, with their slopes.
    ends, end_slopes = np.tile([0, np.inf], (len(runs), 1)), np.column_stack([slope, slope])
    lengths, theta, found = np.ones(len(runs)), point.theta + direction, point
    for _ in range(MAX_TRIALS):
        trial, first = oracle.trial(theta, runs), slope[runs]
        rise, last = trial.loss - point.loss[runs], dots(trial.gradient, direction)
        # Where the loss is too flat to tell, the slope can: the same test, for a quadratic (Hager and Zhang).
        fell = np.where(np.abs(rise) <= noise[runs], last <= (2 * ARMIJO - 1) * first, rise <= ARMIJO * lengths * first)
        fell &= np.isfinite(rise + last)
        found = trial if len(runs) == len(slope) and fell.all() else _replaced(found, runs[fell], trial, fell)
        unmet = ~(fell & (np.abs(last) <= wolfe[runs] * np.abs(first)))
        if not unmet.any():
            break
        side = np.where(fell & (last < 0), 0, 1)
        ends[runs, side], end_slopes[runs, side] = lengths, last
        # A bracket that is narrower than theta's rounding holds nothing new.
        unmet &= np.diff(ends[runs])[:, 0] * norms(direction) > np.finfo(float).eps * norms(point.theta[runs])
        if not unmet.any():
            break
        runs, direction = runs[unmet], direction[unmet]
        lengths = _next_lengths(ends[runs], end_slopes[runs], slope[runs])
        theta = point.theta[runs] + lengths[:, None] * direction
    return found


def _next_lengths(ends: Array, end_slopes: Array, first_slope: Array) -> Array:
    """Where the slope would vanish if it were linear, within safe bounds."""
    (short, long), (falling, rising) = ends.T, end_slopes.T
    growth = np.where(falling > first_slope, first_slope / (first_slope - falling), MOST_GROWTH)
    share = np.where(rising > 0, falling / (falling - rising), np.where(np.isfinite(rising), 0.5, 0))
    inside = short + (long - short) * np.clip(share, MARGIN, 1 - MARGIN)
    return np.where(np.isinf(long), short * np.clip(growth, LEAST_GROWTH, MOST_GROWTH), inside)


def _replaced(point: Point, runs: Array, trial: Point, chosen: Array) -> Point:
    point = Point(*(values.copy() for values in point))
    for values, tried in zip(point, trial, strict=True):
        values[runs] = tried[chosen]
    return point
