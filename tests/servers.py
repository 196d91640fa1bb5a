"""Real servers on loopback, started and ended by the tests."""

import http.client
import http.server
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import urllib.request
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import psutil

from pipeline.tracking.sqlite_file import create_database
from tests.helpers import free_port, wait_until

PASSWORD = "s3cr3t-word-of-ours"
QUIET = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def family(process):
    with suppress(psutil.Error):
        parent = psutil.Process(process.pid)
        return [parent, *parent.children(recursive=True)]
    return []


def kill(process):
    members = family(process)
    for member in members:
        with suppress(psutil.Error):
            member.kill()
    process.wait()
    wait_until(lambda: not any(map(is_alive, members)))


def is_alive(process):
    with suppress(psutil.Error):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def answers(url):
    with suppress(OSError), urllib.request.urlopen(url, timeout=2):
        return True
    return False


class MlflowServer:
    """`mlflow server` with proxied artifacts. A copy of an `empty` store saves making one."""

    def __init__(self, folder, workers=1, options=(), settings=None, empty=None):
        self.options, self.settings = ["--workers", str(workers), *options], settings or {}
        self.file, self.port = folder.absolute() / "server.db", free_port()
        self.uri = f"http://127.0.0.1:{self.port}"
        if empty:
            shutil.copy(empty, self.file)
        create_database(self.file)

    def start(self):
        command = [sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", str(self.port)]
        command += ["--backend-store-uri", "sqlite:///server.db", "--artifacts-destination", "files", *self.options]
        settings = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_DISABLE_TELEMETRY": "true", **self.settings}
        self.process = subprocess.Popen(command, cwd=self.file.parent, env=os.environ | settings, **QUIET)
        wait_until(lambda: answers(f"{self.uri}/health"))
        return self

    def kill(self, *exception):
        kill(self.process)

    def cpu_seconds(self):
        return sum(sum(member.cpu_times()[:2]) for member in family(self.process))

    __enter__, __exit__ = start, kill


def guarded_server(folder, password, empty):
    """With MLflow's basic authentication, and the user `admin`. It answers to the name 127.0.0.1 alone."""
    (folder / "auth.ini").write_text(
        f"""[mlflow]
default_permission = READ
database_uri = sqlite:///auth.db
admin_username = admin
admin_password = {password}
auth_cache_ttl_seconds = 600
"""
    )
    settings = {"MLFLOW_AUTH_CONFIG_PATH": "auth.ini", "MLFLOW_FLASK_SERVER_SECRET_KEY": 4 * password}
    return MlflowServer(folder, 1, ["--app-name", "basic-auth", "--allowed-hosts", "127.0.0.1:*"], settings, empty)


@contextmanager
def gateway(server, answer):
    """A proxy before the server. `answer(path, forward)` gives a status of its own, or what `forward()` gives."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def relay(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))

            def forward():
                with closing(http.client.HTTPConnection("127.0.0.1", server.port)) as connection:
                    connection.request(self.command, self.path, body, dict(self.headers))
                    response = connection.getresponse()
                    return response.status, response.getheader("Content-Type"), response.read()

            answered = answer(self.path.partition("?")[0], forward)
            status, kind, content = (answered, "text/html", b"<p>No.</p>") if isinstance(answered, int) else answered
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_POST = do_PUT = do_DELETE = relay

        def log_message(self, *arguments):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{proxy.server_port}"
        finally:
            proxy.shutdown()


def postgres_programs():
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True), shutil.which("initdb")]
    return next((Path(path).resolve().parent for path in found if path), None)


@contextmanager
def postgres(password):
    """Yields the URI of an empty database."""
    programs, port = postgres_programs(), free_port()
    user = {"user": "postgres"} if os.geteuid() == 0 else {}  # it refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(password)
        if user:
            shutil.chown(folder, "postgres")

        def call(program, *arguments):
            subprocess.run([programs / program, "-D", "data", *arguments], cwd=folder, check=True, **user, **QUIET)

        call("initdb", "--username=team", "--pwfile=password", "--auth=scram-sha-256", "--no-sync", "--encoding=UTF8")
        call("pg_ctl", "start", "-w", "-o", f"-h 127.0.0.1 -p {port} -k {folder} -c fsync=off")
        try:
            yield f"postgresql://team:{password}@127.0.0.1:{port}/postgres"
        finally:
            call("pg_ctl", "stop", "-m", "immediate")


@contextmanager
def dask_cluster():
    """Yields a scheduler's address and its two workers, which stand in an empty folder."""
    from distributed import Client

    address, dask = f"tcp://127.0.0.1:{free_port()}", [sys.executable, "-m", "dask"]
    hidden = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with tempfile.TemporaryDirectory() as folder:
        commands = [[*dask, "scheduler", "--port", address.rpartition(":")[2], *hidden]]
        commands += 2 * [[*dask, "worker", address, "--nthreads", "1", "--no-nanny", *hidden]]
        processes = [subprocess.Popen(command, cwd=folder, **QUIET) for command in commands]
        try:
            with Client(address, timeout=60, set_as_default=False) as client:
                client.wait_for_workers(2, timeout=60)
            yield address, processes[1:]
        finally:
            for process in processes:
                kill(process)
