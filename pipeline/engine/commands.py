"""A launch's command line, fit to be stored where others read it."""

import re
import shlex

from pipeline.jobs.keys import SECTIONS, group_of
from pipeline.jobs.plan import Plan
from pipeline.jobs.schema import KEYS
from pipeline.record.description import Commands
from pipeline.support.redaction import SECRET_WORD, redact
from pipeline.tracking.address import DEFAULT, Address

_NUMBER = re.compile(r"[-\d.e]{1,8}")


def commands_of(plan: Plan, address: Address, stood_in: bool) -> Commands:
    """The store is named by its address, since the environment may have given it, and without its credentials."""
    words = [_public(word, address) for word in plan.arguments if not word.lstrip("+").startswith("tracking.uri=")]
    return Commands(shlex.join(words), store_word(address), stood_in)


def store_word(address: Address) -> str:
    return "" if address.file == DEFAULT.absolute() else shlex.quote(address.public)


def _public(word: str, address: Address) -> str:
    typed, _, value = word.partition("=")
    key = typed.lstrip("+")
    if key in KEYS or key.startswith(("--", "hydra/")) or key == "experiment":
        shown = True
    else:  # a plug-in's key is among the params anyway. Any other may hold anything, as a launcher's setup does.
        shown = not re.search(SECRET_WORD, key, re.I) and (group_of(key) in SECTIONS or bool(_NUMBER.fullmatch(value)))
    uris = [address.uri, value.strip("'\"")] if "://" in value else [address.uri]
    return redact(word, *uris) if shown or not value else f"{typed}=***"
