"""Reaching a store through MLflow's client, and failing quickly where it cannot be reached."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from pipeline.errors import GdsweepError
from pipeline.quiet import environment_defaults, silenced
from pipeline.redaction import redact
from pipeline.threads import DaemonThreads
from pipeline.tracking.address import Address, NoStoreError
from pipeline.tracking.sqlite_file import TELEMETRY_OFF

if TYPE_CHECKING:
    from pipeline.tracking.client import ClientStore

WRITERS = 3
PATIENCE = 4  # seconds for a first answer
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
def connect(address: Address, create: bool) -> Iterator["ClientStore"]:
    uri = f"sqlite:///{quote(str(address.file))}" if address.file else address.uri
    with ExitStack() as stack:
        stack.enter_context(environment_defaults(**TELEMETRY_OFF, **_SETTINGS))
        if uri.startswith("http"):
            _greet_server(address)
        from mlflow import MlflowClient

        from pipeline.tracking.client import ClientStore

        stack.enter_context(silenced("mlflow", "urllib3", "alembic", "sqlalchemy"))
        with reported(address, "open"):
            if uri.startswith(_DATABASES):
                uri = with_driver(uri)
                with _database_in_hand(uri, address, create):
                    client = MlflowClient(uri)
            elif uri.startswith("file:") and not create and not Path(uri.removeprefix("file:")).exists():
                raise NoStoreError(address)
            else:
                client = MlflowClient(uri)
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
        threads = DaemonThreads(1 if address.file else WRITERS)
        yield ClientStore(client, address, threads, scratch, direct=uri.startswith((*_DATABASES, "sqlite")))


@contextmanager
def reported(address: Address, action: str) -> Iterator[None]:
    """MLflow, its drivers and requests share no exception class."""
    try:
        yield
    except GdsweepError:
        raise
    except Exception as error:
        cause = " ".join(str(getattr(error, "orig", None) or error).split())
        if any(sign in cause for sign in ("Connection refused", "Connection aborted", "timed out")):
            cause = "the server does not answer"
        raise GdsweepError(
            redact(f"Cannot {action} the store {address}: {cause[:500].rstrip('.')}.", address.uri)
        ) from None


def _greet_server(address: Address) -> None:
    from mlflow.utils.credentials import get_default_host_creds
    from mlflow.utils.rest_utils import http_request

    with silenced("mlflow", "urllib3"), reported(address, "reach"):
        answer = http_request(
            get_default_host_creds(address.uri),
            "/api/2.0/mlflow/experiments/search",
            "POST",
            max_retries=0,
            timeout=PATIENCE,
            raise_on_status=False,
            json={"max_results": 1},
        )
    if answer.status_code in (401, 403):
        raise GdsweepError(
            f"The store {address} refuses this user (HTTP {answer.status_code}). Check MLFLOW_TRACKING_USERNAME and "
            "MLFLOW_TRACKING_PASSWORD, or MLFLOW_TRACKING_TOKEN."
        )
    if not answer.ok or "json" not in answer.headers.get("Content-Type", ""):
        raise GdsweepError(f"{address} does not answer as an MLflow server (HTTP {answer.status_code}).")


def with_driver(uri: str) -> str:
    """SQLAlchemy's default driver for PostgreSQL depends on its version."""
    return uri.replace("postgresql://", "postgresql+psycopg2://", 1)


@contextmanager
def _database_in_hand(uri: str, address: Address, create: bool) -> Iterator[None]:
    """MLflow would retry a dead server for minutes, and make its tables for any reader."""
    import sqlalchemy

    try:
        engine = sqlalchemy.create_engine(uri, poolclass=sqlalchemy.NullPool)
    except ImportError as error:
        raise GdsweepError(
            f"{address} needs the driver {error.name}. For PostgreSQL, install gdsweep's postgres extra."
        ) from None
    with engine.connect() as connection:
        if engine.name == "postgresql":  # so that one process alone makes the tables; closing releases it
            connection.execute(sqlalchemy.text("SELECT pg_advisory_lock(hashtext('gdsweep'))"))
        if not create and not sqlalchemy.inspect(connection).has_table("experiments"):
            raise NoStoreError(address)
        connection.commit()
        yield
