"""Products with the data, made so that a run's bits depend on neither its batch nor the cores.

Arrays are C-contiguous with the runs first, and are reduced over the last axis.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.compiled.layout import LONG_ROW, empty_table, padded, strip_height
from pipeline.support.arrays import Array
from pipeline.support.cores import for_each_stretch, in_parallel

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
    table: Array | None = None  # the rows of all blocks as the compiled loops read them, if `columns` is a view of it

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


def split(y: Array, p: int, fill: Callable[[slice, Array], None]) -> list[Rows]:
    """Cuts rows of p columns into blocks, by their shape alone. `fill` writes some rows' x to room of (rows, p)."""
    n = len(y)
    tile = 0 if n * p <= SMALL else NARROW_TILE if p <= NARROW else WIDE_TILE
    height = padded(min(max(BLOCK // (p + 8), 128), 8192), strip_height(n, p)) if tile else n
    table = empty_table(n, p) if tile and p >= LONG_ROW else None
    parts = [slice(start, min(start + height, n)) for start in range(0, n, height)]
    rooms = [np.empty((p, len(y[rows]))).T if table is None else table[rows, :p] for rows in parts]
    for_each_stretch(lambda at: fill(parts[at], rooms[at]), len(parts))
    return [Rows(room.T, np.ascontiguousarray(y[rows]), tile, table) for rows, room in zip(parts, rooms, strict=True)]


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
