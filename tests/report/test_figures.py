"""The figures of a sweep, and the files that are written for a paper."""

import re
import shutil
from itertools import combinations
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex, to_rgb

import pipeline
from pipeline.report.colours import optimizer_colours, run_colours
from pipeline.report.style import plain
from tests.helpers import ROOT, dataset

pytestmark = pytest.mark.usefixtures("store")


def legend_of(figure):
    (legend,) = figure.subfigs[0].legends
    return dict(zip((text.get_text() for text in legend.get_texts()), legend.legend_handles, strict=True))


def lines_of(figure, **wanted):
    lines = figure.axes[0].lines
    return [line for line in lines if all(getattr(line, f"get_{name}")() == value for name, value in wanted.items())]


def assert_legible(figure):
    """No two tick labels overlap, they are short, and no text is cut off."""
    figure.draw_without_rendering()
    for axes in [*figure.axes, *figure.axes[0].child_axes]:
        for axis in (axes.xaxis, axes.yaxis):
            low, high = sorted(axis.get_view_interval())
            ticks = [tick for tick in axis.get_ticklabels() if tick.get_text()]
            ticks = [tick for tick in ticks if low <= tick.get_position()[axis is axes.yaxis] <= high]
            assert all(len(tick.get_text()) <= 18 for tick in ticks)
            boxes = [tick.get_window_extent() for tick in ticks if not tick.get_rotation()]
            assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))
    whole = figure.get_tightbbox()
    assert whole.x0 >= 0 <= whole.y0 and whole.x1 <= figure.get_figwidth() and whole.y1 <= figure.get_figheight()


@pytest.mark.parametrize(
    ("overrides", "names"),
    [
        ("", ["curves", "paths"]),
        ("experiment=learning_rates", ["curves", "rates", "map", "paths", "curves: every setting"]),
        ("optimizer.lr=5,50,1e200", ["curves", "rates", "paths"]),
        ("optimizer.lr=auto,0.1 optimizer.batch_size=null,50 stop.max_iter=20", ["curves", "rates", "map", "paths"]),
        ("model=mlp init.seed=0,1 stop.max_iter=20", ["curves"]),
        ("model.l2=0,0.1,1 data.test_fraction=0.2", ["scores", "held_out", "curves"]),
        (
            "search=random search.trials=50 optimizer.lr=interval(0.1,3) model.l2=interval(0,1)",
            ["curves", "rates", "map"],
        ),
        (
            "model.l2=0,1 optimizer.lr=0.1,0.2 data.n_features=2",
            ["profile", "curves: l2=0", "curves: l2=1", "rates: l2=0", "rates: l2=1", "map"],
        ),
    ],
)
def test_the_figures_that_suit_a_sweep(overrides, names):
    figures = pipeline.run(*overrides.split()).figures()
    assert list(figures) == names
    for figure in figures.values():
        assert_legible(figure)


def test_the_curves_of_a_large_sweep_hold_each_optimizers_best():
    rates = "optimizer.lr=0.001,0.003,0.01,0.03,0.1,0.2,0.3,0.5,1"
    study = pipeline.run("data=conditioned", "optimizer=gd,momentum,nesterov,adam,adagrad", rates, "stop.max_iter=300")
    best = study.best_per("optimizer").ranking()
    names = [f"{name} lr={rate:g}" for name, rate in zip(best["optimizer"], best["optimizer.lr"], strict=True)]
    assert list(legend_of(study.plot()))[:5] == names and "gd lr=1" in names


def test_an_optimizer_keeps_its_colour():
    own = optimizer_colours([])
    study = pipeline.run("optimizer=adam,gd", "optimizer.lr=0.1,0.3,0.9", "model.l2=0,1", "stop.max_iter=300")
    part = study.where("l2 = 0")
    for figure in (study.plot("profile"), part.plot("curves"), part.plot("rates"), part.plot("paths")):
        colours = {name.split()[0]: to_hex(line.get_color()) for name, line in legend_of(figure).items()}
        assert (colours["gd"], colours["adam"]) == (own["gd"], own["adam"])
    shades = legend_of(part.where("optimizer = adam").plot())
    pale, middle, dark = (to_rgb(shades[f"lr={rate}"].get_color()) for rate in (0.1, 0.3, 0.9))
    assert sum(pale) > sum(middle) > sum(dark) and to_hex(middle) == own["adam"]


def test_restarts_and_plug_ins_are_told_apart():
    restarts = pipeline.run("model=mlp", "init.seed=range(25)", "stop.max_iter=2")
    assert len(set(run_colours(restarts.ranked).values())) == 25
    colours = optimizer_colours(f"mine{number}" for number in range(30))
    assert len(set(colours.values())) == len(colours)


