"""Optax's optimizers, in float64. Each is compiled once for all its rates."""

import inspect
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from itertools import count
from typing import Any, NamedTuple

import jax
import numpy as np
import optax

from pipeline.optimizers.libraries.base import Library, RatePlace
from pipeline.optimizers.libraries.calls import PARTIAL, POSITIONAL, TARGET, found_in, made, unflattened
from pipeline.optimizers.run_oracle import RunOracle
from pipeline.support.arrays import Array
from pipeline.support.errors import GdsweepError
from pipeline.support.packing import NotPlainError
from pipeline.support.plugin import Plugin

RATE = "learning_rate"

_find = partial(found_in, "optax")
# A line search asks for losses from inside compiled code, which can only hold a number in place of its oracle.
_askers: dict[int, tuple[RunOracle, Array | None]] = {}
_tickets = count()


class _OptaxState(NamedTuple):
    tree: Any

    def packed_as(self) -> list[Array]:
        try:
            return [np.array(leaf) for leaf in jax.tree.leaves(self.tree)]
        except TypeError:
            raise NotPlainError("a random key of JAX") from None


class Optax(Library):
    packages = ("optax", "jax", "jaxlib")

    @staticmethod
    def factory(code: Plugin) -> Any:
        return _find(code.target)

    @classmethod
    def rate_place(cls, code: Plugin) -> RatePlace | None:
        flat, places = {TARGET: code.target, **code.arguments}, []
        for path in [key.removesuffix(TARGET) for key in flat if key.endswith(TARGET)]:
            factory = _find(flat[path + TARGET])
            if not (rate := inspect.signature(factory).parameters.get(RATE)):
                continue
            if flat.get(path + PARTIAL) or any(key.startswith((f"{path}{RATE}.", path + POSITIONAL)) for key in flat):
                return None
            default = None if rate.default is rate.empty else rate.default or 1.0  # its None scales by nothing
            places.append(RatePlace(path + RATE, default, factory))
        return places[0] if len(places) == 1 else None

    @staticmethod
    def first_steps(factory: Any, cases: Sequence[tuple[float, float]]) -> list[float]:
        @jax.jit
        def first_step(theta: Any, gradient: Any) -> Any:
            made_one = factory(**{RATE: 1.0})
            return made_one.update(gradient, made_one.init(theta), theta)[0][0]

        with jax.enable_x64(True):
            return [abs(float(first_step(*np.array(case)[:, None]))) for case in cases]

    def step(self, theta: Array, oracle: RunOracle, state: Any, lr: float) -> tuple[Array, Any]:
        (init, update), ticket = _compiled(self.code), next(_tickets)
        with jax.enable_x64(True), jax.default_device(jax.devices("cpu")[0]):
            tree = state.tree if isinstance(state, _OptaxState) else init(theta, lr)
            if isinstance(state, list):
                tree = jax.tree.unflatten(jax.tree.structure(tree), state)
            try:
                for rows in oracle.batches():
                    _askers[ticket] = oracle, rows
                    gradient, loss = oracle.gradient(theta, rows), oracle.loss(theta, rows)
                    moved, tree = update(theta, gradient, tree, np.array([lr, loss, ticket]))
                    theta = np.asarray(moved)
            finally:
                _askers.pop(ticket, None)
        return theta, _OptaxState(tree)


@lru_cache(maxsize=64)
def _compiled(code: Plugin) -> tuple[Callable[..., Any], Callable[..., Any]]:
    place = Optax.rate_place(code)

    def transformation(lr: Any) -> Any:
        call = unflattened({TARGET: code.target, **code.arguments, **({place.key: lr} if place else {})})
        if not isinstance(found := made(call, _find), optax.GradientTransformation):
            raise GdsweepError(f"_target_={code.target} makes no optimizer.")
        return optax.with_extra_args_support(found)

    def update(theta: Any, gradient: Any, state: Any, numbers: Any) -> Any:
        lr, loss, ticket = numbers  # one array, as each argument costs time
        extras = {"value": loss, "grad": gradient, "value_fn": _loss_function(ticket)}
        updates, state = transformation(lr).update(gradient, state, theta, **extras)
        return optax.apply_updates(theta, updates), state

    return jax.jit(lambda theta, lr: transformation(lr).init(theta)), jax.jit(update)


def _loss_function(ticket: Any) -> Callable[[Any], Any]:
    """The oracle's loss, for JAX to call and differentiate."""

    def loss_and_gradient(theta: Any) -> Any:
        # As pairs of 32 bits, since the thread of a callback would round float64 to float32.
        bits = jax.lax.bitcast_convert_type(jax.numpy.append(ticket, theta), np.uint32)
        answer = jax.pure_callback(_answer, jax.ShapeDtypeStruct(bits.shape, bits.dtype), bits)
        numbers = jax.lax.bitcast_convert_type(answer, np.float64)
        return numbers[0], numbers[1:]

    @jax.custom_jvp
    def loss(theta: Any) -> Any:
        return loss_and_gradient(theta)[0]

    @loss.defjvp
    def along(thetas: Any, directions: Any) -> Any:
        value, gradient = loss_and_gradient(thetas[0])
        return value, gradient @ directions[0]

    return lambda theta: loss(theta)


def _answer(bits: Any) -> Array:
    numbers = np.array(bits).view(np.float64).ravel()
    (oracle, rows), theta = _askers[int(numbers[0])], numbers[1:]
    with np.errstate(all="ignore"):
        return np.append(oracle.loss(theta, rows), oracle.gradient(theta, rows)).view(np.uint32).reshape(-1, 2)
