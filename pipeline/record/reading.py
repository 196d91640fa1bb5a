"""A stored record, read as data: nothing in it is run, resolved or unpickled."""

import io
import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, TypeVar

import numpy as np
import yaml

from pipeline.data.dataset import TableFile
from pipeline.descent.result import History, Result, whole_if_so
from pipeline.jobs.keys import JOB_GROUPS, flat, group_of
from pipeline.record.files import CONFIG, HISTORY, RESULT
from pipeline.record.record import FORMAT, DataFacts, PluginFacts, Record
from pipeline.record.upgrades import UPGRADES, Content, evals_in_format_1
from pipeline.support.arrays import Array
from pipeline.support.errors import GdsweepError
from pipeline.support.observer import Observer
from pipeline.support.parts import Settings
from pipeline.support.statuses import STATUSES
from pipeline.support.words import counted
from pipeline.tracking.store import MARKS, Store, StoredRun

T = TypeVar("T")
Arrays = dict[str, Array]

MOST_NAMED = 5  # of the damaged runs that one command meets
_GROUP = re.compile(rb"^(?=\w+:$)", re.MULTILINE)  # where each begins in config.yaml
_YAML_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class DamagedRecordError(GdsweepError):
    """A record that cannot be read. It costs that run alone."""

    def __init__(self, run: StoredRun, fault: str) -> None:
        super().__init__(f"Run {run.label} {fault}")
        self.run = run

    @classmethod
    def in_file(cls, run: StoredRun, name: str, cause: object) -> "DamagedRecordError":
        words = " ".join(str(cause).split())[:300].rstrip(".")
        return cls(run, f"has a damaged {name} ({words}). Launch its job again with force=true.")


def read_records(store: Store, runs: Sequence[StoredRun], with_history: bool = True) -> Iterator[Record]:
    return _all_sound(tried_records(store, runs, with_history))


def read_histories(store: Store, runs: Sequence[StoredRun], names: Sequence[str] = ()) -> Iterator[Arrays]:
    return _all_sound(tried_histories(store, runs, names))


def tried_records(
    store: Store, runs: Sequence[StoredRun], with_history: bool = True
) -> Iterator[Record | DamagedRecordError]:
    """Each run's record, or what is wrong with it."""
    histories = store.artifacts(runs, HISTORY) if with_history else [None] * len(runs)
    files = store.artifacts(runs, CONFIG), store.artifacts(runs, RESULT), histories
    for run, config, result, history in zip(runs, *files, strict=True):
        try:
            settings = _parsed(run, CONFIG, config, _settings)
            record = _parsed(run, RESULT, result, partial(_record, run, settings))
            if with_history and record.result.status != "failed":
                record = _parsed(run, HISTORY, history, partial(_with_history, record))
            yield record
        except DamagedRecordError as error:
            yield error


def tried_histories(
    store: Store, runs: Sequence[StoredRun], names: Sequence[str] = ()
) -> Iterator[Arrays | DamagedRecordError]:
    """Those of the named arrays that each run has, or what is wrong with them. A failed run has none."""
    for run, content in zip(runs, store.artifacts(runs, HISTORY), strict=True):
        try:
            if run.summary.is_checked:
                _refuse_newer(run, int(run.summary.format))
            arrays = {} if run.status == "failed" else _parsed(run, HISTORY, content, partial(_arrays, names=names))
            if "evals" in names and arrays and run.summary.format == "1":
                arrays["evals"] = evals_in_format_1(run.metrics)
            yield arrays
        except DamagedRecordError as error:
            yield error


def sound(tried: Iterable[T | DamagedRecordError], observer: Observer, consequence: str) -> list[T]:
    """What was read, without the damaged records, which the observer is told of."""
    found = list(tried)
    damaged = [one for one in found if isinstance(one, DamagedRecordError)]
    for error in damaged[:MOST_NAMED]:
        observer.note(f"{error} {consequence}")
    if len(damaged) > MOST_NAMED:
        observer.note(f"The same goes for {counted(len(damaged) - MOST_NAMED, 'more run')}; `gdsweep rerun` names all.")
    return [one for one in found if not isinstance(one, DamagedRecordError)]


def _all_sound(tried: Iterable[T | DamagedRecordError]) -> Iterator[T]:
    for one in tried:
        if isinstance(one, DamagedRecordError):
            raise one
        yield one


def _parsed(run: StoredRun, name: str, content: bytes | None, parse: Callable[[bytes], T]) -> T:
    if content is None:
        raise DamagedRecordError(run, f"has no {name}. If the store was moved, bring its artifacts folder along.")
    try:
        if not content:
            raise ValueError(f"{name} is empty")
        return parse(content)
    except DamagedRecordError:
        raise
    except Exception as error:  # each parser has errors of its own for a damaged file
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise DamagedRecordError.in_file(run, name, cause) from None


def _refuse_newer(run: StoredRun, format: int) -> None:
    if format > FORMAT:
        raise DamagedRecordError(run, f"has record format {format}. Upgrade gdsweep to read it.")


def _settings(content: bytes) -> Settings:
    settings = flat({group: node for part in _GROUP.split(content) for group, node in _yaml(part).items()})
    if missing := [key for key in (*JOB_GROUPS, *MARKS) if key not in settings]:
        raise ValueError(f"it lacks {missing[0]}")
    if strange := [key for key in settings if group_of(str(key)) not in JOB_GROUPS]:
        raise ValueError(f"it has the key {strange[0]}")
    return settings


@lru_cache(maxsize=1024)
def _yaml(content: bytes) -> dict[str, Any]:
    """Most groups are the same for many jobs, and YAML is slow to read."""
    return yaml.load(content, _YAML_LOADER) or {}


def _record(run: StoredRun, settings: Settings, text: bytes) -> Record:
    content: Content = json.loads(text)
    _refuse_newer(run, format := content["format"])
    for version in range(format, FORMAT):
        content = UPGRADES[version](content, settings, run)
    data, provenance = content["data"], content["provenance"]
    if content["status"] not in STATUSES:
        raise ValueError(f"its status is {content['status']!r}")
    result = Result(
        content["status"],
        str(content["status_reason"]),
        {name: math.nan if value is None else float(value) for name, value in content["theta"].items()},
        content["optimum"] and list(content["optimum"].values()),
        {name: float(value) for name, value in content["metrics"].items()},
        reached=list(map(whole_if_so, content["reached"])),
    )
    return Record(
        str(content["job_id"]),
        run.name,
        content["rerun_of"],
        settings,
        content["automatic"],
        result,
        data and DataFacts(**data | {"file": data["file"] and TableFile(**data["file"])}),
        {group: PluginFacts(**facts) for group, facts in provenance["plugins"].items()},
        dict(provenance["environment"]),
        run,
        format=format,
        keep_data=bool(content["keep_data"]),
    )


def _with_history(record: Record, content: bytes) -> Record:
    history = History(**_arrays(content))
    if (
        history.theta.shape != (len(history.step), len(record.result.theta))
        or history.step[-1] != len(history.loss) - 1
    ):
        raise ValueError(f"its shapes do not fit each other or {RESULT}")
    path = history.theta if len(history.step) == len(history.loss) else None
    return replace(record, result=replace(record.result, history=history, whole_path=path))


def _arrays(content: bytes, names: Sequence[str] = ()) -> Arrays:
    with np.load(io.BytesIO(content), allow_pickle=False) as file:
        if missing := {"loss", "grad_norm", "step", "theta"} - set(file.files):
            raise ValueError(f"it lacks {min(missing)}")
        return {name: file[name] for name in file.files if not names or name in names}
