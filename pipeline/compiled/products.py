"""The two matrix products of a linear model, for a strip of rows that stays in the processor's cache.

Each entry is summed in one fixed order, whichever tile it falls in. So a run has the same bits alone as in a batch,
which BLAS could only give by making a lone run pay for a whole tile.
"""

from collections.abc import Callable
from typing import Any

from numba import float64, intp
from numba.core import cgutils, types
from numba.extending import intrinsic, register_jitable

from pipeline.compiled.cache import INLINED, MATRIX, named, subroutine
from pipeline.compiled.lanes import FLOATS, Memory, call, spread, totals_of
from pipeline.compiled.layout import CACHE_LINE, LANES
from pipeline.support.arrays import Array

# A tile's sums fill the registers of AVX2. A lower one is wider, so that no sum waits for the one before.
TILES = (4, 3), (2, 5), (1, 6)


class _Product:
    """c = a @ b. Each sum is lanes of neighbouring entries."""

    columns_a_sum, terms_a_step = LANES, 1
    first_factor = float64[:, :]  # its numbers are read one by one, so it may be transposed

    def __init__(self, builder: Any, a: Memory, b: Memory, c: Memory) -> None:
        self.builder, self.a, self.b, self.c = builder, a, b, c

    def factors(self, row: Any, column: Any, term: Any) -> tuple[Any, Any]:
        return spread(self.builder, self.builder.load(self.a.address(row, term))), self.b.load(term, column)

    def look_ahead(self, columns: list[Any], term: Any, ahead: Any) -> None:
        """Fetches the same place of the next strip, so that memory and arithmetic work at once."""
        for column in columns[:: CACHE_LINE // (8 * LANES)]:  # once for each line of the cache
            self.b.prefetch(self.builder.add(term, ahead), column)

    def write(self, places: list[tuple[Any, Any]], sums: list[Any], adds: bool) -> None:
        for place, result in zip(places, sums, strict=True):
            self.c.store(self.builder.fadd(self.c.load(*place), result) if adds else result, *place)


class _DotProducts(_Product):
    """c = a @ b.T. Each sum is lanes of one entry's neighbouring terms."""

    columns_a_sum, terms_a_step = 1, LANES
    first_factor = MATRIX

    def factors(self, row: Any, column: Any, term: Any) -> tuple[Any, Any]:
        return self.a.load(row, term), self.b.load(column, term)

    def look_ahead(self, columns: list[Any], term: Any, ahead: Any) -> None:
        for column in columns:
            self.b.prefetch(self.builder.add(column, ahead), term)

    def write(self, places: list[tuple[Any, Any]], sums: list[Any], adds: bool) -> None:
        for place, result in zip(places, totals_of(self.builder, sums), strict=True):
            address = self.c.address(*place)
            self.builder.store(self.builder.fadd(self.builder.load(address), result) if adds else result, address)


def _tile(form: type[_Product], adds: bool, height: int, width: int) -> Any:
    """Works out a tile of c, given its corner. The loops over it are written out, so its sums stay in registers."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        work = form(builder, *(Memory(context, builder, signature.args[at], values[at]) for at in range(3)))
        rows = [builder.add(values[3], cgutils.intp_t(at)) for at in range(height)]
        columns = [builder.add(values[4], cgutils.intp_t(at * form.columns_a_sum)) for at in range(width)]
        places = [(row, column) for row in rows for column in columns]
        sums = [cgutils.alloca_once_value(builder, FLOATS(None)) for _ in places]
        first, step = cgutils.intp_t(0), cgutils.intp_t(form.terms_a_step)
        with cgutils.for_range_slice(builder, first, values[5], step) as (term, _):
            work.look_ahead(columns, term, values[6])
            for place, kept in zip(places, sums, strict=True):
                builder.store(call("fmuladd")(builder, *work.factors(*place, term), builder.load(kept)), kept)
        work.write(places, [builder.load(kept) for kept in sums], adds)

    return intrinsic(lambda typing, a, b, c, row, column, terms, ahead: (types.void(a, b, c, *[intp] * 4), lower))


def _band(form: type[_Product], adds: bool, height: int, width: int) -> Callable[..., None]:
    """Works out this many rows of c from each of some rows: by wide tiles, and what is left by narrow ones."""
    wide, narrow, step = _tile(form, adds, height, width), _tile(form, adds, height, 1), form.columns_a_sum

    def band(a: Array, b: Array, c: Array, first: int, end: int, columns: int, terms: int, ahead: int) -> None:
        column = 0
        while first < end and column < columns:
            fits, row = column + width * step <= columns, first
            while row < end:
                fetched = 0 if row else ahead  # once is enough
                if fits:
                    wide(a, b, c, row, column, terms, fetched)
                else:
                    narrow(a, b, c, row, column, terms, fetched)
                row += height
            column += width * step if fits else step

    return register_jitable(**INLINED)(named(band, form.__name__, adds, height))


def _tiled(form: type[_Product], adds: bool) -> Callable[[Array, Array, Array, int, int, int], None]:
    """A function of a, b, c, c's columns, each entry's terms, and how many rows past b the next strip begins, or 0."""
    fours, twos, ones = (_band(form, adds, height, width) for height, width in TILES)

    def tiled(a: Array, b: Array, c: Array, columns: int, terms: int, ahead: int) -> None:
        past_fours, past_twos = len(a) // 4 * 4, len(a) // 2 * 2
        fours(a, b, c, 0, past_fours, columns, terms, ahead)
        twos(a, b, c, past_fours, past_twos, columns, terms, ahead)
        ones(a, b, c, past_twos, len(a), columns, terms, ahead)

    return subroutine(form.first_factor, MATRIX, MATRIX, intp, intp, intp)(named(tiled, form.__name__, adds))


set_product, add_product = _tiled(_Product, adds=False), _tiled(_Product, adds=True)
set_dots, add_dots = _tiled(_DotProducts, adds=False), _tiled(_DotProducts, adds=True)
