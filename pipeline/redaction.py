"""Keeping the passwords and tokens in URIs out of everything that is shown or stored."""

import re
from urllib.parse import unquote

# Up to the last @, since people do not always escape the ones in their passwords.
_CREDENTIALS = re.compile(r"(?<=://)((?:[^\s:/@]*:)(?=[^\s]*@))?((?(1)\S*|[^\s/@]+))(?=@)")
_QUERY = re.compile(r"([?&;][\w.-]*(?:pass|pwd|token|secret|key|sig|auth|credential)[\w.-]*=)([^\s&;'\"]+)", re.I)


def redact(text: str, uri: str = "") -> str:
    """Given the URI, also hide the pieces of its secrets that a library's message may quote out of place."""
    for pattern in (_CREDENTIALS, _QUERY):
        text = pattern.sub(lambda match: f"{match[1] or ''}***", text)
        for _, secret in pattern.findall(uri):
            for piece in sorted({secret, unquote(secret), *re.split(r"[@/:?#]", secret)}, key=len, reverse=True):
                if len(piece) > 3:
                    text = re.sub(rf"(?<!\w){re.escape(piece)}(?!\w|://)", "***", text)
    return text
