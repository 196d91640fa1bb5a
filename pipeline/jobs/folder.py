"""A folder of configs, read as people save them."""

import glob
import io
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import yaml
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra.plugins.config_source import ConfigResult
from omegaconf import OmegaConf
from yaml.reader import Reader

from pipeline.jobs.keys import SECTIONS
from pipeline.support.errors import GdsweepError

_PACKAGE = Path(__file__).parents[1]
PACKAGED = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"  # a wheel, or a checkout
YAML_ENDING = re.compile(r"(?i)\.ya?ml$")
KEY_LIST = PACKAGED / "keys.txt"  # generated from the parts, so that --help need not import them
_HYDRA_SECTIONS = ("sweeper", "sweeper.params", "sweep", "run", "job", "launcher", "callbacks", "searchpath")
_GLOBAL_SECTIONS = (*SECTIONS, "hydra", *(f"hydra.{name}" for name in _HYDRA_SECTIONS))


class ConfigFolder(FileConfigSource):
    """Unlike Hydra's own source, it finds .yml and .YAML files, and a byte-order mark does not hide the header."""

    @staticmethod
    def scheme() -> str:
        return "gdsweep"

    def load_config(self, config_path: str) -> ConfigResult:
        file = self._file(config_path)
        assert file is not None
        try:
            content = file.read_bytes()
            text = content.decode(Reader(content).encoding or "utf-8").lstrip("\ufeff")
            config = OmegaConf.load(io.StringIO(text))
        except (yaml.YAMLError, OSError, ValueError) as error:
            raise GdsweepError(f"Cannot read {file} as YAML in UTF-8: {' '.join(str(error).split())}") from None
        if not OmegaConf.is_dict(config):
            raise GdsweepError(f"{file} must hold keys and values, not a list.")
        if not config and config_path.startswith("experiment/"):
            raise GdsweepError(f"{file} is empty.")
        header = self._get_header_dict(text)
        if config_path.startswith("experiment/"):
            header["package"] = header["package"] or "_global_"
        is_global = header["package"] == "_global_" or "/" not in config_path
        _drop_empty(config, ["defaults", *(_GLOBAL_SECTIONS if is_global else [])])
        return ConfigResult(self.provider, f"{self.scheme()}://{self.path}", config, header)

    def is_config(self, config_path: str) -> bool:
        return self._file(config_path) is not None

    def list(self, config_path: str, results_filter: Any) -> list[str]:
        names = {YAML_ENDING.sub("", name) for name in super().list(config_path, results_filter)}
        return sorted(name for name in names if not name.startswith("."))

    def _file(self, config_path: str) -> Path | None:
        stem = Path(self.path, YAML_ENDING.sub("", config_path))
        named = stem.parent.glob(f"{glob.escape(stem.name)}.*")
        files = sorted(file for file in named if YAML_ENDING.sub("", file.name) == stem.name and file.is_file())
        if len(files) > 1:
            raise GdsweepError(f"Both {files[0]} and {files[1]} exist. Remove one.")
        return files[0] if files else None


def _drop_empty(config: Any, sections: Iterable[str]) -> None:
    """YAML reads a heading with nothing under it as null, which would wipe out that section's defaults."""
    for section in sections:
        path, _, name = section.rpartition(".")
        parent = OmegaConf.select(config, path, throw_on_resolution_failure=False)
        if OmegaConf.is_dict(parent) and dict(parent.items_ex(resolve=False)).get(name, ...) is None:
            del parent[name]


@cache
def packaged(name: str) -> dict[str, Any]:
    """The keys in one of our own files, such as optimizer/adam, or nothing where there is none."""
    values = _content(name)
    values = values.get(name.partition("/")[0], values)  # a file in the global package names its group
    return {key: value for key, value in values.items() if key != "defaults"}


def packaged_start(model: str) -> str | None:
    """The start that our file for this model chooses, if it does."""
    return next((choice.get("override /init") for choice in _content(f"model/{model}").get("defaults", [])), None)


@cache
def _content(name: str) -> Any:
    file = PACKAGED / f"{name}.yaml"
    return (yaml.safe_load(file.read_bytes()) if file.is_file() else None) or {}
