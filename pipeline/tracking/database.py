"""Handing a database to MLflow. It migrates an older one on sight, so the schema's revision is read here first."""

import shlex
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from importlib.metadata import distribution, version
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

import sqlalchemy
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from pipeline.support.errors import GdsweepError
from pipeline.tracking.address import Address, NoStoreError
from pipeline.tracking.connection import interruptibly, mlflow_settings, reported

if TYPE_CHECKING:
    from mlflow import MlflowClient

_FIRST_TABLES = {"experiments", "runs", "metrics", "params", "tags"}  # every MLflow has had them


def checked_uri(address: Address) -> str:
    """The URI by which MLflow may open a store that exists. Refuses a database that it would migrate."""
    with mlflow_settings(), reported(address, "open"), _held_for_mlflow(address, create=False) as uri:
        return uri


def client_for(address: Address, create: bool) -> "MlflowClient":
    """MLflow's client. Its registry is the store's own, since MLflow would open another unchecked."""
    from mlflow import MlflowClient

    def connect() -> MlflowClient:
        with reported(address, "open"), _held_for_mlflow(address, create) as uri:
            return MlflowClient(uri, uri)

    return interruptibly(connect)


@contextmanager
def _held_for_mlflow(address: Address, create: bool) -> Iterator[str]:
    """As `checked_uri`, but an empty database may pass, and no other launch makes its tables meanwhile."""
    if not address.is_database:
        yield address.uri
        return
    if address.file and not address.file.is_file():
        raise NoStoreError(address)
    # SQLAlchemy's default driver for PostgreSQL depends on its version.
    uri = _sqlite_uri(address.file) if address.file else address.uri.replace("postgresql:", "postgresql+psycopg2:", 1)
    try:
        engine = sqlalchemy.create_engine(uri, poolclass=sqlalchemy.NullPool)
    except ImportError as error:
        raise GdsweepError(
            f"{address} needs the driver {error.name}. For PostgreSQL, install gdsweep's postgres extra."
        ) from None
    with engine.connect() as connection:  # MLflow would retry a dead server for minutes
        if engine.name == "postgresql":  # closing the connection releases the lock
            connection.execute(sqlalchemy.text("SELECT pg_advisory_lock(hashtext('gdsweep'))"))
        tables = _FIRST_TABLES.intersection(sqlalchemy.inspect(connection).get_table_names())
        revisions = MigrationContext.configure(connection).get_current_heads()
        connection.commit()
        if tables == _FIRST_TABLES:
            _require_installed_revision(address, uri, revisions)
        elif tables or revisions or address.file:  # our own new files come with their tables
            raise GdsweepError(f"{address} is a database, but not MLflow's. Choose another tracking.uri.")
        elif not create:
            raise NoStoreError(address)
        yield uri


def _require_installed_revision(address: Address, uri: str, revisions: Collection[str]) -> None:
    migrations = ScriptDirectory(str(distribution("mlflow").locate_file("mlflow/store/db_migrations")))
    if set(revisions) == set(migrations.get_heads()):
        return
    installed = f"the installed MLflow {version('mlflow')}"
    if not set(revisions) <= {script.revision for script in migrations.walk_revisions()}:
        raise GdsweepError(
            f"The store {address} is newer than {installed}, which cannot open it. Nothing was changed. "
            "Reach it through its owner's mlflow server, or upgrade: pip install --upgrade mlflow"
        )
    raise GdsweepError(
        f"The store {address} is older than {installed}, which would migrate it, and the older MLflow could then not "
        "open it. Nothing was changed. Reach it through its owner's mlflow server, or install the owner's MLflow "
        "(3.10 or later). If it is yours to migrate, back it up and run: "
        f"mlflow db upgrade {shlex.quote(str(Address(uri)))}"
    )


def _sqlite_uri(file: Path) -> str:
    """SQLAlchemy 2.1 reads %20 as a space, and 2.0 does not. The wrong spelling would open a new, empty file."""
    for uri in (f"sqlite:///{file}", f"sqlite:///{quote(str(file))}"):
        if sqlalchemy.make_url(uri).database == str(file):
            return uri
    raise GdsweepError(f"MLflow cannot open {file}, because of the ? in its path. Rename it, or upgrade SQLAlchemy.")