def test_theory_the_best_and_the_unconverged_are_marked_on_the_rates():
    figure = pipeline.run("optimizer.lr=0.001,0.1,0.5,3", "stop.max_iter=500").plot("rates")
    upright = sorted(line.get_xdata()[0] for line in figure.axes[0].lines if list(line.get_ydata()) == [0, 1])
    assert upright == pytest.approx([0.99039, 1.86865], abs=1e-5)
    marked = {marker: list(lines_of(figure, marker=marker)[0].get_xdata()) for marker in "*^x"}
    assert marked == {"*": [0.5], "^": [0.001], "x": [3]}


def test_where_nothing_converged_the_final_gap_is_drawn():
    study = pipeline.run("optimizer.lr=1e-4,1e-3,1e-2", "stop.max_iter=5,10")
    rates = study.where("max_iter = 10").plot("rates")
    assert rates.axes[0].get_ylabel() == "final gap"
    assert list(lines_of(rates, marker="o")[0].get_ydata()) == list(study.where("max_iter = 10").runs["final_gap"])
    assert study.plot("map").axes[0].get_title("left") == "Final gap by setting"


def test_the_map_shows_cost_and_the_stability_boundary():
    rates, momenta = np.geomspace(0.05, 6, 10).round(3), np.arange(10) / 10
    swept = f"optimizer.lr={','.join(map(str, rates))}", f"optimizer.momentum={','.join(map(str, momenta))}"
    study = pipeline.run("optimizer=momentum", *swept, "stop.max_iter=1000", "tracking.series=[]")
    figure = study.plot("map")
    assert_legible(figure)
    (boundary,) = lines_of(figure, linewidth=1.8)
    limits = np.exp(np.interp(boundary.get_xdata(), range(10), np.log(rates)))
    assert limits == pytest.approx(1.86865 * (1 + momenta), rel=1e-4)
    done = study.ranking().query("status == 'converged'")
    cells = figure.axes[0].collections[0].get_array()
    places = np.searchsorted(momenta, done["optimizer.momentum"]), np.searchsorted(rates, done["optimizer.lr"])
    brightness = cells[places][:, :3] @ [0.3, 0.6, 0.1]
    assert np.corrcoef(brightness, np.log(done["evals"]))[0, 1] < -0.95  # the cheaper, the brighter


def test_the_paths_lie_over_the_true_contours():
    study = pipeline.run("optimizer=gd,momentum", "init=normal", "init.seed=range(3)", "data.standardize=true")
    figure, data = study.plot("paths"), dataset()
    drawn = {line.get_gid().split("-")[1]: line.get_xydata()[-1] for line in figure.axes[0].lines if line.get_gid()}
    for run in study.runs.to_dict("records"):
        assert list(drawn[run["run_id"]]) == [run["theta/intercept"], run["theta/x1"]]
    (contours,) = figure.axes[0].collections
    for level, path in zip(contours.levels, contours.get_paths(), strict=True):
        losses = np.mean((path.vertices[:, :1] + path.vertices[:, 1:] * data.x.T - data.y) ** 2, axis=1) / 2
        assert losses == pytest.approx(level, rel=2e-3)


def test_paths_run_no_plug_in_unless_it_is_allowed(cli):
    shutil.copytree(ROOT / "docs" / "plugins", "mine")
    cli("run", "--config-dir", "mine", "data=origin_line", "model=poisson", "optimizer.lr=0.1,0.2", "stop.max_iter=50")
    assert "--allow poisson" in cli("plot", "--kind", "paths", code=2).text
    assert "The paths are not drawn" in cli("report").text and cli("report", "--out", "-").out.startswith("<!doctype")
    cli("plot", "--kind", "paths", "--allow", "mine/model/poisson.py")


def test_plot_writes_the_format_that_the_name_says(cli):
    cli("run", "optimizer.lr=0.1,0.2", "model.l2=0,1")
    assert Path(cli("plot").out.split()[1]).read_bytes().startswith(b"%PDF")
    assert b"/Type3" not in Path("runs/plots/regression-curves.pdf").read_bytes()
    cli("plot", "--kind", "profile", "--out", "a.PNG")
    cli("plot", "--kind", "rates", "--out", "a.svg")
    assert Path("a.PNG").read_bytes().startswith(b"\x89PNG")
    assert ElementTree.parse("a.svg").getroot().tag.endswith("svg")
    assert [axes.get_title("left").split()[-1] for axes in pipeline.load().plot("rates").axes] == ["l2=0", "l2=1"]
    for words, message in {
        "plot --out a.jpg": ".pdf, .svg or .png",
        "plot --kind curve": "Did you mean curves",
        "plot --kind scores": "it needs data.test_fraction",
        "report --out a.pdf": "use gdsweep plot",
    }.items():
        assert message in cli(*words.split(), code=2).text
    assert not Path("a.pdf").exists() and not Path("a.jpg").exists()


