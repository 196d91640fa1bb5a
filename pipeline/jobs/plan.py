"""A launch's overrides as jobs. The config is composed once for each combination of groups."""

import itertools
import math
import re
from collections.abc import Collection, Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from pipeline.jobs.axes import MAX_JOBS, too_many
from pipeline.jobs.folder import packaged
from pipeline.jobs.folds import each_fold
from pipeline.jobs.hydra_features import hydra_value, refuse_ignored
from pipeline.jobs.job import Job
from pipeline.jobs.keys import GROUPS, JOB_GROUPS, flat, group_of, nested
from pipeline.jobs.loader import Loader
from pipeline.jobs.options import Cluster, Switches, Tracking
from pipeline.jobs.overrides import in_hydras_grammar, is_plain, parse
from pipeline.jobs.pairing import PairingError, Unfit, check_pace
from pipeline.jobs.schema import KEYS, OPTIONS, is_shared, job_of, part_of, unknown_key, unused_key
from pipeline.jobs.search import Search, Trial
from pipeline.jobs.sweeps import axis_of
from pipeline.optimizers.libraries.part import in_our_keys, library_keys
from pipeline.problems.model import Model
from pipeline.support.errors import GdsweepError
from pipeline.support.parts import Settings
from pipeline.support.plugin import FindPlugin, Plugin, library_in
from pipeline.support.redaction import redact
from pipeline.support.words import as_text, short_names

VALUES_CHECKED_AHEAD = 1000  # of each axis
_READS_A_JOBS_KEY = re.compile(rf"(?<!\\)\$\{{(\.|({'|'.join(JOB_GROUPS)})\b)")

# Yields jobs, and is sent how bad each turned out.
Rounds = Generator[list[Job], list[float], None]


