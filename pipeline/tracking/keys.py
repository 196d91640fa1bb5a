"""Any text as something that MLflow accepts."""

import re
from collections.abc import Iterable
from functools import lru_cache

MAX_KEY, MAX_NAME, MAX_VALUE = 200, 250, 6000


def theta_keys(names: Iterable[str]) -> list[str]:
    """Valid on every platform, and distinct even where case is ignored. Earlier names get the plainer keys."""
    keys: dict[str, str] = {}
    for name in names:
        stem = key = f"theta/{valid_key(name)}"
        number = 1
        while key.casefold() in keys:
            number += 1
            key = f"{stem}_{number}"
        keys[key.casefold()] = key
    return list(keys.values())


def valid_key(name: str) -> str:
    parts = (re.sub(r"[^\w.\- ]+", "_", part).strip("_. ") for part in name[:MAX_KEY].split("/"))
    return "/".join(part for part in parts if part) or "_"


@lru_cache(maxsize=1024)  # the jobs of a sweep share most of their params
def clipped(text: str, most: int = MAX_VALUE) -> str:
    """The text, visibly cut to this length. The artifacts hold the whole."""
    text = text.replace("\0", "").encode(errors="replace").decode()
    return text if len(text) <= most else text[: most - 4] + " ..."
