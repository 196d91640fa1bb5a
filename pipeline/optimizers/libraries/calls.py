"""Nested `_target_`s, as flat keys such as learning_rate.init_value, and as the objects that they make."""

import ast
import importlib
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from pipeline.support.errors import GdsweepError, did_you_mean
from pipeline.support.plugin import module_of

TARGET, POSITIONAL, PARTIAL = "_target_", "_args_", "_partial_"
HYDRAS_OPTIONS = ("_convert_", "_recursive_")  # they change nothing here


def flattened(node: Any, path: str) -> dict[str, Any]:
    """Only what holds a `_target_` is taken apart, so a list such as betas stays one value."""
    if not _holds_a_call(node):
        return {path: _as_meant(node)}
    items = node.items() if isinstance(node, dict) else enumerate(node)
    return {key: value for name, one in items for key, value in flattened(one, f"{path}.{name}").items()}


def unflattened(arguments: Mapping[str, Any]) -> Any:
    heads: dict[str, dict[str, Any]] = {}
    for key, value in arguments.items():
        head, _, rest = key.partition(".")
        heads.setdefault(head, {})[rest] = value
    node = {head: rest[""] if "" in rest else unflattened(rest) for head, rest in heads.items()}
    return [node[head] for head in sorted(node, key=int)] if node and all(map(str.isdigit, node)) else node


def made(node: Any, find: Callable[[str], Any]) -> Any:
    """The object that Hydra's instantiate would make, but only of what `find` gives, and with tuples for lists."""
    if isinstance(node, list):
        return tuple(made(one, find) for one in node)
    if not isinstance(node, dict):
        return node
    named = {name: made(one, find) for name, one in node.items() if name not in (TARGET, *HYDRAS_OPTIONS)}
    if TARGET not in node:
        return named
    is_partial, positional = named.pop(PARTIAL, False), named.pop(POSITIONAL, ())
    call = partial(find(node[TARGET]), *positional, **named)
    return call if is_partial else call()


def found_in(package: str, target: Any) -> Any:
    """A function or class that the package itself defines. Nothing outside it is imported."""
    module, name = module_of(target), str(target).rpartition(".")[2]
    outside = GdsweepError(f"_target_={target} is not of {package}, and this optimizer can only be made of what is.")
    if not f"{module}.".startswith(f"{package}."):
        raise outside
    try:
        members = vars(importlib.import_module(module))
    except ImportError as error:
        raise GdsweepError(f"Cannot import _target_={target}: {error}.") from None
    if not callable(found := members.get(name)):
        raise GdsweepError(f"{module} has no optimizer or function {name}.{did_you_mean(name, members)}")
    if not f"{getattr(found, '__module__', '')}.".startswith(f"{package}."):
        raise outside
    return found


def _as_meant(value: Any) -> Any:
    """YAML leaves (0.9, 0.99), None and a quoted 'false' as text, which a library would misread or fail on."""
    if isinstance(value, list):
        return list(map(_as_meant, value))
    if not isinstance(value, str):
        return value
    try:
        meant = ast.literal_eval(value.title() if value.lower() in ("true", "false") else value)
    except (ValueError, SyntaxError):
        return value
    numbers = meant if isinstance(meant, tuple) else (meant,)
    return meant if all(isinstance(one, int | float | None) for one in numbers) else value


def _holds_a_call(node: Any) -> bool:
    if isinstance(node, dict):
        return TARGET in node or any(map(_holds_a_call, node.values()))
    return isinstance(node, list) and any(map(_holds_a_call, node))
