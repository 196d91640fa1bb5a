"""All that is kept of one run."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from pipeline.data.dataset import Dataset, TableFile
from pipeline.data.features import has_all_products
from pipeline.data.sources import Table
from pipeline.descent.result import Result
from pipeline.jobs.job import Job
from pipeline.jobs.keys import is_of_problem
from pipeline.jobs.schema import KEYS
from pipeline.record.provenance import environment, environment_with
from pipeline.support.parts import AUTO, Settings
from pipeline.support.plugin import Plugin
from pipeline.tracking.store import StoredRun
from pipeline.tracking.summary import PRODUCTS, Summary

FORMAT = 2
NOT_STORED = StoredRun("", "", 0, {}, {}, {})
_READING_KEYS = {Table.full_name(name) for name, key in Table.declared_keys().items() if not key.in_job_id}


@dataclass(frozen=True)
class DataFacts:
    name: str
    digest: str
    rows: int
    target: str
    features: Sequence[str]
    classes: Sequence[str]  # as the model saw them
    summary: str
    recipe: dict[str, Any] | None
    file: TableFile | None
    held_out: str  # equal where held-out scores are comparable; empty without held-out rows

    @classmethod
    def of(cls, dataset: Dataset, classes: Sequence[str] = (), held_out: str = "") -> "DataFacts":
        shape = len(dataset.y), dataset.target, dataset.features, classes
        return cls(dataset.name, dataset.digest, *shape, dataset.public_summary, dataset.recipe, dataset.file, held_out)


@dataclass(frozen=True)
class PluginFacts:
    target: str
    file: str
    digest: str


@dataclass(frozen=True)
class Timing:
    """When a job ran, for display alone.

    The jobs of a batch advance together, so their spans overlap and their shares do not.
    """

    began: float  # in seconds since 1970
    ended: float
    share: float  # of its batch's seconds


@dataclass(frozen=True)
class Record:
    job_id: str
    name: str
    parent: str | None
    settings: Settings  # as they were stored, which today's schema need not allow
    automatic: Sequence[str]  # the keys that were asked as auto
    result: Result
    data: DataFacts | None  # none for a function with no data, and where making the data failed
    plugins: Mapping[str, PluginFacts]  # by group
    environment: Mapping[str, str]
    run: StoredRun = NOT_STORED
    format: int = FORMAT  # in which it was stored
    keep_data: bool = True  # whether its launch let the store keep its data and plug-ins
    timing: Timing | None = None  # of a job that has just run
    state: bytes | None = None  # of a long one that has just run, from which more steps can go on

    @classmethod
    def of(cls, job: Job, result: Result, data: DataFacts | None) -> "Record":
        plugins = {plugin.group: PluginFacts(plugin.target, plugin.file, plugin.digest) for plugin in job.plugins}
        facts = environment_with([package for part in job.parts for package in part.packages])
        return cls(job.id, job.name, job.parent, job.settings, job.automatic, result, data, plugins, facts)

    @property
    def summary(self) -> Summary:
        versions = {f"{group}.source": plugin.digest[:8] for group, plugin in self.plugins.items()}
        settings = self.settings
        if self.data and self.data.file:  # its digest stands for the keys that say how it is read
            versions["data.digest"] = self.data.digest[:8]
            settings = {key: value for key, value in settings.items() if key not in _READING_KEYS}
        if self.has_all_products:
            versions[PRODUCTS] = "all"
        facts = sorted(fact for fact in {**settings, **versions}.items() if _decides_problem(fact[0]))
        problem = hashlib.sha256(repr(facts).encode()).hexdigest()[:12]
        result, held_out = self.result, self.data.held_out if self.data else ""
        ids = self.job_id, self.parent or "", problem, held_out
        return Summary(result.status, result.reason, *ids, result.reached, versions, str(self.format))

    @property
    def has_all_products(self) -> bool:
        """Whether its polynomial has terms that a launch today would leave out."""
        return bool(self.data and has_all_products(self.settings["data.degree"], self.data.recipe))

    @property
    def asked(self) -> Settings:
        return {**self.settings, **dict.fromkeys(self.automatic, AUTO)}

    @property
    def numbers(self) -> dict[str, float]:
        """What the keys that are also logged as metrics came to, such as optimizer.lr."""
        metrics = self.result.metrics
        return {
            key: metrics[name] for key in self.settings if key in KEYS and (name := key.partition(".")[2]) in metrics
        }

    @property
    def has_other_numerics(self) -> bool:
        return self.environment.get("numerics") != environment()["numerics"]

    @property
    def file(self) -> TableFile | None:
        """The file that its data was read from."""
        return self.data.file if self.data else None

    def edits(self, plugins: Mapping[str, Plugin | PluginFacts]) -> list[str]:
        """What to say of each of these, by group, that is not the one that ran. A library's has no file."""
        return [
            f"the plug-in {plugin.file} has changed.{self.way_to_source(group)}".removesuffix(".")
            for group, plugin in plugins.items()
            if plugin.file and (group not in self.plugins or plugin.digest != self.plugins[group].digest)
        ]

    def way_to_source(self, group: str) -> str:
        """Sentences to follow a message about one of its plug-ins, where the store keeps that."""
        if self.format == 1 or not self.keep_data or group not in self.plugins:
            return ""
        return (
            f" The store keeps the source that ran, and `gdsweep show {self.label}` saves it. "
            f"If you trust it, add --allow {self.plugins[group].digest}"
        )

    @property
    def label(self) -> str:
        return self.run.label


@cache
def _decides_problem(key: str) -> bool:
    return is_of_problem(key) and key not in ("data.seed", "data.fold")
