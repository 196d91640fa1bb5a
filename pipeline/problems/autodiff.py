"""A user's model that is written in jax.numpy. JAX gives it a gradient, and computes in float64 for its calls alone."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from importlib.util import find_spec
from typing import Any

from pipeline.support.errors import GdsweepError
from pipeline.support.plugin import Plugin, describe


def uses_jax(code: Plugin) -> bool:
    """Whether the plug-in imports JAX. Where that is not installed, the plug-in's own import says so."""
    return "jax" in code.imported and find_spec("jax") is not None


def float64() -> AbstractContextManager[Any]:
    """It holds for this thread only, so the caller's own JAX code is left as it was."""
    import jax

    return jax.enable_x64(True)


class JaxModel:
    """Stands in for the user's object."""

    def __init__(self, code: Plugin, instance: Any) -> None:
        import jax

        self._code, self._instance = code, instance
        self._methods = {
            name: getattr(instance, name) for name in ("loss", "gradient", "predict") if hasattr(instance, name)
        }
        if "gradient" not in self._methods:
            gradient = jax.grad(lambda *arrays: instance.loss(*arrays).sum())  # a vectorized loss has one for each run
            self._methods |= {"loss": _compiled(instance.loss), "gradient": _compiled(gradient)}

    def __getattr__(self, name: str) -> Any:
        return partial(self._call, self._methods[name]) if name in self._methods else getattr(self._instance, name)

    def _call(self, method: Callable[..., Any], *arrays: Any) -> Any:
        import jax

        try:
            with float64():
                return method(*arrays)
        except jax.errors.JAXTypeError as error:
            cause = describe(error, [self._code]).rpartition(" (")[2].removesuffix(")")
            raise GdsweepError(
                f"{self._code.origin}: JAX cannot differentiate loss() ({cause}). Use jax.numpy for all that depends "
                "on theta, and no numpy, math or float(); or write gradient()."
            ) from None


def _compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """One that branches on its numbers, or picks rows by them, cannot be compiled, and runs as it is."""
    import jax

    fastest: Callable[..., Any] = jax.jit(function)

    def call(*arrays: Any) -> Any:
        nonlocal fastest
        try:
            return fastest(*arrays)
        except (jax.errors.JAXTypeError, jax.errors.JAXIndexError):
            fastest = function
        return function(*arrays)

    return call
