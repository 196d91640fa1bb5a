"""The optimizers of several runs as one, whose numbers are columns."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pipeline.optimizers.base import Optimizer
from pipeline.support.arrays import Array
from pipeline.support.kinds import Number


def common_keys(optimizer: Optimizer) -> tuple[Any, ...]:
    """Optimizers can be stacked where this is equal."""
    columns = _columns(optimizer)
    return (
        type(optimizer),
        optimizer.plugin,
        *((key, getattr(optimizer, key)) for key in optimizer.declared_keys() if key not in columns),
    )


def stacked(optimizers: Sequence[Optimizer]) -> Optimizer:
    names = _columns(optimizers[0])
    columns: dict[str, Any] = {name: np.array([[getattr(one, name)] for one in optimizers], float) for name in names}
    return replace(optimizers[0], **columns)


def of_runs(optimizer: Optimizer, runs: Array) -> Optimizer:
    """A stacked optimizer for some of its runs."""
    return replace(optimizer, **{name: getattr(optimizer, name)[runs] for name in _columns(optimizer)})


def rows_of(arrays: Any, runs: Array | slice | int) -> Any:
    """Some runs' rows of a NamedTuple of arrays, each with the runs first."""
    return type(arrays)(*(array[runs] for array in arrays))


def _columns(optimizer: Optimizer) -> list[str]:
    return [
        name
        for name, key in optimizer.declared_keys().items()
        if isinstance(key.bare_kind, Number) and not key.same_in_batch and getattr(optimizer, name) is not None
    ]
