"""A stored record, read as data: nothing in it is run, resolved or unpickled."""

import io
import json
import math
import zipfile
from collections.abc import Iterator, Sequence

import numpy as np
import yaml

from pipeline.data.dataset import TableFile
from pipeline.descent.result import NO_HISTORY, History, Result
from pipeline.jobs.keys import flat
from pipeline.record.files import CONFIG, HISTORY, RESULT
from pipeline.record.record import FORMAT, DataFacts, PluginFacts, Record
from pipeline.record.upgrades import UPGRADES, Content
from pipeline.support.arrays import Array
from pipeline.support.errors import GdsweepError
from pipeline.support.parts import Settings
from pipeline.tracking.store import FORMAT_TAG, Store, StoredRun

_YAML_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_DAMAGE = (ValueError, KeyError, TypeError, AttributeError, EOFError, OSError, zipfile.BadZipFile, yaml.YAMLError)


class DamagedRecordError(GdsweepError):
    def __init__(self, run: StoredRun, fault: str) -> None:
        super().__init__(f"Run {run.id[:8]} {fault}")
        self.run = run


def read_records(store: Store, runs: Sequence[StoredRun]) -> Iterator[Record]:
    files = store.artifacts(runs, CONFIG), store.artifacts(runs, RESULT), read_histories(store, runs)
    for run, config, text, arrays in zip(runs, *files, strict=True):
        try:
            settings = flat(yaml.load(_present(run, CONFIG, config), _YAML_LOADER))
            content = json.loads(_present(run, RESULT, text))
            for version in range(content["format"], FORMAT):
                content = UPGRADES[version](content, settings, run)
            record = _record(run, settings, content, History(**arrays) if arrays else NO_HISTORY)
        except _DAMAGE as error:
            raise _damaged(run, error) from None
        yield record


def _record(run: StoredRun, settings: Settings, content: Content, history: History) -> Record:
    data, provenance = content["data"], content["provenance"]
    result = Result(
        content["status"],
        content["status_reason"],
        {name: math.nan if value is None else float(value) for name, value in content["theta"].items()},
        content["optimum"] and list(content["optimum"].values()),
        {**content["metrics"], "iterations": content["iterations"]} if content["theta"] else {},
        history,
        whole_path=history.theta if len(history.step) == len(history.loss) else None,
    )
    return Record(
        content["job_id"],
        run.name,
        run.tags.get("rerun_of"),
        content["problem"],
        settings,
        content["automatic"],
        result,
        data and DataFacts(**data | {"file": data["file"] and TableFile(**data["file"])}),
        {group: PluginFacts(**facts) for group, facts in provenance["plugins"].items()},
        provenance["environment"],
        run,
    )


def read_histories(store: Store, runs: Sequence[StoredRun], names: Sequence[str] = ()) -> Iterator[dict[str, Array]]:
    """Empty for a failed run."""
    for run, content in zip(runs, store.artifacts(runs, HISTORY), strict=True):
        if run.tags[FORMAT_TAG] not in map(str, [*UPGRADES, FORMAT]):
            raise GdsweepError(
                f"Run {run.id[:8]} has record format {run.tags[FORMAT_TAG]}. Upgrade gdsweep to read it."
            )
        if run.status == "failed":
            yield {}
            continue
        try:
            with np.load(io.BytesIO(_present(run, HISTORY, content)), allow_pickle=False) as file:
                history = {name: file[name] for name in file.files if not names or name in names}
        except _DAMAGE as error:
            raise _damaged(run, error) from None
        yield history


def _present(run: StoredRun, name: str, content: bytes | None) -> bytes:
    if content is None:
        raise DamagedRecordError(run, f"has no {name}. If the store was moved, bring its artifacts folder along.")
    if not content:
        raise _damaged(run, f"{name} is empty")
    return content


def _damaged(run: StoredRun, cause: object) -> DamagedRecordError:
    return DamagedRecordError(
        run, f"has damaged files ({' '.join(str(cause).split())}). Launch its job again with force=true."
    )
