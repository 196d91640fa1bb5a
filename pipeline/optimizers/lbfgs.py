"""Limited-memory BFGS, in the compact form of Byrd, Nocedal and Schnabel (1994).

With the last changes in theta and in the gradient as the rows of S and Y, and with R the triangle of S Y' in which
no s is newer than its y, the inverse Hessian times g is

    scale (g - Y' u) + S' R^-T (D u + scale (Y Y' u - Y g)),  where u = R^-1 S g and D is the diagonal of R.

That reads the changes twice a step, in two products, where the usual two loops make four calls for each of them.
A preconditioner M turns g into M g in the first term, and each row y that is kept into M y.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pipeline.optimizers.base import SelfPaced
from pipeline.optimizers.line_search import loss_noise
from pipeline.optimizers.oracle import Oracle
from pipeline.optimizers.wolfe import wolfe_search
from pipeline.problems.problem import Point
from pipeline.support.arrays import Array, dots
from pipeline.support.kinds import FLAG, Number, whole
from pipeline.support.parts import key

RETREAT = 1e-3  # what a failed search leaves of the scale


class Secants(NamedTuple):
    """Each step's pair (s, y) takes the slot of the oldest. The arrays are too large to copy, so they are changed."""

    pairs: Array  # (runs, slots, 2, parameters)
    projections: Array  # (runs, slots, 2): of the gradient on them
    inverse: Array  # R^-1. A slot whose row and column are zero counts for nothing.
    diagonal: Array  # D
    gram: Array  # Y Y'
    scale: Array  # the inverse curvature that is assumed in all other directions
    steps: Array
    first_loss: Array


@dataclass(frozen=True)
class Lbfgs(SelfPaced):
    history_size: int = key(whole(1, 100), "How many of the last steps estimate the curvature", same_in_batch=True)
    wolfe: float = key(
        Number("a number from 0.001 to 0.999", 0.001, 0.999),
        "The share of the slope along a step that may be left at its end",
    )
    precondition: bool = key(FLAG, "Whether it begins from the curvature that a linear model's data suggests")

    is_dependable = True

    def init(self, point: Point) -> Secants:
        (runs, size), slots = point.theta.shape, self.history_size
        shapes = (2, size), (2,), (slots,), (), (slots,)
        empty = (np.zeros((runs, slots, *shape)) for shape in shapes)
        return Secants._make([*empty, np.ravel(self.lr).copy(), np.zeros(runs, int), np.abs(point.loss)])

    def step(self, oracle: Oracle, point: Point, state: Secants, lr: Array) -> tuple[Point, Secants]:
        noise = loss_noise(state.first_loss, point.loss)
        direction = _direction(state, self._evened(oracle, point.gradient))
        found = wolfe_search(oracle, point, direction, np.ravel(self.wolfe), noise)
        change = found.gradient - point.gradient
        _remember(state, point, found, change, self._evened(oracle, change))
        return found, state

    def _evened(self, oracle: Oracle, gradients: Array) -> Array:
        if not self.precondition:
            return gradients
        return np.array([outset.problem.evened(own) for outset, own in zip(oracle.outsets, gradients, strict=True)])


def _direction(state: Secants, gradient: Array) -> Array:
    scale, (s_g, y_g) = state.scale[:, None], np.moveaxis(state.projections, -1, 0)
    u = dots(state.inverse, s_g[:, None])
    inner = state.diagonal * u + scale * (dots(state.gram, u[:, None]) - y_g)
    weights = np.stack([-dots(np.ascontiguousarray(state.inverse.mT), inner[:, None]), scale * u], axis=-1)
    rows = _filled(state)
    direction = (weights.reshape(len(u), 1, -1)[..., : rows.shape[1]] @ rows)[:, 0]
    direction -= scale * gradient
    return direction


def _remember(state: Secants, point: Point, found: Point, y: Array, evened_y: Array) -> None:
    slot = state.steps[0] % state.pairs.shape[1]
    state.steps[:] += 1
    s = np.subtract(found.theta, point.theta, out=state.pairs[:, slot, 0])
    state.pairs[:, slot, 1] = evened_y
    s_y, y_y = dots(s, y), dots(y, evened_y)
    rows, before = _filled(state), state.projections.copy()
    state.projections[:, : rows.shape[1] // 2] = (rows @ found.gradient[..., None]).reshape(len(rows), -1, 2)
    on_y = state.projections - before  # as y is the difference of the two gradients
    on_y[:, slot, 0], on_y[:, slot, 1] = s_y, y_y
    state.gram[:, slot] = state.gram[:, :, slot] = on_y[..., 1]
    state.inverse[:, slot] = state.inverse[:, :, slot] = 0
    state.inverse[:, :, slot] = -dots(state.inverse, on_y[:, None, :, 0]) / s_y[:, None]
    state.inverse[:, slot, slot], state.diagonal[:, slot] = 1 / s_y, s_y
    # A search that failed shows no curvature. That run forgets all its pairs, and tries a shorter step downhill.
    curved = (s_y > 0) & (y_y > 0) & np.isfinite(state.inverse).all(axis=(1, 2))
    state.inverse[~curved], state.scale[:] = 0, np.where(curved, s_y / y_y, RETREAT * state.scale)


def _filled(state: Secants) -> Array:
    """Each s and y so far, as rows."""
    runs, _, _, size = state.pairs.shape
    return state.pairs.reshape(runs, -1, size)[:, : 2 * state.steps[0]]
