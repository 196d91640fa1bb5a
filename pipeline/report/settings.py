"""Which settings differ among some runs, and how they are named."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pipeline.data.base import NO_DATA
from pipeline.jobs.folder import packaged
from pipeline.jobs.keys import JOB_GROUPS, group_of
from pipeline.optimizers.rates import PER_CURVATURE
from pipeline.optimizers.registry import OPTIMIZERS
from pipeline.support.errors import GdsweepError, did_you_mean
from pipeline.support.words import short_names

REPEATS = ("data.seed", "init.seed", "optimizer.seed", "data.fold")  # in which the runs of one setting differ
MAX_LISTED = 40


def setting_keys(runs: pd.DataFrame) -> list[str]:
    return [key for key in runs.columns if group_of(key) in JOB_GROUPS]


def full_name(name: str, known: Sequence[str], kind: str) -> str:
    """The one known name that is `name` or ends in it, as optimizer.lr does in lr."""
    matches = [name] if name in known else [key for key in known if key.endswith(f".{name}")]
    if len(matches) == 1:
        return matches[0]
    hint = f" Write {' or '.join(matches)}." if matches else did_you_mean(name, known)
    choices = f" There are {', '.join(known[:MAX_LISTED])}." if known else ""
    raise GdsweepError(f"'{name}' names no single {kind} of these runs.{hint or choices}")


def differing(runs: pd.DataFrame, keys: Sequence[str]) -> list[str]:
    """The keys that differ, but for those that follow from an option, as momentum=0.9 does from optimizer=momentum."""
    codes = pd.DataFrame({key: pd.factorize(runs[key])[0] for key in keys}, index=runs.index).drop_duplicates()
    varying = [key for key in keys if codes[key].nunique() > 1]
    models = [codes[key] for key in varying if key in ("model", "model.lower", "model.upper")]
    if "init" in varying and models and codes["init"].groupby(models).nunique().max() == 1:
        varying.remove("init")  # each model's own start
    if {"optimizer", "optimizer.batch_size"} <= set(varying) and _has_usual_batch_sizes(runs):
        varying.remove("optimizer.batch_size")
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


def _has_usual_batch_sizes(runs: pd.DataFrame) -> bool:
    """Whether each optimizer has its own default, such as one row for saga."""
    usual = {name: packaged(f"optimizer/{name}").get("batch_size", 0) for name in OPTIMIZERS}
    return bool((numbers_of(runs["optimizer.batch_size"]).fillna(0) == runs["optimizer"].map(usual).fillna(0)).all())


def value_text(value: Any) -> str:
    if pd.isna(value):
        return ""
    return f"{value:.12g}".replace("e-0", "e-") if isinstance(value, float) else str(value)


def setting_texts(values: "pd.Series[Any]") -> "pd.Series[str]":
    codes, distinct = pd.factorize(values)
    texts = [*map(value_text, distinct), "all" if values.name == "optimizer.batch_size" else ""]  # -1 is missing
    return pd.Series([texts[code] for code in codes], values.index, dtype=str)


def rounded(values: "pd.Series[Any]") -> "pd.Series[Any]":
    """The long numbers that a search draws get three digits, where that keeps them apart."""
    if not any(isinstance(value, float) and float(f"{value:.5g}") != value for value in values.dropna().unique()):
        return values
    rounded = values.map(lambda value: float(f"{value:.3g}") if isinstance(value, float) else value)
    return rounded if rounded.nunique() == values.nunique() else values


def labels(settings: pd.DataFrame, keys: Sequence[str], names: Mapping[str, str] | None = None) -> "pd.Series[str]":
    """Each row's name, such as 'momentum lr=0.1'. `names` gives other words for the keys."""
    names = names or short_names(keys)
    if "data" in keys:  # a function's name says all
        settings = settings.assign(data=settings["data"].mask(settings["data"] == NO_DATA.name))
    words = [
        [text if key in JOB_GROUPS or not text else f"{names[key]}={text}" for text in setting_texts(settings[key])]
        for key in keys
    ]
    texts = [" ".join(word[row] for word in words if word[row]) for row in range(len(settings))]
    return pd.Series(texts, settings.index, dtype=str)


def in_order(settings: pd.DataFrame, keys: Sequence[str]) -> pd.DataFrame:
    """Sorted by these keys' values: numbers first and by size, then text."""
    parts = [part for key in keys for part in _order_of(settings[key])]
    return settings.iloc[np.lexsort(parts[::-1])] if parts else settings


def numbers_of(values: "pd.Series[Any]") -> "pd.Series[float]":
    """NaN where a value is text, as `auto` is. Where all rates are such as 1.9/L, it gives their multiples."""
    numbers = pd.to_numeric(values, errors="coerce").astype(float)
    return numbers if numbers.notna().any() else _multiples(values)


def is_per_curvature(settings: pd.DataFrame) -> bool:
    """Whether the rates are written as multiples of 1/L, and none as a number."""
    rates = settings.get("optimizer.lr", pd.Series())
    return bool((numbers_of(rates) == _multiples(rates)).any())


def _order_of(values: "pd.Series[Any]") -> list["pd.Series[Any]"]:
    return [numbers_of(values), _multiples(values), values.map(value_text)]


def _multiples(values: "pd.Series[Any]") -> "pd.Series[float]":
    if values.name != "optimizer.lr":
        return pd.Series(np.nan, values.index)
    return pd.to_numeric(values.astype(str).str.extract(f"(.*){PER_CURVATURE}$")[0], errors="coerce").astype(float)
