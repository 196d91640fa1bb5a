"""The manual's pages, and a reader who follows one word for word.

The reader runs `sh` and `python` blocks, and saves a block that has a `file=PATH` after its language. A `text` block
straight after one that is run is its output, in which a line of `...` stands for any lines.
"""

import io
import math
import os
import re
import shlex
import shutil
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from pipeline.cli import main
from tests.helpers import ROOT

DOCS = ROOT / "docs"
LESSONS = [ROOT / "README.md", DOCS / "tutorial.md", *sorted(DOCS.glob("guides/*.md"))]  # begun in an empty folder
PAGES = [*LESSONS, *(page for page in sorted(DOCS.glob("*.md")) if page not in LESSONS)]
SERVER = "http://127.0.0.1:5000"  # the reader is given a server of the tests in its place
COLUMNS = "100"
ROUNDING = 1e-9  # a printed number below this is at the mercy of the machine's last bits

_BLOCK = re.compile(r"^```(\w+)(?: file=(\S+))?\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.M | re.S)
_RUN_ID = re.compile(r"(?<![\w.])[0-9a-f]{8}(?:[0-9a-f]{24})?\b")
_NUMBER = re.compile(r"(-?\d+(?:\.\d+)?(?:e[-+]?\d+)?)")


@dataclass(frozen=True)
class Block:
    language: str
    file: str | None
    code: str
    shown: str | None


def blocks_of(page):
    return [Block(*found.groups()) for found in _BLOCK.finditer(page.read_text())]


def has_examples(page):
    return any(block.language in ("sh", "python") for block in blocks_of(page))


def needs_server(page):
    return any(block.language == "sh" and SERVER in block.code for block in blocks_of(page))


def links_of(page):
    """Each as its file and its anchor."""
    prose = re.sub(r"`[^`]*`", "", _BLOCK.sub("", page.read_text()))
    found = re.findall(r"\]\(([^)#]*)#?([^)]*)\)", prose)
    return [((page.parent / file).resolve() if file else page, anchor) for file, anchor in found]


def anchors_of(page):
    titles = re.findall(r"^#+ (.*)", _BLOCK.sub("", page.read_text()), re.M)
    return [re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles]


def drawn_pictures():
    """The PNG files in the working directory, by the names that they would have in docs/pictures."""
    return {"-".join(file.parts): file for file in Path().rglob("*.png")}


class Reader:
    """Works in the current folder, and changes os.environ."""

    def __init__(self, page, server=None):
        self.page, self.server = page, server
        self.run_id = None  # what RUN_ID stands for
        self.names = {}  # of Python

    def outputs(self):
        """Each block whose output is shown, with what it really printed."""
        os.environ["COLUMNS"] = COLUMNS
        if self.page not in LESSONS:
            _lay_out_own_files()
        for block in blocks_of(self.page):
            with redirect_stdout(io.TextIOWrapper(io.BytesIO(), "utf-8")) as out, redirect_stderr(out):
                self._follow(block, out)
            if block.shown is not None:
                yield block, _text_of(out)

    def _follow(self, block, out):
        if block.file:
            Path(block.file).parent.mkdir(parents=True, exist_ok=True)
            Path(block.file).write_text(block.code)
        elif block.language == "python":
            exec(block.code, self.names)
        elif block.language == "sh":
            for line in block.code.replace("\\\n", " ").splitlines():
                earlier = len(_text_of(out))
                assert self._type(line) == 0, f"{line}\n{_text_of(out)}"
                self.run_id = _named_run(_text_of(out)[earlier:]) or self.run_id

    def _type(self, line):
        if SERVER in line:
            line = line.replace(SERVER, self.server)
        match shlex.split(line.replace("RUN_ID", str(self.run_id)), comments=True):
            case ["gdsweep", *words]:
                try:
                    return main(words)
                except SystemExit as ending:  # of --help
                    return ending.code
            case ["export", setting]:
                os.environ.update([setting.split("=", 1)])
                return 0
        raise AssertionError(f"Only gdsweep and export can be run. Put this in a bash block: {line}")


def _named_run(printed):
    """The run that the output suggests to show or to predict with, or else its first."""
    found = re.findall(rf"gdsweep (?:show|predict) ({_RUN_ID.pattern})", printed) or _RUN_ID.findall(printed)
    return found[0] if found else None


def _text_of(out):
    out.flush()
    lines = out.buffer.getvalue().decode().splitlines()
    return "".join(f"{line.rstrip()}\n" for line in lines if not line.startswith("Compiling"))


def _lay_out_own_files():
    """What the reference pages take the reader to have."""
    rng = np.random.default_rng(0)
    houses = pd.DataFrame({"area": rng.uniform(40, 200, 30), "town": rng.choice(["east", "west"], 30)})
    houses["price"] = 3 * houses["area"] + rng.normal(size=30)
    houses.to_csv("houses.csv", index=False)
    houses.to_excel("houses.xlsx", index=False)
    shutil.copytree(DOCS / "plugins", "mine")


def agrees(shown, printed):
    """Whether they are the same, but for run ids, spacing, rounding and the lines left out."""
    pieces, words = [_words(piece) for piece in re.split(r"^\.\.\.\n", shown, flags=re.M)], _words(printed)
    if len(pieces) == 1:
        return _same(pieces[0], words)
    first, *middle, last = pieces
    start = len(first)
    for piece in middle:
        places = (place for place in range(start, len(words)) if _same(piece, words[place : place + len(piece)]))
        start = next(places, math.inf) + len(piece)
        if start > len(words):
            return False
    end = len(words) - len(last)
    return end >= start and _same(first, words[: len(first)]) and _same(last, words[end:])


def _words(text):
    return _NUMBER.sub(r" \1 ", _RUN_ID.sub("ID", text.replace("─", ""))).split()


def _same(shown, printed):
    return len(shown) == len(printed) and all(map(_same_word, shown, printed))


def _same_word(shown, printed):
    if _NUMBER.fullmatch(shown) and _NUMBER.fullmatch(printed):
        return math.isclose(float(shown), float(printed), rel_tol=1e-6, abs_tol=ROUNDING)
    return shown == printed
