"""Where, and with what, a result was computed."""

import platform
import re
import subprocess
from collections.abc import Mapping
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_info

from pipeline.descent import NUMERICS_VERSION

# The parts of the environment that can change a result's last bits.
NUMERIC_FACTS = ("numerics", "python", "numpy", "scipy", "scikit-learn", "blas", "cpu", "simd", "system")
_LIBRARIES = ("gdsweep", "numpy", "scipy", "scikit-learn", "pandas", "pyarrow", "hydra-core", "mlflow")


@cache
def environment() -> dict[str, str]:
    config = np.show_config(mode="dicts")
    blas = config["Build Dependencies"]["blas"]
    kernels = [pool.get("architecture") for pool in threadpool_info() if pool.get("version") == blas.get("version")]
    return {
        "numerics": str(NUMERICS_VERSION),
        "python": platform.python_version(),
        **{library: version(library) for library in _LIBRARIES},
        "blas": " ".join(str(part) for part in (blas.get("name"), blas.get("version"), *kernels[:1]) if part),
        "cpu": f"{platform.machine()} {_cpu_model()}".strip(),
        "simd": " ".join(config["SIMD Extensions"].get("found", [])),
        "system": " ".join([platform.system(), *platform.libc_ver()]).strip(),
        "host": platform.node(),
    }


def changes_since(then: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    """Those between two environments that can change a result."""
    return [f"{fact} {then.get(fact)} -> {now[fact]}" for fact in NUMERIC_FACTS if then.get(fact) != now[fact]]


def git_state() -> dict[str, Any]:
    """Of the working directory, where the user's configs and plug-ins are."""
    command = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "--untracked-files=no"]
    try:
        status = subprocess.run(command, capture_output=True, timeout=10, check=True).stdout
    except (OSError, subprocess.SubprocessError):
        status = b""
    commit = re.search(rb"^# branch\.oid ([0-9a-f]+)$", status, re.M)
    dirty = any(not line.startswith(b"#") for line in status.splitlines())
    return {"commit": commit[1].decode(), "dirty": dirty} if commit else {"commit": None, "dirty": None}


def _cpu_model() -> str:
    info = Path("/proc/cpuinfo")
    if not info.exists():
        return platform.processor()
    found = re.search(r"^model name\s*: (.*)", info.read_text(), re.M)
    return found[1] if found else ""