class Plan:
    def __init__(self, context: HydraContext, config: DictConfig, arguments: Sequence[str], preset_sweep: Settings):
        assert isinstance(context.config_loader, Loader)
        refuse_ignored(config, context)
        self.context, self.config, self._loader = context, config, context.config_loader
        self.preset: str | None = config.hydra.runtime.choices.get("experiment")
        self.folders = [Path(s.path) for s in config.hydra.runtime.config_sources if s.schema in ("gdsweep", "file")]
        self.find_plugin: FindPlugin = cache(partial(Plugin.find, folders=self.folders))
        self.arguments: Sequence[str] = ()  # of the command, as they were typed
        self.unnamed: Collection[str] = ()  # keys that the user did not type, and that no job is named after
        typed = _by_key(arguments)
        preset = _by_key(in_hydras_grammar(f"{key}={as_text(value)}") for key, value in (preset_sweep or {}).items())
        lines = preset | typed
        self._typed = typed
        # What a preset sweeps for one option may be moot for the one that the user chose.
        self._asked = {key for key in lines if key in typed or key not in KEYS or group_of(key) not in typed}
        self._axes = [axis_of(parse(line), self._loader) for line in lines.values() if parse(line).is_sweep_override()]
        fixed = {key: line for key, line in lines.items() if not parse(line).is_sweep_override()}
        self._structure = [line for line in fixed.values() if not is_plain(parse(line))]
        self._plain = {key: parse(line).value() for key, line in fixed.items() if is_plain(parse(line))}
        self._bases: dict[tuple[str, ...], tuple[dict[str, Any], bool]] = {}
        self.passed_over: dict[Unfit, PairingError] = {}
        self.jobs_to_come = 0  # about how many the search may add after its latest round
        self._used: set[str] = set()
        self._from_files: set[str] = set()
        self._models: dict[str, Model] = {}  # one of each name
        for axis in self._axes:
            if axis.key == "search" or (axis.key in KEYS and group_of(axis.key) not in JOB_GROUPS):
                raise GdsweepError(
                    f"{axis.key} takes one value a launch, so it cannot be swept. Quote a value that holds commas."
                )
        self._labels = list(short_names([axis.key for axis in self._axes]).values())
        self._first = [axis.listed(2)[0] for axis in self._axes]
        swept = [axis.key for axis in self._axes]
        OmegaConf.register_new_resolver("hydra", partial(hydra_value, config, swept), replace=True)
        values = self._values(self._first, None)
        self.search: Search = part_of("search", values, self.find_plugin)
        self.tracking, self.cluster = Tracking.of("", values), Cluster.of("", values)
        self.switches = Switches.of("", values)
        for part in (self.search, self.tracking, self.cluster, self.switches):
            self._used.update(map(part.full_name, part.declared_keys()))
        self._of_launch = {key: values.get(key) for key in ["search", *sorted(self._used)]}

    def rounds(self, recorded: Settings | None = None) -> Rounds:
        """The first round is checked at once. `recorded` takes the place of conf/."""
        if self.search.samples and not self._axes:
            example = "'optimizer.lr=tag(log,interval(1e-4,1))'"
            raise GdsweepError(f"search={self.search.name} needs something to search, such as {example}.")
        if self.search.samples:  # check the values that chance might only reach later
            for at, axis in enumerate(self._axes):
                for value in itertools.islice(axis.listed(2), VALUES_CHECKED_AHEAD):
                    self._job_if_any([*self._first[:at], value, *self._first[at + 1 :]], recorded)
        trials = self.search.rounds(self._axes)
        first = [self._job_if_any(trial, recorded) for trial in next(trials)]
        if not any(first):
            raise next(iter(self.passed_over.values()))
        self._refuse_unused()
        if (count := sum(job.data.folds or 1 if job.data.fold is None else 1 for job in first if job)) > MAX_JOBS:
            raise too_many(count, "The sweep with its data.folds")

        def all_rounds(jobs: list[Job | None]) -> Rounds:
            done = 0
            with closing(trials), suppress(StopIteration):
                while True:
                    folds, done = [each_fold(job) if job else [] for job in jobs], done + len(jobs)
                    self.jobs_to_come = self.search.trials_after(done) * max(map(len, folds))
                    results = iter((yield list(itertools.chain(*folds))) if any(folds) else [])
                    badness = [_mean(results, len(own)) for own in folds] if self.search.learns else []
                    jobs = [self._job_if_any(trial, recorded) for trial in trials.send(badness)]

        return all_rounds(first)

    def job_at_first(self, recorded: Settings) -> Job | None:
        return self._job_if_any(self._first, recorded)

    def _job_if_any(self, trial: Trial, recorded: Settings | None) -> Job | None:
        """A pairing that cannot work is refused where the user named it, and passed over where a glob led to it."""
        try:
            job = self._job(trial, recorded)
            if any(axis.is_glob and axis.key == "optimizer" for axis in self._axes):
                check_pace(job)
            return job
        except PairingError as error:
            if not any(axis.is_glob and axis.key in (error.unfit.group, "model") for axis in self._axes):
                raise
            self.passed_over.setdefault(error.unfit, error)
            return None

    def _job(self, trial: Trial, recorded: Settings | None) -> Job:
        values = self._values(trial, recorded)
        for key, first in self._of_launch.items():
            if values.get(key) != first:
                both = f"{as_text(first)} for one job and {as_text(values.get(key))} for another"
                raise GdsweepError(f"{key} takes one value a launch, but it is {redact(both)}. Launch them apart.")
        renamed: dict[str, str] = {}
        if "optimizer._target_" in values:
            values, renamed = in_our_keys(values, self.find_plugin(str(values["optimizer._target_"]), "optimizer"))
        job = job_of(values, self.find_plugin)
        self.search.check(job)
        settings = {**job.settings, **{theirs: job.settings[ours] for theirs, ours in renamed.items()}}
        overruled = {key for key, value in job.model.imposed.items() if values.get(key) != value}
        self._used.update(settings.keys() - overruled, (key for key, value in values.items() if value is None))
        self._models[job.model.name] = job.model
        named = [
            (label, value if axis.prefix else settings.get(axis.key))
            for label, axis, value in zip(self._labels, self._axes, trial, strict=True)
            if (axis.prefix or axis.key in settings) and axis.key not in overruled
        ]
        if not self._axes:
            typed = [key for key in self._typed if key in settings and key not in self.unnamed]
            named = [(key.rpartition(".")[2], settings[key]) for key in typed]
        name = " ".join(f"{label}={as_text(value)}" for label, value in named)
        return replace(job, name=name or f"model={job.model.name} optimizer={job.optimizer.name}")

    def _values(self, trial: Trial, recorded: Settings | None) -> dict[str, Any]:
        structure, plain = list(self._structure), dict(self._plain)
        for axis, value in zip(self._axes, trial, strict=True):
            if axis.prefix:
                structure.append(f"{axis.prefix}={value}")
            else:
                plain[axis.key] = value
        base, interpolated = self._base(tuple(structure))
        chosen = {parse(line).key_or_group for line in structure} if recorded else set()
        kept = {key: value for key, value in (recorded or {}).items() if group_of(key) not in chosen}
        # A plug-in's own key is only set where its file declares it, or its library.
        declared = self._library_keys(kept if "optimizer" in kept else base)
        for key in [key for key in plain if key not in base and key not in kept and key not in declared]:
            if key not in KEYS or (f"{group_of(key)}._target_" in base and not is_shared(key)):
                del plain[key]
        values = base | plain
        if interpolated or "${" in str(plain):
            if kept and any(_READS_A_JOBS_KEY.search(str(value)) for value in plain.values()):
                raise GdsweepError("In a rerun, ${...} cannot read the run's own keys. Write the value out.")
            values = _resolved(values, self.config)
        if kept:
            defaults = flat({group: _defaults(group, kept[group]) for group in JOB_GROUPS if group in kept})
            others = {key: value for key, value in values.items() if group_of(key) not in kept or key in plain}
            values = defaults | kept | others
        return values

    def _library_keys(self, values: Settings) -> Collection[str]:
        target = str(values.get("optimizer._target_"))
        return library_keys(self.find_plugin(target, "optimizer")) if library_in(target) else ()

    def _base(self, structure: tuple[str, ...]) -> tuple[dict[str, Any], bool]:
        if structure not in self._bases:
            config = self._loader.base(self.config.hydra.job.config_name, structure)
            values, text = flat(config), f"{config} {self._plain}"
            for key in values:
                group = group_of(key)
                # A key of the user's own is fine where an interpolation reads it.
                if key not in KEYS and group not in JOB_GROUPS and key != "search" and "${" + key not in text:
                    raise unknown_key(key)
                # Set by a user's file, and not made moot by what was typed for its group.
                if key in KEYS and group in GROUPS and group not in map(group_of, self._typed):
                    defaults = flat({group: _defaults(group, values[group])})
                    if key not in defaults or defaults[key] != values[key]:
                        self._from_files.add(key)
            self._bases[structure] = values, "${" in str(config)
        return self._bases[structure]

    def _refuse_unused(self) -> None:
        plain = {*self._plain, *(axis.key for axis in self._axes if not axis.prefix)}
        for key in sorted((((plain | {"data"}) & self._asked) | self._from_files) - self._used):
            if all(reasons := [model.why_not(key) for model in self._models.values()]):
                raise GdsweepError(f"{key} applies to no job here: {reasons[0]}.")
            names = [name for base, _ in self._bases.values() for name in (*base, *self._library_keys(base))]
            declared = {name: None for name in names if "_target_" not in name}
            if key in KEYS:
                raise unused_key(key)
            if key == "optimizer.learning_rate" and key in declared and "optimizer.lr" in self._used:
                raise GdsweepError(f"{key} applies to no job here, as optimizer.lr is set too. Set only that.")
            if key not in declared:
                raise unknown_key(key, declared)


