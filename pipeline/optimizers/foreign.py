"""Which kind of optimizer a `_target_` is. Only its code shows that."""

import inspect
import json
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from pipeline.optimizers.base import Optimizer
from pipeline.optimizers.libraries.part import LibraryOptimizer, library_of
from pipeline.optimizers.oracle_plugin import OraclePlugin
from pipeline.optimizers.plugin import PluginOptimizer
from pipeline.support.errors import GdsweepError
from pipeline.support.parts import Settings
from pipeline.support.plugin import Plugin


@dataclass(frozen=True)
class OwnWarmup(PluginOptimizer):
    """Plug-ins could take an argument `warmup` before the group had that key, so it stays theirs."""

    warmup: None = None


class ForeignOptimizer(Optimizer):
    @classmethod
    def of(cls, name: str, values: Settings, plugin: Plugin | None = None) -> Any:
        assert plugin is not None
        if library_of(plugin):
            return LibraryOptimizer.of(name, values, plugin)
        if "warmup" in _parameters(plugin) and (warmup := values.get("optimizer.warmup")) is not None:
            plugin = replace(plugin, arguments_json=json.dumps({**plugin.arguments, "warmup": warmup}))
        return _kind_of(plugin).of(name, values, plugin)


@lru_cache(maxsize=64)
def _parameters(plugin: Plugin) -> set[str]:
    return set(inspect.signature(plugin.factory(())).parameters)


@lru_cache(maxsize=64)
def _kind_of(plugin: Plugin) -> type[Optimizer]:
    updating = OwnWarmup if "warmup" in _parameters(plugin) else PluginOptimizer
    instance = plugin.instance(updating.declared_keys(), ())
    if hasattr(instance, "update"):
        return updating
    if hasattr(instance, "step"):
        return OraclePlugin
    raise GdsweepError(f"{plugin.origin} has no method update(), nor step() to take the oracle.")
