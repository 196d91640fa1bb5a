"""MLflow's own server, on loopback and in this process, so that whatever ends the command ends it too.

MLflow's page forgets a saved view on a reload, and remembers only the browser's own copy. Here the page gets one more
script, keep_view.js, which asks this server for the views and makes that copy.
"""

import hashlib
import os
import socket
import threading
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any

from pipeline.support.errors import GdsweepError
from pipeline.support.quiet import environment_defaults, silenced
from pipeline.tracking.address import Address
from pipeline.tracking.connection import mlflow_settings, reported
from pipeline.tracking.database import checked_uri

HOST = "127.0.0.1"
SECONDS_TO_ANSWER = 5
_ROUTE = "/ajax-api/gdsweep"  # MLflow keeps other sites away from what lies under /ajax-api

# From the id of the experiment whose runs are about to be shown, if any, to the tags of all experiments by their ids.
ExperimentTags = Callable[[str | None], Mapping[str, Mapping[str, str]]]


def is_served(address: Address, port: int) -> bool:
    """Whether another `gdsweep ui` serves this store on that port."""
    connection = HTTPConnection(HOST, port, timeout=SECONDS_TO_ANSWER)
    with suppress(OSError, OverflowError, HTTPException), closing(connection):
        connection.request("GET", f"{_ROUTE}/store")
        return connection.getresponse().read(100) == _digest(address).encode()
    return False


def serve(address: Address, port: int, experiment_tags: ExperimentTags, on_ready: Callable[[], None]) -> None:
    """Serves the store until a signal ends it."""
    with _listening(port) as listener, mlflow_settings():
        import uvicorn
        from mlflow.server import ARTIFACTS_DESTINATION_ENV_VAR, SERVE_ARTIFACTS_ENV_VAR
        from mlflow.server.handlers import initialize_backend_stores

        # As `mlflow server` would have them, started beside the database.
        uploads = (address.file.parent if address.file else Path.cwd()) / "mlartifacts"
        settings = {SERVE_ARTIFACTS_ENV_VAR: "true", ARTIFACTS_DESTINATION_ENV_VAR: str(uploads)}
        settings["MLFLOW_SERVER_ENABLE_JOB_EXECUTION"] = "false"
        uri = checked_uri(address)
        with environment_defaults(**settings), silenced("mlflow", "uvicorn", "fastapi"):
            with reported(address, "serve"):
                initialize_backend_stores(uri, uri, "mlflow-artifacts:/")
            os.environ.pop("MLFLOW_TRACKING_URI", None)  # MLflow has set it, and the browser would inherit its password
            app = _app(address, experiment_tags)
            config = uvicorn.Config(app, lifespan="off", log_config=None, timeout_graceful_shutdown=1)
            on_ready()
            uvicorn.Server(config).run([listener])


def _app(address: Address, experiment_tags: ExperimentTags) -> Any:
    from flask import request
    from mlflow.server import app, fastapi_app

    page = Path(app.static_folder or "", "index.html").read_text(encoding="utf-8")
    script = Path(__file__).with_name("keep_view.js").read_text(encoding="utf-8")
    one_at_a_time = threading.Lock()

    @app.before_request
    def with_script() -> str | None:
        return page.replace("</head>", f"<script>{script}</script></head>") if request.path == "/" else None

    @app.get(f"{_ROUTE}/store")
    def store() -> str:
        return _digest(address)

    @app.post(f"{_ROUTE}/views")
    def views() -> dict[str, Any]:
        with one_at_a_time:
            return {"store": _digest(address), "tags": experiment_tags(request.args.get("experiment"))}

    return fastapi_app.app


def _digest(address: Address) -> str:
    return hashlib.sha256(str(address.file.resolve() if address.file else address).encode(errors="replace")).hexdigest()


def _listening(port: int) -> socket.socket:
    try:
        return socket.create_server((HOST, port))
    except (OSError, OverflowError) as error:
        cause = "cannot be used" if isinstance(error, PermissionError | OverflowError) else "is taken"
        raise GdsweepError(f"Port {port} {cause}. Choose another, such as --port {port % 60000 + 1}.") from None
