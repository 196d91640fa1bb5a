"""Arrays, numbers and containers of them as bytes, under a checksum. Unlike pickle, reading them runs no code."""

import hashlib
import json
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterable, Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np

_DIGEST_BYTES = hashlib.sha256().digest_size
_AS_JSON = (type(None), bool, int, float, str)
_MAPPINGS = {kind.__name__: kind for kind in (dict, OrderedDict, Counter)}
_SEQUENCES = {kind.__name__: kind for kind in (list, tuple)}
_DEFAULTS = {kind.__name__: kind for kind in (int, float, list, dict)}  # of a defaultdict
_BIT_GENERATORS = ("PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64")


class NotPlainError(TypeError):
    """Names what cannot be packed."""


def packed(value: Any) -> bytes:
    """NamedTuples and plain objects go by their class's name and their fields.

    An object with a method `packed_as` is replaced by what that gives, and comes back as that.
    """
    packer = _Packer()
    content = b"".join([json.dumps(packer.tree(value)).encode(), b"\n", *packer.chunks])
    return hashlib.sha256(content).digest() + content


def classes_in(value: Any) -> list[type]:
    packer = _Packer()
    packer.tree(value)
    return list(packer.classes.values())


def unpacked(content: bytes, classes: Iterable[type] = ()) -> Any:
    """It makes objects of these classes alone, without calling them. Raises ValueError for anything else."""
    body = memoryview(content)[_DIGEST_BYTES:]
    if hashlib.sha256(body).digest() != content[:_DIGEST_BYTES]:
        raise ValueError("it is damaged")
    try:
        end = content.index(b"\n", _DIGEST_BYTES) - _DIGEST_BYTES
        unpacker = _Unpacker(body[end + 1 :], {kind.__qualname__: kind for kind in classes})
        return unpacker.value(json.loads(bytes(body[:end])))
    except (LookupError, TypeError, ArithmeticError, RecursionError):
        raise ValueError("it holds something unknown") from None


class _Packer:
    def __init__(self) -> None:
        self.chunks: list[bytes] = []
        self.classes: dict[str, type] = {}
        self._seen: dict[int, tuple[int, Any]] = {}  # by id. Holding each keeps its id from being used again.
        self._views: dict[int, list[Any]] = {}  # by the id of the array that owns their memory

    def tree(self, value: Any) -> Any:
        try:
            return self._node(value)
        except RecursionError:
            raise NotPlainError("an object that holds itself") from None

    def _node(self, value: Any) -> Any:
        if hasattr(type(value), "packed_as"):
            value = value.packed_as()
        if type(value) in _AS_JSON:
            return value
        if id(value) in self._seen:  # what is changed under one name must change under the other
            return ["same", self._seen[id(value)][0]]
        node = self._new_node(value)
        self._seen[id(value)] = len(self._seen), value
        return node

    def _new_node(self, value: Any) -> list[Any]:
        kind = type(value)
        if kind is bytes:
            self.chunks.append(value)
            return ["bytes", len(value)]
        if kind is np.ndarray and value.dtype == object and value.ndim == 1:
            return ["objects", self._nodes(value)]
        if (kind is np.ndarray or isinstance(value, np.generic)) and value.dtype.kind in "biufc":
            return self._array(value)
        if kind is np.random.Generator:
            return ["generator", self._node(value.bit_generator.state)]
        if kind in _SEQUENCES.values():
            return ["sequence", kind.__name__, self._nodes(value)]
        if kind is deque:
            return ["deque", value.maxlen, self._nodes(value)]
        if kind in _MAPPINGS.values():
            return ["mapping", kind.__name__, self._nodes(value), self._nodes(value.values())]
        if kind is defaultdict and value.default_factory in _DEFAULTS.values():
            return ["defaultdict", value.default_factory.__name__, self._node(dict(value))]
        if self.classes.setdefault(kind.__qualname__, kind) is kind:
            if _is_named_tuple(kind):
                return ["fields", kind.__qualname__, self._nodes(value)]
            if _is_plain_class(kind) and hasattr(value, "__dict__"):
                return ["attributes", kind.__qualname__, self._node(vars(value))]
        raise NotPlainError(f"an object of the class {kind.__qualname__}")

    def _nodes(self, values: Iterable[Any]) -> list[Any]:
        return [self._node(value) for value in values]

    def _array(self, array: Any) -> list[Any]:
        views = self._views.setdefault(id(array if array.base is None else array.base), [])
        if any(np.shares_memory(array, other) for other in views):
            raise NotPlainError("two arrays that share their memory")
        views.append(array)
        order = "F" if array.flags.fnc else "C"  # it decides the order of a sum, and so its last bits
        self.chunks.append(array.tobytes(order))
        return ["array", array.dtype.str, array.shape, order, isinstance(array, np.generic)]


class _Unpacker:
    def __init__(self, chunks: memoryview, classes: Mapping[str, type]) -> None:
        self._chunks, self._classes = chunks, classes
        self._seen: list[Any] = []

    def value(self, node: Any) -> Any:
        match node:
            case ["same", index]:
                return self._seen[index]
            case [*_]:
                self._seen.append(value := self._new_value(node))
                return value
        return node

    def _new_value(self, node: list[Any]) -> Any:
        match node:
            case ["bytes", size]:
                return bytes(self._take(size))
            case ["objects", items]:
                return np.fromiter(self._values(items), object)
            case ["array", dtype, shape, order, is_scalar]:
                numbers = np.frombuffer(self._take(np.dtype(dtype).itemsize * int(np.prod(shape))), dtype)
                array = numbers.reshape(shape, order=order).copy(order)
                return array[()] if is_scalar else array
            case ["generator", state]:
                state = self.value(state)
                bits = getattr(np.random, _BIT_GENERATORS[_BIT_GENERATORS.index(state["bit_generator"])])()
                bits.state = state
                return np.random.Generator(bits)
            case ["sequence", name, items]:
                return _SEQUENCES[name](self._values(items))
            case ["deque", longest, items]:
                return deque(self._values(items), longest)
            case ["mapping", name, keys, values]:
                return _MAPPINGS[name](dict(zip(self._values(keys), self._values(values), strict=True)))
            case ["defaultdict", name, items]:
                return defaultdict(_DEFAULTS[name], self.value(items))
            case ["fields", name, items] if len(items) == len(getattr(self._classes[name], "_fields", [None])):
                return tuple.__new__(self._classes[name], self._values(items))
            case ["attributes", name, attributes] if _is_plain_class(kind := self._classes[name]):
                made = kind.__new__(kind)  # type: ignore[call-overload]
                vars(made).update(self.value(attributes))
                return made
        raise LookupError

    def _values(self, nodes: Iterable[Any]) -> list[Any]:
        return [self.value(node) for node in nodes]

    def _take(self, size: int) -> memoryview:
        taken, self._chunks = self._chunks[:size], self._chunks[size:]
        return taken


def _is_named_tuple(kind: type) -> bool:
    return issubclass(kind, tuple) and hasattr(kind, "_fields")


def _is_plain_class(kind: type) -> bool:
    """Its objects are their attributes, and nothing more."""
    return kind is SimpleNamespace or (kind.__new__ is object.__new__ and not getattr(kind, "__slots__", ()))
