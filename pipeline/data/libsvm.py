"""Files in LIBSVM's format, and sparse matrices from Python, as datasets."""

import io
import math
import re
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pipeline.data.dataset import MAX_SPARSE_FEATURES, Dataset, check_sparse_size, laid_out
from pipeline.data.matrices import Matrix, sparse_rows
from pipeline.data.table.text import NotTextError, read_text
from pipeline.data.table.wording import clip, naming, readable, stem_of
from pipeline.support.arrays import Array
from pipeline.support.errors import GdsweepError
from pipeline.support.words import counted

SPARSE_FILE = "data.sparse"  # the name of the file that a caller's matrix becomes
_IF_TABLE = " If it is a table, only a run with data=table takes it."  # as true for a launch as for predict


class Examples(NamedTuple):
    x: Matrix  # column k holds index `first + k`
    y: Array  # numbers, or from Python any labels
    first: int = 1
    note: str = ""
    is_whole: bool = False  # it has all its columns, where a file ends at its highest index


def read_examples(path: Path, name: str) -> Examples:
    """`name` is the file's name as the user typed it, for messages."""
    with naming(name), readable(path):
        if path.name == SPARSE_FILE and zipfile.is_zipfile(path):  # a user's text may have that name too
            with np.load(path, allow_pickle=False) as saved:
                x = sparse_rows(saved["numbers"], saved["columns"], saved["starts"], int(saved["width"]))
                return Examples(x, saved["y"], is_whole=True)
        try:
            return _parsed(read_text(path, encoding=None))
        except NotTextError:
            raise GdsweepError(f"it is a binary file, not text in LIBSVM's format.{_IF_TABLE}") from None


def dataset_of(examples: Examples, name: str) -> Dataset:
    x, y, first, note, _ = examples
    labels, numbers = np.unique(y, return_inverse=True)
    classes = () if y.dtype.kind == "f" else tuple(map(str, labels))
    features = tuple(f"x{index}" for index in range(first, first + x.shape[1]))
    summary = (
        f"{name}: {counted(len(y), 'row')}; target y ({counted(len(labels), 'distinct value')}); "
        f"{counted(len(features), 'feature')}, {features[0]} to {features[-1]}; {counted(x.nnz, 'non-zero')}.{note}"
    )
    return Dataset(stem_of(name), laid_out(x), numbers.astype(float) if classes else y, features, "y", classes, summary)


def with_test_rows(dataset: Dataset, examples: Examples, name: str) -> Dataset:
    x, y, first, *_ = examples
    with naming(name):
        if examples.is_whole and x.shape[1] != len(dataset.features):
            raise GdsweepError(
                f"it has {counted(x.shape[1], 'column')}, but the training rows {len(dataset.features):,}."
            )
        x, unseen = aligned(x, None if examples.is_whole else first, dataset.features)
        numbers = {label: float(number) for number, label in enumerate(dataset.classes)}
        if numbers or y.dtype.kind != "f":
            if strange := [str(label) for label in np.unique(y) if label not in numbers]:
                raise GdsweepError(f"no training row has its class {clip(strange[0])}, so no model can predict that.")
            y = np.array([numbers[label] for label in y])
    note = f" Left out: {counted(unseen, 'value')} past {dataset.features[-1]}, the last feature." if unseen else ""
    return dataset.tested_on(x, y, f"{name}: {counted(len(y), 'test row')}.{note}")


def aligned(x: Matrix, first: int | None, features: Sequence[str]) -> tuple[Matrix, int]:
    """Rows whose columns begin at the index `first`, with just these features; and how many values lay past them."""
    if first is None:
        return x, 0
    if (shift := first - int(features[0].removeprefix("x"))) < 0:
        raise GdsweepError("These rows have the index 0, but the features of the training rows count from 1.")
    x = sparse_rows(x.data, x.indices + shift, x.indptr, max(x.shape[1] + shift, len(features)))
    return x[:, : len(features)], int(np.sum(x.indices >= len(features)))


def _parsed(content: bytes) -> Examples:
    from sklearn.datasets import load_svmlight_file

    with suppress(ValueError, OverflowError):  # its messages name no line
        x, y = load_svmlight_file(io.BytesIO(content), zero_based=True)
        if np.isfinite(y).all() and np.isfinite(x.data).all() and x.shape[1] <= MAX_SPARSE_FEATURES + 1:
            if not x.nnz:
                raise GdsweepError("it has no line with a label and index:value pairs.")
            first = min(int(x.indices.min()), 1)
            check_sparse_size(x.nnz, x.shape[1] - first, "it")
            note = " Left out: qid." if re.search(rb"(?m)^\s*\S+\s+qid:", content[: 2**16]) else ""
            return Examples(sparse_rows(x.data, x.indices - first, x.indptr, x.shape[1] - first), y, first, note)
    for number, line in enumerate(io.BytesIO(content), 1):
        if fault := _fault(line.partition(b"#")[0].split()):
            raise GdsweepError(f"line {number:,} {fault}")
    raise GdsweepError(f"it is not in LIBSVM's format.{_IF_TABLE}")


def _fault(words: list[bytes]) -> str:
    if not words:
        return ""
    label, *pairs = (word.decode(errors="replace") for word in words)
    if not _is_finite(label):
        if "," in label and pairs and ":" in pairs[0]:
            return f"has the label {clip(label)!r}. Each line takes one number as its label, with a decimal point."
        return f"starts with {clip(label)!r}, not with a number as its label." + _if_table([label, *pairs])
    last = -1
    for pair in pairs[bool(pairs) and pairs[0].startswith("qid:") :]:
        index, _, value = pair.partition(":")
        if not (re.fullmatch(r"\+?[0-9]{1,20}", index) and _is_finite(value)):
            return f"has {clip(pair)!r}, where index:value with a finite number should stand." + _if_table(pairs)
        if int(index) > MAX_SPARSE_FEATURES:
            return f"has the index {int(index):,}; the limit is {MAX_SPARSE_FEATURES:,} features."
        if int(index) <= last:
            return f"has the index {index} after {last}. The indices of a line must rise."
        last = int(index)
    return ""


def _if_table(words: list[str]) -> str:
    return "" if any(":" in word for word in words) else _IF_TABLE


def _is_finite(word: str) -> bool:
    with suppress(ValueError):
        return word.isascii() and math.isfinite(float(word))
    return False
