"""The docs' commands run, and their links lead somewhere."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pipeline
from pipeline.jobs.schema import KEYS, OPTIONS
from tests.helpers import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCKS = {page: re.findall(r"^```(sh|python|yaml|libsvm)\n(.*?)^```", page.read_text(), re.M | re.S) for page in PAGES}


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCKS[page]], ids=lambda page: page.name)
def test_the_examples_run(cli, store, page):
    rng = np.random.default_rng(0)
    houses = pd.DataFrame({"area": rng.uniform(40, 200, 30), "town": rng.choice(["east", "west"], 30)})
    houses["price"] = 3 * houses["area"] + rng.normal(size=30)
    houses.to_csv("houses.csv", index=False)
    houses.to_excel("houses.xlsx", index=False)
    shutil.copytree(ROOT / "docs" / "plugins", "mine")
    for language, block in BLOCKS[page]:
        if language == "yaml":
            Path("mine/experiment").mkdir()
            Path("mine/experiment/damping.yaml").write_text(block)
        elif language == "libsvm":
            Path("rows.svm").write_text(block)
        elif language == "python":
            exec(block, {})
        else:
            for command, *words in (shlex.split(line, comments=True) for line in block.splitlines()):
                assert command == "gdsweep"
                cli(*(pipeline.load().runs["run_id"][0] if word == "RUN_ID" else word for word in words))


def test_the_plug_ins_shown_are_the_ones_tested():
    shown = {block for language, block in BLOCKS[ROOT / "docs" / "plugins.md"] if language == "python"}
    assert shown == {file.read_text() for file in (ROOT / "docs" / "plugins").rglob("*.py")}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            assert anchor in [
                title.lower().replace(" ", "-").replace("'", "")
                for title in re.findall(r"^#+ (.*)", target.read_text(), re.M)
            ]


def test_every_key_and_option_is_documented():
    text = "".join(page.read_text() for page in PAGES)
    for word in [*KEYS, *(option for options in OPTIONS.values() for option in options)]:
        assert re.search(rf"`(\w+\.)?{word.rpartition('.')[2]}[`=]", text), word


def test_ci_runs_the_readmes_test_command():
    (command,) = re.findall(r"uv (run pytest.*)", PAGES[0].read_text())
    assert command in (ROOT / ".ci" / "run").read_text()
