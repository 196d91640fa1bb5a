"""Which settings differ among some runs, and how they are named."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from pipeline.jobs.keys import JOB_GROUPS
from pipeline.support.words import short_names

SEEDS = ("data.seed", "init.seed", "optimizer.seed")


def setting_keys(runs: pd.DataFrame) -> list[str]:
    return [key for key in runs.columns if key.partition(".")[0] in JOB_GROUPS]


def differing(runs: pd.DataFrame, keys: Sequence[str]) -> list[str]:
    """Without those that merely follow from the options chosen, as momentum=0.9 does from optimizer=momentum."""
    codes = pd.DataFrame({key: pd.factorize(runs[key])[0] for key in keys}, index=runs.index).drop_duplicates()
    varying = [key for key in keys if codes[key].nunique() > 1]
    if "init" in varying and "model" in varying and codes["init"].groupby(codes["model"]).nunique().max() == 1:
        varying.remove("init")  # the network's own start
    causes = {key: codes[key] for key in varying if key in JOB_GROUPS}
    if "optimizer.batch_size" in varying:
        causes["mini-batches"] = codes["optimizer.batch_size"] >= 0
    shown = []
    for key in varying:
        implied = bool(causes) and codes[key].groupby(list(causes.values())).nunique().max() == 1
        if key in (*JOB_GROUPS, "optimizer.lr", "optimizer.batch_size") or not implied:
            shown.append(key)
            if key in ("optimizer.schedule", "data.path", "data.target", "data.features"):
                causes[key] = codes[key]
    return shown


def value_text(value: Any) -> str:
    if pd.isna(value):
        return ""
    return f"{value:.12g}".replace("e-0", "e-") if isinstance(value, float) else str(value)


def setting_text(key: str, value: Any) -> str:
    return value_text(value) or ("all" if key == "optimizer.batch_size" else "")


def label(values: Mapping[Any, Any], keys: Sequence[str]) -> str:
    """Such as 'momentum lr=0.1'."""
    texts = {key: setting_text(key, values[key]) for key in keys}
    words = short_names(keys)
    return " ".join(text if key in JOB_GROUPS else f"{words[key]}={text}" for key, text in texts.items() if text)
