"""A job: the five parts that decide one result."""

import hashlib
import json
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from pipeline.data.base import Source
from pipeline.data.features import Polynomial
from pipeline.descent.rules import StopRule
from pipeline.descent.starts import Start
from pipeline.optimizers.base import Optimizer
from pipeline.problems.function import Function
from pipeline.problems.loss import Loss
from pipeline.support.parts import Part, Settings
from pipeline.support.plugin import Plugin

ID_VERSION = 1  # of how a job is hashed. Stored runs are found by their ids, so it stays.


@dataclass(frozen=True)
class Job:
    data: Source
    model: Loss | Function
    optimizer: Optimizer
    init: Start
    stop: StopRule
    automatic: tuple[str, ...] = ()  # the keys that were asked as auto
    name: str = ""
    parent: str | None = None  # the run that it varies or repeats
    id: str = ""  # once its data is known

    @property
    def parts(self) -> tuple[Part, ...]:
        return self.data, self.model, self.optimizer, self.init, self.stop

    @property
    def plugins(self) -> list[Plugin]:
        """Its plug-ins that are source files, and not a library's optimizers."""
        return [part.plugin for part in self.parts if part.plugin and not part.plugin.library]

    @property
    def title(self) -> str:
        """The default name of its experiment."""
        return self.data.title if self.model.takes_data else self.model.name

    @cached_property
    def settings(self) -> Settings:
        """Its options, then its keys that are set and apply."""
        settings = {part.group: part.name for part in self.parts}
        for part in self.parts:
            settings.update(part.settings)
        return settings

    @property
    def deciding_settings(self) -> dict[str, Any]:
        """Its settings without those that the data's digest stands for."""
        moot = {f"data.{name}" for name, key in self.data.declared_keys().items() if not key.in_job_id}
        return {key: value for key, value in self.settings.items() if key not in moot}

    def identified(self, data_digest: str | None = None, recipe: dict[str, Any] | None = None) -> "Job":
        """The id is a hash of all that decides the result. A plug-in counts by its source and class, not its file."""
        facts = self.deciding_settings | {"numerics": ID_VERSION, "data digest": data_digest}
        if Polynomial.of(self.data.degree, recipe).one_hot:  # the id without this is that of all the products
            facts["one hot once"] = True
        for plugin in self.plugins:
            facts |= {plugin.group: plugin.digest, f"{plugin.group}._target_": plugin.target.rpartition(".")[2]}
        return replace(self, id=hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:32])
