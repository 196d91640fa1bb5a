"""Overrides as people type them, in the form that Hydra's grammar wants."""

import re
from functools import lru_cache
from pathlib import Path
from typing import Any

from hydra._internal.grammar import grammar_functions
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import ChoiceSweep, Override, Quote, QuotedString, RangeSweep
from hydra.errors import HydraException

from pipeline.jobs.axes import range_values
from pipeline.jobs.keys import GROUPS
from pipeline.support.errors import GdsweepError
from pipeline.support.kinds import ListOf, Text
from pipeline.support.parts import Key

LONGEST_FILE_NAME = 255
_IN_A_SECRET = re.compile(r":.*\$\{.*@|\?.*\$\{")  # a URI's password may hold ${, which is then no interpolation
_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""")


def in_hydras_grammar(argument: str) -> str:
    prefixed, equals, value = argument.partition("=")
    key = prefixed.lstrip("+")
    if not equals and not argument.startswith("~"):
        raise GdsweepError(f"'{argument}' is no override. Write KEY=VALUE, and quote it if it holds spaces.")
    if key in GROUPS or key == "experiment":
        return f"{key}={value}"  # Hydra users type +experiment=NAME by habit
    if key.startswith("tracking.tags."):  # any text, whether or not a config has that tag already
        return f"++{key}={_quote(value)}"
    items, kind = _items(value), declared.bare_kind if (declared := _declared(key)) else None
    if isinstance(kind, ListOf) and len(items) > 1 and not all(item.startswith("[") for item in items):
        raise GdsweepError(f"{key}={value} would be a sweep. For one list, write '{key}=[{value}]'.")
    if value == "null" or value.startswith("choice("):
        return argument
    if key == "tracking.uri" and _IN_A_SECRET.search(value) and "${oc." not in value and not _QUOTED.fullmatch(value):
        value = literal(value)
    elif isinstance(kind, Text):
        is_file = key == "data.path" and len(value) < LONGEST_FILE_NAME and Path(value).expanduser().exists()
        value = _quote(value) if kind.may_hold_commas or is_file else ",".join(map(_quote, items))
    elif isinstance(kind, ListOf) and isinstance(kind.item, Text):
        value = ",".join(map(_quote_names, items))
    return prefixed + equals + value


def literal(text: str) -> str:
    """The text as an override's value, with nothing in it taken for a sweep or an interpolation."""
    escaped = re.sub(r"(\\*)\$\{", r"\1\1\\${", text)
    return QuotedString(escaped, Quote.single).with_quotes()


@lru_cache(maxsize=256)
def parse(line: str) -> Override:
    parser = OverridesParser.create()
    parser.functions.functions["sort"] = _sort
    try:
        return parser.parse_overrides([line])[0]
    except HydraException as error:
        key = line.partition("=")[0]
        wants = f" It takes {declared.kind.wants}." if (declared := _declared(key)) else ""
        cause = str(error.__cause__ or error).splitlines()[0]  # a function's own fault, or else the grammar's
        raise GdsweepError(f"Cannot read {line}: {cause.rstrip('.')}.{wants}") from None


def is_plain(override: Override) -> bool:
    """Whether it only sets one key's value, which can be done without composing the config again."""
    key = override.key_or_group
    if override.is_hydra_override() or override.is_delete() or override.package:
        return False
    return bool(_declared(key)) or (key.count(".") == 1 and not override.is_add() and not override.is_force_add())


def _declared(key: str) -> Key | None:
    from pipeline.jobs.schema import KEYS  # it brings in every part and NumPy, which --help does without

    return KEYS.get(key)


def _sort(*items: Any, **named: Any) -> Any:
    """Hydra sorts a range by swapping its bounds, which changes its values. So it is written out first."""

    def written_out(item: Any) -> Any:
        if not isinstance(item, RangeSweep):
            return item
        return ChoiceSweep(item.tags, [*range_values(item.start, item.stop, item.step, what="the range")])

    return grammar_functions.sort(*map(written_out, items), **{name: written_out(one) for name, one in named.items()})


def _items(text: str) -> list[str]:
    """Split at the commas outside brackets and quotes."""
    items, depth, start, at = [], 0, 0, 0
    while at < len(text):
        opens_item = text[start:at].strip() == "" or text[at - 1] in "[,"
        if opens_item and (quoted := _QUOTED.match(text, at)):
            at = quoted.end()
            continue
        depth += (text[at] in "([{") - (text[at] in ")]}")
        if text[at] == "," and depth <= 0:
            items.append(text[start:at].strip())
            start = at + 1
        at += 1
    return [*items, text[start:].strip()]


def _quote(text: str) -> str:
    return text if _QUOTED.fullmatch(text) else QuotedString(text, Quote.single).with_quotes()


def _quote_names(text: str) -> str:
    if text.startswith("[") and text.endswith("]"):
        return f"[{','.join(_quote(name) for name in _items(text[1:-1]) if name)}]"
    return f"[{_quote(text)}]"
