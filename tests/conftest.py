import gc
import os
import re
import runpy
import shutil
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings

from pipeline.cli import main
from pipeline.tracking.sqlite_file import create_database
from tests.servers import MlflowServer

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
for setting in ("MLFLOW_TRACKING_URI", "MLFLOW_EXPERIMENT_NAME", "MLFLOW_EXPERIMENT_ID"):
    os.environ.pop(setting, None)
os.environ["COLUMNS"] = "80"
os.environ["OPENBLAS_THREAD_TIMEOUT"] = "4"  # its idle threads sleep, and do not spin
STARTUP = Path(__file__).with_name("startup")
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(STARTUP), os.environ.get("PYTHONPATH")]))
runpy.run_path(str(STARTUP / "sitecustomize.py"))
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
# Routing requests through Playwright would do this too, but turns the browser's caches off.
LOOPBACK_ONLY = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]


def pytest_collection_finish():
    gc.freeze()  # or each collection of garbage would go through all the libraries that the tests have imported


class Printed(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def text(self):
        """Both streams, without the line breaks of wrapping."""
        return " ".join(f"{self.out} {self.err}".split())


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def empty_store(tmp_path_factory):
    own = tmp_path_factory.getbasetemp()
    file = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "empty" / "mlflow.db"  # one for all workers
    create_database(file)
    return file


@pytest.fixture(scope="session")
def server(tmp_path_factory, empty_store):
    """Each test keeps to experiments of its own there."""
    settings = {"MLFLOW_ALLOWED_HOST_ADDRESSED_ARTIFACT_SCHEMES": "http"}  # for files at its own address
    with MlflowServer(tmp_path_factory.mktemp("server"), settings=settings, empty=empty_store) as started:
        yield started


@pytest.fixture
def store(empty_store, empty_folder):
    """The default store, made already, since MLflow takes seconds over that."""
    Path("runs").mkdir()
    return Path(shutil.copy(empty_store, "runs")).absolute()


@pytest.fixture
def client(store):
    from mlflow import MlflowClient

    return MlflowClient(f"sqlite:///{store}")


@pytest.fixture
def cli(capsys):
    def run(*arguments, code=0):
        capsys.readouterr()
        ended, (out, err) = main(arguments), capsys.readouterr()
        # Whichever test first needs a loop is told of the wait.
        printed = Printed(ended, re.sub(r"(?m)^Compiling the loop .*\n", "", out), err)
        assert printed.code == code, printed.text
        return printed

    return run


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect, sync_playwright

    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        assert not os.environ.get("CI"), "CI must have Chromium"
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=OFFLINE + LOOPBACK_ONLY)
        expect.set_options(timeout=90_000)
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    """A page of a real browser, which shares no storage with another."""
    with browser.new_page(viewport={"width": 2600, "height": 1200}) as opened:
        yield opened
