"""The numbers that the processor works on at once, as a type for Numba.

Python's operators and a few of NumPy's functions work on it, so plain arithmetic runs on NumPy arrays and on lanes
alike. Each lane gets exactly the operations that are written, so no bits depend on how the compiler vectorizes.
"""

import operator
from collections.abc import Callable
from itertools import zip_longest
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from pipeline.compiled.layout import LANES
from pipeline.compiled.packed import array_at

FLOATS, INTEGERS = ir.VectorType(ir.DoubleType(), LANES), ir.VectorType(ir.IntType(64), LANES)
PLACES, FOUR = ir.VectorType(cgutils.int32_t, LANES), ir.VectorType(ir.DoubleType(), 4)
Lanes = Any  # in annotations


class LanesType(types.Type):
    def __init__(self, name: str, element: ir.Type) -> None:
        super().__init__(name)
        self.vector = ir.VectorType(element, LANES)


@register_model(LanesType)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: LanesType) -> None:
        super().__init__(manager, kind, kind.vector)


lanes, choices = LanesType("lanes", ir.DoubleType()), LanesType("choices", ir.IntType(1))


def define(function: Any, count: int, build: Callable[..., Any], result: Any = lanes) -> None:
    """Lets a function of `count` arguments take lanes. `build` gets LLVM's builder, and each number as lanes."""

    def fits(*kinds: Any) -> Any:
        ours = [isinstance(kind, LanesType) for kind in kinds]
        numbers = [isinstance(kind, types.Number) for kind in kinds]
        return result if any(ours) and all(map(operator.or_, ours, numbers)) else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(signature.args, values, strict=True)
        return build(builder, *(as_lanes(context, builder, kind, value) for kind, value in pairs))

    typers = {1: lambda a: fits(a), 2: lambda a, b: fits(a, b), 3: lambda a, b, c: fits(a, b, c)}
    type_callable(function)(lambda context: typers[count])
    for places in range(1, 2**count):
        lower_builtin(function, *(LanesType if places >> at & 1 else types.Number for at in range(count)))(lower)


def operation(count: int, build: Callable[..., Any], result: Any = lanes) -> Any:
    """A new function of lanes, which only compiled code can call."""

    def stand_in(*values: Lanes) -> Lanes: ...

    stand_in.__module__ = "lanes"  # so it is not taken for plain arithmetic
    define(stand_in, count, build, result)
    return stand_in


def call(name: str) -> Callable[..., Any]:
    """A `build` that calls one of LLVM's own functions."""

    def build(builder: Any, *values: Any) -> Any:
        kind = ir.FunctionType(FLOATS, [FLOATS] * len(values))
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f64"), values)

    return build


