"""The two matrix products of a linear model, for a strip of rows that stays in the processor's cache.

Each entry is summed in one fixed order, whichever tile it falls in. So a run has the same bits alone as in a batch,
which BLAS could only give by making a lone run pay for a whole tile.
"""

from typing import Any

from llvmlite import ir
from numba import boolean, float64, intp
from numba.core import cgutils, types
from numba.extending import intrinsic

from pipeline.compiled.cache import MATRIX, subroutine
from pipeline.compiled.lanes import FLOATS, Memory, call, spread, totals_of
from pipeline.compiled.layout import CACHE_LINE, LANES
from pipeline.support.arrays import Array

# The widest tile of each height, in sums. Those of a tile stay in registers, of which AVX-512 has twice as many.
WIDEST = (0, 6, 6, 4, 4) if LANES == 8 else (0, 6, 5, 3, 3)
TALLEST = len(WIDEST) - 1


class _Product:
    """c = a @ b. Each sum is lanes of neighbouring entries."""

    columns_a_sum, terms_a_step = LANES, 1

    def __init__(self, builder: Any, a: Memory, b: Memory, c: Memory) -> None:
        self.builder, self.a, self.b, self.c = builder, a, b, c

    def left(self, row: Any, term: Any) -> Any:
        return spread(self.builder, self.builder.load(self.a.address(row, term)))

    def right(self, column: Any, term: Any) -> Any:
        return self.b.load(term, column)

    def look_ahead(self, columns: list[Any], term: Any, ahead: Any) -> None:
        """Fetches the same place of the next strip, so that memory and arithmetic work at once."""
        for column in columns[:: CACHE_LINE // (8 * LANES)]:  # once for each line of the cache
            self.b.prefetch(self.builder.add(term, ahead), column)

    def entries(self, rows: list[Any], columns: list[Any], sums: list[Any]) -> list[tuple[Any, Any, Any]]:
        """Each row and column of c at which a vector of entries begins, and that vector."""
        places = [(row, column) for row in rows for column in columns]
        return [(*place, lanes) for place, lanes in zip(places, sums, strict=True)]


class _DotProducts(_Product):
    """c = a @ b.T. Each sum is lanes of one entry's neighbouring terms."""

    columns_a_sum, terms_a_step = 1, LANES

    def left(self, row: Any, term: Any) -> Any:
        return self.a.load(row, term)

    def right(self, column: Any, term: Any) -> Any:
        return self.b.load(column, term)

    def look_ahead(self, columns: list[Any], term: Any, ahead: Any) -> None:
        for column in columns:
            self.b.prefetch(self.builder.add(column, ahead), term)

    def entries(self, rows: list[Any], columns: list[Any], sums: list[Any]) -> list[tuple[Any, Any, Any]]:
        totals, entries = iter(totals_of(self.builder, sums)), []
        for row in rows:
            vector = ir.VectorType(ir.DoubleType(), len(columns))(None)
            for at in range(len(columns)):
                vector = self.builder.insert_element(vector, next(totals), cgutils.int32_t(at))
            entries.append((row, columns[0], vector))
        return entries


def _write_tile(work: _Product, height: int, width: int, corner: Any, terms: Any, ahead: Any, adds: Any) -> None:
    """The loops over the tile are written out, so its sums stay in registers."""
    builder = work.builder
    rows = [builder.add(corner[0], cgutils.intp_t(at)) for at in range(height)]
    columns = [builder.add(corner[1], cgutils.intp_t(at * work.columns_a_sum)) for at in range(width)]
    sums = [cgutils.alloca_once_value(builder, FLOATS(None)) for _ in range(height * width)]
    with cgutils.for_range_slice(builder, cgutils.intp_t(0), terms, cgutils.intp_t(work.terms_a_step)) as (term, _):
        with builder.if_then(cgutils.is_not_null(builder, ahead)):
            work.look_ahead(columns, term, ahead)
        rights = [work.right(column, term) for column in columns]
        for at, row in enumerate(rows):
            left = work.left(row, term)
            for right, kept in zip(rights, sums[at * width : (at + 1) * width], strict=True):
                builder.store(call("fmuladd")(builder, left, right, builder.load(kept)), kept)
    entries = work.entries(rows, columns, [builder.load(kept) for kept in sums])
    with builder.if_else(adds) as (adding, setting):
        with adding:
            for *place, vector in entries:
                work.c.store(builder.fadd(work.c.load(*place, kind=vector.type), vector), *place)
        with setting:
            for *place, vector in entries:
                work.c.store(vector, *place)


def _tile(form: type[_Product]) -> Any:
    """Works out a tile of c. Each shape has code of its own, so that none wastes time at the edges of c."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        work = form(builder, *(Memory(context, builder, signature.args[at], values[at]) for at in range(3)))
        row, column, height, width, *rest = values[3:]
        done = builder.append_basic_block()
        shapes = builder.switch(builder.add(builder.mul(width, cgutils.intp_t(TALLEST)), height), done)
        for tall, widest in enumerate(WIDEST):
            for wide in range(1, widest + 1):
                builder.position_at_end(builder.append_basic_block())
                shapes.add_case(cgutils.intp_t(wide * TALLEST + tall), builder.block)
                _write_tile(work, tall, wide, (row, column), *rest)
                builder.branch(done)
        builder.position_at_end(done)

    def typer(
        typing: Any,
        a: Any,
        b: Any,
        c: Any,
        row: Any,
        column: Any,
        height: Any,
        width: Any,
        terms: Any,
        ahead: Any,
        adds: Any,
    ) -> Any:
        return types.void(a, b, c, *[intp] * 6, boolean), lower

    return intrinsic(typer)


def _next_size(left: int, most: int) -> int:
    """The last two share what is left, since the sums of a small tile would wait for each other."""
    return left if left <= most else min(most, (left + 1) >> 1)


def _cover(tile: Any, step: int, arrays: tuple[Array, ...], columns: int, terms: int, ahead: int, adds: bool) -> None:
    """`columns` are c's, and the next strip begins `ahead` rows past b. It sets c, or `adds` to it."""
    (a, b, c), at, sums = arrays, 0, (columns + step - 1) // step
    while at < sums:
        row, width = 0, _next_size(sums - at, WIDEST[min(len(a), TALLEST)])
        while row < len(a):
            height = _next_size(len(a) - row, TALLEST)
            tile(a, b, c, row, at * step, height, width, terms, 0 if row else ahead, adds)  # one fetch is enough
            row += height
        at += width


_product_tile, _dots_tile = _tile(_Product), _tile(_DotProducts)


@subroutine(float64[:, :], MATRIX, MATRIX, intp, intp, intp, boolean)  # `a` may be transposed
def product(a: Array, b: Array, c: Array, columns: int, terms: int, ahead: int, adds: bool) -> None:
    _cover(_product_tile, LANES, (a, b, c), columns, terms, ahead, adds)


@subroutine(MATRIX, MATRIX, MATRIX, intp, intp, intp, boolean)
def dot_products(a: Array, b: Array, c: Array, columns: int, terms: int, ahead: int, adds: bool) -> None:
    _cover(_dots_tile, 1, (a, b, c), columns, terms, ahead, adds)
