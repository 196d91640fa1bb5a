"""Which store is meant."""

import os
import re
import shlex
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from pipeline.support.errors import GdsweepError
from pipeline.support.redaction import redact

Uri = str | Path | None  # as a user names a store; None is the default one

DEFAULT = Path("runs", "mlflow.db")


class NoStoreError(GdsweepError):
    def __init__(self, where: object) -> None:
        super().__init__(f"There are no runs in {where} yet. Try: gdsweep run experiment=learning_rates")


@dataclass(frozen=True)
class Address:
    uri: str = ""
    file: Path | None = None  # where it is SQLite

    @classmethod
    def of(cls, given: Uri) -> "Address":
        uri = re.sub(r"^sqlite\+\w+:", "sqlite:", str(given or os.environ.get("MLFLOW_TRACKING_URI") or DEFAULT))
        if uri.startswith("sqlite:"):
            if not uri.startswith("sqlite:///") or uri.endswith((":memory:", "/")):
                raise GdsweepError(
                    f"{uri} names no file. Write sqlite:///FILE.db, with a fourth / for an absolute path."
                )
            file = Path(unquote(uri.removeprefix("sqlite:///").partition("?")[0]))
        elif "://" in uri or uri.startswith(("file:", "databricks")):
            return cls(re.sub("^postgres://", "postgresql://", uri))
        elif (Path(uri).expanduser() / DEFAULT.name).exists():
            file = Path(uri, DEFAULT.name)
        elif Path(uri).suffix in (".db", ".sqlite", ".sqlite3"):
            file = Path(uri)
        else:
            raise GdsweepError(
                f"'{redact(uri, uri)}' names no store. Write FILE.db, sqlite:///FILE.db, http://HOST:PORT or postgresql://..."
            )
        return cls(uri, file.expanduser().absolute())

    @property
    def is_database(self) -> bool:
        return bool(self.file) or self.uri.lower().startswith(("postgresql", "mysql", "mssql", "sqlite"))

    def refuse_artifacts(self, artifacts: str | None, option: str) -> None:
        if self.file and artifacts:
            raise GdsweepError(f"{option} is for shared stores. A SQLite store keeps its files beside itself.")

    def __str__(self) -> str:
        return str(self.file or redact(self.uri, self.uri))

    __repr__ = __str__

    @property
    def public(self) -> str:
        """The URI without its user, password, query and last slash: for others to read, and to know it again by."""
        if self.file:
            return self.uri.partition("?")[0]
        return re.sub(r"(?<=://)[^/]*@|[?;].*", "", str(self)).rstrip("/")

    def as_option(self) -> str:
        """What another command needs to find this store."""
        if str(self) == str(Address.of(None)):
            return ""
        if self.file and self.file.is_relative_to(Path.cwd()) and self.file.suffix == ".db":
            return f" --uri {shlex.quote(str(self.file.relative_to(Path.cwd())))}"
        return f" --uri {shlex.quote(redact(self.uri, self.uri))}"
