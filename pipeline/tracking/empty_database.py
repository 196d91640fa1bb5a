"""The empty database of the installed MLflow. MLflow takes seconds to make one, so the user's cache keeps a copy."""

import os
import subprocess
import sys
from contextlib import suppress
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path

from platformdirs import user_cache_path

TELEMETRY_OFF = {"MLFLOW_DISABLE_TELEMETRY": "true"}
# Looking for garbage, among the imports and at the exit, would take 40% of its time.
_MAKE = """import gc, sys; gc.disable()
from mlflow import MlflowClient; MlflowClient(f'sqlite:///{sys.argv[1]}').search_experiments(); gc.freeze()"""


def make_empty_database(file: Path) -> None:
    """A copy that is damaged, or that cannot be written, only costs time."""
    kept = user_cache_path() / "gdsweep" / f"empty-store-{_installed_mlflow()}"
    try:
        checksum, _, content = kept.read_bytes().partition(b"\n")
    except OSError:
        checksum = content = b""
    if checksum == _checksum(content):
        file.write_bytes(content)
        return
    content = _by_mlflow(file)
    with suppress(OSError):
        kept.parent.mkdir(parents=True, exist_ok=True)
        kept.write_bytes(_checksum(content) + b"\n" + content)


def _installed_mlflow() -> str:
    """A digest of its version, and of the source of its tables and their migrations."""
    package = find_spec("mlflow")
    assert package and package.origin
    folder = Path(package.origin).parent
    files = [folder / "version.py", *folder.glob("store/db_migrations/**/*.py"), *folder.glob("store/*/dbmodels/*.py")]
    return sha256(b"".join(map(Path.read_bytes, sorted(files)))).hexdigest()[:16]


def _checksum(content: bytes) -> bytes:
    return sha256(content).hexdigest().encode()


def _by_mlflow(file: Path) -> bytes:
    """In a process of its own, which spares the caller MLflow's import, logging and cached engines."""
    # The copy serves later launches too, so no setting of this one may shape it.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("MLFLOW_")} | TELEMETRY_OFF
    command = [sys.executable, "-P", "-c", _MAKE, file.name]
    made = subprocess.run(command, cwd=file.parent, env=environment, capture_output=True, text=True)
    if made.returncode:
        errors = [line for line in made.stderr.splitlines() if "Error" in line]
        raise OSError(errors[-1] if errors else f"MLflow ended with code {made.returncode}")
    return file.read_bytes()
