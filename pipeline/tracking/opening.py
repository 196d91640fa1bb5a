"""Opening a store: in bulk where it is SQLite of a known shape, and else through MLflow's client."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from pipeline.tracking.address import Address, NoStoreError
from pipeline.tracking.connection import greet_server
from pipeline.tracking.repositories import open_repositories
from pipeline.tracking.sqlite import SqliteStore
from pipeline.tracking.sqlite_file import create_database
from pipeline.tracking.sqlite_shape import has_known_shape
from pipeline.tracking.store import Store


@contextmanager
def open_store(address: Address, create: bool = False) -> Iterator[Store]:
    """Never migrates it. One that cannot be used as it is, is refused."""
    if address.file and not (address.file.is_file() and address.file.stat().st_size):
        if not create:
            raise NoStoreError(address)
        create_database(address.file)
    in_bulk = address.file and has_known_shape(address.file)
    with SqliteStore.open(address.file) if address.file and in_bulk else _through_client(address, create) as store:
        yield store


@contextmanager
def _through_client(address: Address, create: bool) -> Iterator[Store]:
    if address.uri.startswith("file:") and not create and not Path(address.uri.removeprefix("file:")).exists():
        raise NoStoreError(address)
    with open_repositories(address) as files, ExitStack() as closers:
        from pipeline.tracking.client import ClientStore
        from pipeline.tracking.database import client_for

        if address.uri.startswith("http"):
            greet_server(address)
        yield ClientStore(client_for(address, create), address, files, closers)
