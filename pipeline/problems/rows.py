"""Products with the data, made so that a run's bits depend on neither its batch nor the cores.

Arrays are C-contiguous with the runs first, and are reduced over the last axis.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.support.arrays import Array
from pipeline.support.cores import in_parallel

Sums = tuple[Array, ...]

SMALL = 2**13  # up to this many numbers, data is one block and each run gets a product of its own
# Larger data takes the runs in tiles: BLAS gives a row the same bits wherever it stands in a product of fixed
# height. The sizes are measured. Tall blocks keep threads out of each other's way, and a low tile wastes little
# on a single run.
NARROW, NARROW_TILE, WIDE_TILE = 256, 4, 8
BLOCK = 125_000
SCORES_PER_TASK = 2**17


@dataclass(frozen=True)
class Rows:
    """Some rows of data, either shared by all runs or stacked with one set a run."""

    columns: Array  # ([runs,] columns, rows)
    y: Array  # ([runs,] rows)
    tile: int = 0

    blocks_per_task = 4

    def forward(self, weights: Array) -> Array:
        """(runs, [outputs,] columns) -> (runs, [outputs,] rows)"""
        return self._product(weights, self.columns)

    def backward(self, slopes: Array) -> Array:
        """(runs, [outputs,] rows) -> (runs, [outputs,] columns)"""
        return self._product(slopes, self.columns.mT)

    def take(self, runs: Array | slice | int) -> "Rows":
        return self if self.columns.ndim == 2 else Rows(self.columns[runs], self.y[runs])

    def _product(self, vectors: Array, matrix: Array) -> Array:
        vectors = np.ascontiguousarray(vectors)
        if not self.tile:
            return vectors @ matrix if vectors.ndim == 3 else (vectors[:, None] @ matrix)[:, 0]
        flat = vectors.reshape(-1, vectors.shape[-1])
        count = len(flat)
        if count % self.tile:
            flat = np.concatenate([flat, np.zeros((-count % self.tile, flat.shape[1]))])
        product = flat.reshape(-1, self.tile, flat.shape[1]) @ matrix
        return product.reshape(len(flat), -1)[:count].reshape(*vectors.shape[:-1], -1)


def split(n: int, p: int, part: Callable[[slice], tuple[Array, Array]]) -> list[Rows]:
    """Cut n rows of p columns into blocks, by their shape alone. `part` gives some rows' x and y."""
    tile = 0 if n * p <= SMALL else NARROW_TILE if p <= NARROW else WIDE_TILE
    height = min(max(BLOCK // (p + 8) // 64 * 64, 128), 8192) if tile else max(n, 1)

    def block(start: int) -> Rows:
        x, y = part(slice(start, start + height))
        return Rows(np.ascontiguousarray(x.T), np.ascontiguousarray(y), tile)

    return list(in_parallel(block, range(0, n, height)))


def total(measure: Callable[[Array, Rows], Sums], theta: Array, blocks: Sequence[Rows]) -> Sums:
    """Add up `measure` over the blocks, on all cores, in an order that the blocks alone decide."""
    width = max(SCORES_PER_TASK // blocks[0].y.shape[-1] // WIDE_TILE, 1) * WIDE_TILE
    if len(blocks) == 1 and len(theta) <= width:
        return measure(theta, blocks[0])
    shares = [slice(start, start + width) for start in range(0, len(theta), width)]
    count = blocks[0].blocks_per_task
    groups = [blocks[start : start + count] for start in range(0, len(blocks), count)]

    def task(work: tuple[slice, Sequence[Rows]]) -> Sums:
        runs, group = work
        with np.errstate(all="ignore"):  # the setting is per thread
            return _add(measure(theta[runs], rows.take(runs)) for rows in group)

    results = iter(in_parallel(task, [(runs, group) for runs in shares for group in groups]))
    by_share = [_add(next(results) for _ in groups) for _ in shares]
    return by_share[0] if len(shares) == 1 else tuple(map(np.concatenate, zip(*by_share, strict=True)))


def _add(terms: Iterable[Sums]) -> Sums:
    terms = iter(terms)
    sums = next(terms)
    for term in terms:
        sums = tuple(a + b for a, b in zip(sums, term, strict=True))
    return sums
