"""Reaching a store through MLflow's client, and failing quickly where it cannot be reached."""

from collections.abc import Iterator
from contextlib import contextmanager

from pipeline.support.errors import GdsweepError
from pipeline.support.quiet import silenced
from pipeline.support.redaction import redact
from pipeline.tracking.address import Address, NoStoreError

WRITERS = 3
PATIENCE = 4  # seconds for a first answer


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


def greet_server(address: Address) -> None:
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
def database_in_hand(uri: str, address: Address, create: bool) -> Iterator[None]:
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
