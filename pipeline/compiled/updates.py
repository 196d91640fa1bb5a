"""An optimizer's update rule, applied to every parameter of a few runs."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import numpy as np
from numba.core import cgutils, types
from numba.extending import intrinsic

from pipeline.compiled import elementary  # noqa: F401  # it lets NumPy's exp, log1p and tanh take lanes
from pipeline.compiled.cache import CUBE, MATRIX, VECTOR, callback
from pipeline.compiled.lanes import Memory, lanes, load, store
from pipeline.compiled.layout import LANES
from pipeline.support.arrays import Array

# keys, theta, gradient, state and rates, each with the runs first; and the share of the rates to use
SIGNATURE = numba.void(MATRIX, MATRIX, MATRIX, CUBE, VECTOR, numba.float64)


@cache
def elementwise(rule: Callable[..., Any], fields: "np.dtype[Any]", state_class: type) -> Any:
    """For `rule(keys, theta, gradient, state, lr)`, which gives the next theta and state."""

    def update(keys: Array, theta: Array, gradient: Array, state: Array, rates: Array, share: float) -> None:
        for run in range(len(theta)):
            own, lr = keys[run].view(fields)[0], share * rates[run]
            for at in range(0, theta.shape[1], LANES):
                before = _load_fields(state_class, state, run, at)
                moved, after = rule(own, load(theta, run, at), load(gradient, run, at), before, lr)
                store(theta, run, at, moved)
                _store_fields(after, state, run, at)

    return callback(update, SIGNATURE, rule)


@intrinsic
def _load_fields(typing: Any, state_class: Any, state: Any, run: Any, at: Any) -> Any:
    count = len(state_class.instance_class._fields)
    kind = types.BaseTuple.from_types([lanes] * count, state_class.instance_class)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        memory = Memory(context, builder, state, values[1])
        loaded = [memory.load(values[2], cgutils.intp_t(field), values[3]) for field in range(count)]
        return context.make_tuple(builder, kind, loaded)

    return kind(state_class, state, types.intp, types.intp), lower


@intrinsic
def _store_fields(typing: Any, stored: Any, state: Any, run: Any, at: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        memory = Memory(context, builder, state, values[1])
        for field, value in enumerate(cgutils.unpack_tuple(builder, values[0], len(stored))):
            memory.store(value, values[2], cgutils.intp_t(field), values[3])

    return types.void(stored, state, types.intp, types.intp), lower
