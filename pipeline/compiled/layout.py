"""Data as the compiled loops read it. This alone of the folder needs no Numba."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from pipeline.support.arrays import Array, simd_extensions
from pipeline.support.cores import for_each_stretch

AVX_512 = {"AVX512_SKX", "X86_V4"}  # NumPy's names for it
LANES = 8 if AVX_512 & set(simd_extensions()) else 4  # numbers that the processor works on at once
CACHE_LINE = 64  # bytes
# A strip stays in the processor's cache between its two products. The sizes are measured.
SHORTEST_STRIP, LONGEST_STRIP, STRIP_NUMBERS = 24, 240, 2**13
LONG_ROW = 96  # columns. From here on the products are faster along rows than along columns.


class Block(Protocol):
    @property
    def columns(self) -> Array:
        """(columns, rows)"""

    @property
    def y(self) -> Array: ...

    @property
    def table(self) -> Array | None:
        """An `empty_table` with the rows of all blocks, where `columns` is a view of one."""


class Strips(NamedTuple):
    """The rows of one dataset, or of several of one shape. Past the last row of each there are zeros."""

    x: Array  # (strips, rows, padded columns) if by rows, and else (strips, columns, rows)
    y: Array  # (strips, 1, rows)
    rows: int  # of each dataset
    each: int  # of the strips
    by_rows: bool

    @classmethod
    def of(cls, blocks: Sequence[Block], by_rows: bool = False) -> "Strips":
        """Each block but the last is whole strips. Long rows lie by rows in any case."""
        rows, columns, table = sum(len(block.y) for block in blocks), len(blocks[0].columns), blocks[0].table
        height, by_rows = strip_height(rows, columns), by_rows or columns >= LONG_ROW
        count = -(-rows // height)
        y = aligned_zeros(count, 1, height)
        np.concatenate([block.y for block in blocks], out=y.reshape(-1)[:rows])
        if by_rows and table is not None:
            return cls(table.reshape(count, height, -1), y, rows, count, by_rows)
        x = aligned_zeros(count, height, padded(columns)) if by_rows else aligned_zeros(count, columns, height)
        by_columns = x.mT[:, :columns] if by_rows else x

        def fill(at: int) -> None:
            numbers, strips = blocks[at].columns, by_columns[at * len(blocks[0].y) // height :]
            whole, rest = divmod(numbers.shape[1], height)
            strips[:whole] = numbers[:, : whole * height].reshape(columns, whole, height).swapaxes(0, 1)
            strips[whole : whole + 1, :, :rest] = numbers[:, whole * height :]

        for_each_stretch(fill, len(blocks))
        return cls(x, y, rows, count, by_rows)

    @classmethod
    def stacked(cls, datasets: Sequence["Strips"]) -> "Strips":
        """Of one shape, one after the other."""

        def joined(parts: list[Array]) -> Array:
            return np.concatenate(parts, out=aligned_zeros(len(parts) * len(parts[0]), *parts[0].shape[1:]))

        if len(datasets) == 1:
            return datasets[0]
        return datasets[0]._replace(x=joined([one.x for one in datasets]), y=joined([one.y for one in datasets]))


class Pass(NamedTuple):
    """How a sum over some rows is cut into stripes, which threads can share."""

    strips: Strips
    stripes: int
    size: int = 0  # of a mini-batch, or 0 for all rows


class Share(NamedTuple):
    """What one thread is to do of a pass, or of a window of steps."""

    runs: Array  # by their places among all
    teams: Array  # a row for each `sums.Team`, of places among `runs`
    helpers: int  # other threads, which may take some of the stripes
    stopped: Array  # they all give up once its one number is set


def empty_table(rows: int, columns: int) -> Array:
    """Room for data by rows, which can then serve as strips too."""
    return aligned_zeros(padded(rows, strip_height(rows, columns)), padded(columns))


def tallest_strip(columns: int) -> int:
    return min(max(STRIP_NUMBERS // columns // LANES * LANES, SHORTEST_STRIP), LONGEST_STRIP)


def strip_height(rows: int, columns: int) -> int:
    """Such that the rows fill an even number of strips, which two cores can share alike."""
    tallest = tallest_strip(columns)
    return padded(rows if rows <= tallest else -(-rows // padded(-(-rows // tallest), 2)))


def padded(count: int, unit: int = LANES) -> int:
    return -(-count // unit) * unit


def aligned_zeros(*shape: int) -> Array:
    """Lanes that lie across two lines of the processor's cache take twice as long to load."""
    room = np.zeros(math.prod(shape) + CACHE_LINE // 4)  # with a line to spare, which no other thread then shares
    first = -room.ctypes.data % CACHE_LINE // 8
    return room[first : first + math.prod(shape)].reshape(shape)
