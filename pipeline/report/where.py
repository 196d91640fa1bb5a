"""Filters in MLflow's style, with numbers compared as numbers."""

import operator
import re
from collections.abc import Callable
from typing import Any

import pandas as pd

from pipeline.report.settings import full_name, value_text
from pipeline.support.errors import GdsweepError

_CLAUSE = re.compile(
    r"""\s*(?P<kind>(?:params|metrics|tags|attributes)\.)?(?P<key>`[^`]+`|"[^"]+"|[^\s<>=!]+)
    \s*(?P<test><=|>=|!=|==|=|<|>|i?like\b)\s*(?P<value>'[^']*'|"[^"]*"|[^\s'"]+)\s*(?:and\s+(?=\S)|$)""",
    re.IGNORECASE | re.VERBOSE,
)
_HEADERS = {"gap": "final_gap", "loss": "final_loss", "evals": "evals_to_converge", "steps": "iterations"}
_ORDERS: dict[str, Callable[[Any, Any], Any]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def where(runs: pd.DataFrame, condition: str) -> pd.DataFrame:
    at, total = 0, len(runs)
    while at < len(condition):
        clause = _CLAUSE.match(condition, at)
        if not clause:
            raise GdsweepError(
                f"Cannot read the filter at '{condition[at:]}'. Write it as \"optimizer = gd and lr < 0.1\"."
            )
        name, value, at = clause["key"].strip('`"'), clause["value"], clause.end()
        if (tag := f"{clause['kind']}{name}") in runs:  # it may be named like a setting
            name = tag
        key = full_name(_HEADERS.get(name, name), list(runs.columns), "setting or metric")
        runs = runs[_holds(runs[key], clause["test"].lower(), value[1:-1] if value[0] in "'\"" else value)]
    if runs.empty:
        raise GdsweepError(f"None of the {total:,} runs passes the filter {condition}.")
    return runs


def _holds(column: "pd.Series[Any]", test: str, value: str) -> "pd.Series[bool]":
    texts, numbers = column.map(value_text).astype(str), column.map(_number).astype(float)
    if test.endswith("like"):
        pattern = re.escape(value).replace("%", ".*").replace("_", ".")
        return texts.str.fullmatch(pattern, case=test == "like")
    if test in _ORDERS:
        if pd.isna(_number(value)):
            raise GdsweepError(f"The filter's {test} needs a number; got '{value}'.")
        return _ORDERS[test](numbers, _number(value))
    equal = (texts == value) | (numbers == _number(value))
    return ~equal if test == "!=" else equal


def _number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        return float("nan")
