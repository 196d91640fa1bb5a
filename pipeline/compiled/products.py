"""The two matrix products of a linear model, for a strip of rows that stays in the processor's cache.

Each entry is summed in one fixed order, whichever tile it falls in. So a run has the same bits alone as in a batch,
which BLAS could only give by making a lone run pay for a whole tile.
"""

from collections.abc import Callable
from typing import Any

from numba import float64, intp
from numba.core import cgutils, types
from numba.extending import intrinsic

from pipeline.compiled.cache import MATRIX, named, subroutine
from pipeline.compiled.lanes import FLOATS, Memory, call, spread, sum_of
from pipeline.compiled.layout import LANES
from pipeline.support.arrays import Array

# A tile's sums fill the registers of AVX2. That of a single row is wider, so that no sum waits for the one before.
TALL, WIDE, WIDEST = 4, 3, 6


class _Product:
    """c = a @ b. Each sum is lanes of neighbouring entries."""

    columns_a_sum, terms_a_step = LANES, 1
    first_factor = float64[:, :]  # its numbers are read one by one, so it may be transposed

    def __init__(self, builder: Any, a: Memory, b: Memory, c: Memory) -> None:
        self.builder, self.a, self.b, self.c = builder, a, b, c

    def factors(self, row: Any, column: Any, term: Any) -> tuple[Any, Any]:
        return spread(self.builder, self.builder.load(self.a.address(row, term))), self.b.load(term, column)

    def write(self, row: Any, column: Any, result: Any, adds: bool) -> None:
        self.c.store(self.builder.fadd(self.c.load(row, column), result) if adds else result, row, column)


class _DotProducts(_Product):
    """c = a @ b.T. Each sum is lanes of one entry's neighbouring terms."""

    columns_a_sum, terms_a_step = 1, LANES
    first_factor = MATRIX

    def factors(self, row: Any, column: Any, term: Any) -> tuple[Any, Any]:
        return self.a.load(row, term), self.b.load(column, term)

    def write(self, row: Any, column: Any, result: Any, adds: bool) -> None:
        place, result = self.c.address(row, column), sum_of(self.builder, result)
        self.builder.store(self.builder.fadd(self.builder.load(place), result) if adds else result, place)


def _tile(form: type[_Product], adds: bool, height: int, width: int) -> Any:
    """Works out a tile of c, given its corner. The loops over it are written out, so its sums stay in registers."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        work = form(builder, *(Memory(context, builder, signature.args[at], values[at]) for at in range(3)))
        rows = [builder.add(values[3], cgutils.intp_t(at)) for at in range(height)]
        columns = [builder.add(values[4], cgutils.intp_t(at * form.columns_a_sum)) for at in range(width)]
        sums = [(row, column, cgutils.alloca_once_value(builder, FLOATS(None))) for row in rows for column in columns]
        first, step = cgutils.intp_t(0), cgutils.intp_t(form.terms_a_step)
        with cgutils.for_range_slice(builder, first, values[5], step) as (term, _):
            for row, column, kept in sums:
                builder.store(call("fmuladd")(builder, *work.factors(row, column, term), builder.load(kept)), kept)
        for row, column, kept in sums:
            work.write(row, column, builder.load(kept), adds)

    return intrinsic(lambda typing, a, b, c, row, column, terms: (types.void(a, b, c, *[intp] * 3), lower))


def _tiled(form: type[_Product], adds: bool) -> Callable[[Array, Array, Array, int, int], None]:
    """A function of a, b, c, how many columns of c to work out, and how many terms each entry has."""
    large, tall, flat, small = (_tile(form, adds, *shape) for shape in ((TALL, WIDE), (TALL, 1), (1, WIDEST), (1, 1)))
    narrow = form.columns_a_sum

    def tiled(a: Array, b: Array, c: Array, columns: int, terms: int) -> None:
        rest, column = len(a) - len(a) % TALL, 0
        while rest and column < columns:
            fits = column + WIDE * narrow <= columns
            for row in range(0, rest, TALL):
                if fits:
                    large(a, b, c, row, column, terms)
                else:
                    tall(a, b, c, row, column, terms)
            column += WIDE * narrow if fits else narrow
        for row in range(rest, len(a)):
            column = 0
            while column + WIDEST * narrow <= columns:
                flat(a, b, c, row, column, terms)
                column += WIDEST * narrow
            while column < columns:
                small(a, b, c, row, column, terms)
                column += narrow

    return subroutine(form.first_factor, MATRIX, MATRIX, intp, intp)(named(tiled, form.__name__, adds))


set_product, add_product = _tiled(_Product, adds=False), _tiled(_Product, adds=True)
set_dots, add_dots = _tiled(_DotProducts, adds=False), _tiled(_DotProducts, adds=True)
