"""What a store keeps once for all the runs that share it: the numbers that were fitted, and plug-ins' source."""

import hashlib
import json
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from pipeline.data.dataset import Dataset, name_of
from pipeline.data.matrices import arrays_of, is_sparse, sparse_rows
from pipeline.record.reading import DamagedRecordError
from pipeline.record.record import Record
from pipeline.support.arrays import Array
from pipeline.support.plugin import Plugin
from pipeline.tracking.store import Experiment, Store
from pipeline.tracking.upkeep import KEPT_NAME

MAX_BYTES = 100_000_000
CELLS_AT_ONCE = 2**17


def keep_dataset(store: Store, experiment: Experiment, dataset: Dataset) -> bool:
    """Gives false for one that is too large."""
    flags = np.zeros(0, bool) if is_sparse(dataset.x) else _flag_columns(dataset.x)
    if dataset.nbytes + len(dataset.y) * (8 - 7 * flags.sum()) > MAX_BYTES:
        return False
    arrays = {
        "names": np.array(json.dumps([dataset.features, dataset.target, dataset.classes])),
        "is_flag": flags,
        "flags": (dataset.x != 0)[:, flags] if flags.any() else np.empty((len(dataset.y), 0), bool),
        **arrays_of(dataset.x[:, ~flags] if flags.any() else dataset.x),
        "y": dataset.y,
    }
    if dataset.source_rows is not None:
        arrays["source_rows"] = np.append(dataset.source_rows, dataset.source_count)
    if dataset.test_count:
        arrays["test_count"] = np.array(dataset.test_count)
    _keep(store, experiment, f"{dataset.digest}.npz", lambda file: np.savez(file, allow_pickle=False, **arrays))
    return True


def keep_source(store: Store, experiment: Experiment, plugin: Plugin) -> None:
    _keep(store, experiment, f"{plugin.digest}.txt", lambda file: file.write_bytes(plugin.source))


def keep_file(store: Store, experiment: Experiment, name: str, file: Path) -> None:
    store.upkeep.claim(experiment, name)  # or a delete could take it before a run is stored that needs it
    store.keep_file(experiment, name, file)


def kept_names(record: Record) -> dict[str, list[str]]:
    """For each file of the user's that it read, the names under which a store may keep that."""
    names = {facts.file: [f"{facts.digest}.txt"] for facts in record.plugins.values()}
    if record.data and record.file:
        name = name_of(Path(record.file.path).name, record.file.from_python)
        names[name] = [f"{record.data.digest}.npz", *filter(None, [record.file.copy])]
    return names


def sound_kept_file(store: Store, record: Record, name: str) -> Path | None:
    """As `kept_file`, but one that does not hold what its name says is an error."""
    if file := kept_file(store, record, name):
        if record.data and name == f"{record.data.digest}.npz":
            kept_dataset(store, record)
        elif not hashlib.sha256(file.read_bytes()).hexdigest().startswith(name.partition(".")[0]):
            raise DamagedRecordError.in_file(record.run, f"kept file, {name}", "its content is another")
    return file


def kept_file(store: Store, record: Record, name: str | None) -> Path | None:
    """The name comes from a record, so it must be a digest and no path."""
    return store.kept_file(record.run, name) if name and KEPT_NAME.fullmatch(name) else None


def holds_back(store: Store, record: Record) -> bool:
    """Whether it was launched with keep_data=false. Record format 1 does not say, but its table then has no copy."""
    if record.format == 1 and record.file:
        return not kept_file(store, record, record.file.copy)
    return not record.keep_data


def kept_dataset(store: Store, record: Record) -> Dataset | None:
    facts = record.data
    if not facts or not (file := kept_file(store, record, f"{facts.digest}.npz")):
        return None
    try:
        with np.load(file, allow_pickle=False) as kept:
            features, target, classes = json.loads(kept["names"].item())
            x, flags = kept["numbers"], kept["is_flag"]
            if "starts" in kept:
                x = sparse_rows(x, kept["columns"], kept["starts"], len(features))
            elif flags.any():
                numbers, x = x, np.empty((len(x), len(flags)))
                x[:, flags], x[:, ~flags] = kept["flags"], numbers
            rows = (kept["source_rows"][:-1], int(kept["source_rows"][-1])) if "source_rows" in kept else (None, 0)
            names = tuple(features), target, tuple(classes)
            dataset = Dataset(facts.name, x, kept["y"], *names, facts.summary, facts.recipe, *rows)
            dataset = replace(dataset, test_count=int(kept.get("test_count", 0)))
        if dataset.digest != facts.digest:
            raise ValueError("its numbers are others")
    except Exception as error:  # each parser has errors of its own for a damaged file
        raise DamagedRecordError.in_file(record.run, f"copy of its data, {file.name}", error) from None
    return replace(dataset, file=facts.file)


def kept_plugin(store: Store, record: Record, target: str, group: str) -> Plugin | None:
    """Nothing of it is run here."""
    facts = record.plugins.get(group)
    if not facts or not (file := kept_file(store, record, f"{facts.digest}.txt")):
        return None
    plugin = Plugin(target, group, str(facts.file), file.read_bytes())
    if plugin.digest != facts.digest:
        raise DamagedRecordError.in_file(record.run, f"copy of its plug-in, {file.name}", "its text is another")
    return plugin


def _keep(store: Store, experiment: Experiment, name: str, write: Callable[[Path], object]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        write(file := Path(folder, name))
        keep_file(store, experiment, name, file)


def _flag_columns(x: Array) -> Array:
    """Those that hold only 0 and 1, as each category's does. They take an eighth of the room."""
    flags, rows = np.ones(x.shape[1], bool), max(CELLS_AT_ONCE // x.shape[1], 1)
    for start in range(0, len(x), rows):
        block = x[start : start + rows]
        flags &= ((block == 1) | ((block == 0) & ~np.signbit(block))).all(axis=0)
        if not flags.any():
            break
    return flags
