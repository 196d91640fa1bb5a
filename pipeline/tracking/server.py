"""MLflow's own server, light and on loopback."""

import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPConnection, HTTPException

import psutil

from pipeline.support.errors import GdsweepError
from pipeline.support.redaction import redact
from pipeline.tracking.address import Address
from pipeline.tracking.database import checked_uri
from pipeline.tracking.sqlite_file import TELEMETRY_OFF

HOST, PATIENCE = "127.0.0.1", 120


@contextmanager
def serving(address: Address, port: int) -> Iterator["subprocess.Popen[bytes]"]:
    """Yields once it answers, and ends all its processes afterwards."""
    _check_free(port)
    # In the environment, since any user of the machine can read a command line.
    uri = checked_uri(address)
    settings = {"MLFLOW_BACKEND_STORE_URI": uri, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "PYTHONSAFEPATH": "1"}
    environment = {**TELEMETRY_OFF, **os.environ, **settings}
    for other_store in [name for name in os.environ if re.fullmatch("MLFLOW_.*_URI", name) and name not in settings]:
        del environment[other_store]  # the server would open it too, and migrate it
    command = [sys.executable, "-m", "mlflow", "server", "--host", HOST, "--port", str(port), "--workers", "1"]
    with tempfile.TemporaryFile() as log:
        folder = address.file.parent if address.file else None
        server = subprocess.Popen(
            command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
        family = {psutil.Process(server.pid)}
        try:
            deadline = time.monotonic() + PATIENCE
            while not _answers(port):
                if server.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    last = log.read().decode(errors="replace").strip().rpartition("\n")[2]
                    raise GdsweepError(redact(f"MLflow's server did not start: {last}", address.uri))
                family |= _descendants(family)
                time.sleep(0.1)
            family |= _descendants(family)
            yield server
        finally:
            _end(family | _descendants(family))


def _check_free(port: int) -> None:
    try:
        socket.create_server((HOST, port)).close()
    except (OSError, OverflowError) as error:
        cause = (
            "is taken" if isinstance(error, OSError) and not isinstance(error, PermissionError) else "cannot be used"
        )
        raise GdsweepError(f"Port {port} {cause}. Choose another, such as --port {port % 60000 + 1}.") from None


def _answers(port: int) -> bool:
    connection = HTTPConnection(HOST, port, timeout=2)
    try:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    except (OSError, HTTPException):
        return False
    finally:
        connection.close()


def _descendants(processes: set[psutil.Process]) -> set[psutil.Process]:
    found = set()
    for process in processes:
        with suppress(psutil.Error):
            found.update(process.children(recursive=True))
    return found


def _end(processes: set[psutil.Process]) -> None:
    """MLflow's parent process does not pass a signal on to its children."""
    for signal in (psutil.Process.terminate, psutil.Process.kill):
        for process in processes:
            with suppress(psutil.Error):
                signal(process)
        psutil.wait_procs(processes, timeout=3)
