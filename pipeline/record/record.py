"""All that is kept of one run."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pipeline.data.dataset import Dataset, TableFile
from pipeline.descent.result import Result
from pipeline.jobs.job import Job
from pipeline.jobs.keys import is_of_problem
from pipeline.jobs.schema import KEYS
from pipeline.record.provenance import environment
from pipeline.support.parts import AUTO, Settings
from pipeline.tracking.store import StoredRun

FORMAT = 2
NOT_STORED = StoredRun("", "", 0, {}, {}, {})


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

    @classmethod
    def of(cls, dataset: Dataset, classes: Sequence[str] = ()) -> "DataFacts":
        shape = len(dataset.y), dataset.target, dataset.features, classes
        return cls(dataset.name, dataset.digest, *shape, dataset.summary, dataset.recipe, dataset.file)


@dataclass(frozen=True)
class PluginFacts:
    target: str
    file: str
    digest: str


@dataclass(frozen=True)
class Record:
    job_id: str
    name: str
    parent: str | None
    problem: str  # equal where losses are comparable, but for the data's seed
    settings: Settings  # as they were stored, which today's schema need not allow
    automatic: Sequence[str]  # the keys that were asked as auto
    result: Result
    data: DataFacts | None  # none where making the data failed
    plugins: Mapping[str, PluginFacts]  # by group
    environment: Mapping[str, str]
    run: StoredRun = NOT_STORED

    @classmethod
    def of(cls, job: Job, result: Result, data: DataFacts | None) -> "Record":
        plugins = {plugin.group: PluginFacts(plugin.target, plugin.file, plugin.digest) for plugin in job.plugins}
        facts = sorted((job.deciding_settings | versions_of(data, plugins)).items())
        of_problem = [(key, value) for key, value in facts if is_of_problem(key) and key != "data.seed"]
        problem = hashlib.sha256(repr(of_problem).encode()).hexdigest()[:12]
        return cls(
            job.id, job.name, job.parent, problem, job.settings, job.automatic, result, data, plugins, environment()
        )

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
        """That its data was read from."""
        return self.data.file if self.data else None

    @property
    def label(self) -> str:
        """How messages name a stored one."""
        return self.run.id[:8]


def versions_of(data: DataFacts | None, plugins: Mapping[str, PluginFacts]) -> dict[str, str]:
    """Digests of the table and the plug-ins, which the settings do not show."""
    versions = {f"{group}.source": plugin.digest[:8] for group, plugin in plugins.items()}
    return versions | ({"data.digest": data.digest[:8]} if data and data.file else {})
