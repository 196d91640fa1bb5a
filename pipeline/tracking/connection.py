"""Calling MLflow: failing quickly where a store cannot be reached, and naming the real cause."""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from functools import partial, wraps
from http import HTTPStatus
from typing import Any, TypeVar, cast

from pipeline.support.errors import GdsweepError
from pipeline.support.quiet import environment_defaults, environment_without, silenced
from pipeline.support.redaction import redact
from pipeline.support.threads import DaemonThreads
from pipeline.tracking.address import Address
from pipeline.tracking.empty_database import TELEMETRY_OFF

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])

WRITERS = 3
REQUESTS_IN_HAND = 64
PATIENCE = 4  # seconds for a first answer
PAUSES = (0.5, 1, 2)  # seconds before each further try

# MLflow's own defaults would wait four minutes for a server that is down.
_SETTINGS = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "3",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "60",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "PGCONNECT_TIMEOUT": str(PATIENCE),
}
_OTHER_STORES = ("MLFLOW_TRACE_STORE_URI", "MLFLOW_WORKSPACE_STORE_URI")  # its server would open them unchecked
_CAUSES = {
    "Invalid Host header": "it refuses this host name (HTTP 403). Its owner can add the name to --allowed-hosts",
    "Connection refused|Connection aborted|timed out": "the server does not answer",
}
_STATUS_CAUSES: dict[int | None, str] = {
    401: "it refuses this user (HTTP 401). Check MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD, or "
    "MLFLOW_TRACKING_TOKEN",
    403: "this user lacks the permission (HTTP 403). Ask the experiment's owner for it, or use an experiment of "
    "your own",
    429: "it gets too many requests (HTTP 429). Wait, or raise MLFLOW_HTTP_REQUEST_MAX_RETRIES",
    502: "its gateway gets no answer from it (HTTP 502)",
    503: "it is unavailable (HTTP 503)",
    504: "its gateway gave up waiting for it (HTTP 504)",
}
_PASSING = (429, 502, 503, 504)
# As MLflow, urllib3 and requests each word it.
_STATUS = re.compile(r"(?:error code |too many )(\d{3})\b|\b(\d{3}) (?:Client|Server) Error")


@contextmanager
def mlflow_settings() -> Iterator[None]:
    """Imports MLflow, and keeps it quiet and impatient while we use it."""
    with environment_defaults(**TELEMETRY_OFF, **_SETTINGS), environment_without(*_OTHER_STORES):
        import mlflow  # noqa: F401  # its import sets the level of its logger

        with silenced("mlflow", "urllib3", "alembic", "sqlalchemy"):
            yield


@contextmanager
def reported(address: Address, action: str) -> Iterator[None]:
    """MLflow, its drivers and requests share no exception class."""
    try:
        yield
    except GdsweepError:
        raise
    except Exception as error:
        raise GdsweepError(redact(f"Cannot {action} the store {address}: {cause_of(error)}.", address.uri)) from None


def reporting(action: str) -> Callable[[F], F]:
    """Decorates a method of what has an `address`. Its faults become messages, and Ctrl-C ends the wait for it."""

    def decorate(method: F) -> F:
        @wraps(method)
        def call(store: Any, *arguments: Any) -> Any:
            with reported(store.address, action):
                return interruptibly(partial(method, store, *arguments))

        return cast(F, call)

    return decorate


def cause_of(error: Exception) -> str:
    text = " ".join(str(getattr(error, "orig", None) or error).split())
    known = next((cause for sign, cause in _CAUSES.items() if re.search(sign, text)), None)
    return known or _STATUS_CAUSES.get(http_status(error)) or text[:500].rstrip(".")


def http_status(error: Exception) -> int | None:
    from mlflow.exceptions import RestException

    if isinstance(error, RestException):
        return error.get_http_status_code()
    found = _STATUS.search(str(error))
    return int(found[1] or found[2]) if found else None


def is_forbidden(error: Exception) -> bool:
    return http_status(error) == HTTPStatus.FORBIDDEN


def retried(call: Callable[[], T]) -> T:
    """Try again after a passing fault. For the requests that MLflow does not repeat itself."""
    for pause in PAUSES:
        try:
            return call()
        except Exception as error:
            if http_status(error) not in _PASSING and "Connection aborted" not in str(error):
                raise
        time.sleep(pause)
    return call()


def each(threads: Executor, request: Callable[[str], T], items: Sequence[str]) -> Iterator[T]:
    """The answers in order, with few of them held at once."""
    for start in range(0, len(items), REQUESTS_IN_HAND):
        yield from threads.map(request, items[start : start + REQUESTS_IN_HAND])


def pages(search: Callable[..., Any]) -> Iterator[Any]:
    page = search()
    yield from page
    while page.token:
        page = search(page_token=page.token)
        yield from page


def interruptibly(call: Callable[[], T]) -> T:
    """Calls it in a thread, since Ctrl-C does not reach a database driver that waits for a lock."""
    return DaemonThreads(1).submit(call).result()


def greet_server(address: Address) -> None:
    from mlflow.utils.credentials import get_default_host_creds
    from mlflow.utils.rest_utils import augmented_raise_for_status, http_request

    def greet() -> None:
        answer = http_request(
            get_default_host_creds(address.uri),
            "/api/2.0/mlflow/experiments/search",
            "POST",
            max_retries=0,
            timeout=PATIENCE,
            raise_on_status=False,
            json={"max_results": 1},
        )
        if answer.status_code in _STATUS_CAUSES:
            augmented_raise_for_status(answer)
        if not answer.ok or "json" not in answer.headers.get("Content-Type", ""):
            raise GdsweepError(f"{address} does not answer as an MLflow server (HTTP {answer.status_code}).")

    with reported(address, "reach"):
        retried(greet)
