"""Products with sparse rows. Several vectors share each look-up, with the very operations that a lone one gets."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import numpy as np

from pipeline.compiled.cache import CUBE, MATRIX, VECTOR, compiled, invoke
from pipeline.compiled.lanes import load_four, repeated, store_four
from pipeline.compiled.layout import aligned_zeros
from pipeline.support.arrays import Array

Stored = tuple[Array, Array, Array]  # each row's first place, and the column and number at each place

WIDTH = 4  # vectors at once. Eight would overflow the cache, and take twice as long.
STRIP = 32  # rows, whose numbers stay in the processor's first cache between the two products

_STORED = [numba.types.Array(kind, 1, "C", readonly=True) for kind in (numba.uint32, numba.uint32, numba.float64)]


def product(loop: Callable[..., None], stored: Stored, vectors: Array, length: int) -> Array:
    """(..., numbers) -> (..., length), by one of `products`."""
    flat = vectors.reshape(-1, vectors.shape[-1])
    images = _in_lanes(lambda some, given, found: loop(*stored, given, found), flat, length)
    return images.reshape(*vectors.shape[:-1], length)


@cache
def products() -> tuple[Any, Any]:
    """With the rows, and with their transpose. They take the vectors as the columns of a matrix."""
    signature = numba.void(*_STORED, MATRIX, MATRIX)
    return compiled(_gather, signature), compiled(_scatter, signature)


def summer(head: int, keys: Array) -> Callable[[Stored, Array, Array], tuple[Array, Array]]:
    """For a loss of one score a row: its sum and gradient from the rows, y and thetas, in one pass."""
    loop = _compiled_sums()

    def sums(stored: Stored, y: Array, theta: Array) -> tuple[Array, Array]:
        loss, targets = np.zeros(len(theta)), np.append(y, np.zeros(-len(y) % STRIP)).reshape(-1, 1, STRIP)

        def add(some: slice, weights: Array, gradient: Array) -> None:
            room = np.zeros((STRIP, weights.shape[1])), np.zeros((len(loss[some]), STRIP))
            loop(*stored, targets, head, keys, weights, *room, loss[some], gradient)

        return loss, _in_lanes(add, theta, theta.shape[1])

    return sums


@cache
def _compiled_sums() -> Any:
    return compiled(_sums, numba.void(*_STORED, CUBE, numba.intp, VECTOR, MATRIX, MATRIX, MATRIX, VECTOR, MATRIX))


def _in_lanes(add: Callable[[slice, Array, Array], None], vectors: Array, length: int) -> Array:
    """`add` gets some of the vectors as columns, either one or `WIDTH` of them, and adds up their images."""
    images = np.zeros((len(vectors), length))
    for at in range(0, len(vectors), WIDTH):
        some = slice(at, at + WIDTH)
        if (count := len(vectors[some])) == 1:
            add(some, np.require(vectors[some].T, float, ["C", "W"]), images[at, :, None])
            continue
        given, found = aligned_zeros(vectors.shape[1], WIDTH), aligned_zeros(length, WIDTH)
        for lane, vector in enumerate(vectors[some]):
            given[:, lane] = vector
        add(some, given, found)
        images[some] = found.T[:count]
    return images


def _sums(
    starts: Array,
    columns: Array,
    numbers: Array,
    y: Array,
    head: int,
    keys: Array,
    weights: Array,
    by_row: Array,
    by_run: Array,
    loss: Array,
    gradient: Array,
) -> None:
    for strip in range(len(y)):
        own = starts[strip * STRIP :]
        rows = min(len(own) - 1, STRIP)
        _gather(own, columns, numbers, weights, by_row[:rows])
        _copy(by_row.T, by_run, len(loss), rows)
        invoke(head, (keys, by_run, by_run, by_run, y[strip], loss, rows))  # it only counts the rows of its theta
        _copy(by_run, by_row.T, len(loss), rows)
        _scatter(own, columns, numbers, by_row[:rows], gradient)


def _copy(source: Array, target: Array, runs: int, rows: int) -> None:
    for run in range(runs):
        for row in range(rows):
            target[run, row] = source[run, row]


def _gather(starts: Array, columns: Array, numbers: Array, weights: Array, scores: Array) -> None:
    if weights.shape[1] == 1:
        _gather_one(starts, columns, numbers, weights, scores)
    else:
        _gather_lanes(starts, columns, numbers, weights, scores)


def _scatter(starts: Array, columns: Array, numbers: Array, slopes: Array, sums: Array) -> None:
    if sums.shape[1] == 1:
        _scatter_one(starts, columns, numbers, slopes, sums)
    else:
        _scatter_lanes(starts, columns, numbers, slopes, sums)


def _gather_one(starts: Array, columns: Array, numbers: Array, weights: Array, scores: Array) -> None:
    for row in range(len(scores)):
        score = 0.0
        for at in range(starts[row], starts[row + 1]):
            score += numbers[at] * weights[columns[at], 0]
        scores[row, 0] = score


def _gather_lanes(starts: Array, columns: Array, numbers: Array, weights: Array, scores: Array) -> None:
    for row in range(len(scores)):
        score = repeated(0.0)
        for at in range(starts[row], starts[row + 1]):
            score += numbers[at] * load_four(weights, columns[at], 0)
        store_four(scores, row, 0, score)


def _scatter_one(starts: Array, columns: Array, numbers: Array, slopes: Array, sums: Array) -> None:
    for row in range(len(slopes)):
        slope = slopes[row, 0]
        for at in range(starts[row], starts[row + 1]):
            sums[columns[at], 0] += numbers[at] * slope


def _scatter_lanes(starts: Array, columns: Array, numbers: Array, slopes: Array, sums: Array) -> None:
    for row in range(len(slopes)):
        slope = load_four(slopes, row, 0)
        for at in range(starts[row], starts[row + 1]):
            store_four(sums, columns[at], 0, load_four(sums, columns[at], 0) + numbers[at] * slope)
