"""Where, and with what, a result was computed."""

import platform
import re
import subprocess
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_info

from pipeline.descent import NUMERICS_VERSION
from pipeline.support.arrays import simd_extensions

# The parts of the environment that can change a result's last bits.
NUMERIC_FACTS = ("numerics", "python", "numpy", "numba", "scipy", "scikit-learn", "blas", "cpu", "simd", "system")
_LIBRARIES = ("gdsweep", "numpy", "numba", "scipy", "scikit-learn", "pandas", "pyarrow", "hydra-core", "mlflow")
_version = cache(version)


@cache
def environment() -> dict[str, str]:
    return {
        "numerics": str(NUMERICS_VERSION),
        "python": platform.python_version(),
        **{library: version(library) for library in _LIBRARIES},
        "blas": _blas(np.show_config(mode="dicts")["Build Dependencies"]["blas"]),
        "cpu": f"{platform.machine()} {_cpu_model()}".strip(),
        "simd": " ".join(simd_extensions()),
        "system": " ".join([platform.system(), *platform.libc_ver()]).strip(),
        "host": platform.node(),
    }


def environment_with(packages: Sequence[str]) -> dict[str, str]:
    """The environment, with the versions of packages that only some runs use."""
    return environment() | {name: _version(name) for name in packages} if packages else environment()


def changes_since(then: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    """The changes between two environments that can change a result."""
    facts = [*NUMERIC_FACTS, *(package for package in now if package not in environment())]
    return [f"{fact} {then.get(fact)} -> {now[fact]}" for fact in facts if then.get(fact) != now[fact]]


def git_state() -> dict[str, Any]:
    """The commit of the working directory, where the user's configs and plug-ins are."""
    command = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "--untracked-files=no"]
    try:
        status = subprocess.run(command, capture_output=True, timeout=10, check=True).stdout
    except (OSError, subprocess.SubprocessError):
        status = b""
    commit = re.search(rb"^# branch\.oid ([0-9a-f]+)$", status, re.M)
    dirty = any(not line.startswith(b"#") for line in status.splitlines())
    return {"commit": commit[1].decode(), "dirty": dirty} if commit else {"commit": None, "dirty": None}


def _blas(built_with: Mapping[str, Any]) -> str:
    """The library that NumPy has loaded, with its kernel. Only in a wheel is that the one it was built with."""
    loaded = [pool for pool in threadpool_info() if pool["user_api"] == "blas"]
    bundled = [
        pool | {"internal_api": built_with["name"]} for pool in loaded if pool["version"] == built_with.get("version")
    ]
    # SciPy's wheel brings a library of its own, which is loaded only once SciPy is.
    pools = bundled[:1] or [pool for pool in loaded if "scipy" not in pool["prefix"]]
    facts = [(pool["internal_api"], pool["version"], pool.get("architecture")) for pool in pools]
    facts = facts or [(built_with.get("name"), built_with.get("version"), None)]  # threadpoolctl misses Accelerate
    return ", ".join(sorted({" ".join(map(str, filter(None, one))) for one in facts}))


def _cpu_model() -> str:
    info = Path("/proc/cpuinfo")
    if not info.exists():
        return platform.processor()
    found = re.search(r"^model name\s*: (.*)", info.read_text(), re.M)
    return found[1] if found else ""
