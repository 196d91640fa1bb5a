"""From a file's bytes to lines of UTF-8, each of which is one row, and their separator."""

import io
import re
import zipfile
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import islice
from pathlib import Path

from xopen import xopen

from pipeline.data.table.grid import LINE_BREAK, check_limit
from pipeline.data.table.numerals import is_number
from pipeline.data.table.wording import EDGE_ROWS
from pipeline.support.errors import GdsweepError

ONE_COLUMN = "\x1f"  # a separator that no table holds
BINARY = "it is a binary file, or text with control characters or in an unknown encoding (data.encoding)."
_BLOCK = 1 << 18
_TELLING_WORDS = 5000


class NotTextError(GdsweepError):
    """Its message advises data.encoding, which only a table has."""


def read_text(path: Path, encoding: str | None) -> bytes:
    content = _unpacked(path)
    if encoding or not content.isascii() or b"\0" in content:
        import chardet

        words = b" ".join(islice(_foreign_words(content), _TELLING_WORDS))
        era = chardet.EncodingEra.MODERN_WEB  # with DOS and ISO pages in the running, °C and € come out wrong
        if not (encoding := encoding or chardet.detect(words, encoding_era=era, prefer_superset=True)["encoding"]):
            raise NotTextError(BINARY)
        try:
            content = content.decode(encoding).replace("\ufeff", "").encode()
        except UnicodeError:
            raise NotTextError(f"it is not {encoding} text. Unless it is a binary file, set data.encoding.") from None
    if b"\r" in content:
        content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return content if re.fullmatch(rb"\S\n", content[-2:]) else content.rstrip(b"\n ")  # which copies it


def _foreign_words(content: bytes) -> Iterator[bytes]:
    """Among thousands of digits, a few accented words are too faint for the detector."""
    lines = (line for line in io.BytesIO(content) if b"\0" in line or not line.isascii())
    return (word for line in lines for word in re.split(rb"[,;\t\n]", line) if b"\0" in word or not word.isascii())


def _unpacked(path: Path) -> bytes:
    with ExitStack() as stack:
        if path.suffix.lower() == ".zip":
            archive = stack.enter_context(zipfile.ZipFile(path))
            names = [name for name in archive.namelist() if not re.search(r"/$|(^|/)(\.|__MACOSX)", name)]
            if len(names) != 1:
                raise GdsweepError(f"the archive holds {len(names)} files. Unpack the one to be read.")
            stream = stack.enter_context(archive.open(names[0]))
        else:
            check_limit(path.stat().st_size, "bytes")
            stream = stack.enter_context(xopen(stack.enter_context(path.open("rb")), "rb", threads=0))
        content, unbroken = io.BytesIO(), 0
        while block := stream.read(_BLOCK):
            content.write(block)
            check_limit(content.tell(), "bytes")
            unbroken = 0 if b"\n" in block or b"\r" in block else unbroken + len(block)
            check_limit(unbroken, "bytes in one line")
        return content.getvalue()


def sniff(content: bytes) -> str:
    """The separator, from the first lines."""
    top = content[:_BLOCK].decode(errors="replace")
    if len(re.findall(r"[\x00-\x08\x0e-\x19]", top)) > top.count("\n") + 1:
        raise GdsweepError(BINARY)
    if re.match(r'\W*?(\{\s*"|<\?xml|<!doctype|<html|%PDF)', top, re.IGNORECASE):
        raise GdsweepError("it is JSON, markup or PDF, not a table. Save it as CSV, Parquet or xlsx.")
    if declared := re.match(r'"?sep=(.)"?\s*\n', top):  # how a file tells Excel its separator
        return declared[1]
    # Padding would pass for a separator, and what is quoted has no say.
    top = re.sub(r" (?:(?=[,;\t|\n])|(?<=[,;\t|\n] ))", "", re.sub(" +", " ", re.sub(r'"[^"]*"', "a", top)))
    lines = [line for line in top.strip().split("\n") if line][:EDGE_ROWS]
    if 2 * sum(bool(re.match(r"[-+\d.e,]+(\s(qid|\d+):[-+\d.e]+)+(\s#|\s*$)", line)) for line in lines) > len(lines):
        raise GdsweepError("it is in LIBSVM's format, not a table. Only a run with data=libsvm takes it.")
    often = max(len(lines) / 4, min(len(lines), 2), 1)
    candidates = [mark for mark in "\t;,| " if sum(mark in line for line in lines) >= often]
    scores = {mark: _score(lines, mark, candidates) for mark in candidates}
    best, second, *_ = [*sorted(candidates, key=scores.__getitem__, reverse=True), ONE_COLUMN, ""]
    if second in scores and scores[second] == scores[best] and scores[best][0]:
        raise GdsweepError(f"it is numbers whether split at {best!r} or at {second!r}. Set data.separator.")
    if best == "\t" and max(Counter(len(line.split()) for line in lines).values()) > scores[best][1]:
        return " "  # the columns are lined up with tabs and spaces alike
    return best


