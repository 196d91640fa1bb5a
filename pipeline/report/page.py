"""A sweep as one HTML page that needs nothing else."""

import base64
import hashlib
import re
from collections.abc import Mapping, Sequence
from importlib.resources import files

import jinja2
import matplotlib

from pipeline.report.figures import KINDS
from pipeline.report.palette import STATUS_COLOURS
from pipeline.report.ranking import Ranking
from pipeline.report.settings import REPEATS, setting_keys, value_text
from pipeline.report.sheets import ReportSheet
from pipeline.report.style import Picture
from pipeline.report.wording import MAX_NAMED, tally, troubles

MAX_ROWS, MAX_TROUBLES = 1000, 100


def page(
    experiment: str,
    scope: str,
    ranking: Ranking,
    findings: Sequence[str],
    sheets: Sequence[ReportSheet],
    figures: Mapping[str, Picture],
    rerun_options: str,
) -> str:
    """`scope` says how the runs were chosen and ordered, and `findings` are the winner and the notes on it."""
    runs, script = ranking.runs, _file("page.js")
    common = [key for key in setting_keys(runs) if runs[key].nunique() == 1 and runs[key].notna().all()]
    fixed = {key: value_text(runs[key].iloc[0]) for key in common}
    seeds = {key: f"{runs[key].nunique()} values" for key in REPEATS if key in runs and runs[key].nunique() > 1}
    best = ranking.winners["run_id"].head(MAX_NAMED)
    winners = " ".join(ranking.refit_of["run_id"].get(setting, run_id)[:12] for setting, run_id in best.items())
    return jinja2.Template(_file("page.html"), autoescape=True).render(
        experiment=experiment,
        scope=scope,
        count=len(ranking.statuses),
        tally=tally(ranking.statuses),
        findings=findings,
        sheets=sheets,
        figures=[(_inline(figure), KINDS[name.partition(": ")[0]].caption) for name, figure in figures.items()],
        troubles=troubles(ranking, MAX_TROUBLES),
        untold=max(int(ranking.table["troubled"].sum()) - MAX_TROUBLES, 0),
        command=winners and f"gdsweep rerun {winners}{rerun_options}",
        fixed=fixed | seeds,
        colours=STATUS_COLOURS,
        script=script,
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _inline(figure: Picture) -> str:
    """SVG whose text is text, and whose curves name their runs. Matplotlib escapes the text."""
    # Laying it out here spares the trial drawing that saving would begin with.
    figure.fix_layout()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        svg = figure.as_bytes("svg").decode()
    svg = re.sub(r'<g id="run-(\w+)-row-(\w+)"', r'<g data-run="\1" data-row="\2"', svg[svg.index("<svg") :])
    return re.sub(r'<g id="[^"]*"', "<g", svg)  # they would repeat from one figure to the next


def _file(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")
