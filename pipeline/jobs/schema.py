"""Every option and key, read from what the parts declare, and jobs checked against them. The defaults are in conf/."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pipeline.data.base import NO_DATA
from pipeline.data.sources import SOURCES, PluginSource
from pipeline.descent.rules import RULES
from pipeline.descent.starts import STARTS
from pipeline.jobs.automatic import decay_for, rule_for, schedule_for, start_for
from pipeline.jobs.job import Job
from pipeline.jobs.keys import GROUPS, JOB_GROUPS, group_of
from pipeline.jobs.options import LAUNCH_PARTS
from pipeline.jobs.pairing import check_pairing
from pipeline.jobs.search import SEARCHES
from pipeline.optimizers.foreign import ForeignOptimizer
from pipeline.optimizers.registry import OPTIMIZERS
from pipeline.problems.plugin import PluginLoss
from pipeline.problems.registry import MODELS
from pipeline.support.errors import GdsweepError, did_you_mean
from pipeline.support.parts import AUTO, Key, Part, Settings
from pipeline.support.plugin import FindPlugin
from pipeline.support.words import either

OPTIONS: dict[str, Mapping[str, type[Part]]] = {
    "data": SOURCES,
    "model": MODELS,
    "optimizer": OPTIMIZERS,
    "init": STARTS,
    "stop": RULES,
    "search": SEARCHES,
}
PLUGIN_PARTS: dict[str, type[Part]] = {"data": PluginSource, "model": PluginLoss, "optimizer": ForeignOptimizer}
_PARTS: list[type[Part]] = [*(part for parts in OPTIONS.values() for part in parts.values()), *LAUNCH_PARTS]
KEYS: dict[str, Key] = {part.full_name(name): key for part in _PARTS for name, key in part.declared_keys().items()}
OTHER_NAMES = {  # what other libraries call our keys
    "lr": ("learning_rate", "alpha", "step_size"),
    "max_iter": ("iterations", "epochs", "steps"),
    "l2": ("weight_decay", "weightdecay", "l2_decay", "wd", "ridge", "lambda"),
}


def job_of(values: Settings, find_plugin: FindPlugin) -> Job:
    """Checks a job's values. Those of other groups than its five, and those that do not apply, are passed over."""
    automatic = [key for key, value in values.items() if value == AUTO and (key in KEYS or key == "init")]
    for key in values:
        group = group_of(key)
        if group in JOB_GROUPS and key != group and key not in KEYS and f"{group}._target_" not in values:
            raise unknown_key(key)
    model = part_of("model", values, find_plugin)
    if model.takes_data and values.get("data") == NO_DATA.name:
        raise GdsweepError(f"model={model.name} is fitted to data. Choose some, as in data=diabetes.")
    values = {**values, **model.imposed, "init": start_for(model, values), "optimizer.decay": decay_for(values)}
    is_foreign = "optimizer._target_" in values  # so only its code shows what it is like
    optimizer = part_of("optimizer", values, find_plugin) if is_foreign else _class_of("optimizer", values)
    values["optimizer.schedule"] = schedule_for(optimizer, values)
    job = Job(*(model if group == "model" else part_of(group, values, find_plugin) for group in JOB_GROUPS))
    job.data.check()
    _check_bounds(job)
    check_pairing(job)
    return replace(job, stop=rule_for(job), automatic=tuple(key for key in automatic if key in job.settings))


def _check_bounds(job: Job) -> None:
    penalty = job.model.penalty
    if penalty.lower > penalty.upper:
        raise GdsweepError(f"The bounds cross: model.lower={penalty.lower} is above model.upper={penalty.upper}.")


def part_of(group: str, values: Settings, find_plugin: FindPlugin) -> Any:
    if group == "data" and values.get(group) == NO_DATA.name:
        return NO_DATA
    part, name = _class_of(group, values), str(values.get(group))
    if f"{group}._target_" not in values:
        return part.of(name, values)
    own = {key.partition(".")[2]: value for key, value in values.items() if key.startswith(f"{group}.")}
    plugin = find_plugin(str(own.pop("_target_")), group)
    arguments = json.dumps({key: value for key, value in own.items() if key not in part.declared_keys()})
    if name in OPTIONS[group]:  # so that no record takes it for ours
        name = plugin.target if plugin.library else f"own_{name}"
    return part.of(name, values, replace(plugin, arguments_json=arguments))


def is_shared(key: str) -> bool:
    """Whether a plug-in of its group has it too."""
    group, _, name = key.partition(".")
    return group in PLUGIN_PARTS and name in PLUGIN_PARTS[group].declared_keys()


def _class_of(group: str, values: Settings) -> Any:
    if f"{group}._target_" in values:
        if group not in PLUGIN_PARTS:
            raise GdsweepError(f"{group} takes no _target_. A plug-in is a {either(list(PLUGIN_PARTS))}.")
        return PLUGIN_PARTS[group]
    if (name := str(values.get(group))) not in OPTIONS[group]:
        hint = did_you_mean(name, OPTIONS[group]) or f" Its name must be one of {', '.join(OPTIONS[group])}."
        raise GdsweepError(f"{group}={name} is none of gdsweep's, and has no _target_.{hint}")
    return OPTIONS[group][name]


def unknown_key(key: str, also: Settings | None = None) -> GdsweepError:
    known = [*KEYS, *GROUPS, "experiment", *(also or {})]
    group, _, last = key.rpartition(".")
    alias = next((ours for ours, theirs in OTHER_NAMES.items() if last in theirs), last)
    elsewhere = [name for name in KEYS if name.endswith(f".{alias}")]
    hint = f" Did you mean {' or '.join(elsewhere)}?" if elsewhere else did_you_mean(key, known)
    siblings = [name.partition(".")[2] for name in known if group and name.startswith(f"{group}.")]
    rest = f" The keys of {group} are {', '.join(dict.fromkeys(siblings))}." if siblings else " See gdsweep run --help."
    return GdsweepError(f"Unknown key {key}.{hint or rest}")


def unused_key(key: str) -> GdsweepError:
    group, _, name = key.partition(".")
    owners = [option for option, part in OPTIONS[group].items() if name in part.declared_keys()]
    return GdsweepError(f"{key} applies to no job here: it needs {KEYS[key].needs or f'{group}={either(owners)}'}.")
