"""A text file's characters, however it is compressed and encoded."""

import io
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TextIO

import numpy as np
from xopen import xopen

from pipeline.data.table.limits import check_limit
from pipeline.support.errors import GdsweepError

BINARY = "it is a binary file, or text with control characters or in an unknown encoding (data.encoding)."
_BLOCK = 1 << 20
_SAMPLE = 1 << 16


class Source:
    """Measured in one quick pass, so that an oversized file is refused before any of it is kept."""

    def __init__(self, path: Path, encoding: str | None) -> None:
        self.path, self.size, self.lines = path, 0, 1
        sample, unbroken = b"", 0
        with self._bytes() as stream:
            while block := stream.read(_BLOCK):
                codes = np.frombuffer(block, np.uint8)
                ends = int(np.count_nonzero(codes == 10) or np.count_nonzero(codes == 13))
                self.size += len(block)
                self.lines += ends
                unbroken = 0 if ends else unbroken + len(block)
                check_limit(self.size, "bytes")
                check_limit(self.lines, "rows")
                check_limit(unbroken, "bytes in one line")
                if len(sample) < _SAMPLE and (b"\0" in block or not block.isascii()):
                    # Among thousands of digits, a few accented words are too faint for the detector.
                    cells = re.split(rb"[,;\t\n]", block)
                    sample += b" ".join(cell for cell in cells if b"\0" in cell or not cell.isascii())
        self.encoding = encoding or (_detect(sample) if sample else "utf-8")

    @contextmanager
    def text(self) -> Iterator[TextIO]:
        try:
            with self._bytes() as stream:
                yield io.TextIOWrapper(stream, self.encoding)
        except UnicodeError:
            raise GdsweepError(
                f"it is not {self.encoding} text throughout. Unless it is a binary file, set data.encoding."
            ) from None

    @contextmanager
    def _bytes(self) -> Iterator[IO[bytes]]:
        if self.path.suffix.lower() != ".zip":
            with self.path.open("rb") as file, xopen(file, "rb", threads=0) as stream:
                yield stream
            return
        with zipfile.ZipFile(self.path) as archive:
            names = [name for name in archive.namelist() if not re.search(r"/$|(^|/)(\.|__MACOSX)", name)]
            if len(names) != 1:
                raise GdsweepError(f"the archive holds {len(names)} files. Unpack the one to be read.")
            with archive.open(names[0]) as member:
                yield member


def _detect(sample: bytes) -> str:
    import chardet

    era = chardet.EncodingEra.MODERN_WEB  # with DOS and ISO pages in the running, °C and € come out wrong
    if encoding := chardet.detect(sample, encoding_era=era, prefer_superset=True)["encoding"]:
        return encoding
    raise GdsweepError(BINARY)
