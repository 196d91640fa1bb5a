"""One upgrade for each released format, from its files to those of the next. None looks at today's schema."""

from collections.abc import Callable
from typing import Any

from pipeline.support.parts import AUTO, Settings
from pipeline.tracking.store import PROBLEM_TAG, StoredRun

Content = dict[str, Any]  # of result.json


def _from_format_1(content: Content, settings: Settings, run: StoredRun) -> Content:
    """It did not say what was asked. A value that auto would have given is taken to have come from auto."""
    batched, optimizer = "optimizer.batch_size" in settings, settings["optimizer"]
    decayed = (batched or optimizer in ("rmsprop", "adam")) and settings["optimizer.lr"] == AUTO
    automatic: dict[str, Any] = {"optimizer.schedule": "step" if decayed else "constant"}
    if settings["stop"] == "relative" and batched:
        automatic["stop.tol"] = 1e-4 if optimizer == "rmsprop" else 1e-5
    elif settings["stop"] == "relative":
        automatic["stop.tol"] = 1e-6 if settings["model"] == "mlp" else 1e-12
    return content | {
        "automatic": [key for key, value in settings.items() if value == automatic.get(key, AUTO)],
        "problem": run.tags.get(PROBLEM_TAG, ""),
        "data": content["data"] if "digest" in content["data"] else None,
    }


UPGRADES: dict[int, Callable[[Content, Settings, StoredRun], Content]] = {1: _from_format_1}
