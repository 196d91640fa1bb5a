"""The names of keys: their groups, and a config under them."""

from collections.abc import Mapping
from typing import Any

JOB_GROUPS = ("data", "model", "optimizer", "init", "stop")
GROUPS = (*JOB_GROUPS, "search")
SECTIONS = (*GROUPS, "tracking", "cluster")


def group_of(key: str) -> str:
    return key.partition(".")[0]


def is_of_problem(key: str) -> bool:
    """Whether it decides what is minimized, rather than how."""
    return group_of(key) in ("data", "model")


def flat(config: Mapping[str, Any]) -> dict[str, Any]:
    """A config under the names typed on the command line."""
    values: dict[str, Any] = {}
    for name, node in config.items():
        if name in SECTIONS and isinstance(node, dict):
            values |= {name if key == "name" and name in GROUPS else f"{name}.{key}": one for key, one in node.items()}
        else:
            values[name] = node
    return values


def nested(values: Mapping[str, Any]) -> dict[str, Any]:
    config: dict[str, Any] = {}
    for key, value in values.items():
        group, _, name = key.partition(".")
        if group in SECTIONS:
            config.setdefault(group, {})[name or "name"] = value
        else:
            config[key] = value
    return config
