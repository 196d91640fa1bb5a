"""Left to itself, Hydra parses and merges two dozen files for each composition. Most are the same each time."""

import copy
import pickle
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import astuple, dataclass
from functools import partial
from itertools import takewhile
from typing import Any, TypeVar

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.config_repository import ConfigRepository
from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.default_element import ResultDefault
from hydra.core.object_type import ObjectType
from hydra.plugins.config_source import ConfigResult
from omegaconf import DictConfig

T = TypeVar("T")

MOST_REMEMBERED = 2000  # configs, of up to 16 kB each
_LASTING = ("hydra", "main")  # the providers of Hydra's files and of ours. A user's may change from launch to launch.
_remembered: dict[Hashable, bytes] = {}


def remembered(key: Hashable, make: Callable[[], T]) -> T:
    """Made once a process. Each caller gets a copy of its own."""
    if pickled := _remembered.get(key):
        return pickle.loads(pickled)
    if len(_remembered) >= MOST_REMEMBERED:
        _remembered.clear()
    made = make()
    with suppress(pickle.PicklingError):  # in a launcher's worker, Hydra has defined its classes a second time
        _remembered[key] = pickle.dumps(made)
    return made


class RememberingLoader(ConfigLoaderImpl):
    def __init__(self, search_path: ConfigSearchPath) -> None:
        super().__init__(search_path)
        self.repository = _Repository(search_path)

    def _compose_config_from_defaults_list(self, defaults: list[ResultDefault], repo: Any) -> DictConfig:
        """The list begins with the files of Hydra's own node."""

        def is_hydras(default: ResultDefault) -> bool:
            path = str(default.config_path)
            return path.startswith("hydra/") and repo.load_config(path).provider in _LASTING

        merged, first = super()._compose_config_from_defaults_list, list(takewhile(is_hydras, defaults))
        start = remembered(("merged", *map(astuple, first)), partial(merged, first, repo))
        return merged([_Merged(result=ConfigResult("hydra", "", start, {})), *defaults[len(first) :]], repo)

    def _load_single_config(self, default: ResultDefault, repo: Any) -> ConfigResult:
        return default.result if isinstance(default, _Merged) else super()._load_single_config(default, repo)


@dataclass(kw_only=True)
class _Merged(ResultDefault):
    result: ConfigResult


class _Repository(ConfigRepository):
    def load_config(self, config_path: str) -> ConfigResult | None:
        load = partial(super().load_config, config_path)
        source = self._find_object_source(config_path, ObjectType.CONFIG)
        return remembered(("parsed", config_path), load) if source and source.provider in _LASTING else load()

    def __deepcopy__(self, memo: Any) -> "_Repository":
        """Hydra copies it only to give the copy other sources, and would copy its whole ConfigStore along."""
        return copy.copy(self)
