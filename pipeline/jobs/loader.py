"""Hydra's composition, with our two rules: a group has one schema, and a preset's values go with its options."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from hydra.core.object_type import ObjectType
from hydra.errors import HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import OmegaConfBaseException

from pipeline.jobs.folder import PACKAGED, packaged, packaged_start
from pipeline.jobs.keys import GROUPS
from pipeline.jobs.overrides import is_plain, parse
from pipeline.jobs.remembering import RememberingLoader, remembered
from pipeline.support.errors import GdsweepError, did_you_mean


class Loader(RememberingLoader):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._bases: dict[tuple[str, ...], dict[str, Any]] = {}

    def load_configuration(
        self,
        config_name: str | None,
        overrides: list[str],
        run_mode: RunMode,
        from_shell: bool = True,
        validate_sweep_overrides: bool = True,
    ) -> DictConfig:
        """Swept overrides are left out, whatever the mode."""
        parsed = dict(zip(overrides, map(parse, overrides), strict=True))
        for line, override in parsed.items():
            if override.is_sweep_override() and (override.is_hydra_override() or override.key_or_group == "experiment"):
                raise GdsweepError(f"{line}: {override.key_or_group} takes one value a launch.")
        fixed = [line for line in overrides if not parsed[line].is_sweep_override()]
        config = self._compose(config_name, [line for line in fixed if not is_plain(parsed[line])])
        for line in fixed:
            if is_plain(parsed[line]):
                key = parsed[line].key_or_group
                try:
                    OmegaConf.update(config, key, parsed[line].value(), merge=False, force_add=True)
                except OmegaConfBaseException as error:
                    raise GdsweepError(f"Cannot set {key}: {str(error).splitlines()[0]}") from None
        config.hydra.overrides.task = [line for line in overrides if not parsed[line].is_hydra_override()]
        return config

    def get_group_options(
        self, group_name: str, results_filter: Any = ObjectType.CONFIG, *_: Any, **__: Any
    ) -> list[str]:
        """Hydra's own copies the whole repository for each group, which doubles the time of --help."""
        return self.repository.get_group_options(group_name, results_filter)

    def base(self, config_name: str, lines: Sequence[str]) -> dict[str, Any]:
        """The unresolved job config for these overrides, none of them plain. Each is composed once."""
        if tuple(lines) not in self._bases:
            self._compose(config_name, list(lines))
        return self._bases[tuple(lines)]

    def _compose(self, config_name: str | None, lines: list[str]) -> DictConfig:
        config = self._by_hydra(config_name, lines)
        choices = config.hydra.runtime.choices
        if any(group not in choices for group in GROUPS) or "params" not in config.hydra.sweeper:
            raise GdsweepError(
                f"{config_name}.yaml does not bring in gdsweep's groups and sweeper. Give a main config of your own "
                "another name than config, begin it with 'defaults: [config, _self_]', and pass --config-name."
            )
        self._refuse_shadowed(config)
        start = packaged_start(str(OmegaConf.select(config, "model.name", default=choices["model"])))
        if start and choices["init"] == "auto" and "init" not in self._choices(config_name, lines).override_choices:
            # A user's file for one of our models starts as ours does, without having to say so.
            config = self._by_hydra(config_name, [*lines, f"init={start}"])
            choices = config.hydra.runtime.choices
        with open_dict(config):
            self._drop_presets_values(config_name, lines, config)
            for group in GROUPS:
                _fill_in(config, group, choices[group])
        values = OmegaConf.to_container(config)
        assert isinstance(values, dict)
        self._bases[tuple(line for line in lines if not parse(line).is_hydra_override())] = {
            str(key): value for key, value in values.items() if key != "hydra"
        }
        return config

    def _by_hydra(self, config_name: str | None, lines: list[str]) -> DictConfig:
        """A process composes each choice of our own files once. A user's files may change from launch to launch."""
        if not self._reads_only_ours(config_name, lines):
            return self._anew(config_name, lines)
        config = remembered(("composed", config_name, *lines), lambda: self._anew(config_name, lines))
        config.hydra.runtime.cwd = str(Path.cwd())
        return config

    def _reads_only_ours(self, config_name: str | None, lines: list[str]) -> bool:
        folders = [
            source.path for source in self.repository.get_sources() if source.provider not in ("hydra", "schema")
        ]
        files = [f"{config_name}.yaml", *(f"{line.replace('=', '/')}.yaml" for line in lines)]
        return folders == [str(PACKAGED)] and set(files) <= _packaged_files()

    def _anew(self, config_name: str | None, lines: list[str]) -> DictConfig:
        try:
            return super().load_configuration(config_name, lines, RunMode.RUN)
        except MissingConfigException as error:
            group, _, option = (error.missing_cfg_file or "").rpartition("/")
            options = list(error.options or [])
            known = f" The options are {', '.join(options)}." if options else ""
            what = f"{group} option" if group else "config"
            hint = f"{did_you_mean(option, options)}{known} For a file of your own, name its folder with --config-dir."
            raise GdsweepError(f"Unknown {what} '{option}'.{hint}") from None
        except (HydraException, OmegaConfBaseException, ValueError) as error:
            key = re.match(r"Could not override '(?!hydra\b)([^']*)'", str(error))
            if key and key[1] not in GROUPS:
                from pipeline.jobs.schema import unknown_key

                raise unknown_key(key[1]) from None
            raise GdsweepError(" ".join(f"{error} {error.__cause__ or ''}".split())) from None

    def _drop_presets_values(self, config_name: str | None, lines: list[str], config: DictConfig) -> None:
        choices = config.hydra.runtime.choices
        # A preset that sweeps a group means its values for every option.
        typed = [g for g in GROUPS if _without(lines, [g]) != lines and g not in (config.hydra.sweeper.params or {})]
        if not (typed and choices.get("experiment")):
            return
        presets = self._choices(config_name, _without(lines, typed))
        names = {group: OmegaConf.select(config, f"{group}.name", default=choices[group]) for group in typed}
        if changed := [group for group in typed if not presets.known_choices[group] == choices[group] == names[group]]:
            plain = self._by_hydra(config_name, [*_without(lines, ["experiment"]), "~experiment"])
            for group in changed:
                # Where the preset named no option, the keys that all options share were not meant for just one.
                shared = () if group in presets.override_choices else packaged("config").get(group, ())
                kept = OmegaConf.masked_copy(config[group], [key for key in shared if key in config[group]])
                config[group] = OmegaConf.merge(plain[group], kept)

    def _choices(self, config_name: str | None, lines: list[str]) -> Any:
        return self.compute_defaults_list(config_name, lines, RunMode.RUN).overrides

    @staticmethod
    def _refuse_shadowed(config: DictConfig) -> None:
        for source in config.hydra.runtime.config_sources:
            if source.provider.startswith("hydra.searchpath") and source.schema == "file":
                for file in Path(source.path).glob("*/*.[yY]*[mM][lL]"):
                    if file.suffix != ".yaml" or (PACKAGED / file.parent.name / file.name).exists():
                        raise GdsweepError(f"Under hydra.searchpath, {file} would be ignored. Use --config-dir.")


@cache
def _packaged_files() -> set[str]:
    return {file.relative_to(PACKAGED).as_posix() for file in PACKAGED.rglob("*.yaml")}


def _without(lines: Sequence[str], keys: Sequence[str]) -> list[str]:
    return [line for line in lines if parse(line).key_or_group not in keys]


def _fill_in(config: DictConfig, group: str, option: str) -> None:
    """A user's file for one of our options need only hold what it changes."""
    node = config.get(group)
    if not isinstance(node, DictConfig):
        raise GdsweepError(
            f"{group} must hold keys. To choose an option in a preset, write 'defaults: [override /{group}: NAME]'."
        )
    with open_dict(node):
        if "_target_" in node:
            node["name"] = option
            return
        for key, value in packaged(f"{group}/{node.get('name', option)}").items():
            if key not in node:
                node[key] = value
        node["name"] = node.get("name", option)
