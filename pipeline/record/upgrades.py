"""One upgrade for each released format, from its files to those of the next. None looks at today's schema."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from pipeline.support.arrays import Array
from pipeline.support.parts import AUTO, Settings
from pipeline.tracking.store import StoredRun

Content = dict[str, Any]  # of result.json
_TEMPORARY = re.compile(r"tmp\w{8}[/\\]data\.parquet$")  # where format 1 put data from Python


def _from_format_1(content: Content, settings: Settings, run: StoredRun) -> Content:
    """It did not say what was asked. A value that auto would have given is taken to have come from auto."""
    batched, optimizer = "optimizer.batch_size" in settings, settings["optimizer"]
    decayed = (batched or optimizer in ("rmsprop", "adam")) and settings["optimizer.lr"] == AUTO
    automatic: dict[str, Any] = {"optimizer.schedule": "step" if decayed else "constant"}
    if settings["stop"] == "relative":
        automatic["stop.tol"] = automatic_tol_in_format_1(settings)
    data, file = content["data"], content["data"].get("file")
    if file:
        from_python = ["data.parquet"] if _TEMPORARY.search(file["path"]) else []
        file = {"path": file["path"], "copy": file["copy"], "from_python": from_python}
    data = data | {"held_out": "", "file": file}
    return content | {
        "automatic": [key for key, value in settings.items() if value == automatic.get(key, AUTO)],
        "rerun_of": run.tags.get("rerun_of"),
        "reached": run.summary.reached,  # until old_costs works them out
        "data": data if "digest" in data else None,
        "keep_data": True,  # it did not say; a table without a copy shows that it was false
    }


def automatic_tol_in_format_1(settings: Settings) -> float:
    if "optimizer.batch_size" in settings:
        return 1e-4 if settings["optimizer"] == "rmsprop" else 1e-5
    return 1e-6 if settings["model"] == "mlp" else 1e-12


def passes_in_format_1(metrics: Mapping[str, float]) -> float:
    """Over the rows. It counted a line search's trials apart, as loss_evals."""
    return max(metrics.get("gradient_evals", 0), metrics.get("loss_evals", 0))


def evals_in_format_1(metrics: Mapping[str, float]) -> Array:
    """The passes up to each step. It kept only their sum, so they are spread evenly."""
    steps = int(metrics["iterations"])
    return np.rint(np.arange(steps + 1) * (passes_in_format_1(metrics) / max(steps, 1)))


UPGRADES: dict[int, Callable[[Content, Settings, StoredRun], Content]] = {1: _from_format_1}
