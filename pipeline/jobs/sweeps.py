"""What a swept override stands for."""

import math
import random
from collections.abc import Sequence
from typing import Any

from hydra.core.config_loader import ConfigLoader
from hydra.core.override_parser.types import ChoiceSweep, Glob, IntervalSweep, Override, RangeSweep

from pipeline.jobs.axes import Axis, Interval, range_values
from pipeline.jobs.keys import GROUPS
from pipeline.jobs.overrides import is_plain
from pipeline.jobs.schema import KEYS
from pipeline.support.errors import GdsweepError


def axis_of(override: Override, loader: ConfigLoader) -> Axis:
    key, sweep, line = override.key_or_group, override.value(), override.input_line
    prefix = None if is_plain(override) else override.get_key_element()
    values: Sequence[Any]
    if isinstance(sweep, IntervalSweep):
        return Axis(key, _interval(override, sweep), prefix)
    if "log" in getattr(sweep, "tags", ()):
        raise GdsweepError(f"{line}: the log tag needs an interval, as in tag(log,interval(1e-4,1)).")
    if isinstance(sweep, RangeSweep):
        values = range_values(sweep.start, sweep.stop, sweep.step, what=str(line))
    elif isinstance(sweep, ChoiceSweep):
        convert = Override._get_value_element_as_str if prefix else Override._convert_value
        values = [convert(value) for value in sweep.list]
    elif isinstance(sweep, Glob) and key in GROUPS:
        values = sweep.filter(loader.get_group_options(key))
    else:
        raise GdsweepError(f"{line}: glob chooses among a group's options, and {key} is no group.")
    if not values:
        hint = f"The options are {', '.join(loader.get_group_options(key))}." if key in GROUPS else "Check its bounds."
        raise GdsweepError(f"{line} gives no values, so the sweep is empty. {hint}")
    if getattr(sweep, "shuffle", False):  # in the same order each time, so that the sweep can be resumed
        values = random.Random(key).sample(values, len(values))
    return Axis(key, values, prefix, isinstance(sweep, Glob))


def _interval(override: Override, sweep: IntervalSweep) -> Interval:
    assert sweep.start is not None and sweep.end is not None
    key, log = override.key_or_group, "log" in sweep.tags
    if not -1e300 < sweep.start < sweep.end < 1e300 or (log and sweep.start <= 0):
        wanted = "finite, rising and above 0" if log else "finite and rising"
        raise GdsweepError(f"{override.input_line}: the bounds must be {wanted}.")
    whole = isinstance(sweep.start, int) or (key in KEYS and getattr(KEYS[key].bare_kind, "whole", False))
    if whole and math.ceil(sweep.start) > sweep.end:
        raise GdsweepError(f"{override.input_line} holds no whole number, which {key} must be.")
    return Interval(sweep.start, sweep.end, log, whole)
