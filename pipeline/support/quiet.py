"""Settings for other libraries that hold only while we use them, so that a caller's own are left alone."""

import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def environment_defaults(**defaults: str) -> Iterator[None]:
    added = {name: value for name, value in defaults.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)


@contextmanager
def environment_without(*names: str) -> Iterator[None]:
    hidden = {name: os.environ.pop(name) for name in names if name in os.environ}
    try:
        yield
    finally:
        os.environ.update(hidden)


@contextmanager
def silenced(*libraries: str) -> Iterator[None]:
    """Hides these libraries' warnings and logs. They are noise to our users, and may quote a URI with its password."""
    names = [
        *libraries,
        *(name for name in list(logging.root.manager.loggerDict) if name.partition(".")[0] in libraries),
    ]
    levels = {logger: logger.level for logger in map(logging.getLogger, names)}
    for logger in levels:
        logger.setLevel(logging.CRITICAL + 1)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="|".join(libraries))
            yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)
