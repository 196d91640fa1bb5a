"""Whole numbers by which threads signal to each other inside the compiled loops."""

import os
from typing import Any

from numba.core import cgutils, types
from numba.extending import intrinsic

from pipeline.compiled.lanes import Memory
from pipeline.support.arrays import Array

_give_way = types.ExternalFunction("SwitchToThread" if os.name == "nt" else "sched_yield", types.int32())
EAGER_LOOKS = 4096  # a few microseconds of them, after which any other thread may have the core


def wait_for(signals: Array, row: int, least: int, stopped: Array) -> None:
    """Until the signal is at least that, or `stopped[0]` is set."""
    looks = 0
    while read(signals, row) < least and not stopped[0]:
        looks += 1
        if looks > EAGER_LOOKS:
            _give_way()


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Each signal begins a row of its own, so that no two share a line of the cache."""
    return Memory(context, builder, signature.args[0], values[0]).address(values[1], cgutils.intp_t(0))


@intrinsic
def read(typing: Any, signals: Any, row: Any) -> Any:
    """All that its sender wrote before the signal can then be read too."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load_atomic(_address(context, builder, signature, values), "acquire", 8)

    return types.intp(signals, types.intp), lower


@intrinsic
def send(typing: Any, signals: Any, row: Any, value: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store_atomic(values[2], _address(context, builder, signature, values), "release", 8)

    return types.void(signals, types.intp, types.intp), lower


@intrinsic
def claim(typing: Any, signals: Any, row: Any, value: Any) -> Any:
    """Adds one to the signal if it has this value. Of several threads that try, it is true for just one."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address, raised = _address(context, builder, signature, values), builder.add(values[2], cgutils.intp_t(1))
        return builder.extract_value(builder.cmpxchg(address, values[2], raised, "acq_rel", "acquire"), 1)

    return types.boolean(signals, types.intp, types.intp), lower