def as_lanes(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if isinstance(kind, LanesType):
        return value
    return spread(builder, context.cast(builder, value, kind, types.float64))


def spread(builder: Any, number: Any) -> Any:
    one = builder.insert_element(FLOATS(None), number, cgutils.int32_t(0))
    return builder.shuffle_vector(one, one, PLACES(None))


def totals_of(builder: Any, vectors: list[Any]) -> list[Any]:
    """The sum of each vector's lanes. Each sum's second half is added to its first, for two vectors at a time."""
    count, size = len(vectors), LANES
    while size > 1:
        firsts = [lane for lane in range(2 * LANES) if lane % size < size // 2]
        halves = [PLACES([lane + offset for lane in firsts]) for offset in (0, size // 2)]
        pairs = zip_longest(vectors[::2], vectors[1::2], fillvalue=vectors[-1])
        vectors = [builder.fadd(*(builder.shuffle_vector(*pair, half) for half in halves)) for pair in pairs]
        size //= 2
    return [builder.extract_element(vectors[at // LANES], cgutils.int32_t(at % LANES)) for at in range(count)]


def _maximum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), b, a)  # a NaN in the first stays


def _minimum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), b, a)


def _clip(builder: Any, a: Any, low: Any, high: Any) -> Any:
    return _minimum(builder, _maximum(builder, a, low), high)


for _name, _build in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    define(getattr(operator, _name), 2, getattr(ir.IRBuilder, _build))
    define(getattr(operator, f"i{_name}"), 2, getattr(ir.IRBuilder, _build))
for _name, _sign in {"lt": "<", "le": "<=", "eq": "==", "ge": ">=", "gt": ">"}.items():
    define(getattr(operator, _name), 2, lambda builder, a, b, sign=_sign: builder.fcmp_ordered(sign, a, b), choices)
define(operator.neg, 1, ir.IRBuilder.fneg)
define(np.where, 3, ir.IRBuilder.select)
define(np.maximum, 2, _maximum)
define(np.minimum, 2, _minimum)
define(np.clip, 3, _clip)
define(np.abs, 1, call("fabs"))
define(np.sqrt, 1, call("sqrt"))
define(np.copysign, 2, call("copysign"))
# Numba has no clip of single numbers.
type_callable(np.clip)(lambda context: lambda a, b, c: types.float64 if a == b == c == types.float64 else None)
lower_builtin(np.clip, *[types.float64] * 3)(lambda context, builder, signature, values: _clip(builder, *values))
multiply_add = operation(3, call("fmuladd"))  # a b + c, rounded once where the processor can
total = operation(1, lambda builder, values: totals_of(builder, [values])[0], types.float64)


@intrinsic
def repeated(typing: Any, number: Any) -> Any:
    """The number in every lane."""
    return lanes(number), lambda context, builder, signature, values: as_lanes(context, builder, number, values[0])


@intrinsic
def first_lanes(typing: Any, count: Any) -> Any:
    """True in the first `count` lanes, for np.where."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        places = FLOATS([float(lane) for lane in range(LANES)])
        return builder.fcmp_ordered("<", places, as_lanes(context, builder, count, values[0]))

    return choices(count), lower


class Memory:
    """An array, for code that builds LLVM's instructions. Nothing is checked, so its rows must be padded to lanes."""

    def __init__(self, context: Any, builder: Any, kind: Any, array: Any) -> None:
        self._builder, self._how = builder, (context, builder, kind, context.make_array(kind)(context, builder, array))

    def address(self, *place: Any) -> Any:
        return cgutils.get_item_pointer(*self._how, place)

    def down(self, row: Any, column: Any) -> list[tuple[Any, Any]]:
        """Each lane, and the address that many rows further down."""
        return [
            (lane, self.address(self._builder.add(row, lane), column)) for lane in map(cgutils.intp_t, range(LANES))
        ]

    def load(self, *place: Any, kind: Any = FLOATS) -> Any:
        return self._builder.load(self._builder.bitcast(self.address(*place), kind.as_pointer()), align=8)

    def store(self, values: Any, *place: Any) -> None:
        self._builder.store(values, self._builder.bitcast(self.address(*place), values.type.as_pointer()), align=8)

    def prefetch(self, *place: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(self._builder.module, kind, "llvm.prefetch.p0")
        reading, second_cache, data = map(cgutils.int32_t, (0, 2, 1))
        self._builder.call(
            function, [self._builder.bitcast(self.address(*place), cgutils.voidptr_t), reading, second_cache, data]
        )


@intrinsic
def as_matrix(typing: Any, array: Any, rows: Any, columns: Any) -> Any:
    """Its first numbers. Unlike Numba's `reshape`, it checks nothing, and so costs nothing."""
    kind = types.Array(types.float64, 2, "C")

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return array_at(context, builder, kind, context.make_array(array)(context, builder, values[0]).data, values[1:])

    return kind(array, types.intp, types.intp), lower


@intrinsic
def load(typing: Any, matrix: Any, row: Any, column: Any) -> Any:
    """The lanes that begin there."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return Memory(context, builder, matrix, values[0]).load(*values[1:])

    return lanes(matrix, types.intp, types.intp), lower


@intrinsic
def store(typing: Any, matrix: Any, row: Any, column: Any, stored: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        Memory(context, builder, matrix, values[0]).store(as_lanes(context, builder, stored, values[3]), *values[1:3])

    return types.void(matrix, types.intp, types.intp, stored), lower


@intrinsic
def load_four(typing: Any, matrix: Any, row: Any, column: Any) -> Any:
    """The four numbers that begin there, repeated in any further lanes."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        four = Memory(context, builder, matrix, values[0]).load(*values[1:], kind=FOUR)
        return builder.shuffle_vector(four, four, PLACES([lane % 4 for lane in range(LANES)]))

    return lanes(matrix, types.intp, types.intp), lower


@intrinsic
def store_four(typing: Any, matrix: Any, row: Any, column: Any, stored: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        four = builder.shuffle_vector(values[3], values[3], ir.VectorType(cgutils.int32_t, 4)([0, 1, 2, 3]))
        Memory(context, builder, matrix, values[0]).store(four, *values[1:3])

    return types.void(matrix, types.intp, types.intp, lanes), lower


@intrinsic
def load_down(typing: Any, matrix: Any, row: Any, column: Any) -> Any:
    """The numbers from there down the column, as lanes."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        loaded = FLOATS(None)
        for lane, address in Memory(context, builder, matrix, values[0]).down(*values[1:]):
            loaded = builder.insert_element(loaded, builder.load(address), lane)
        return loaded

    return lanes(matrix, types.intp, types.intp), lower


@intrinsic
def store_down(typing: Any, matrix: Any, row: Any, column: Any, stored: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        for lane, address in Memory(context, builder, matrix, values[0]).down(*values[1:3]):
            builder.store(builder.extract_element(values[3], lane), address)

    return types.void(matrix, types.intp, types.intp, lanes), lower


@intrinsic
def prefetch(typing: Any, vector: Any, place: Any) -> Any:
    """Asks for this place to be brought into the processor's cache."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        Memory(context, builder, vector, values[0]).prefetch(values[1])

    return types.void(vector, types.intp), lower
