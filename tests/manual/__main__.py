"""Makes the generated parts of the manual again."""

import argparse
import os
import shutil
import subprocess
import tempfile
from contextlib import chdir
from pathlib import Path
from unittest.mock import patch

from PIL import Image

from pipeline.tracking.sqlite_file import create_database
from tests.helpers import GDSWEEP, free_port
from tests.manual.keys import generated
from tests.manual.pages import DOCS, PAGES, Reader, agrees, drawn_pictures, links_of, needs_server
from tests.servers import MlflowServer

PICTURES = DOCS / "pictures"
FIGURE_WIDTH, SCREEN_WIDTH, COLOURS = 640, 1100, 256


def keys(_):
    """docs/keys.md, and the list in gdsweep run --help"""
    for file, content in generated().items():
        file.write_text(content)


def examples(names):
    """the outputs that no longer agree, and the pictures, of the named pages or of all"""
    for page in (page for page in PAGES if page.stem in names or not names):
        with tempfile.TemporaryDirectory() as folder, chdir(folder), patch.dict(os.environ):
            create_database(Path("runs", "mlflow.db").absolute())
            if needs_server(page):
                Path("server").mkdir()
                with MlflowServer(Path("server").absolute(), empty=Path("runs", "mlflow.db")) as server:
                    _renew(Reader(page, server.uri))
            else:
                _renew(Reader(page))


def _renew(reader):
    text = reader.page.read_text()
    for block, printed in reader.outputs():
        if not agrees(block.shown, printed):
            before = f"{block.code}```\n\n```text\n"
            text = text.replace(f"{before}{block.shown}```", f"{before}{printed}```", 1)
            print(f"{reader.page.name} now has the whole output of {block.code.splitlines()[-1]}")
    reader.page.write_text(text)
    drawn = drawn_pictures()
    for file, _ in links_of(reader.page):
        if file.parent == PICTURES and file.name in drawn:
            _keep(drawn[file.name], file.name, FIGURE_WIDTH)


def screenshots(_):
    """the pictures of the report and of MLflow's UI, for which it needs Chromium"""
    from playwright.sync_api import sync_playwright

    from tests.conftest import OFFLINE

    with tempfile.TemporaryDirectory() as folder, chdir(folder), sync_playwright() as playwright:
        for command in ("run experiment=learning_rates", "report --out report.html"):
            subprocess.run([*GDSWEEP, *command.split()], check=True, stdout=subprocess.DEVNULL)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        tab = browser.new_page(viewport={"width": 1100, "height": 900})
        tab.goto(Path("report.html").absolute().as_uri())
        tab.screenshot(path="report.png")
        command = [*GDSWEEP, "ui", "--no-browser", f"--port={free_port()}"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as ui:
            try:
                link = next(word for line in ui.stdout for word in line.split() if word.startswith("http://"))
                tab.set_viewport_size({"width": 1700, "height": 950})
                tab.goto(link)
                tab.locator(".js-plotly-plot .scatterlayer .trace").first.wait_for(timeout=120_000)
                tab.wait_for_timeout(10_000)  # for the other curves. The page polls, so its network is never idle.
                tab.screenshot(path="mlflow.png")
            finally:
                ui.terminate()
        for name in ("report.png", "mlflow.png"):
            _keep(name, name, SCREEN_WIDTH)


def _keep(file, name, width):
    picture = Image.open(file).convert("RGB")
    picture.thumbnail((width, picture.height), Image.Resampling.LANCZOS)
    picture.quantize(COLOURS, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(PICTURES / name, optimize=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (keys, examples, screenshots)}
    parser = argparse.ArgumentParser("python -m tests.manual", description=__doc__)
    parser.add_argument("part", choices=parts, help="; ".join(f"{name}: {one.__doc__}" for name, one in parts.items()))
    parser.add_argument("pages", nargs="*", help="such as tutorial")
    options = parser.parse_args()
    for setting in ("MLFLOW_TRACKING_URI", "MLFLOW_EXPERIMENT_NAME", "MLFLOW_EXPERIMENT_ID"):
        os.environ.pop(setting, None)  # so that the examples reach nobody's store
    parts[options.part](options.pages)
