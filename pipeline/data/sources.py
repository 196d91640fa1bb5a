"""Users' own data, and the registry of all sources."""

import inspect
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pipeline.data.base import Source
from pipeline.data.dataset import MAX_ROWS, Dataset, check_size, numbered
from pipeline.data.files import Files
from pipeline.data.generators import Classification, Conditioned, OriginLine, Regression, SineCurve
from pipeline.data.shipped import BreastCancer, Diabetes, Iris
from pipeline.support.arrays import checked_array
from pipeline.support.errors import GdsweepError
from pipeline.support.kinds import FLAG, NAMES, Kind, Or, Text, whole
from pipeline.support.parts import key

if TYPE_CHECKING:
    from pipeline.data.table.grid import Dialect
    from pipeline.data.table.sheet import Sheet


def _reading_key(kind: Kind, meaning: str) -> Any:
    return key(Or(kind, None), f"{meaning}; null works it out from the file", in_job_id=False)


@dataclass(frozen=True)
class FileSource(Source):
    """A file, or data from Python."""

    path: str = key(Text("the path of a file"), "The file that holds your data", in_job_id=False)
    test_path: str | None = key(
        Or(Text("the path of a file"), None), "A second file with the same columns, to test on", in_job_id=False
    )

    @property
    def has_test_rows(self) -> bool:
        return self.test_fraction > 0 or self.test_path is not None

    def check(self) -> None:
        super().check()
        if self.test_path and self.test_fraction:
            raise GdsweepError("data.test_path and data.test_fraction both give test rows. Set only one.")

    def _with_files(self, dataset: Dataset, files: Files) -> Dataset:
        file, test = files.read[self.path], self.test_path and files.read[self.test_path].path
        if test and Path(test).resolve() == Path(file.path).resolve():
            raise GdsweepError("data.test_path is the training file. To test on a part of it, set data.test_fraction.")
        return replace(dataset, file=replace(file, test=test, from_python=tuple(files.from_python)))

    @property
    def users_file(self) -> str:
        return self.path

    @property
    def title(self) -> str:
        return Path(self.path).name.lstrip(".").partition(".")[0]

    def only_columns_of(self, other: "FileSource") -> tuple[str, ...]:
        """Its features, where it reads its file just as the other does but for those."""
        return ()


class Libsvm(FileSource):
    """Sparse rows, each with a label."""

    reads_pairs = True

    def load(self, files: Files) -> Dataset:
        from pipeline.data.libsvm import Examples, dataset_of, read_examples, with_test_rows

        dataset = files.content(self.path, Dataset, lambda path, name: dataset_of(read_examples(path, name), name))
        if test := self.test_path:
            examples = files.content(test, Examples, read_examples)
            dataset = with_test_rows(dataset, examples, files.name_of(test))
        return self._with_files(dataset, files)


@dataclass(frozen=True)
class Table(FileSource):
    target: str | None = _reading_key(Text("a column's name"), "The column to predict")
    features: tuple[str, ...] | None = key(NAMES, "The features; null is every usable column", in_job_id=False)
    separator: str | None = _reading_key(Text("a character, tab or space", True), "What stands between cells")
    decimal: str | None = _reading_key(Text("'.' or ','", True), "The decimal mark")
    header: bool | None = _reading_key(FLAG, "Whether the first row names the columns")
    encoding: str | None = _reading_key(Text("an encoding, such as cp1252"), "How the file's text is stored")
    sheet: str | None = _reading_key(Text("a sheet's name or number"), "Which sheet of a workbook")
    skip_rows: int | None = _reading_key(whole(0, MAX_ROWS), "How many lines stand above the table")
    skip_footer: int | None = _reading_key(whole(0, MAX_ROWS), "How many lines stand below the table")

    def load(self, files: Files) -> Dataset:
        from pipeline.data.table.held_out_file import with_test_rows
        from pipeline.data.table.selection import select

        dataset = select(self.read(files), self.target, self.features)
        if self.test_path:
            dataset = with_test_rows(dataset, replace(self, path=self.test_path).read(files))
        return self._with_files(dataset, files)

    def only_columns_of(self, other: FileSource) -> tuple[str, ...]:
        is_alike = other.name == self.name and replace(other, features=self.features) == self  # type: ignore[call-arg]
        return self.features if is_alike and self.features else ()

    @property
    def dialect(self) -> "Dialect":
        from pipeline.data.table.grid import Dialect

        return Dialect(**{field.name: getattr(self, field.name) for field in fields(Dialect)})

    def read(self, files: Files) -> "Sheet":
        from pipeline.data.table.formats import read_sheet

        return files.content(self.path, self.dialect, lambda path, name: read_sheet(path, self.dialect, name))


class PluginSource(Source):
    """A user's function that gives (x, y). It gets the seed if it takes one."""

    is_random = True

    def load(self, files: Files) -> Dataset:
        origin, arguments = self.code.origin, self.code.arguments
        generator = self.code.factory(self.declared_keys().keys() - {"seed"})
        signature = inspect.signature(generator)
        if any(name == "seed" or one.kind == one.VAR_KEYWORD for name, one in signature.parameters.items()):
            arguments["seed"] = self.seed
        try:
            signature.bind(**arguments)
        except TypeError as error:
            raise GdsweepError(f"{origin} does not take the keys of its YAML file: {error}.") from None
        pair = generator(**arguments)
        if not isinstance(pair, tuple) or len(pair) != 2 or np.ndim(pair[0]) != 2 or min(np.shape(pair[0])) < 1:
            raise GdsweepError(f"{origin} must return the pair (x, y), with x of shape (rows, features).")
        rows, count = np.shape(pair[0])
        check_size(rows, count, origin)
        x = checked_array(pair[0], (rows, count), f"{origin}, for x,")
        y = checked_array(pair[1], (rows,), f"{origin}, for y,")
        if not (np.isfinite(x).all() and np.isfinite(y).all()):
            raise GdsweepError(f"{origin} returned NaN or infinite values.")
        names = tuple(map(str, getattr(pair[0], "columns", ()))) or numbered(count)
        return Dataset(self.code.target.rpartition(".")[2], np.ascontiguousarray(x), y, names, "y")


SOURCES: dict[str, type[Source]] = {
    "regression": Regression,
    "origin_line": OriginLine,
    "classification": Classification,
    "conditioned": Conditioned,
    "curve": SineCurve,
    "iris": Iris,
    "diabetes": Diabetes,
    "breast_cancer": BreastCancer,
    "table": Table,
    "libsvm": Libsvm,
}