def _mean(badness: Iterator[float], count: int) -> float:
    """Of the next few, which are one trial's."""
    return sum(itertools.islice(badness, count)) / count if count else math.inf


def _by_key(lines: Iterable[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for line in lines:
        key = parse(line).key_or_group
        if key in found and (key == "experiment" or any(parse(one).is_sweep_override() for one in (line, found[key]))):
            fix = "A launch takes one preset." if key == "experiment" else "Put all its values in one list."
            raise GdsweepError(f"{key} is given twice, as {found[key]} and {line}. {fix}")
        found[key] = line
    return found


def _defaults(group: str, option: str) -> dict[str, Any]:
    own = packaged(f"{group}/{option}") if option in OPTIONS[group] else {}
    return {**packaged("config").get(group, {}), **own}


def _resolved(values: Settings, launch_config: DictConfig) -> dict[str, Any]:
    config = OmegaConf.create(nested(values))
    OmegaConf.copy_cache(launch_config, config)  # so that ${now:...} is the same for all jobs
    try:
        resolved: Any = OmegaConf.to_container(config, resolve=True)
    except OmegaConfBaseException as error:
        cause = re.sub(r"^\w+ raised while resolving interpolation: ", "", str(error).splitlines()[0])
        raise GdsweepError(f"Cannot resolve {error.full_key}: {cause}") from None
    OmegaConf.copy_cache(config, launch_config)
    return flat(resolved)
