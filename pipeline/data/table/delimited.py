"""Reading CSV and other separated text."""

import re
from itertools import islice
from pathlib import Path

from pipeline.data.table.dialect import Dialect
from pipeline.data.table.grid import Grid
from pipeline.data.table.numerals import is_number
from pipeline.data.table.records import SEPARATOR_LINE, records
from pipeline.data.table.rows import read_body, read_head
from pipeline.data.table.source import BINARY, Source
from pipeline.support.errors import GdsweepError

BULK_BYTES = 300_000  # from here on, pyarrow repays its import
_SET_SEPARATOR = "Set data.separator to a character, tab or space."
_ONE_COLUMN = "\x1f"  # a separator that no table holds


def read_delimited(path: Path, dialect: Dialect) -> Grid:
    source = Source(path, dialect.encoding)
    with source.text() as text:
        top = text.readlines(1 << 16) + list(islice(text, 3))
    if len(re.findall(r"[\x00-\x08\x0e-\x19]", "".join(top))) > len(top):
        raise GdsweepError(BINARY)
    if re.match(r'\W*?(\{\s*"|<\?xml|<!doctype|<html|%PDF)', "".join(top), re.IGNORECASE):
        raise GdsweepError("it is JSON, markup or PDF, not a table. Save it as CSV, Parquet or xlsx.")
    separator = dialect.delimiter or _sniff(top)
    with source.text() as text:
        rows = records(text, separator)
        head = read_head(rows, dialect.header, separator)
        grid = None
        if source.size >= BULK_BYTES:
            from pipeline.data.table.bulk import read_bulk

            grid = read_bulk(source, head, separator, dialect.decimal)
        grid = grid or read_body(head, rows)
    grid.separator = separator
    return grid


def _sniff(lines: list[str]) -> str:
    if lines and (declared := SEPARATOR_LINE.fullmatch(lines[0].lstrip("\ufeff"))):
        return declared[1]
    # Padding would pass for a separator, and what is quoted has no say.
    sample = re.sub(r'"[^"]*"', "a", "".join(lines[:60]))
    sample = re.sub(r" ?([,;\t|\n]) ?", r"\1", re.sub(" +", " ", sample)).strip(" \n")
    lines = list(filter(None, sample.split("\n")))
    often = max(len(lines) / 4, min(len(lines), 2), 1)
    candidates = [mark for mark in ",;\t| " if sum(mark in line for line in lines) >= often]
    if len(candidates) < 2:
        return candidates[0] if candidates else _ONE_COLUMN
    # Commas and spaces occur inside numbers too, which a sniffer of patterns cannot know.
    scores = {mark: _clean_lines(lines, mark, candidates) for mark in candidates}
    best, second = sorted(candidates, key=scores.__getitem__, reverse=True)[:2]
    if scores[best]:
        if scores[best] == scores[second]:
            raise GdsweepError(f"it is numbers whether split at {best!r} or at {second!r}. {_SET_SEPARATOR}")
        return best
    from clevercsv import Sniffer  # its import takes longer than reading most files

    found = Sniffer().sniff(sample, delimiters=candidates)
    if found is None or not found.delimiter:
        raise GdsweepError(f"its separator is not clear. {_SET_SEPARATOR}")
    return found.delimiter


def _clean_lines(lines: list[str], mark: str, candidates: list[str]) -> int:
    """How many lines split into numbers and single words; 0 unless most give several numbers."""
    rows = [line.split(mark) for line in lines if mark in line]
    clean = [row for row in rows if all(set(cell).isdisjoint(candidates) or is_number(cell) for cell in row)]
    return len(clean) if 2 * sum(sum(map(is_number, row)) > 1 for row in clean) > len(lines) else 0
