"""The list of keys, from what the parts declare and conf/ sets: docs/keys.md, and the end of `gdsweep run --help`."""

import textwrap
from functools import cache
from typing import NamedTuple

from omegaconf import OmegaConf

from pipeline.jobs.folder import KEY_LIST, PACKAGED
from pipeline.jobs.keys import flat
from pipeline.jobs.options import LAUNCH_PARTS
from pipeline.jobs.schema import OPTIONS
from pipeline.support.words import as_text, either
from tests.helpers import ROOT

INTRODUCTION = """\
<!-- Written by `python -m tests.manual keys`, from the parts' declarations and conf/. Edit those. -->
# Keys

A **key** is one setting. You set it with `KEY=VALUE`, as in `gdsweep run optimizer.lr=0.1`. This page lists every key,
and `gdsweep run --help` prints the same text. `null` means that a key is not set, and `auto` that gdsweep works the
value out. [Configs](config.md) says how to sweep keys, and [Data and models](problems.md) and
[Optimizers](optimizers.md) describe the options.
"""
LAUNCH = "Keys of the launch"
NAME_WIDTH, WIDTH = 27, 100


class Entry(NamedTuple):
    name: str
    meaning: str
    takes: str
    default: str


def generated():
    """The content of each file."""
    sections = {group: _entries(group, options) for group, options in OPTIONS.items()}
    sections[LAUNCH] = [entry for part in LAUNCH_PARTS for entry in _entries(part.group, {"": part})]
    return {ROOT / "docs" / "keys.md": _page(sections), KEY_LIST: _help(sections)}


def _entries(group, options):
    """A key has an entry for each meaning that its options give it."""
    owners = {}
    for option, part in options.items():
        for field, key in part.declared_keys().items():
            owners.setdefault(part.full_name(field), {}).setdefault((key.meaning, key.kind.wants), {})[option] = key
    return [
        Entry(name, f"{meaning}.{_condition(group, keys, options)}", wants, _default(group, name, keys))
        for name, meanings in owners.items()
        for (meaning, wants), keys in meanings.items()
    ]


def _condition(group, keys, options):
    others, key = [option for option in options if option not in keys], next(iter(keys.values()))
    needs = f" It needs {key.needs}." if key.applies else ""
    if not others:
        return needs
    if len(others) < len(keys):
        return f" Not with {group}={either(others)}.{needs}"
    return f" Only with {group}={either(list(keys))}.{needs}"


def _default(group, name, options):
    """The value that most options have, and then the others."""
    holders = {}
    for option in options:
        values = dict(_values(PACKAGED / "config.yaml"))
        if option:
            own = _values(PACKAGED / group / f"{option}.yaml")
            values |= own if group in own else {f"{group}.{field}": value for field, value in own.items()}
        holders.setdefault(as_text(values[name]), []).append(option)
    usual, *rest = sorted(holders, key=lambda value: -len(holders[value]))
    return "; ".join([usual, *(f"{value} with {either(holders[value])}" for value in rest)])


@cache
def _values(file):
    return flat(OmegaConf.to_container(OmegaConf.load(file)))


def _page(sections):
    lines = [INTRODUCTION]
    for title, entries in sections.items():
        lines += [f"## {title}\n", "| Key | Meaning | Takes | Default |", "|---|---|---|---|"]
        lines += [f"| `{entry.name}` | {entry.meaning} | {entry.takes} | {entry.default} |" for entry in entries]
        lines.append("")
    return "\n".join(lines)


def _help(sections):
    def paragraph(entry):
        text = f"{entry.meaning} Takes {entry.takes}. Default: {entry.default}."
        name = f"  {entry.name} ".ljust(NAME_WIDTH)
        return textwrap.fill(text, WIDTH, initial_indent=name, subsequent_indent=" " * NAME_WIDTH)

    return "\n\n".join("\n".join(map(paragraph, entries)) for entries in sections.values()) + "\n"
