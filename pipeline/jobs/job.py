"""A job: the settings that decide one result, checked and in canonical form."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pipeline.jobs.schema import (
    JOB_GROUPS,
    JOB_KEYS,
    LINE_SEARCHES,
    OPTIONS,
    PLUGIN_GROUPS,
    Settings,
    checked,
    unknown_key,
)
from pipeline.support.errors import GdsweepError, did_you_mean

SECTIONS = (*OPTIONS, "tracking", "cluster")
# Where the numbers came from. Their digest stands for all of these.
READING_KEYS = tuple(
    f"data.{name}" for name in ("path", "target", "features", "separator", "decimal", "header", "encoding", "sheet")
)


@dataclass(frozen=True)
class Job:
    name: str
    settings: Settings
    parent: str | None = None  # the run that it varies


def settle(values: Settings) -> dict[str, Any]:
    """Check a job's values, work out the automatic ones, and leave out those that are null or do not apply."""
    job = {group: values.get(group) for group in JOB_GROUPS}
    plugins = [group for group in PLUGIN_GROUPS if f"{group}._target_" in values]
    for group, option in job.items():
        if group not in plugins and option not in OPTIONS[group]:
            hint = did_you_mean(str(option), OPTIONS[group]) or f" Its name must be one of {', '.join(OPTIONS[group])}."
            raise GdsweepError(f"{group}={option} is none of gdsweep's, and has no _target_.{hint}")
        if group in plugins and option in OPTIONS[group]:
            job[group] = f"own_{option}"  # so that no record takes it for ours
    for key, value in values.items():
        if key not in job and key.partition(".")[0] in plugins and is_plugins_own(key):
            job[key] = value
        elif key not in JOB_KEYS and key not in job:
            raise unknown_key(key)
    for key, spec in JOB_KEYS.items():
        if (spec.options and job[key.partition(".")[0]] not in spec.options) or (
            spec.applies and not spec.applies(job)
        ):
            continue
        value = checked(key, values.get(key))
        if value == "auto" and key in _AUTOMATIC:
            value = _AUTOMATIC[key](job)
        if value is not None:
            job[key] = value
    if job["optimizer"] in LINE_SEARCHES and "optimizer.batch_size" in job:
        raise GdsweepError(
            f"optimizer={job['optimizer']} tests each step on all rows, so it takes no optimizer.batch_size. "
            f"These do: {', '.join(name for name in OPTIONS['optimizer'] if name not in LINE_SEARCHES)}."
        )
    return job


def is_plugins_own(key: str) -> bool:
    return key not in JOB_KEYS or bool(JOB_KEYS[key].options)


def section(settings: Settings, group: str) -> dict[str, Any]:
    """A group's keys, without its prefix."""
    start = len(group) + 1
    return {key[start:]: value for key, value in settings.items() if key.startswith(f"{group}.")}


def flat(config: Mapping[str, Any]) -> dict[str, Any]:
    """A config under the names typed on the command line."""
    values: dict[str, Any] = {}
    for name, node in config.items():
        if name in SECTIONS and isinstance(node, dict):
            values |= {
                name if key == "name" and name in OPTIONS else f"{name}.{key}": value for key, value in node.items()
            }
        else:
            values[name] = node
    return values


def nested(values: Settings) -> dict[str, Any]:
    config: dict[str, Any] = {}
    for key, value in values.items():
        group, _, name = key.partition(".")
        if group in SECTIONS:
            config.setdefault(group, {})[name or "name"] = value
        else:
            config[key] = value
    return config


def job_id(settings: Settings, numerics: int, data_digest: str | None, plugin_digests: Mapping[str, str]) -> str:
    """A hash of all that decides the result. A plug-in counts by its source and class, not its file's name."""
    facts = {**settings, "numerics": numerics, "data digest": data_digest}
    if settings["data"] == "table":
        facts = {key: value for key, value in facts.items() if key not in READING_KEYS}
    for group, digest in plugin_digests.items():
        facts[group], facts[f"{group}._target_"] = digest, settings[f"{group}._target_"].rpartition(".")[2]
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:32]


def _schedule(job: Settings) -> str:
    """A rate that the user chose stays as it is."""
    jitters = "optimizer.batch_size" in job or job["optimizer"] in ("rmsprop", "adam")
    return "step" if jitters and job["optimizer.lr"] == "auto" else "constant"


def _tolerance(job: Settings) -> float:
    if job["stop"] != "relative":
        raise GdsweepError(f"stop={job['stop']} needs a number for stop.tol; auto is for stop=relative.")
    if "optimizer.batch_size" in job:
        return 1e-4 if job["optimizer"] == "rmsprop" else 1e-5  # its short memory biases each step
    return 1e-6 if job["model"] == "mlp" else 1e-12


_AUTOMATIC = {"optimizer.schedule": _schedule, "stop.tol": _tolerance}
