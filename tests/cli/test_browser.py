"""MLflow's UI in a real browser."""

import shutil
import signal
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import expect

import pipeline
from pipeline.support import markdown
from tests.helpers import GDSWEEP, free_port, sql, wait_until
from tests.servers import family, is_alive

ROWS_IN_SIGHT = 13
# Without a graphics card, drawing them takes the processor from what they wait for.
STILL_SPINNERS = """const sheet = new CSSStyleSheet();
sheet.replaceSync("*, ::after { animation-iteration-count: 1 !important; animation-duration: 1ms !important }");
document.adoptedStyleSheets = [sheet];"""


@pytest.fixture
def page(page):
    """At the size of a laptop's screen."""
    page.set_viewport_size({"width": 1366, "height": 768})
    page.set_default_timeout(90_000)
    page.add_init_script(STILL_SPINNERS)
    return page


@contextmanager
def serving(*arguments):
    """Yields the process of `gdsweep ui`, and the two links that it prints."""
    with subprocess.Popen([*GDSWEEP, "ui", "--no-browser", *arguments], stdout=subprocess.PIPE, text=True) as ui:
        try:
            yield ui, *(ui.stdout.readline().split()[-1] for _ in range(2))
        finally:
            ui.send_signal(signal.SIGINT)


def expect_the_comparison(page, study):
    """The winner, the list in the ranking's order, and a readable curve for every run that did not diverge."""
    runs = study.ranked.runs.sort_values("place").query("status != 'diverged'")
    expect(page.get_by_text(study.winner)).to_be_in_viewport()
    expect(page.get_by_text(f"{len(runs)} matching runs")).to_be_visible()
    for row, name in enumerate(runs["name"][:ROWS_IN_SIGHT]):
        expect(page.locator(f"[row-index='{row}'] a")).to_have_text(name)
    curves, bars = page.locator(".js-plotly-plot").nth(0), page.locator(".js-plotly-plot").nth(1)
    expect(curves.locator(".scatterlayer path.js-line")).to_have_count(2 * len(runs))  # each as it is, and smoothed
    expect(bars.locator(".barlayer .point")).to_have_count(len(runs["evals"].dropna()))
    expect(curves).to_be_in_viewport(ratio=1)
    ticks = curves.locator(".ytick").all_text_contents()
    assert len(set(ticks)) == len(ticks) > 3 and curves.evaluate("chart => chart.layout.xaxis.type") == "log"


def cut_off(cells):
    """The texts that do not fit their cells."""
    is_cut = "one => [one, ...one.querySelectorAll('*')].some(part => part.scrollWidth > part.clientWidth + 1)"
    return cells.evaluate_all(f"cells => cells.filter({is_cut}).map(one => one.innerText)")


def test_the_view_outlasts_a_reload_back_and_more_jobs(cli, store, page):
    cli("run", "experiment=learning_rates")
    shutil.move("runs", "moved")
    with serving("--port", str(free_port()), "--uri", "moved") as (ui, charts, table):
        page.goto(charts)
        expect_the_comparison(page, study := pipeline.load(uri="moved"))
        assert page.get_by_text("momentum lr=0.001 s=0").count() and not cut_off(page.locator(".ag-row a"))

        page.locator("[row-index='0'] a").click()
        expect(page.get_by_text("gdsweep run experiment=learning_rates")).to_be_attached()
        assert page.get_by_role("link", name="Model registry").is_visible()  # which GenAI mode has not
        assert not page.get_by_text("0ms", exact=True).count()
        page.get_by_role("tab", name="Artifacts").click()
        expect(page.get_by_text("result.json").first).to_be_visible()
        page.evaluate("history.go(-2)")
        expect_the_comparison(page, study)

        cli("run", "experiment=learning_rates", "optimizer=adam", "optimizer.lr=1,4", "tracking.uri=moved")
        sql("UPDATE runs SET lifecycle_stage = 'deleted' WHERE name LIKE 'gd lr=1 %'", file="moved/mlflow.db")
        page.reload()
        expect(page.get_by_text("gd lr=0.5 is best")).to_be_visible()
        expect_the_comparison(page, pipeline.load(uri="moved"))

        page.goto(table)
        expect(page.get_by_text("45 matching runs")).to_be_visible()
        for column in ("rank", "status", "evals", "final_gap", "status_reason"):
            expect(page.get_by_role("columnheader").get_by_text(column, exact=True)).to_be_in_viewport(ratio=1)
        gaps = page.locator(".ag-cell[col-id='metrics.`final_gap`']")
        assert "e-2" in gaps.first.inner_text() and not cut_off(gaps)
    assert ui.returncode == 0


def test_one_click_keeps_the_view_on_a_teams_server(cli, page, server):
    sweep = "run", "optimizer.lr=0.1,0.5,4", "tracking.experiment=team"
    cli(*sweep, f"tracking.uri={server.uri}")
    printed = cli("ui", "--no-browser", "--uri", server.uri)
    assert 'Click "Override saved view"' in printed.text
    page.goto(printed.out.split()[1])
    page.get_by_role("button", name="Override saved view").click()
    page.locator("[row-index='0'] a").click()
    expect(page.get_by_text(f"--uri {server.uri}")).to_be_attached()
    page.get_by_text("Model training").click()
    page.go_back()
    page.go_back()
    expect_the_comparison(page, pipeline.load(uri=server.uri))

    cli(*sweep[::2], "optimizer=gd,nesterov", "optimizer.lr=1", f"tracking.uri={server.uri}")
    page.reload()
    expect(page.get_by_text("gd lr=1 is best")).to_be_visible()
    expect_the_comparison(page, pipeline.load(uri=server.uri))


def test_a_second_ui_uses_the_first_and_a_hang_up_ends_it(cli, store, page):
    name = "[a](b) <i>c</i> *d* _e_ `f` www.g.test :smile: @h ... &amp;"
    rows = [f"{value},{2 * value + value % 3}" for value in range(9)]
    Path("t.csv").write_text("\n".join([f"</pre>```{name[:20]},{name[:40]}", *rows]))
    run_id = pipeline.run("data=table", "data.path=t.csv", "optimizer.lr=0.01,0.02").runs["run_id"][0]
    other, port = shutil.copy(store, "other.db"), str(free_port())
    with serving("--port", port) as (ui, charts, _):
        again = cli("ui", "--no-browser", "--port", port)
        assert again.out.split()[1] == charts and "another gdsweep ui" in again.text
        assert "is taken" in cli("ui", "--no-browser", "--port", port, "--uri", other, code=2).text

        # MLflow's own Markdown shows users' text as it is.
        note = "SELECT value FROM tags WHERE key = 'mlflow.note.content' AND run_uuid = ?"
        text = f"{sql(note, run_id)[0][0]}\n\nAll: {markdown.prose(name)}"
        sql("UPDATE tags SET value = ? WHERE key = 'mlflow.note.content'", text)
        page.goto(f"http://127.0.0.1:{port}/#/experiments/1/runs/{run_id}")
        expect(page.get_by_text(f"The target is {name[:40]}.")).to_be_attached()
        expect(page.get_by_text(f"All: {name}", exact=True)).to_be_attached()
        expect(page.locator("pre").first).to_contain_text(f"</pre>```{name[:20]}")

        members = family(ui)
        ui.send_signal(signal.SIGHUP)
        wait_until(lambda: not any(map(is_alive, members)))
    socket.create_server(("127.0.0.1", int(port))).close()


def test_a_taken_port(cli, store):
    cli("run", "optimizer.lr=0.1,0.2")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "is taken" in cli("ui", "--no-browser", "--port", str(taken.getsockname()[1]), code=2).text
