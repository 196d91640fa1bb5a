"""The object that a model plug-in makes: what it says of itself, and whether its gradient is right."""

import inspect
from contextlib import nullcontext
from functools import cached_property
from typing import Any

import numpy as np

from pipeline.data.dataset import numbered
from pipeline.data.matrices import is_sparse, squares
from pipeline.problems.autodiff import JaxModel, float64, uses_jax
from pipeline.problems.model import Statement
from pipeline.problems.problem import MAX_PARAMETERS
from pipeline.support.arrays import Array, checked_array
from pipeline.support.errors import GdsweepError
from pipeline.support.plugin import Plugin

RESERVED = ("intercept", "l2")  # the keys that a plug-in shares with our models
TILE = 8  # a vectorized loss always gets this many runs, so that a matrix product gives each the same bits
NEAR_START = 0.01  # the share of its size by which each parameter is moved, to check the gradient off any symmetry


class UsersModel:
    def __init__(self, code: Plugin) -> None:
        self.code, self.in_jax = code, uses_jax(code)
        with float64() if self.in_jax else nullcontext():  # for the constants in its file too
            self._plain = code.instance(RESERVED, ("loss",) if self.in_jax else ("loss", "gradient"))
        self.instance: Any = JaxModel(code, self._plain) if self.in_jax else self._plain
        self.convex = bool(getattr(self.instance, "convex", False))
        self.is_vectorized = bool(getattr(self.instance, "vectorized", False))

    @cached_property
    def takes_data(self) -> bool:
        """True, unless loss() can take theta and no more."""
        try:
            signature = inspect.signature(self._plain.loss)
        except (TypeError, ValueError):
            return True
        kinds = [one.kind for one in signature.parameters.values() if one.kind < one.KEYWORD_ONLY]
        return len(kinds) != 1 or kinds[0] == inspect.Parameter.VAR_POSITIONAL

    @cached_property
    def statement(self) -> Statement | None:
        """A loss on data has one only where it names its parameters."""
        names, start = getattr(self.instance, "parameters", None), getattr(self.instance, "start", ())
        if not (isinstance(names, list | tuple) and names and all(isinstance(name, str) for name in names)):
            if self.takes_data:
                return None
            if names is not None or np.ndim(start) != 1 or not len(start):
                raise self._fault('must name its parameters, as in parameters = ["a", "b"], or give a start')
            names = numbered(len(start))
        if len(names) > MAX_PARAMETERS:
            raise self._fault(f"has {len(names):,} parameters; the limit is {MAX_PARAMETERS:,}")
        if len(set(names)) < len(names) or not all(names):
            raise self._fault("must give each of its parameters a name of its own")
        each, size = f"a number for each of its {len(names):,} parameters", len(names)
        given = self._numbers("start", [(size,)], each)
        argmin = self._numbers("argmin", [(size,), (-1, size)], f"{each}, or several such lists")
        minimum = self._numbers("minimum", [()], "one number, the lowest loss; where that lies is argmin")
        return Statement(
            names,
            np.zeros(size) if given is None else given,
            () if argmin is None else list(argmin.reshape(-1, size)),
            None if minimum is None else float(minimum),
        )

    def each(self, method: str, shape: tuple[int, ...], theta: Array, *data: Array) -> Array:
        """A method's results for each run's theta, on the same data."""

        def call(weights: Array) -> Array:
            # Read-only views: the data is shared with every other run.
            result = getattr(self.instance, method)(
                *(one if is_sparse(one) else np.broadcast_to(one, one.shape) for one in (weights, *data))
            )
            return checked_array(result, weights.shape[:-1] + shape, f"{self.code.origin}: {method}()")

        if not self.is_vectorized:
            return np.array(list(map(call, theta)))
        padded = theta[np.arange(-(-len(theta) // TILE) * TILE) % len(theta)]
        return np.concatenate(list(map(call, padded.reshape(-1, TILE, theta.shape[1]))))[: len(theta)]

    def evaluate(self, theta: Array, *data: Array) -> tuple[Array, Array]:
        return self.each("loss", (), theta, *data), self.each("gradient", theta.shape[1:], theta, *data)

    def check(self, *data: Array) -> None:
        """Hold the gradient against central differences of the loss, along a few directions."""
        rng = np.random.default_rng(0)
        if self.statement:
            centre = self.statement.start
            units = NEAR_START * np.where(centre, np.abs(centre), 1)
        else:
            sizes = np.sqrt(squares(data[0], axis=0) / len(data[1]) * data[0].shape[1])
            centre, units = np.zeros(len(sizes)), 1 / np.where(sizes, sizes, 1)
        for _ in range(3):
            theta, direction = centre + rng.uniform(0.1, 0.5, len(units)) * units, rng.normal(size=len(units)) * units
            steps = np.array([1e-6, 1e-4, 1e-2])[:, None]
            loss, gradient = self.evaluate(
                np.vstack([theta, theta + steps * direction, theta - steps * direction]), *data
            )
            claimed = gradient[0] @ direction
            measured = (loss[1:4] - loss[4:]) / (2 * steps[:, 0])
            rounding = 1e-14 * abs(loss[0]) / steps[:, 0]
            if self.statement and not np.isfinite(loss[0] + claimed):
                raise self._fault("has no finite loss and gradient near its start. Give it another: start = [...]")
            if not np.any(abs(measured - claimed) <= 1e-5 * (abs(gradient[0]) @ abs(direction)) + rounding):
                raise GdsweepError(
                    f"{self.code.origin}: gradient() disagrees with finite differences of loss(): the slope along a "
                    f"test direction is {claimed:.6g} by gradient() and {measured[1]:.6g} by loss()."
                    + (" Both must be means over the rows." if data else "")
                )

    def _numbers(self, name: str, shapes: list[tuple[int, ...]], wants: str) -> Array | None:
        """In a shape, -1 is any length."""
        if (value := getattr(self.instance, name, None)) is None:
            return None
        try:
            array = np.array(value, dtype=float)
        except (TypeError, ValueError):
            array = np.array(np.nan)
        if not (np.isfinite(array).all() and (array.shape in shapes or (-1, *array.shape[1:]) in shapes)):
            raise self._fault(f"has {name} = {value!r:.80}, but that must be {wants}")
        return array

    def _fault(self, words: str) -> GdsweepError:
        return GdsweepError(f"{self.code.origin} {words}.")
