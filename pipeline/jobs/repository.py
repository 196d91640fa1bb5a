"""Where Hydra gets its configs. Left to itself, it parses two dozen files anew for each composition."""

import copy
import pickle
from typing import Any

from hydra._internal.config_repository import ConfigRepository
from hydra.core.object_type import ObjectType
from hydra.plugins.config_source import ConfigResult

_LASTING = ("hydra", "main")  # the providers of Hydra's files and of ours. A user's may change from launch to launch.
_parsed: dict[tuple[str, str], bytes] = {}  # pickled, since composing changes them


class Repository(ConfigRepository):
    def load_config(self, config_path: str) -> ConfigResult | None:
        source = self._find_object_source(config_path, ObjectType.CONFIG)
        if source is None or source.provider not in _LASTING:
            return super().load_config(config_path)
        if (key := (source.provider, config_path)) not in _parsed:
            _parsed[key] = pickle.dumps(super().load_config(config_path))
        return pickle.loads(_parsed[key])

    def __deepcopy__(self, memo: Any) -> "Repository":
        """Hydra copies it only to give the copy other sources, and would copy its whole ConfigStore along."""
        return copy.copy(self)
