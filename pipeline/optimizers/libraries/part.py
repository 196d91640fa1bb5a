"""An optimizer of Optax or PyTorch as a part, and its users' YAML in our keys."""

import inspect
import json
import sys
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import Any, NamedTuple, Self

from pipeline.optimizers.adaptive import Adam
from pipeline.optimizers.libraries.base import Library, RatePlace
from pipeline.optimizers.libraries.calls import HYDRAS_OPTIONS, PARTIAL, flattened
from pipeline.optimizers.oracle import Outset
from pipeline.optimizers.oracle_plugin import OracleTaker
from pipeline.support.errors import GdsweepError
from pipeline.support.parts import AUTO, Settings
from pipeline.support.plugin import FAULTS, Plugin, describe

# Where a library's argument is named like one of our keys, as the decay of optax.rmsprop is, records hold it as this.
THEIR_DECAY = "own_decay"
PROBE = 1e3  # a large gradient or theta, to see whether a step grows with it


class Stride(NamedTuple):
    """How far an optimizer moves whose steps do not grow with the gradient."""

    length: float  # of its first step at rate 1
    is_relative: bool  # to theta's size, as that of LAMB is


@lru_cache(maxsize=64)
def library_of(code: Plugin) -> type[Library] | None:
    """A user's own subclass of PyTorch's Optimizer counts as PyTorch's."""
    try:
        if code.library == "optax":
            from pipeline.optimizers.libraries.optax import Optax

            return Optax
        if code.library == "torch" or _is_of_pytorch(code.factory(())):
            from pipeline.optimizers.libraries.pytorch import PyTorch

            return PyTorch
    except ImportError as error:
        raise GdsweepError(
            f"_target_={code.target} needs {code.library} ({error}). "
            f"Install gdsweep with its {code.library} extra, or pip install {code.library}."
        ) from None
    return None


class LibraryOptimizer(OracleTaker):
    @classmethod
    def of(cls, name: str, values: Settings, plugin: Plugin | None = None) -> Any:
        assert plugin is not None
        return super(LibraryOptimizer, cls if _rate_place(plugin) else Unrated).of(name, values, plugin)

    @property
    def library(self) -> type[Library]:
        return library_of(self.code)  # type: ignore[return-value]

    @property
    def packages(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.library.packages

    @property
    def is_foreign(self) -> bool:  # type: ignore[override]
        return not self.code.library  # a library's own code has passed the check, and may go on past a run's end

    @property
    def normalizes(self) -> bool:  # type: ignore[override]
        return self._stride is not None

    jitters = normalizes

    def new_instance(self) -> Library:
        return self.library(_with_their_names(self.code))

    def at_safe_rate(self, outset: Outset) -> Self:
        """That of gd, or where steps do not grow with the gradient, one that makes the first as long as adam's."""
        if self._stride is None:
            return super().at_safe_rate(outset)
        way = 1.0 if self._stride.is_relative else outset.problem.distance(outset.start)
        return replace(self, lr=Adam.stride * way / self._stride.length)

    def check(self, parameters: int) -> None:
        try:
            super().check(parameters)
        except GdsweepError:
            raise
        except FAULTS as error:
            asked = f" with {self.code.arguments}" if self.code.arguments else ""
            raise GdsweepError(f"Cannot take a step of {self.code.target}{asked}: {describe(error, [])}") from None

    @property
    def _stride(self) -> Stride | None:
        place = _rate_place(self.code)
        return _stride(self.library, place.factory) if place else None


@dataclass(frozen=True)
class Unrated(LibraryOptimizer):
    """It has no one rate that could be set from outside."""

    lr: float = 1.0  # and so no keys
    schedule: str = "constant"
    warmup: None = None

    finds_its_rate = True


def in_our_keys(values: Settings, code: Plugin) -> tuple[dict[str, Any], dict[str, str]]:
    """A job's values with the library's rate as optimizer.lr, and which of the user's keys became which of ours."""
    if not library_of(code):
        return dict(values), {}
    shared = LibraryOptimizer.declared_keys()
    own: dict[str, Any] = {}
    for key, value in values.items():
        group, _, name = key.partition(".")
        if group == "optimizer" and name not in ("", "_target_", PARTIAL, *HYDRAS_OPTIONS, *shared):
            own |= flattened(value, name)
    if own.get("params") in (None, "???"):  # it stands for the model's parameters
        own.pop("params", None)
    ours: dict[str, Any] = {}
    renamed = {}
    if values["optimizer.decay"] != AUTO and "optimizer.decay" in library_keys(code):
        own[THEIR_DECAY], ours["decay"], renamed["decay"] = values["optimizer.decay"], AUTO, THEIR_DECAY
    if place := _rate_place(replace(code, arguments_json=json.dumps(own))):
        written = {name: own.pop(name) for name in (place.key, "learning_rate") if name in own}
        if values["optimizer.lr"] == AUTO:
            renamed |= dict.fromkeys(written, "lr")
            ours["lr"] = next((rate for rate in [*written.values(), place.default] if rate is not None), AUTO)
    shared_keys = set(map(LibraryOptimizer.full_name, shared))
    kept = {key: value for key, value in values.items() if not key.startswith("optimizer.") or key in shared_keys}
    changed = {f"optimizer.{name}": value for name, value in {"_target_": code.target, **own, **ours}.items()}
    return kept | changed, {f"optimizer.{old}": f"optimizer.{new}" for old, new in renamed.items()}


@lru_cache(maxsize=64)
def library_keys(code: Plugin) -> list[str]:
    """The arguments of a library's optimizer."""
    library = library_of(code)
    return [f"optimizer.{name}" for name in inspect.signature(library.factory(code)).parameters] if library else []


@lru_cache(maxsize=1024)
def _rate_place(code: Plugin) -> RatePlace | None:
    return library_of(code).rate_place(code)  # type: ignore[union-attr]


@cache
def _stride(library: type[Library], factory: Any) -> Stride | None:
    try:
        plain, steep, far = library.first_steps(factory, [(1.0, 1.0), (1.0, PROBE), (PROBE, 1.0)])
    except FAULTS:  # it needs more arguments, or a closure
        return None
    grown = PROBE**0.5 * plain
    return Stride(steep, far > grown) if 0 < steep < grown else None


@lru_cache(maxsize=1024)
def _with_their_names(code: Plugin) -> Plugin:
    arguments = {"decay" if name == THEIR_DECAY else name: value for name, value in code.arguments.items()}
    return replace(code, arguments_json=json.dumps(arguments))


def _is_of_pytorch(factory: Any) -> bool:
    optim = sys.modules.get("torch.optim")  # a subclass's own file has imported it
    return bool(optim and isinstance(factory, type) and issubclass(factory, optim.Optimizer))
