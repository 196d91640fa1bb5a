"""A stored run, whole, as a run for another store."""

import json
from collections.abc import Mapping

import numpy as np

from pipeline.record.description import Commands, relocated
from pipeline.record.display import dataset_link, metrics_of, series_in, with_held_out
from pipeline.record.files import CONFIG, HISTORY, OF_SINGLE_ROWS, RESULT
from pipeline.record.kept import holds_back
from pipeline.record.reading import DamagedRecordError
from pipeline.record.record import Record
from pipeline.support.observer import Observer
from pipeline.tracking.store import DESCRIPTION_TAG, NewRun, Store
from pipeline.tracking.summary import SUMMARY_TAGS


def copy_of(store: Store, record: Record, commands: Commands, parent: str | None, observer: Observer) -> NewRun:
    """`parent` is the id that the run which it varies has in the other store, where that has it."""
    run, new_ids = record.run, {record.parent: parent} if record.parent and parent else {}
    summary = record.summary._replace(parent=parent or record.parent or "")
    tags = {key: text for key, text in run.tags.items() if key not in (*SUMMARY_TAGS, DESCRIPTION_TAG)}
    finals = {key: run.metrics[key] for key in _logged_once(record) if key in run.metrics}
    points = {key: values for key in run.metrics if key not in finals and (values := store.upkeep.points(run, key))}
    steps = list(range(int(finals.get("iterations", 0)) + 1))
    series = {key: np.array(list(values.values())) for key, values in points.items() if list(values) == steps}
    return NewRun(
        run.started,
        store.upkeep.ended(run) or run.started,
        run.params,
        {"mlflow.user": "unknown", **tags, **summary.tags(run.started)},
        lambda run_id: relocated(run.tags.get(DESCRIPTION_TAG, ""), commands, {run.id: run_id, **new_ids}),
        finals,
        series,
        {key: values for key, values in points.items() if key not in series},
        _files(store, record, new_ids, observer),
        dataset_link(record),
    )


def _logged_once(record: Record) -> list[str]:
    """The metrics that have no history to ask for."""
    series = with_held_out(series_in(record.run))
    return [key for key in [*metrics_of(record.result), "seconds"] if key.partition("/")[0] not in series]


def _files(store: Store, record: Record, new_ids: Mapping[str, str], observer: Observer) -> dict[str, bytes]:
    files = {}
    for name in store.upkeep.files(record.run):
        if "/" in name or "\\" in name:
            observer.note(f"The folder or link {name.rstrip('/')} of run {record.label} is not copied.")
        elif name in OF_SINGLE_ROWS and holds_back(store, record):  # version 0.1 stored the plot all the same
            observer.note(f"The {name} of run {record.label} is not copied, since the run keeps no copy of its data.")
        elif (content := next(store.artifacts([record.run], name))) is not None:
            files[name] = content
    needed = (CONFIG, RESULT, HISTORY) if record.result.theta else (CONFIG, RESULT)
    if missing := [name for name in needed if name not in files]:
        raise DamagedRecordError(record.run, f"has no plain file {missing[0]}.")
    for old, new in new_ids.items():
        files[RESULT] = files[RESULT].replace(json.dumps(old).encode(), json.dumps(new).encode())
    return files
