"""The report in a real browser."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

import pipeline

pytestmark = pytest.mark.usefixtures("store")

# Where on the screen a curve is, at some share of its length.
POINT = """(path, share) => {
    const point = path.getPointAtLength(share * path.getTotalLength()).matrixTransform(path.getScreenCTM());
    return [point.x, point.y];
}"""


def open_report(page, study, width=1366, height=768):
    """Gives the errors and the requests of the page, as they come."""
    events = []
    page.on("console", lambda message: events.append(message.text))
    page.on("pageerror", events.append)
    page.on("request", lambda request: request.url.startswith(("data:", "file:")) or events.append(request.url))
    Path("report.html").write_text(study.report())
    page.set_viewport_size({"width": width, "height": height})
    page.goto(Path("report.html").absolute().as_uri())
    return events


def test_pointing_and_sorting(cli, page):
    study = pipeline.run("experiment=learning_rates")
    events = open_report(page, study)
    ranking, table = study.ranking(), page.locator("h2:text('Every setting') + div table")
    expect(page.locator(".winner")).to_contain_text("gd lr=1 is best")
    assert page.locator("h2").first.inner_text() == "Each optimizer at its best"

    third, curves = ranking["run_id"][2], page.locator("svg").last
    curve = curves.locator(f"g[data-run='{third}'] > path")
    curves.scroll_into_view_if_needed()
    x, y = curve.evaluate(POINT, 0.8)
    page.mouse.move(x + 4, y)  # near is enough
    expect(page.locator("#tip")).to_have_text(f"gd lr=0.1 run {third}")
    expect(table.locator("tr.picked td.run")).to_have_text(third[:8])
    expect(curve).to_have_css("stroke-width", "3px")

    table.locator("tbody tr").nth(1).click()
    page.mouse.move(0, 0)  # a click keeps it
    expect(page.locator("#tip code")).to_have_text(ranking["run_id"][1])
    expect(curves.locator("g.picked")).to_have_attribute("data-run", ranking["run_id"][1])
    expect(curves.locator(f"g[data-run='{third}']")).to_have_css("opacity", "0.2")

    def column(header):
        return table.locator(f"td:nth-child({['#', 'optimizer', 'lr', 'status', 'evals'].index(header) + 1})")

    costs = [f"{cost:.0f}" for cost in ranking["evals"].dropna()]
    table.get_by_role("button", name="lr").click()
    assert list(map(float, column("lr").all_inner_texts())) == sorted(ranking["optimizer.lr"])
    table.get_by_role("button", name="evals").dblclick()
    shown = [text.split()[0] for text in column("evals").all_inner_texts()]
    assert shown == costs[::-1] + ["-"] * (len(ranking) - len(costs))
    assert not events and "above the stability limit" in page.content()
    assert cli(*page.locator("pre").inner_text().split()[1:]).out.startswith("identical")


def test_on_a_phone(page):
    swept = "optimizer.beta1=0.5,0.9", "optimizer.beta2=0.99,0.999", "optimizer.eps=1e-8,1e-9"
    study = pipeline.run("optimizer=adam", "optimizer.lr=0.01,0.1,0.5", *swept, "stop.max_iter=900")
    events = open_report(page, study, 375, 667)
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    table = page.locator("table").first
    assert table.bounding_box()["width"] > 375
    for cell in (table.locator("th.deciding"), table.locator("td.deciding").first):
        box = cell.bounding_box()
        assert 0 < box["x"] < box["x"] + box["width"] <= 375
    expect(table.locator("th.deciding")).to_have_text("evals")
    sizes = page.locator("svg text").evaluate_all(
        "texts => texts.map(text => parseFloat(getComputedStyle(text).fontSize) * Math.hypot("
        "text.getScreenCTM().a, text.getScreenCTM().b))"
    )
    assert min(sizes) > 8 and sorted(sizes)[len(sizes) // 2] > 9.5  # in pixels

    rows = table.locator("tbody tr:visible")
    expect(rows).to_have_count(20)
    page.get_by_role("button", name="Showing 20 of 24 rows").first.click()
    expect(rows).to_have_count(24)
    assert not events
