"""Users' own code. Its source travels with the job, so what runs is exactly what was hashed."""

import hashlib
import importlib.util
import inspect
import json
import sys
import traceback
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from pipeline.data.dataset import Dataset, check_size
from pipeline.data.library import numbered
from pipeline.descent.foreign import checked
from pipeline.jobs.job import is_plugins_own, section
from pipeline.jobs.schema import PLUGIN_GROUPS, Settings
from pipeline.support.errors import GdsweepError

METHODS = {"model": ("loss", "gradient"), "optimizer": ("update",)}


@dataclass(frozen=True)
class Plugin:
    target: str  # module.Name
    file: str
    source: bytes

    @classmethod
    def read(cls, target: str, file: Path) -> "Plugin":
        return cls(target, str(file.absolute()), file.read_bytes().replace(b"\r\n", b"\n"))

    @classmethod
    def find(cls, target: Any, group: str, folders: Sequence[Path]) -> "Plugin":
        """Beside its YAML file, in the config folder, in the working directory, or else installed."""
        module = module_of(target)
        name = module.replace(".", "/") + ".py"
        for folder in [*(folder / group for folder in folders), *folders, Path.cwd()]:
            if (folder / name).is_file():
                return cls.read(target, folder / name)
        try:
            spec = importlib.util.find_spec(module)
        except ImportError:
            spec = None
        if spec is None or not (spec.origin or "").endswith(".py"):
            raise GdsweepError(
                f"{group}._target_={target}: found no {name} in the config folder or the working directory."
            )
        return cls.read(target, Path(str(spec.origin)))

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.source).hexdigest()[:32]

    @property
    def origin(self) -> str:
        return f"{self.target} in {self.file}"

    def load(self) -> Any:
        module, _, attribute = self.target.rpartition(".")
        package = module.rpartition(".")[0]
        name = f"{package}{'.' * bool(package)}_gdsweep_{hashlib.sha256(self.file.encode() + self.source).hexdigest()}"
        if name not in sys.modules:
            loaded = sys.modules[name] = ModuleType(name)
            loaded.__file__, loaded.__package__ = self.file, package
            try:
                exec(compile(self.source, self.file, "exec"), vars(loaded))
            except (Exception, SystemExit) as error:
                del sys.modules[name]
                raise GdsweepError(f"Cannot import {self.file}: {describe(error, [self])}") from None
        if not callable(found := getattr(sys.modules[name], attribute, None)):
            raise GdsweepError(f"{self.file} defines no class or function {attribute}.")
        return found

    def instance(self, group: str, settings: Settings) -> tuple[Any, str, str]:
        """With its origin and its arguments as text, which together tell it from others."""
        arguments, factory = own_arguments(settings, group), self.load()
        self._refuse_shared_names(factory, group)
        try:
            instance = factory(**arguments)
        except Exception as error:
            raise GdsweepError(f"Cannot make {self.origin} from {arguments}: {describe(error, [self])}") from None
        if missing := [method for method in METHODS[group] if not hasattr(instance, method)]:
            raise GdsweepError(f"{self.origin} has no method {missing[0]}().")
        return instance, self.origin, json.dumps([self.digest, arguments], sort_keys=True)

    def generate(self, **arguments: Any) -> Dataset:
        """The generator gives (x, y). It gets the seed if it takes one."""
        generator = self.load()
        self._refuse_shared_names(generator, "data")
        signature = inspect.signature(generator)
        if not any(name == "seed" or one.kind == one.VAR_KEYWORD for name, one in signature.parameters.items()):
            del arguments["seed"]
        try:
            signature.bind(**arguments)
        except TypeError as error:
            raise GdsweepError(f"{self.origin} does not take the keys of its YAML file: {error}.") from None
        pair = generator(**arguments)
        if not isinstance(pair, tuple) or len(pair) != 2 or np.ndim(pair[0]) != 2 or min(np.shape(pair[0])) < 1:
            raise GdsweepError(f"{self.origin} must return the pair (x, y), with x of shape (rows, features).")
        rows, count = np.shape(pair[0])
        check_size(rows, count, self.origin)
        x, y = (
            checked(pair[0], (rows, count), f"{self.origin}, for x,"),
            checked(pair[1], (rows,), f"{self.origin}, for y,"),
        )
        if not (np.isfinite(x).all() and np.isfinite(y).all()):
            raise GdsweepError(f"{self.origin} returned NaN or infinite values.")
        names = tuple(map(str, getattr(pair[0], "columns", ()))) or numbered(count)
        return Dataset(self.target.rpartition(".")[2], np.ascontiguousarray(x), y, names, "y")

    def _refuse_shared_names(self, factory: Any, group: str) -> None:
        for name in inspect.signature(factory).parameters:
            if not is_plugins_own(key := f"{group}.{name}") and key != "data.seed":
                raise GdsweepError(f"{self.origin} takes '{name}', but {key} is gdsweep's own key. Rename yours.")


def module_of(target: Any) -> str:
    parts = str(target).split(".")
    if len(parts) < 2 or not all(part.isidentifier() for part in parts):
        raise GdsweepError(f"_target_ must be MODULE.NAME, such as poisson.Poisson for poisson.py; got {target!r}.")
    return ".".join(parts[:-1])


def targets(settings: Settings) -> dict[str, str]:
    return {group: settings[key] for group in PLUGIN_GROUPS if (key := f"{group}._target_") in settings}


def own_arguments(settings: Settings, group: str) -> dict[str, Any]:
    """The keys that belong to a group's option, and not to the group as a whole."""
    keys = section(settings, group).items()
    return {name: value for name, value in keys if name != "_target_" and is_plugins_own(f"{group}.{name}")}


def describe(error: BaseException, plugins: Iterable[Plugin]) -> str:
    """One line, which names the place in a plug-in where there is one."""
    files = {plugin.file for plugin in plugins}
    places = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in files]
    text = str(error) if isinstance(error, GdsweepError) else f"{type(error).__name__}: {error}"
    return " ".join(text.split())[:1000] + (f" ({places[-1].filename}, line {places[-1].lineno})" if places else "")
