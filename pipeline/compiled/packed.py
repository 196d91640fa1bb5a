"""The arguments of a call between compiled functions, in few words.

Numba would copy nine words for each matrix, of which three say all. Batches of one row feel the difference.
"""

from collections.abc import Iterator
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, register_model


class Packed(types.Type):
    def __init__(self, kinds: Any) -> None:
        self.arguments = types.Tuple(tuple(kinds))
        super().__init__(f"packed{self.arguments}")


@register_model(Packed)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Packed) -> None:
        super().__init__(manager, kind, ir.LiteralStructType(_word_kinds(manager, kind.arguments)))


def call(context: Any, builder: Any, address: Any, kinds: Any, values: Any) -> None:
    """Builds the call of a function whose one argument is `Packed`."""
    words = [word for pair in zip(kinds, values, strict=True) for word in _words(context, builder, *pair)]
    packed = cgutils.make_anonymous_struct(builder, words)
    kind = ir.FunctionType(context.get_value_type(types.void), [packed.type])
    builder.call(builder.inttoptr(address, kind.as_pointer()), [packed])


@intrinsic
def unpacked(typing: Any, packed: Any) -> Any:
    """The tuple of the arguments."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _rebuilt(context, builder, packed.arguments, iter(cgutils.unpack_tuple(builder, values[0])))

    return packed.arguments(packed), lower


def array_at(context: Any, builder: Any, kind: Any, data: Any, shape: list[Any], strides: Any = None) -> Any:
    """Builds an array. Without strides, its numbers follow each other."""
    size = cgutils.intp_t(context.get_abi_sizeof(context.get_data_type(kind.dtype)))
    if not strides:
        strides = [size]
        for count in shape[:0:-1]:
            strides.insert(0, builder.mul(strides[0], count))
    array = context.make_array(kind)(context, builder)
    context.populate_array(array, data=data, shape=shape, strides=strides, itemsize=size, meminfo=None)
    return array._getvalue()


def _word_kinds(manager: Any, kind: Any) -> list[Any]:
    if isinstance(kind, types.BaseTuple):
        return [word for member in kind for word in _word_kinds(manager, member)]
    if isinstance(kind, types.Array):
        return [manager[kind.dtype].get_data_type().as_pointer(), *[cgutils.intp_t] * (kind.ndim + _strides(kind))]
    return [manager[kind].get_value_type()]


def _words(context: Any, builder: Any, kind: Any, value: Any) -> list[Any]:
    if isinstance(kind, types.BaseTuple):
        members = zip(kind, cgutils.unpack_tuple(builder, value, len(kind)), strict=True)
        return [word for member in members for word in _words(context, builder, *member)]
    if isinstance(kind, types.Array):
        array = context.make_array(kind)(context, builder, value)
        shape, strides = (cgutils.unpack_tuple(builder, numbers) for numbers in (array.shape, array.strides))
        return [array.data, *shape, *strides[: _strides(kind)]]
    return [value]


def _rebuilt(context: Any, builder: Any, kind: Any, words: Iterator[Any]) -> Any:
    if isinstance(kind, types.BaseTuple):
        return context.make_tuple(builder, kind, [_rebuilt(context, builder, member, words) for member in kind])
    if isinstance(kind, types.Array):
        data, shape = next(words), [next(words) for _ in range(kind.ndim)]
        return array_at(context, builder, kind, data, shape, [next(words) for _ in range(_strides(kind))])
    return next(words)


def _strides(kind: Any) -> int:
    """How many an array passes on."""
    return 0 if kind.layout == "C" else int(kind.ndim)
