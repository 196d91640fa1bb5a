"""Users' own code. Its source travels with the job, so what runs is exactly what was hashed."""

import ast
import hashlib
import importlib.util
import inspect
import json
import re
import sys
import traceback
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

from pipeline.support.errors import GdsweepError

FAULTS = (Exception, SystemExit)  # what users' code may raise: its sys.exit() must not end the command
LIBRARIES = ("optax", "torch")  # their optimizers are plug-ins with no source, known by their versions
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_MODULE_PREFIX = "_gdsweep_"


@dataclass(frozen=True)
class Plugin:
    target: str  # module.Name
    group: str
    file: str
    source: bytes = field(repr=False)
    arguments_json: str = "{}"  # the other keys of its YAML file, as text so that a plug-in can be hashed

    @classmethod
    def read(cls, target: str, group: str, file: Path) -> "Plugin":
        return cls(target, group, str(file.absolute()), file.read_bytes().replace(b"\r\n", b"\n"))

    @classmethod
    def find(cls, target: Any, group: str, folders: Sequence[Path]) -> "Plugin":
        """Beside its YAML file, in the config folder, in the working directory, or else installed."""
        module = module_of(target)
        if library := library_in(target):
            if group != "optimizer":
                raise GdsweepError(f"{group}._target_={target}: only an optimizer can be one of {library}.")
            return cls(target, group, file="", source=b"")
        name = module.replace(".", "/") + ".py"
        for folder in [*(folder / group for folder in folders), *folders, Path.cwd()]:
            if (folder / name).is_file():
                return cls.read(target, group, folder / name)
        try:
            spec = importlib.util.find_spec(module)
        except ImportError:
            spec = None
        except FAULTS as error:  # finding a module imports its package
            raise GdsweepError(f"Cannot import {module}: {describe(error, [])}") from None
        if spec is None or not (spec.origin or "").endswith(".py"):
            raise GdsweepError(
                f"{group}._target_={target}: found no {name} in the config folder or the working directory."
            )
        return cls.read(target, group, Path(str(spec.origin)))

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.source).hexdigest()[:32]

    @property
    def arguments(self) -> dict[str, Any]:
        return json.loads(self.arguments_json)

    @property
    def library(self) -> str:
        return "" if self.file else library_in(self.target)

    @property
    def origin(self) -> str:
        return self.target if self.library else f"{self.target} in {self.file}"

    @cached_property
    def imported(self) -> set[str]:
        """The packages that its file imports, as told without running it."""
        try:
            nodes = list(ast.walk(ast.parse(self.source)))
        except (SyntaxError, ValueError):  # loading it will say so
            return set()
        modules = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
        modules += [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)]
        return {module.partition(".")[0] for module in modules}

    def _load(self) -> Any:
        module, _, attribute = self.target.rpartition(".")
        package = module.rpartition(".")[0]
        unique = f"{_MODULE_PREFIX}{hashlib.sha256(self.file.encode() + self.source).hexdigest()}"
        name = f"{package}.{unique}" if package else unique
        if name not in sys.modules:
            loaded = sys.modules[name] = ModuleType(name)
            loaded.__file__, loaded.__package__ = self.file, package
            try:
                exec(compile(self.source, self.file, "exec"), vars(loaded))
            except FAULTS as error:
                del sys.modules[name]
                raise GdsweepError(f"Cannot import {self.file}: {describe(error, [self])}") from None
        if not callable(found := getattr(sys.modules[name], attribute, None)):
            raise GdsweepError(f"{self.file} defines no class or function {attribute}.")
        return found

    def factory(self, reserved: Collection[str]) -> Any:
        """The class or function. It may take no argument that is named like a key of its whole group."""
        factory = self._load()
        for name in inspect.signature(factory).parameters:
            if name in reserved:
                raise GdsweepError(
                    f"{self.origin} takes '{name}', but {self.group}.{name} is gdsweep's own key. Rename yours."
                )
        return factory

    def instance(self, reserved: Collection[str], methods: Sequence[str]) -> Any:
        """A new object of the class, which must have these methods."""
        factory = self.factory(reserved)
        try:
            instance = factory(**self.arguments)
        except FAULTS as error:
            self.refuse_text_for_numbers(error)
            raise GdsweepError(f"Cannot make {self.origin} from {self.arguments}: {describe(error, [self])}") from None
        if missing := [method for method in methods if not hasattr(instance, method)]:
            raise GdsweepError(f"{self.origin} has no method {missing[0]}().")
        return instance

    def refuse_text_for_numbers(self, error: BaseException) -> None:
        """Refuses an argument that is a number as text, where that may be why its code raised.

        Such text is not converted, as some plug-ins do want "1" or "007".
        """
        for name, value in self.arguments.items() if isinstance(error, TypeError) else ():
            for text in value if isinstance(value, list) else [value]:
                if isinstance(text, str) and _NUMBER.fullmatch(text.strip()):
                    number = int(text) if text.strip().isdecimal() else float(text)
                    raise GdsweepError(
                        f"{self.group}.{name} has the text {text!r}, and {self.target} raised "
                        f"{describe(error, [self])}. For a number, write {number} without quotes."
                    ) from None


FindPlugin = Callable[[str, str], Plugin]  # from its target and its group


@contextmanager
def plugin_faults_reported() -> Iterator[None]:
    """Where no job can fail in its place, what a plug-in raises becomes a message."""
    try:
        yield
    except GdsweepError:
        raise
    except FAULTS as error:
        frames = traceback.walk_tb(error.__traceback__)
        places = [(frame, line) for frame, line in frames if _MODULE_PREFIX in frame.f_globals.get("__name__", "")]
        if not places:
            raise
        frame, line = places[-1]
        raise GdsweepError(
            f"A plug-in raised {describe(error, [])} ({frame.f_code.co_filename}, line {line})"
        ) from None


def module_of(target: Any) -> str:
    parts = str(target).split(".")
    if len(parts) < 2 or not all(part.isidentifier() for part in parts):
        raise GdsweepError(f"_target_ must be MODULE.NAME, such as poisson.Poisson for poisson.py; got {target!r}.")
    return ".".join(parts[:-1])


def library_in(target: str) -> str:
    """The one of LIBRARIES in which the target lies, if any."""
    package = target.partition(".")[0]
    return package if package in LIBRARIES else ""


def describe(error: BaseException, plugins: Iterable[Plugin]) -> str:
    """One line, which names the place in a plug-in where there is one."""
    files = {plugin.file for plugin in plugins}
    places = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in files]
    text = str(error) if isinstance(error, GdsweepError) else f"{type(error).__name__}: {error}"
    return " ".join(text.split())[:1000] + (f" ({places[-1].filename}, line {places[-1].lineno})" if places else "")
