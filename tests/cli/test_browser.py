"""MLflow's UI in a real browser."""

import shutil
import signal
import socket
import subprocess

from playwright.sync_api import expect

from tests.helpers import GDSWEEP, free_port, shell
from tests.servers import family, is_alive


def test_the_printed_link_opens_on_the_comparison(store, page):
    shell("run", "experiment=learning_rates")
    shutil.move("runs", "moved")
    command = [*GDSWEEP, "ui", "--no-browser", "--port", str(free_port()), "--uri", "moved/mlflow.db"]
    page.route(lambda url: not url.startswith("http://127.0.0.1"), lambda route: route.abort())
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as ui:
        try:
            charts, table = (ui.stdout.readline().split()[-1] for _ in range(2))
            page.goto(charts)
            assert shell("run", "optimizer.lr=0.1,0.2", "tracking.uri=moved").returncode == 0  # while the UI reads
            expect(page.get_by_text("33 matching runs")).to_be_visible()
            expect(
                page.locator(".js-plotly-plot").first.locator(".scatterlayer .trace path.js-line").nth(32)
            ).to_be_attached()
            assert page.evaluate("document.querySelector('.js-plotly-plot').layout.yaxis.type") == "log"
            expect(page.get_by_text("Parallel Coordinates")).to_be_visible()
            page.goto("about:blank")
            page.goto(table)
            expect(page.get_by_text("42 matching runs")).to_be_visible()
            for column in ("optimizer.lr", "status", "iterations", "theta/x1"):
                expect(page.get_by_role("columnheader").get_by_text(column, exact=True)).to_be_visible()
            best = page.locator("[row-index='0']").get_by_text("optimizer=gd lr=1.0")
            best.click()
            page.get_by_role("tab", name="Artifacts").click()
            expect(page.get_by_text("result.json").first).to_be_visible()
        finally:
            members = family(ui)
            ui.send_signal(signal.SIGINT)
    assert ui.returncode == 0 and len(members) > 1 and not any(map(is_alive, members))


def test_a_taken_port(cli, store):
    cli("run", "optimizer.lr=0.1,0.2")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "is taken" in cli("ui", "--no-browser", "--port", str(taken.getsockname()[1]), code=2).text
