"""The datasets of one launch. Each file is read once, and made-up data is kept while there is room."""

import hashlib
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.data.dataset import Dataset, check_size
from pipeline.data.generators import GENERATORS
from pipeline.data.shipped import shipped
from pipeline.support.errors import GdsweepError, did_you_mean

ROOM = 2**29
MAX_KEPT_BYTES = 100_000_000


@dataclass(frozen=True)
class TableFile:
    path: Path
    size: int
    key: str | None  # the name of its copy in a store: its digest and suffix. None where it is too large.

    @classmethod
    def at(cls, path: Path) -> "TableFile":
        size = path.stat().st_size
        if size > MAX_KEPT_BYTES:
            return cls(path, size, None)
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()[:32]
        return cls(path, size, digest + (path.suffix.lower() if re.fullmatch(r"\.[A-Za-z]{1,8}", path.suffix) else ""))


class Library:
    def __init__(self, stand_ins: Mapping[str, Path] | None = None) -> None:
        self.stand_ins = dict(stand_ins or {})  # the file to read in place of a data.path
        self.files: dict[str, TableFile] = {}
        self._sheets: dict[Any, Any] = {}
        self._datasets: dict[str, Dataset] = {}
        self._bytes = 0

    def load(self, name: str, arguments: Mapping[str, Any], own: Callable[..., Any] | None = None) -> Dataset:
        """`own` is a plug-in's generator."""
        key = json.dumps([name, arguments], sort_keys=True)
        if key not in self._datasets:
            while self._bytes > ROOM:
                self._bytes -= self._datasets.pop(next(iter(self._datasets))).x.nbytes
            self._datasets[key] = self._make(name, dict(arguments), own)
            self._bytes += self._datasets[key].x.nbytes
        return self._datasets[key]

    def sheet(self, typed: str, options: Mapping[str, Any]) -> Any:
        from pipeline.data.table import Dialect, read_sheet

        dialect = Dialect(**{field.name: options.get(field.name) for field in fields(Dialect)})
        if (typed, dialect) not in self._sheets:
            path = self.stand_ins.get(typed) or Path(typed).expanduser().absolute()
            try:
                if not path.exists():
                    others = [file.name for file in path.parent.glob("*")]
                    raise GdsweepError(f"data.path: there is no file {path}.{did_you_mean(path.name, others)}")
                self._sheets[typed, dialect] = read_sheet(path, dialect, typed)
                self.files[typed] = TableFile.at(path)
            except OSError as error:
                raise GdsweepError(f"data.path: cannot read {typed}: {error.strerror or error}.") from None
        return self._sheets[typed, dialect]

    def _make(self, name: str, arguments: dict[str, Any], own: Callable[..., Any] | None) -> Dataset:
        if own is not None:
            return own(**arguments)
        if name == "table":
            from pipeline.data.table import select

            sheet = self.sheet(arguments["path"], arguments)
            return select(sheet, arguments.get("target"), arguments.get("features"))
        if name not in GENERATORS:
            return shipped(name, **arguments)
        count = arguments.get("n_features")
        check_size(arguments["n_samples"], count or 1, "data.n_samples with data.n_features")
        x, y = GENERATORS[name](**arguments)
        return Dataset(name, np.ascontiguousarray(x), y.astype(float), numbered(count) if count else ("x",), "y")


def numbered(count: int) -> tuple[str, ...]:
    return tuple(f"x{number}" for number in range(1, count + 1))
