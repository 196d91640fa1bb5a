"""The quick way through large text files. It gives up on anything irregular, for `rows` to read."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import TextIO

import numpy as np
import pyarrow as pa
from numpy.dtypes import StringDType
from pyarrow import csv

from pipeline.data.dataset import check_size
from pipeline.data.table.grid import Cells, Grid
from pipeline.data.table.layout import HEAD_ROWS, footer_length
from pipeline.data.table.limits import check_limit
from pipeline.data.table.numerals import MISSING, shown_mark
from pipeline.data.table.records import records
from pipeline.data.table.rows import Head
from pipeline.data.table.source import Source
from pipeline.errors import GdsweepError

BLOCK_CHARACTERS = 1 << 21


def read_bulk(source: Source, head: Head, separator: str, decimal: str | None) -> Grid | None:
    sample = [row.cells for row in head.rows if len(row.cells) == head.width]
    if not sample or head.width < 2 or not separator.isascii():
        return None
    check_size(source.lines, head.width - 1, "it")
    cells = list(zip(*sample, strict=True))
    marks = {decimal} if decimal else set(filter(None, (shown_mark(cells[i]) for i in head.shape.numeric)))
    mark = min(marks, default=".")
    # Padded and very long whole numbers are codes, to be written back as they were.
    plain = re.compile(rf"[-+]?(?!0\d|\d{{16,}}$)(\d+[{mark}]?\d*|[{mark}]\d+)([eE][-+]?\d+)?", re.ASCII)
    numeric = [i for i in head.shape.numeric if all(map(plain.fullmatch, set(cells[i][:25]) - MISSING))]
    if len(marks) > 1:
        return None
    grid = _read(source, head, separator, numeric, mark if marks or separator == "," else None)
    if grid:
        grid.marks = marks
    return grid


def _read(source: Source, head: Head, separator: str, numeric: list[int], mark: str | None) -> Grid | None:
    numbers = np.empty((len(numeric), source.lines))
    row_numbers = np.empty(source.lines, np.int64)
    texts: dict[int, list[Cells]] = {i: [] for i in sorted(set(range(head.width)) - set(numeric))}
    types = {str(i): pa.string() if i in texts else pa.float64() for i in range(head.width)}
    options = (
        csv.ReadOptions(column_names=list(types), block_size=max(1 << 19, 4000 * head.width)),
        csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
        csv.ConvertOptions(column_types=types, null_values=sorted(MISSING), decimal_point=mark or "."),
    )
    pool = pa.system_memory_pool()  # the default one keeps what it has freed
    count = footer = characters = 0
    number = head.rows[0].number
    with source.text() as text:
        for _ in islice(text, number - 1):
            pass
        for block, last in _blocks(text, max(BLOCK_CHARACTERS, 4000 * head.width)):
            if last:
                block, footer = _without_footer(block, head, separator)
            if separator == " " and '"' not in block:
                block = "\n".join(" ".join(line.split()) for line in block.split("\n"))
            if (
                footer < 0
                or (mark is None and "." in block)
                or ('"' in block and not _well_quoted(block, separator))
            ):
                return None
            try:
                table = csv.read_csv(pa.py_buffer(block.encode()), *options, memory_pool=pool)
            except pa.ArrowInvalid:
                return None
            if count + len(table) > source.lines:
                return None
            values = np.empty((len(table), 0))
            if numeric:
                batch = table.select(numeric).combine_chunks(pool).to_batches()[0]
                values = batch.to_tensor(null_to_nan=True, row_major=False, memory_pool=pool).to_numpy()
            kept = np.arange(len(table))
            if (vacant := np.isnan(values).all(axis=1)).any():
                lines = block.split("\n")
                kept = np.delete(kept, [i for i in kept[vacant] if not lines[i].strip(separator + ' \t"')])
                values = values[kept]
            numbers[:, count : count + len(kept)] = values.T
            row_numbers[count : count + len(kept)] = number + kept
            count, number = count + len(kept), number + len(table)
            for i, chunks in texts.items():
                characters += table[i].nbytes
                chunks.append(np.array([cell.strip() for cell in table[i].to_pylist()], StringDType())[kept])
            check_limit(count * len(texts), "cells of text")
            check_limit(characters, "characters of text")
    columns = dict(zip(numeric, numbers[:, :count], strict=True))
    columns |= {i: np.concatenate(texts.pop(i)) for i in list(texts)}
    return head.grid([columns[i] for i in range(head.width)], row_numbers[:count], footer)


def _blocks(text: TextIO, size: int) -> Iterator[tuple[str, bool]]:
    """Whole lines, and whether they are the last. A short rest joins the block before it."""
    block = text.read(size) + text.readline()
    while len(following := text.read(size) + text.readline()) >= size:
        yield block, False
        block = following
    yield block + following, True


def _without_footer(block: str, head: Head, separator: str) -> tuple[str, int]:
    lines = block.rstrip("\n ").split("\n")
    start = max(0, len(lines) - HEAD_ROWS)
    try:
        tail = list(records(lines[start:], separator, start))
    except GdsweepError:
        return block, -1
    footer = footer_length(tail, head.shape)
    return ("\n".join(lines[: tail[-footer - 1].number + 1]), footer) if tail else (block, -1)


def _well_quoted(block: str, separator: str) -> bool:
    """Each quote closes on its own line, and no padding hides one from pyarrow."""
    return f'{separator} "' not in block and not any(line.count('"') % 2 for line in block.split("\n"))
