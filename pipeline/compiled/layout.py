"""Data as the compiled loops read it. This alone of the folder needs no Numba."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from pipeline.support.arrays import Array, simd_extensions
from pipeline.support.cores import cores, in_parallel

AVX_512 = {"AVX512_SKX", "X86_V4"}  # NumPy's names for it
LANES = 8 if AVX_512 & set(simd_extensions()) else 4  # numbers that the processor works on at once
CACHE_LINE = 64  # bytes
# A strip's rows are a multiple of both widths of tile, and its numbers fit in the processor's second cache.
STRIP_STEP, LONGEST_STRIP, STRIP_NUMBERS = 24, 240, 2**15


class Block(Protocol):
    @property
    def columns(self) -> Array:
        """(columns, rows)"""

    @property
    def y(self) -> Array: ...


class Strips(NamedTuple):
    """For passes over all rows in order."""

    numbers: Array  # (strips, columns and then y, rows)
    counts: Array  # of the rows in each; the rest is zeros

    @classmethod
    def of(cls, blocks: Sequence[Block]) -> "Strips":
        columns, most = blocks[0].columns.shape
        height = min(strip_height(columns), padded(most))
        counts = [np.minimum(np.arange(len(block.y), 0, -height), height) for block in blocks]
        numbers = aligned_zeros(sum(map(len, counts)), columns + 1, height)

        def fill(block: Block, strips: Array) -> None:
            for at, strip in zip(range(0, len(block.y), height), strips, strict=True):
                y = block.y[at : at + height]
                strip[:-1, : len(y)], strip[-1, : len(y)] = block.columns[:, at : at + height], y

        _fill_in_parallel(fill, blocks, numbers, list(map(len, counts)))
        return cls(numbers, np.concatenate(counts))

    @classmethod
    def stacked(cls, datasets: Sequence["Strips"]) -> "Strips":
        """Of one shape, one after the other."""
        counts = np.concatenate([strips.counts for strips in datasets])
        numbers = aligned_zeros(len(counts), *datasets[0].numbers.shape[1:])
        return cls(np.concatenate([strips.numbers for strips in datasets], out=numbers), counts)


def by_rows(datasets: Sequence[Sequence[Block]]) -> tuple[Array, Array]:
    """For mini-batches: x of (datasets, rows, padded columns), and y."""
    y = np.array([np.concatenate([block.y for block in blocks]) for blocks in datasets])
    x = aligned_zeros(*y.shape, padded(columns := len(datasets[0][0].columns)))
    for rows, blocks in zip(x, datasets, strict=True):
        heights = [len(block.y) for block in blocks]
        _fill_in_parallel(lambda block, room: np.copyto(room, block.columns.T), blocks, rows[:, :columns], heights)
    return x, y


def _fill_in_parallel(
    fill: Callable[[Block, Array], None], blocks: Sequence[Block], room: Array, sizes: list[int]
) -> None:
    """Each block fills its own stretch of the room. Each core takes neighbouring ones, and so pages of its own."""
    stretches = np.split(room, np.cumsum(sizes[:-1], dtype=int))

    def fill_some(places: Array) -> None:
        for at in places:
            fill(blocks[at], stretches[at])

    list(in_parallel(fill_some, np.array_split(range(len(blocks)), min(cores(), len(blocks)))))


def strip_height(columns: int) -> int:
    return min(max(STRIP_NUMBERS // columns // STRIP_STEP, 1) * STRIP_STEP, LONGEST_STRIP)


def padded(count: int, unit: int = LANES) -> int:
    return -(-count // unit) * unit


def aligned_zeros(*shape: int) -> Array:
    """Lanes that lie across two lines of the processor's cache take twice as long to load."""
    room = np.zeros(math.prod(shape) + CACHE_LINE // 4)  # with a line to spare, which no other thread then shares
    first = -room.__array_interface__["data"][0] % CACHE_LINE // 8
    return room[first : first + math.prod(shape)].reshape(shape)
