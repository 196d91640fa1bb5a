"""Text for MLflow's descriptions, which are Markdown. Users' text stays text."""

import html
import re
from collections.abc import Callable, Sequence

from pipeline.support.words import printable

# Besides the marks themselves: what would begin a link, an emoji or an ellipsis. An underscore within a word is none.
_MARKS = re.compile(r"[\\`*\[\]<>&|~@#]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.|\.(?=\.)", re.IGNORECASE)
SHELL_WORD = r"""(?:'[^']*'|"[^"]*"|\S)+"""
COMMAND_WIDTH = 76
_MARKS_IN_HTML = re.compile(r"[`~<>&]")


def prose(text: str) -> str:
    """The text escaped and on one line. It must not stand at the beginning of a line."""
    return _MARKS.sub(_entity, printable(" ".join(text.split())))


def preformatted(*lines: str) -> str:
    text = "\n".join(printable(line).replace("\n", r"\n") for line in lines)
    return f"<pre>{_MARKS_IN_HTML.sub(_entity, text)}</pre>"


def command(line: str) -> str:
    """Continued on several lines as a shell allows, since one long line would push MLflow's page off the screen."""
    first, *words = re.findall(SHELL_WORD, line)
    lines = [first]
    for word in words:
        if len(lines[-1]) + len(word) < COMMAND_WIDTH:
            lines[-1] += f" {word}"
        else:
            lines[-1:] = f"{lines[-1]} \\", f"  {word}"
    return preformatted(*lines)


def commands_replaced(text: str, program: str, replacement: Callable[[str], str]) -> str:
    """The text with each `command` of that program replaced by what is made of its line."""

    def replaced(block: re.Match[str]) -> str:
        return replacement(html.unescape(block[1]).replace(" \\\n  ", " "))

    return re.sub(f"<pre>({program} [^<]*)</pre>", replaced, text)


def table(rows: Sequence[Sequence[str]]) -> str:
    """Aligned with spaces, since MLflow leaves none between the cells of a Markdown table."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return preformatted(*("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows))


def _entity(mark: re.Match[str]) -> str:
    return f"&#{ord(mark[0])};"
