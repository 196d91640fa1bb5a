"""Some of gdsweep's own modules as a package that stands alone."""

import hashlib
import re
from pathlib import Path

_ROOT = Path(__file__).parents[1]
_IMPORT = re.compile(r"^from pipeline\.([\w.]+) import", re.M)


def standalone(module: str) -> tuple[str, dict[str, bytes]]:
    """The module's new name, and by path, the files of it and of all that it imports.

    The package is named by its content, so that it meets neither gdsweep nor another version of itself in a process.
    """
    module = module.removeprefix("pipeline.")
    sources: dict[str, str] = {}
    waiting = [module]
    while waiting:
        if (path := waiting.pop().replace(".", "/") + ".py") not in sources:
            sources[path] = (_ROOT / path).read_text(encoding="utf-8")
            waiting += _IMPORT.findall(sources[path])
    package = f"gdsweep_{hashlib.sha256(repr(sorted(sources.items())).encode()).hexdigest()[:12]}"
    markers = {(folder / "__init__.py").as_posix(): "" for path in sources for folder in Path(path).parents}
    renamed = rf"from {package}.\1 import"
    files = {f"{package}/{path}": _IMPORT.sub(renamed, text).encode() for path, text in (markers | sources).items()}
    return f"{package}.{module}", files
