"""Parsing one block of regular lines with pyarrow."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.dtypes import StringDType
from numpy.typing import NDArray
from pyarrow import csv

from pipeline.data.table.grid import Cells
from pipeline.data.table.numerals import MISSING

POOL = pa.system_memory_pool()  # the default one keeps much of what it has freed


class Irregular(Exception):
    """The text has to be read row by row."""


class Block(NamedTuple):
    numbers: NDArray[np.float64]  # (numeric columns, rows)
    texts: list[Cells]
    offsets: NDArray[np.intp]  # of the lines that aren't blank
    lines: int
    characters: int  # in `texts`


class BlockParser:
    def __init__(self, width: int, numeric: list[int], separator: str, mark: str | None) -> None:
        """With no `mark`, only whole numbers are safe to read."""
        self.numeric, self.separator, self.mark = numeric, separator, mark
        self.textual = sorted(set(range(width)) - set(numeric))
        types = dict.fromkeys(map(str, range(width)), pa.string()) | {str(i): pa.float64() for i in numeric}
        self.options = (
            csv.ReadOptions(column_names=list(types), use_threads=False, block_size=1 << 30),
            csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            csv.ConvertOptions(column_types=types, null_values=sorted(MISSING), decimal_point=mark or "."),
        )

    def __call__(self, text: str) -> Block:
        if '"' in text:
            # pyarrow overlooks a quote after padding, and one that never closes.
            if f'{self.separator} "' in text or any(line.count('"') % 2 for line in text.split("\n")):
                raise Irregular
        elif self.separator == " ":
            text = "\n".join(" ".join(line.split()) for line in text.split("\n"))
        if self.mark is None and "." in text:
            raise Irregular
        try:
            table = csv.read_csv(pa.py_buffer(text.encode()), *self.options, memory_pool=POOL)
        except pa.ArrowInvalid:
            raise Irregular from None
        numbers = np.empty((0, len(table)))
        if self.numeric:
            batch = table.select(self.numeric).combine_chunks(POOL).to_batches()[0]
            numbers = batch.to_tensor(null_to_nan=True, row_major=False, memory_pool=POOL).to_numpy().T
        kept = np.arange(len(table))
        if (vacant := np.isnan(numbers).all(axis=0)).any():
            lines = text.split("\n")
            kept = np.delete(kept, [i for i in kept[vacant] if not lines[i].strip(self.separator + ' \t"')])
            numbers = numbers[:, kept]
        columns = [table[i] for i in self.textual]
        texts = [np.array(list(map(str.strip, column.to_pylist())), StringDType())[kept] for column in columns]
        return Block(numbers, texts, kept, len(table), sum(column.nbytes for column in columns))
