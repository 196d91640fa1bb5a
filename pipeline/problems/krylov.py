"""Conjugate gradients, and the eigenvalues that their coefficients show. They need only products with a matrix."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from pipeline.support.arrays import Array

Product = Callable[[Array], Array]  # with a symmetric matrix that has no negative eigenvalue

MOST_STEPS = 1500  # they resolve a condition number of about 1e4, whatever the eigenvalues between the two ends
SOLVED = 1e-10  # a residual, as a share of the first. Far below it, rounding stirs up the null space.
SHARP = 1e-4  # an eigenvector's residual, as a share of its value. The value is off by about the square.


class Step(NamedTuple):
    solution: Array
    left: float  # of the residual, as a share of the first
    diagonal: float  # its entries in Lanczos's tridiagonal matrix
    beside: float


class Ritz(NamedTuple):
    """The eigenvalues as the steps so far show them, from the smallest."""

    values: Array
    shares: Array  # of the first vector's length, along each one's eigenvector
    residuals: Array

    @classmethod
    def of(cls, entries: list[tuple[float, float]]) -> "Ritz":
        diagonal, beside = np.transpose(entries)
        values, vectors = np.linalg.eigh(np.diag(diagonal) + np.diag(beside[:-1], -1))
        return cls(values, np.abs(vectors[0]), np.abs(vectors[-1]) * beside[-1])


def solve(times: Product, target: Array, most: int = MOST_STEPS) -> tuple[Array, bool]:
    """The shortest solution, and whether it was reached."""
    solution = np.zeros_like(target)
    for solution, left, *_ in islice(_steps(times, target), most):
        if left <= SOLVED:
            return solution, True
    return solution, not target.any()


def eigenvalues(times: Product, start: Array, most: int) -> Ritz:
    """The eigenvalues that this vector leans on, as far as solving for it shows them."""
    entries = []
    for step in islice(_steps(times, start), most):
        entries.append((step.diagonal, step.beside))
        if step.left <= SOLVED:
            break
    return Ritz.of(entries or [(1.0, 0.0)])


def largest_eigenvalue(times: Product, size: int) -> float:
    start, entries = random_vector(size), []
    shift = float(np.linalg.norm(times(start)) / np.linalg.norm(start))  # so that a null space breaks no step
    for count, step in enumerate(islice(_steps(lambda vector: times(vector) + shift * vector, start), MOST_STEPS), 1):
        entries.append((step.diagonal - shift, step.beside))
        if count % (2 + count // 16) == 0 and (ritz := Ritz.of(entries)).residuals[-1] <= SHARP * ritz.values[-1]:
            break
    return float(Ritz.of(entries or [(1.0, 0.0)]).values[-1])


def random_vector(size: int) -> Array:
    """It leans on every eigenvector, and is the same each time."""
    return np.random.default_rng(0).normal(size=size)


def _steps(times: Product, target: Array) -> Iterator[Step]:
    """The residual is kept at length 1, so that it neither overflows nor vanishes."""
    if not (first := float(np.linalg.norm(target))):
        return
    solution, left, carried = np.zeros_like(target), 1.0, 0.0
    residual = direction = target / first
    while (curvature := float(direction @ (image := times(direction)))) > 0:
        solution = solution + direction * (first * left / curvature)
        residual = residual - image / curvature
        shrunk = float(np.linalg.norm(residual))
        left *= shrunk
        yield Step(solution, left, curvature + carried, curvature * shrunk)
        if not shrunk:
            return
        residual, carried = residual / shrunk, curvature * shrunk**2
        direction = residual + shrunk * direction
