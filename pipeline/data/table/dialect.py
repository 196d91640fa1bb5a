"""What the user has said about how a file is saved."""

import io
from dataclasses import dataclass

from pipeline.support.errors import GdsweepError

_WORDS = {"tab": "\t", "\\t": "\t", "space": " "}


@dataclass(frozen=True)
class Dialect:
    """Each field is the config key data.<field>. None means "work it out"."""

    separator: str | None = None
    decimal: str | None = None
    header: bool | None = None
    encoding: str | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise GdsweepError(f"data.separator must be one character, tab or space, not {self.separator!r}.")
        if self.decimal not in (None, ".", ","):
            raise GdsweepError(f"data.decimal must be '.' or ',', not {self.decimal!r}.")
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding or "utf-8")
        except LookupError:
            raise GdsweepError(f"data.encoding={self.encoding} is unknown. Try utf-8 or cp1252.") from None

    @property
    def delimiter(self) -> str | None:
        return self.separator and _WORDS.get(self.separator.lower(), self.separator)