def _score(lines: list[str], mark: str, candidates: list[str]) -> tuple[int, int]:
    """How many rows are numbers and single words, if most hold several numbers; then how many agree in length."""
    rows = [line.split(mark) for line in lines if mark in line]
    clean = [row for row in rows if all(set(cell).isdisjoint(candidates) or is_number(cell) for cell in row)]
    numeric = 2 * sum(sum(map(is_number, row)) > 1 for row in clean) > len(lines)
    lengths = Counter(map(len, clean if mark == " " else rows))  # names and dates hold spaces too
    return len(clean) if numeric else 0, max(lengths.values(), default=0)


def regular(content: bytes, separator: str) -> bytes:
    """The text without what the parser would misread: padding, line breaks in cells, and quotes that open no cell."""
    if separator == " ":
        content = b"\n".join(b" ".join(line.split()) for line in content.split(b"\n"))
    if b'"' not in content:
        return content
    mark = re.escape(separator).encode()
    if b' "' in content:
        content = re.sub(rb'(?<![^%b\n]) *+("(?>[^"]|"")*+")' % mark, rb"\1", content)
    # Each match runs over harmless text, up to a quoted cell that spans lines or a stray quote.
    # Before Python 3.11.5, a group under *+ is matched rightly only if it is atomic.
    harmless = rb'(?>[^"]++|(?<=[^%b\n])"|"(?>[^"\n]|"")*+")*+' % mark
    if re.fullmatch(harmless, content):  # as where only names are quoted, which is not worth a copy of the file
        return content
    spanning, stray = rb'"(?>[^"]|"")*+"(?= *(?:%b|\n|\Z))' % mark, rb'"[^%b\n]*' % mark
    pattern = rb"(%b)(?:(%b)|(%b))?" % (harmless, spanning, stray)
    return re.sub(pattern, lambda match: match[1] + _one_line(match, separator.encode()), content)


def _one_line(match: re.Match[bytes], separator: bytes) -> bytes:
    """A cell whose quote does not close in its line, rewritten so that it does."""
    content, start, spanning, stray = match.string, match.end(1), match[2] or b"", match[3]
    lines = content[content.rfind(b"\n", 0, start) + 1 : content.find(b"\n", match.end()) + 1 or None]
    widths, cells = {line.count(separator) for line in lines.splitlines()}, spanning[1:-1].split(separator)
    swallows_rows = len(cells) > 1 and {(len(cells) - 1) / spanning.count(b"\n")} == widths
    never_closes = stray and content.find(b'"') == content.rfind(b'"')
    if never_closes or (swallows_rows and any(not cell or is_number(cell.decode()) for cell in cells)):
        row = content.count(b"\n", 0, start) + 1
        raise GdsweepError(
            f"row {row} has a quote that does not close. Remove it or, if it is a ditto mark, write the value out. "
            f"If the row is above the table, set data.skip_rows={row}."
        )
    return b'"%b"' % stray.replace(b'"', b'""') if stray else spanning.replace(b"\n", LINE_BREAK.encode())
