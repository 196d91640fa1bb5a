"""Compiling with Numba, once for each machine and each version of the source.

Losses, update rules, products and loops are compiled apart and call each other, so none is compiled twice.
"""

import hashlib
import inspect
import os
import shutil
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, wraps
from pathlib import Path
from typing import Any

import numba
from filelock import FileLock
from llvmlite import binding, ir
from numba.core import cgutils, event
from numba.core.errors import NumbaError
from numba.extending import intrinsic, lower_builtin, register_jitable, type_callable
from platformdirs import user_cache_path

from pipeline.compiled.layout import LANES
from pipeline.compiled.packed import Packed, call, unpacked
from pipeline.support.observer import WATCHING

Function = Callable[..., Any]

# Nothing compiled allocates, so no references need counting. Arithmetic is never reordered.
OPTIONS = {"error_model": "numpy", "_nrt": False}
INLINED = OPTIONS | {"forceinline": True, "no_cfunc_wrapper": True}
VECTOR, MATRIX, CUBE = numba.float64[::1], numba.float64[:, ::1], numba.float64[:, :, ::1]

_SUBROUTINES: dict[Function, Any] = {}  # by what stands in for each: its body and signature
_ANY_FUNCTION = ir.FunctionType(ir.VoidType(), [])
_ONE_AT_A_TIME = threading.RLock()  # Numba's settings are the whole process's


def compiled(function: Function, signature: Any) -> Any:
    """For Python to call. It releases the GIL."""
    return _cached(function, lambda keeps: numba.njit(signature, nogil=True, cache=keeps, **OPTIONS)(function))


def callback(function: Function, signature: Any, rule: Function | None = None) -> Any:
    """For compiled code to `invoke` by its address. `rule` is the plain arithmetic that it is a closure over."""
    if rule:
        _allow(rule)
        named(function, rule.__module__, rule.__qualname__)

    def entry(arguments: Any) -> None:
        function(*unpacked(arguments))

    def compiled_entry(keeps: bool) -> Any:
        _allow(function)
        kind = numba.void(Packed(signature.args))
        return numba.cfunc(kind, cache=keeps, forceinline=True, **OPTIONS)(named(entry, function.__qualname__))

    return _cached(function, compiled_entry, rule)


def subroutine(*kinds: Any) -> Callable[[Function], Function]:
    """Decorates a function of these types that compiled code calls by name. It is compiled when a caller is."""

    def decorated(function: Function) -> Function:
        @wraps(function)
        def stand_in(*values: Any) -> None: ...

        def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
            linked = cgutils.get_or_insert_function(builder.module, _ANY_FUNCTION, _symbol(stand_in))
            call(context, builder, builder.ptrtoint(linked, cgutils.intp_t), kinds, values)

        _SUBROUTINES[stand_in] = named(function, "body"), numba.void(*kinds)
        type_callable(stand_in)(lambda context: wraps(function)(lambda *given: numba.void(*kinds)))
        lower_builtin(stand_in, *kinds)(lower)
        return stand_in

    return decorated


@intrinsic
def invoke(typing: Any, address: Any, arguments: Any) -> Any:
    """Calls a callback with a tuple of arguments, which must have just the types of its signature."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        call(context, builder, values[0], arguments, cgutils.unpack_tuple(builder, values[1]))

    assert all(getattr(kind, "layout", "C") == "C" for kind in arguments), "callbacks take no strides"
    return numba.void(address, arguments), lower


def tuple_of(of: type, *members: Any) -> Any:
    """Numba's type for a NamedTuple."""
    return numba.types.BaseTuple.from_types(members, of)


def named(closure: Function, *facts: Any) -> Function:
    """Gives it a name of its own in its module.

    Cached code is linked by name, so closures of one function would be taken for each other. And Numba finds a
    closure's code by a pickle of what it holds, which is the same in each process only for things with such a name.
    """
    closure.__qualname__ = "_".join(map(str, (closure.__name__, *facts))).replace(".", "_")
    closure.__globals__[closure.__qualname__] = closure
    return closure


def _cached(function: Function, compiler: Callable[[bool], Any], rule: Function | None = None) -> Any:
    folder = _folder_of(function, rule)
    with _ONE_AT_A_TIME, _cached_in(folder):
        _allow_calls_of(function)
        for _ in range(2):
            try:
                folder.parent.mkdir(parents=True, exist_ok=True)
                with FileLock(f"{folder}.lock"):  # Numba's cache is not safe for several processes at once
                    return compiler(True)
            except NumbaError:
                raise
            except Exception:  # a cache that is damaged is made anew
                shutil.rmtree(folder, ignore_errors=True)
        return compiler(False)  # and one that cannot be written only costs time


def _allow_calls_of(function: Function) -> None:
    for name in function.__code__.co_names:
        called = function.__globals__.get(name)
        if inspect.isfunction(called) and called.__module__.startswith("pipeline."):
            (_link if called in _SUBROUTINES else _allow)(called)


@cache
def _allow(function: Function) -> None:
    """Lets compiled code call a plain function, which is then inlined."""
    register_jitable(**INLINED)(function)
    _allow_calls_of(function)


@cache
def _link(function: Function) -> Any:
    found = callback(*_SUBROUTINES[function])
    binding.add_symbol(_symbol(function), found.address)
    return found  # the code lasts as long as this is kept


def _symbol(function: Function) -> str:
    return f"gdsweep_{function.__qualname__}"


def _folder_of(function: Function, rule: Function | None) -> Path:
    """Numba would not notice a change in a function that this one calls, so the name has a digest of them all."""
    files = [*sorted(Path(__file__).parent.glob("*.py")), Path(inspect.getfile(rule or function))]
    digest = hashlib.sha256(
        b"".join([f"{numba.__version__} {LANES}".encode(), *map(Path.read_bytes, files)])
    ).hexdigest()
    return Path(
        os.environ.get("NUMBA_CACHE_DIR") or user_cache_path(), "gdsweep", f"{function.__qualname__}-{digest[:16]}"
    )


@contextmanager
def _cached_in(folder: Path) -> Iterator[None]:
    """The user's NUMBA_DISABLE_JIT is for their own code: these loops cannot run as Python."""
    before = numba.config.CACHE_DIR, numba.config.DISABLE_JIT
    numba.config.CACHE_DIR, numba.config.DISABLE_JIT = str(folder), False
    try:
        with event.install_listener("numba:run_pass", _ANNOUNCER):
            yield
    finally:
        numba.config.CACHE_DIR, numba.config.DISABLE_JIT = before


class _Announcer(event.Listener):
    has_spoken = False

    def on_start(self, compiling: Any) -> None:
        if not self.has_spoken:
            self.has_spoken = True
            WATCHING.get().note("Compiling the loop for this model and optimizer. That takes a few seconds, once.")

    def on_end(self, compiling: Any) -> None:
        pass


_ANNOUNCER = _Announcer()
