"""The manual's examples run and print what it shows, its links lead somewhere, and its list of keys is the parts'."""

import os
import re
from unittest.mock import patch

import pytest

from pipeline.jobs.folder import PACKAGED
from pipeline.jobs.schema import KEYS, OPTIONS
from tests.helpers import ROOT
from tests.manual.keys import generated
from tests.manual.pages import (
    DOCS,
    PAGES,
    Reader,
    agrees,
    anchors_of,
    blocks_of,
    drawn_pictures,
    has_examples,
    links_of,
    needs_server,
)

README, CHANGELOG = ROOT / "README.md", ROOT / "CHANGELOG.md"
SCREENSHOTS = {"report.png", "mlflow.png"}


@pytest.mark.parametrize("page", [page for page in PAGES if has_examples(page)], ids=lambda page: page.name)
def test_the_examples_print_and_draw_what_is_shown(page, store, request):
    reader = Reader(page, request.getfixturevalue("server").uri if needs_server(page) else None)
    with patch.dict(os.environ):
        for block, printed in reader.outputs():
            assert agrees(block.shown, printed), f"{block.code}{printed}\nRun: python -m tests.manual examples"
    assert {file.name for file, _ in links_of(page) if file.suffix == ".png"} - SCREENSHOTS <= set(drawn_pictures())


@pytest.mark.parametrize(
    ("shown", "expected"),
    [
        ("Run 0123abcd\nconverged   in 12 steps\ngap 3e-20\n", True),
        ("...\nconverged in 12 steps\n...\n", True),
        ("Run 0123abcd\n...\ngap 1e-22\n", True),
        ("Run 0123abcd\nconverged in 13 steps\ngap 1e-22\n", False),
        ("Run 0123abcd\nconverged in 12 steps\n", False),
        ("...\nstalled in 12 steps\n...\n", False),
        ("...\ngap 1e-5\n", False),
        ("...\ngap 1e-22\n...\nconverged\n...\n", False),
        ("converged in 12 steps\n...\n", False),
        ("", False),
    ],
)
def test_only_ids_spacing_and_rounding_may_differ(shown, expected):
    assert agrees(shown, "Run 9e64c3f8\nconverged in 12 steps\ngap 1e-22\n") == expected


def test_the_plug_ins_shown_are_the_ones_tested():
    shown = {block.code for block in blocks_of(DOCS / "plugins.md") if block.language == "python"}
    assert shown == {file.read_text() for file in (DOCS / "plugins").rglob("*.py")}


@pytest.mark.parametrize("page", [*PAGES, CHANGELOG], ids=lambda page: page.name)
def test_links(page):
    for file, anchor in links_of(page):
        assert file.exists()
        assert not anchor or anchor in anchors_of(file), f"{file.name}#{anchor}"


def test_the_readme_leads_to_every_page_and_every_picture_is_shown():
    assert {file for file, _ in links_of(README)} >= {*PAGES, CHANGELOG} - {README}
    assert {file for page in PAGES for file, _ in links_of(page)} >= set((DOCS / "pictures").iterdir())


def test_the_list_of_keys_is_not_stale():
    for file, content in generated().items():
        assert file.read_text() == content, "Run: python -m tests.manual keys"


def test_help_and_the_manual_say_what_each_key_means(cli):
    printed, page = cli("run", "--help").text, (DOCS / "keys.md").read_text()
    for name, key in KEYS.items():
        assert f"{name} {key.meaning}" in printed and f"`{name}` | {key.meaning}" in page


def test_every_option_preset_and_flag_is_described(cli, capsys):
    text = "".join(page.read_text() for page in PAGES)
    presets = [file.stem for file in (PACKAGED / "experiment").iterdir()]
    for option in [*presets, *(option for options in OPTIONS.values() for option in options)]:
        assert re.search(rf"^\|[^|]*`{option}`", text, re.M), option

    def help_of(*command):
        with pytest.raises(SystemExit):
            cli(*command, "--help")
        return capsys.readouterr().out

    for command in set(re.findall(r"^    (\w+) ", help_of(), re.M)) - {"run"}:
        (row,) = re.findall(rf"^\| `{command}\b.*", (DOCS / "commands.md").read_text(), re.M)
        assert set(re.findall(r"--[\w-]+", help_of(command))) - {"--help", "--uri"} == set(re.findall(r"--[\w-]+", row))


def test_ci_runs_the_readmes_test_command():
    (command,) = re.findall(r"uv (run pytest.*)", README.read_text())
    assert command in (ROOT / ".ci" / "run").read_text()
