"""Getting files onto the disk, where a power cut does not reach them."""

import ctypes
import os
import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

MOST_ONE_BY_ONE = 32  # each waits for the disk, for a few milliseconds


def flush(paths: Collection[Path]) -> None:
    """Files and folders of one file system. A new file is safe only once its folder is flushed too."""
    at_once = sys.platform == "linux" and len(paths) > MOST_ONE_BY_ONE
    for path in list(paths)[:1] if at_once else paths:
        if os.name != "posix" and path.is_dir():
            continue  # Windows cannot open a folder, and needs no flush of it
        descriptor = os.open(path, os.O_RDONLY if os.name == "posix" else os.O_RDWR)
        try:
            if not at_once:
                os.fsync(descriptor)
            elif ctypes.CDLL(None, use_errno=True).syncfs(descriptor):
                raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        finally:
            os.close(descriptor)


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    """Writes each file to its path within the folder."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


@contextmanager
def locked(file: Path, seconds: float = -1) -> Iterator[None]:
    """Our own writers queue here, by default for as long as it takes."""
    from filelock import FileLock

    with FileLock(f"{file}.lock", seconds):
        yield
