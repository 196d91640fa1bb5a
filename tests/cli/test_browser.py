"""MLflow's UI and the report, in a real browser."""

import os
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.helpers import GDSWEEP, free_port, shell
from tests.servers import family, is_alive

OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture
def page():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        assert not os.environ.get("CI"), "CI must have Chromium"
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=OFFLINE)
        expect.set_options(timeout=90_000)
        yield browser.new_page(viewport={"width": 2600, "height": 1200})
        browser.close()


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


def test_the_report_works_offline(cli, store, page):
    cli("run", "experiment=learning_rates")
    cli("report", "--out", "report.html")
    errors, requests = [], []
    page.on("console", lambda message: errors.append(message.text))
    page.on("pageerror", errors.append)
    page.on("request", lambda request: requests.append(request.url))
    page.goto(Path("report.html").absolute().as_uri())
    expect(page.locator(".winner")).to_contain_text("gd lr=1 is best")
    assert page.locator("figure svg").count() == 5
    assert not errors and [url for url in requests if not url.startswith("data:")] == [page.url]
    assert "above the stability limit" in page.content()
    assert cli(*page.locator("pre").inner_text().split()[1:]).out.startswith("identical")


def test_a_taken_port(cli, store):
    cli("run", "optimizer.lr=0.1,0.2")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "is taken" in cli("ui", "--no-browser", "--port", str(taken.getsockname()[1]), code=2).text
