"""Newton's method, for classifiers under a ridge. It only proposes a point: the certificate is `minimizing`'s.

Where classes are all but separable, a few rows carry the curvature. The bound on the Hessian then says nothing of it,
and L-BFGS takes thousands of passes where this takes ten or twenty steps.
"""

from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from pipeline.data.matrices import dense
from pipeline.problems import krylov
from pipeline.problems.design import Design
from pipeline.problems.loss import Loss
from pipeline.problems.minimizing import Solution
from pipeline.problems.problem import Evaluate, Point
from pipeline.support.arrays import Array, length

MOST_NUMBERS = 2**23  # in a matrix that it makes
FEWEST_PASSES, WORK_OF_A_CALL = 50, 2**19  # the second is Python's time for a pass, in multiplications
MAX_STEPS, ARRIVED = 100, 1e-9  # the last step's length, as a share of theta's
TRIALS, EXACT = 40, 1e-6  # a line search ends when a trial moves by this share


@dataclass(frozen=True)
class Newton(ABC):
    loss: Loss
    design: Design
    l2: float

    @staticmethod
    def of(loss: Loss, design: Design, l2: float) -> "Newton | None":
        newton = (_TwoClasses if loss.units == 1 else _ManyClasses)(loss, design, l2)
        numbers = max(design.n, newton._side) * design.p * loss.units
        return newton if l2 and loss.has_margins and numbers <= MOST_NUMBERS else None

    @property
    def worth_it_after(self) -> float:
        """The passes that cost about as much as a few of its steps."""
        design, units = self.design, self.loss.units
        step = self._side * (design.n * design.p * units + self._side**2)
        return FEWEST_PASSES + step / (WORK_OF_A_CALL + units * sum(rows.columns.size for rows in design.blocks))

    def solve(self, at: Evaluate, point: Point) -> Solution:
        """Its `flattest` is in theta's own coordinates. It is quickest from a start that separates no rows."""
        x, sizes = dense(self.design.x), np.tile(self.design.column_sizes, self.loss.units)
        move, flat = np.zeros_like(sizes), krylov.random_vector(len(sizes))
        with suppress(np.linalg.LinAlgError):
            for _ in range(MAX_STEPS):
                scores = point.theta.reshape(-1, self.design.p) @ x.T
                # Each step also draws a vector towards the flattest direction.
                move, flat = self._solved(x, scores, np.array([-point.gradient, flat / length(flat)]))
                share = self._share(point.theta, move, scores, move.reshape(-1, self.design.p) @ x.T)
                point = at(point.theta + share * move)
                if not length(move * sizes) > ARRIVED * length(point.theta * sizes):
                    break
        return Solution(point, False, np.abs(move), 1 / length(flat))

    def _share(self, theta: Array, move: Array, scores: Array, change: Array) -> float:
        """Of the move, at which the loss is lowest. It needs no pass, as the scores change in proportion."""
        pull = self.l2 * self.loss.is_weight(self.design.p) * move
        low, high, share = 0.0, np.inf, 1.0
        for _ in range(TRIALS):
            slope, bend = self._along(scores + share * change, change) / self.design.n
            slope, bend = slope + pull @ (theta + share * move), bend + pull @ move
            if not abs(slope) > EXACT * share * bend:
                break
            low, high = (share, high) if slope < 0 else (low, share)
            share -= slope / bend
            share = share if low < share < high else min((low + high) / 2, 2 * low + 1)
        return share

    @property
    @abstractmethod
    def _side(self) -> int:
        """Of the matrix that a step factorizes."""

    @abstractmethod
    def _along(self, scores: Array, change: Array) -> Array:
        """The first and the second derivative of the rows' summed loss, as their scores change this way."""

    @abstractmethod
    def _solved(self, x: Array, scores: Array, vectors: Array) -> Array:
        """Each vector times the inverse Hessian."""


class _TwoClasses(Newton):
    @property
    def _side(self) -> int:
        return min(self.design.n, self.design.p)

    def _along(self, scores: Array, change: Array) -> Array:
        slopes = self.loss.terms(scores[0], self.design.y).slope
        return np.array([slopes @ change[0], self.loss.bends(slopes) @ change[0] ** 2])

    def _solved(self, x: Array, scores: Array, vectors: Array) -> Array:
        bends = self.loss.bends(self.loss.terms(scores[0], self.design.y).slope) / len(x)
        root, roots = x[bends > 0], np.sqrt(bends[bends > 0])[:, None]
        if not (self.design.intercept and len(root)):
            return self._with_ridge(root * roots, vectors)
        means = bends @ x / bends.sum()  # about these, the intercept is independent of the weights
        means[0] = 1
        root -= means
        root *= roots
        solved = self._with_ridge(root, vectors - vectors[:, :1] * means)
        solved[:, 0] = vectors[:, 0] / bends.sum() - solved @ means
        return solved

    def _with_ridge(self, root: Array, vectors: Array) -> Array:
        """Times the inverse of root'root + l2, by way of the smaller of root's two Gram matrices."""
        if len(root) >= root.shape[1]:
            return _solved(root.T @ root, self.l2, vectors)
        return np.asarray(vectors - _solved(root @ root.T, self.l2, vectors @ root.T) @ root) / self.l2


class _ManyClasses(Newton):
    """Of softmax."""

    @property
    def _side(self) -> int:
        return self.loss.units * self.design.p

    def _along(self, scores: Array, change: Array) -> Array:
        shares, change = _softmax(scores), change - change[self.design.y.astype(int), np.arange(self.design.n)]
        slopes = (shares * change).sum(axis=0)
        return np.array([slopes.sum(), np.sum(shares * (change - slopes) ** 2)])

    def _solved(self, x: Array, scores: Array, vectors: Array) -> Array:
        (classes, rows), columns = scores.shape, self.design.p
        spread = (_softmax(scores).T[:, :, None] * x[:, None]).reshape(rows, -1)
        hessian = spread.T @ spread / -rows
        blocks, each, every = hessian.reshape(classes, columns, classes, columns), range(classes), range(columns)
        # Shifting all classes alike changes nothing. That gives a class's own block, with no digits cancelled.
        blocks[each, :, each] = 0
        blocks[each, :, each] = -blocks.sum(axis=2)
        # No step goes that way either, so it may be given a curvature.
        blocks[:, every, :, every] += hessian.diagonal().reshape(classes, columns).mean(axis=0)[:, None, None]
        return _solved(hessian, self.l2 * self.loss.is_weight(columns), vectors)


def _softmax(scores: Array) -> Array:
    odds = np.exp(scores - scores.max(axis=0))
    return odds / odds.sum(axis=0)


def _solved(matrix: Array, ridge: Array | float, vectors: Array) -> Array:
    np.fill_diagonal(matrix, matrix.diagonal() + ridge)
    return np.linalg.solve(matrix, vectors.T).T
