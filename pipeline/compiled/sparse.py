"""Products with sparse rows. Several vectors share each look-up, with the very operations that a lone one gets."""

from functools import cache
from typing import Any, NamedTuple

import numba
import numpy as np

from pipeline.compiled.cache import MATRIX, compiled
from pipeline.compiled.lanes import load, repeated, store
from pipeline.compiled.layout import LANES, aligned_zeros
from pipeline.support.arrays import Array

Stored = tuple[Array, Array, Array]  # each row's first place, and the column and number at each place


class Product(NamedTuple):
    """Its two loops take the vectors as the columns of a matrix, and add their images to another."""

    of_one: Any
    of_lanes: Any

    def __call__(self, stored: Stored, vectors: Array, length: int) -> Array:
        """(..., numbers) -> (..., length)"""
        flat = vectors.reshape(-1, vectors.shape[-1])
        images = np.zeros((len(flat), length))
        for at in range(0, len(flat), LANES):
            if len(some := flat[at : at + LANES]) == 1:
                self.of_one(*stored, np.require(some.T, float, ["C", "W"]), images[at, :, None])
                continue
            given, found = aligned_zeros(flat.shape[1], LANES), aligned_zeros(length, LANES)
            given[:, : len(some)] = some.T
            self.of_lanes(*stored, given, found)
            images[at : at + LANES] = found.T[: len(some)]
        return images.reshape(*vectors.shape[:-1], length)


@cache
def products() -> tuple[Product, Product]:
    """With the rows, and with their transpose."""
    stored = [numba.types.Array(kind, 1, "C", readonly=True) for kind in (numba.uint32, numba.uint32, numba.float64)]
    signature = numba.void(*stored, MATRIX, MATRIX)
    forward, backward = (
        Product(*(compiled(loop, signature) for loop in pair))
        for pair in ((_gather_one, _gather_lanes), (_scatter_one, _scatter_lanes))
    )
    return forward, backward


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
            score += numbers[at] * load(weights, columns[at], 0)
        store(scores, row, 0, score)


def _scatter_one(starts: Array, columns: Array, numbers: Array, slopes: Array, sums: Array) -> None:
    for row in range(len(slopes)):
        slope = slopes[row, 0]
        for at in range(starts[row], starts[row + 1]):
            sums[columns[at], 0] += numbers[at] * slope


def _scatter_lanes(starts: Array, columns: Array, numbers: Array, slopes: Array, sums: Array) -> None:
    for row in range(len(slopes)):
        slope = load(slopes, row, 0)
        for at in range(starts[row], starts[row + 1]):
            store(sums, columns[at], 0, load(sums, columns[at], 0) + numbers[at] * slope)
