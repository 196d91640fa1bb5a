"""The users' files of one launch. Each is read once."""

import sys
from collections.abc import Callable, Collection, Hashable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from pipeline.data.dataset import TableFile, name_of
from pipeline.support.errors import GdsweepError, did_you_mean

T = TypeVar("T")


class Files:
    def __init__(self, stand_ins: Mapping[str, Path] | None = None, from_python: Collection[str] = ()) -> None:
        self.stand_ins = dict(stand_ins or {})  # the file to read in place of a data.path
        self.from_python = from_python  # the stand-ins that hold a caller's data, and are no files that moved
        self.read: dict[str, TableFile] = {}  # by data.path
        self._contents: dict[Hashable, Any] = {}

    def name_of(self, typed: str) -> str:
        return name_of(typed, self.from_python)

    def content(self, typed: str, form: Hashable, read: Callable[[Path, str], T]) -> T:
        """What `read` makes of a file and its name. `form` tells its ways of reading apart."""
        if (typed, form) not in self._contents:
            path = self.stand_ins.get(typed) or Path(typed).expanduser().absolute()
            try:
                if not path.exists():
                    others = [file.name for file in path.parent.glob("*")]
                    raise GdsweepError(f"There is no file {path}.{did_you_mean(path.name, others)}")
                self._contents[typed, form] = read(path, self.name_of(typed))
                self.read[typed] = TableFile(str(path))
            except OSError as error:
                raise GdsweepError(f"Cannot read {typed}: {error.strerror or error}.") from None
        return self._contents[typed, form]

    def forget(self) -> None:
        """Frees what was read, for a caller that will ask for none of it again."""
        self._contents.clear()
        if arrow := sys.modules.get("pyarrow"):  # its pool would keep the memory of a table's columns
            arrow.default_memory_pool().release_unused()
