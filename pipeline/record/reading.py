"""A stored record, read as data: nothing in it is run, resolved or unpickled."""

import io
import json
import math
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import yaml

from pipeline.descent.result import Result
from pipeline.descent.rows import Array
from pipeline.jobs.job import flat, settle
from pipeline.jobs.schema import Settings
from pipeline.record import CONFIG, FORMAT, HISTORY, RESULT
from pipeline.support.errors import GdsweepError
from pipeline.tracking.store import FORMAT_TAG, Store, StoredRun

_DAMAGE = (ValueError, KeyError, TypeError, AttributeError, EOFError, OSError, zipfile.BadZipFile, yaml.YAMLError)


class DamagedRecordError(GdsweepError):
    def __init__(self, run: StoredRun, fault: str) -> None:
        super().__init__(f"Run {run.id[:8]} {fault}")
        self.run = run


@dataclass(frozen=True)
class Recorded:
    run: StoredRun
    settings: Settings
    result: Result
    data: dict[str, Any]
    plugins: dict[str, dict[str, str]]
    environment: dict[str, str]


def read_records(store: Store, runs: Sequence[StoredRun]) -> Iterator[Recorded]:
    for run, config, text, history in zip(
        runs, store.artifacts(runs, CONFIG), store.artifacts(runs, RESULT), read_histories(store, runs), strict=True
    ):
        try:
            content = json.loads(_present(run, RESULT, text))
            settings = settle(
                flat(yaml.load(_present(run, CONFIG, config), getattr(yaml, "CSafeLoader", yaml.SafeLoader)))
            )
            theta = {name: math.nan if value is None else float(value) for name, value in content["theta"].items()}
            optimum = content["optimum"] and list(content["optimum"].values())
            whole = history["theta"] if history and len(history["step"]) == len(history["loss"]) else None
            metrics = {**content["metrics"], "iterations": content["iterations"]} if history else {}
            result = Result(content["status"], content["status_reason"], theta, optimum, metrics, history, whole)
            provenance = content["provenance"]
            recorded = Recorded(
                run, settings, result, content["data"], provenance["plugins"], provenance["environment"]
            )
        except _DAMAGE as error:
            raise _damaged(run, error) from None
        yield recorded


def read_histories(store: Store, runs: Sequence[StoredRun], names: Sequence[str] = ()) -> Iterator[dict[str, Array]]:
    """Empty for a failed run."""
    for run, content in zip(runs, store.artifacts(runs, HISTORY), strict=True):
        if run.tags[FORMAT_TAG] != str(FORMAT):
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
