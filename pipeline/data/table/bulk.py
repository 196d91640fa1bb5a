"""The quick way through large text files. It gives up on anything irregular, for `rows` to read."""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TextIO

import numpy as np

from pipeline.data.dataset import check_size
from pipeline.data.table.blocks import POOL, Block, BlockParser, Irregular
from pipeline.data.table.grid import Cells, Grid, Row
from pipeline.data.table.layout import HEAD_ROWS, footer_length
from pipeline.data.table.limits import check_limit
from pipeline.data.table.numerals import MISSING, looks_grouped, shown_mark
from pipeline.data.table.records import records
from pipeline.data.table.rows import Head
from pipeline.data.table.source import Source
from pipeline.support.errors import GdsweepError

BLOCK_CHARACTERS = 1 << 20
_THREADS = 2


def read_bulk(source: Source, head: Head, separator: str, decimal: str | None) -> Grid | None:
    sample = list(zip(*(row.cells for row in head.rows if len(row.cells) == head.width), strict=True))
    if len(sample) < 2 or head.width != head.shape.length or not separator.isascii():
        return None
    check_size(source.lines, head.width - 1, "it")
    marks = {decimal} if decimal else set(filter(None, (shown_mark(sample[i]) for i in head.shape.numeric)))
    if len(marks) > 1:
        return None
    mark = min(marks, default="." if separator == "," else None)
    numeric = [i for i in head.shape.numeric if _is_plain(sample[i], mark) and (marks or not looks_grouped(sample[i]))]
    try:
        grid = _gather(source, head, BlockParser(head.width, numeric, separator, mark))
    except Irregular:
        return None
    finally:
        POOL.release_unused()
    grid.marks = marks
    return grid


def _is_plain(cells: Sequence[str], mark: str | None) -> bool:
    """Padded and very long whole numbers are codes, to be written back as they were."""
    plain = re.compile(rf"(?a)(?!0\d|\d{{16,}}$)[-+\deE{mark or ''}]+")
    return all(map(plain.fullmatch, set(cells) - MISSING))


def _gather(source: Source, head: Head, parser: BlockParser) -> Grid:
    numbers = np.empty((len(parser.numeric), source.lines))
    row_numbers = np.empty(source.lines, np.int32)
    texts: dict[int, list[Cells]] = {i: [] for i in parser.textual}
    count, characters, footer, line = 0, 0, list[Row](), head.rows[0].number
    with source.text() as text:
        deque(islice(text, line - 1), 0)
        for block, footer in _parsed(text, head, parser):  # noqa: B007 (the last block's footer counts)
            end = count + len(block.offsets)
            if end > source.lines:
                raise Irregular
            numbers[:, count:end], row_numbers[count:end] = block.numbers, line + block.offsets
            for chunks, cells in zip(texts.values(), block.texts, strict=True):
                chunks.append(cells)
            count, line, characters = end, line + block.lines, characters + block.characters
            check_limit(count * len(texts), "cells of text")
            check_limit(characters, "characters of text")
    columns = dict(zip(parser.numeric, numbers[:, :count], strict=True))
    columns |= {i: np.concatenate(texts.pop(i)) for i in parser.textual}
    return head.grid([columns[i] for i in range(head.width)], row_numbers[:count], footer)


def _parsed(text: TextIO, head: Head, parser: BlockParser) -> Iterator[tuple[Block, list[Row]]]:
    """Blocks of whole lines, each with the rows of footer cut from it. Few are in memory at once."""
    size = max(BLOCK_CHARACTERS, 1000 * head.width)
    with ThreadPoolExecutor(_THREADS) as pool:
        pending = deque[Future[Block]]()
        lines = text.read(size) + text.readline()
        while len(following := text.read(size) + text.readline()) >= size:
            pending.append(pool.submit(parser, lines))
            lines = following
            if len(pending) > _THREADS:
                yield pending.popleft().result(), []
        yield from ((future.result(), []) for future in pending)
    lines, footer = _without_footer(lines + following, head, parser.separator)
    yield parser(lines), footer


def _without_footer(text: str, head: Head, separator: str) -> tuple[str, list[Row]]:
    lines = text.rstrip("\n ").split("\n")
    start = max(0, len(lines) - HEAD_ROWS)
    try:
        tail = list(records(lines[start:], separator, start))
    except GdsweepError:
        raise Irregular from None
    if not tail:
        raise Irregular
    footer = footer_length(tail, head.shape)
    return "\n".join(lines[: tail[-footer - 1].number + 1]), tail[len(tail) - footer :]
