"""Opening a store: in bulk where it is SQLite of a known shape, and else through MLflow's client."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import quote

from pipeline.support.quiet import environment_defaults, silenced
from pipeline.support.threads import DaemonThreads
from pipeline.tracking.address import Address, NoStoreError
from pipeline.tracking.connection import PATIENCE, WRITERS, database_in_hand, greet_server, reported, with_driver
from pipeline.tracking.sqlite import SqliteStore, has_known_schema
from pipeline.tracking.sqlite_file import TELEMETRY_OFF, create_database
from pipeline.tracking.store import Store

# MLflow's own defaults would wait four minutes for a server that is down.
_SETTINGS = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "3",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "60",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "PGCONNECT_TIMEOUT": str(PATIENCE),
}
_DATABASES = ("postgresql", "mysql", "mssql")


@contextmanager
def open_store(address: Address, create: bool = False) -> Iterator[Store]:
    if address.file and not (address.file.is_file() and address.file.stat().st_size):
        if not create:
            raise NoStoreError(address)
        create_database(address.file)
    in_bulk = address.file and has_known_schema(address.file)
    with SqliteStore.open(address.file) if address.file and in_bulk else _through_client(address, create) as store:
        yield store


@contextmanager
def _through_client(address: Address, create: bool) -> Iterator[Store]:
    uri = f"sqlite:///{quote(str(address.file))}" if address.file else address.uri
    with ExitStack() as stack:
        stack.enter_context(environment_defaults(**TELEMETRY_OFF, **_SETTINGS))
        if uri.startswith("http"):
            greet_server(address)
        from mlflow import MlflowClient

        from pipeline.tracking.client import ClientStore

        stack.enter_context(silenced("mlflow", "urllib3", "alembic", "sqlalchemy"))
        with reported(address, "open"):
            if uri.startswith(_DATABASES):
                uri = with_driver(uri)
                with database_in_hand(uri, address, create):
                    client = MlflowClient(uri)
            elif uri.startswith("file:") and not create and not Path(uri.removeprefix("file:")).exists():
                raise NoStoreError(address)
            else:
                client = MlflowClient(uri)
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
        threads = DaemonThreads(1 if address.file else WRITERS)
        yield ClientStore(client, address, threads, scratch, direct=uri.startswith((*_DATABASES, "sqlite")))