def test_a_filtered_report_says_so_and_has_its_own_file(cli):
    cli("run", "optimizer.lr=0.1,0.2,0.3", "data.n_features=2")
    options = [], ["--where", "lr < 0.25"], ["--where", "lr > 0.25"]
    files = [Path(cli("report", *words).out.split()[1]) for words in options]
    assert len(set(files)) == 3 and files[0].name == "regression.html"
    assert "Only the runs where" not in files[0].read_text() and "3 runs" in files[0].read_text()
    assert "Only the runs where lr &lt; 0.25." in files[1].read_text()


def test_the_latex_table_is_the_leading_one(cli):
    cli("run", "optimizer=gd,barzilai_borwein", "optimizer.lr=1e-5,0.5", "stop.max_iter=100")
    text = cli("compare", "--latex", "-").out
    assert text == pipeline.load().latex() and text.count(r"\begin{tabular}{rlllrr}") == 1
    rows = [line.partition(r" \\")[0].split(" & ") for line in text.splitlines() if "% run" in line]
    best = pipeline.load().best_per("optimizer").ranking()
    assert [row[1] for row in rows] == [name.replace("_", r"\_") for name in best["optimizer"]]
    assert [int(re.search(r"\d+", row[4])[0]) for row in rows] == list(best["evals"])
    assert r"$1 \times 10^{-5}$" in pipeline.load().best_per("none").latex()
    assert "and 3 more settings" in pipeline.load().best_per("none").latex(top=1)


def test_names_stay_text_in_latex_and_in_figures():
    name = "<b>&%$#_{^^M}~\\input x"
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 3)), columns=["x", name, "1e5"])
    study = pipeline.run(f"data.target='{name}','1e5'", "data.features=[x]", "tracking.experiment='a\nb'", data=frame)
    lines = study.latex().splitlines()
    assert all(line.startswith(("%", "\\", " &")) or not line for line in lines) and "^^" not in study.latex()
    escaped = r"\textless{}b\textgreater{}\&\%\$\#\_\{\textasciicircum{}\textasciicircum{}M\}\textasciitilde{}"
    assert any(rf"{escaped}\textbackslash{{}}input x" in line for line in lines)
    assert any(line.startswith(" & 1e5 & ") for line in lines)
    assert plain(f"target={name}") in legend_of(study.plot()) and "<b>" not in study.report()


def test_the_curves_cross_the_deciding_line_at_their_cost():
    study = pipeline.run("data=conditioned", "data.condition=5", "optimizer=gd,backtracking")
    figure, ranking = study.plot(), study.ranking()
    (deciding,) = lines_of(figure, linestyle="--")
    height, data = deciding.get_ydata()[0], dataset("data=conditioned", "data.condition=5")
    explained = data.y.var() / 2 - study.runs["final_loss"].min()
    assert height == pytest.approx(1e-10 * explained)
    for run, cost in zip(ranking["run_id"], ranking["evals"], strict=True):
        (line,) = (line for line in figure.axes[0].lines if run in (line.get_gid() or ""))
        passes, gaps = line.get_data()
        assert passes[np.flatnonzero(gaps > height)[-1] + 1] == cost
    assert lines_of(figure, marker="*")[0].get_xydata().tolist() == [[ranking["evals"][0], height]]


def test_a_small_search_is_mapped_on_true_axes_and_named_in_few_digits():
    drawn = "optimizer.lr=tag(log,interval(1e-2,1))", "optimizer.momentum=interval(0,0.9)"
    study = pipeline.run("search=random", "optimizer=momentum", *drawn, "stop.max_iter=100")
    dots = np.vstack([dots.get_offsets() for dots in study.plot("map").axes[0].collections])
    assert sorted(dots[:, 0]) == sorted(study.runs["optimizer.lr"])
    curves = study.plot()
    assert not re.search(r"[1-9]\d{3}", " ".join(legend_of(curves)))
    assert_legible(curves)


def test_a_second_key_gets_the_lines_patterns():
    study = pipeline.run("optimizer.lr=0.01,0.1", "optimizer.batch_size=50,null", "stop.max_iter=20")
    patterns = {name: line.get_linestyle() for name, line in legend_of(study.plot()).items() if "=" in name}
    assert len(patterns) == 4
    assert all(pattern == ("--" if name.endswith("all") else "-") for name, pattern in patterns.items())


def test_the_marks_of_many_lines_with_no_cost_are_whole():
    study = pipeline.run(
        "optimizer=momentum", "optimizer.momentum=range(0,0.4,0.05)", "optimizer.lr=0.5,9", "tracking.series=[]"
    )
    (figure := study.plot("rates")).draw_without_rendering()
    (axes,) = figure.axes
    marks = [
        line for line in axes.lines if line.get_transform() == axes.get_xaxis_transform() and line.get_marker() == "x"
    ]
    assert len(marks) == 8 and all(line.get_window_extent().y1 < axes.bbox.y1 for line in marks)
