"""Keeping the passwords and tokens in URIs out of everything that is shown or stored."""

import itertools
import os
import re
from collections.abc import Sequence
from urllib.parse import unquote

# Up to the last @, since people do not always escape the ones in their names and passwords.
_CREDENTIALS = re.compile(r"(?<=://)([^\s:/]*:(?=\S*@))?((?(1)\S*|[^\s/]+))(?=@)")
SECRET_WORD = "pass|pwd|token|secret|key|sig|auth|credential"  # in the name of a value
_SECRET_KEY = rf"[?&;][\w.-]*(?:{SECRET_WORD})[\w.-]*="
_QUERY = re.compile(rf"({_SECRET_KEY})([^\s&'\"]+)", re.I)
# Where the URI stands alone, its secrets may hold anything, and its scheme may be mistyped.
_ALONE = re.compile(r"(?:[\w+]+:/+)?(?:[^:/]*:)?(.*)@", re.S), re.compile(rf".*?{_SECRET_KEY}([^&]+)", re.I | re.S)


def redact(text: str, *uris: str) -> str:
    """The text with the secrets of any URI hidden.

    Given the URIs, it also hides the pieces of their secrets that a library's message may quote out of place.
    """
    secrets = [
        found[1]
        for uri in uris
        if not uri.startswith("sqlite:") and ":" in uri
        for p in _ALONE
        if (found := p.match(uri))
    ]
    for secret in secrets:
        for piece in sorted({secret, unquote(secret), *re.split(r"[@/:?#${}\s]", secret)}, key=len, reverse=True):
            if len(piece) > 3:
                text = re.sub(rf"(?<!\w){re.escape(piece)}(?!\w|://)", "***", text)
    for pattern in (_CREDENTIALS, _QUERY):
        text = pattern.sub(lambda match: f"{match[1] or ''}***", text)
    return text


def uris_in(arguments: Sequence[str]) -> list[str]:
    """The URIs of a command line and the environment, which may hold a password."""
    named = [word.partition("=")[2].strip("'\"") for word in arguments if word.partition("=")[0].endswith("uri")]
    following = [word for flag, word in itertools.pairwise(arguments) if flag == "--uri"]
    return [*named, *following, os.environ.get("MLFLOW_TRACKING_URI", "")]
