"""Which figures suit a sweep."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from pipeline.report.overall import cost_ratios
from pipeline.report.plots.curves import curves
from pipeline.report.plots.held_out import held_out, held_out_curve
from pipeline.report.plots.map import setting_map
from pipeline.report.plots.paths import drawable_runs, paths
from pipeline.report.plots.profile import profile
from pipeline.report.plots.rates import rates
from pipeline.report.plots.scores import scores
from pipeline.report.ranking import Ranking
from pipeline.report.settings import is_per_curvature, labels, numbers_of
from pipeline.report.sources import Sources
from pipeline.report.style import Panel, Picture, panels
from pipeline.support.errors import GdsweepError, did_you_mean

MAX_PROBLEMS_APART = 6
EVERY_SETTING = "every setting"


@dataclass(frozen=True)
class FigureKind:
    caption: str
    needs: str


KINDS = {
    "scores": FigureKind(
        "The score on held-out rows. A dotted line joins a run that stopped short to its optimum's score.",
        "data.test_fraction or data.folds, and several models scored on the same rows",
    ),
    "held_out": FigureKind(
        "The loss on held-out rows. Where it rises while the training loss falls, the model overfits. "
        "Only the training loss includes a penalty.",
        "data.folds or test rows, and a run that did not diverge",
    ),
    "profile": FigureKind(
        "The share of the problems that each solves within a multiple of the lowest cost. Higher is better.",
        "two optimizers or settings that both met two or more problems, and a run that converged",
    ),
    "curves": FigureKind("How fast each setting closes in.", "a run that did not fail"),
    "rates": FigureKind(
        "What each learning rate came to. The grey strip holds those with no value.", "several optimizer.lr"
    ),
    "map": FigureKind("What each pair of values came to.", "two or more keys that differ"),
    "paths": FigureKind("Theta's way over the contours of the loss.", "runs of one problem, with two parameters"),
}


def all_figures(ranking: Ranking, sources: Sources, every_setting: bool) -> dict[str, Picture]:
    """The figures that suit the runs: by kind, or as 'kind: problem' where a few problems get a figure each."""
    found = {
        f"{kind}: {part}" if part else kind: draw for kind in KINDS for part, draw in _panels(kind, ranking, sources)
    }
    if ranking.per and every_setting and "curves" in found:
        found[f"curves: {EVERY_SETTING}"] = partial(curves, replace(ranking, per=None), sources, "")
    return {name: panels([draw]) for name, draw in found.items()}


def one_figure(kind: str, ranking: Ranking, sources: Sources) -> Picture:
    """The figure of one kind, with a panel for each of a few problems."""
    if kind not in KINDS:
        raise GdsweepError(f"There is no figure '{kind}'.{did_you_mean(kind, KINDS)} There are {', '.join(KINDS)}.")
    if draws := [draw for _, draw in _panels(kind, ranking, sources)]:
        return panels(draws)
    raise GdsweepError(f"These runs have no figure '{kind}': it needs {KINDS[kind].needs}.")


def _panels(kind: str, ranking: Ranking, sources: Sources) -> Iterator[tuple[str, Panel]]:
    problems = ranking.table.drop_duplicates("problem")
    if kind == "paths" and ranking.problems > MAX_PROBLEMS_APART:
        problems = problems[:1]  # contours are true of one problem only
    elif not _is_drawn_apart(kind, ranking):
        problems = problems[:0]
    names = zip(labels(problems, ranking.problem_keys), problems["problem"], strict=True)
    parts = {name: ranking.of_problem(problem) for name, problem in names} or {"": ranking}
    for name, part in parts.items():
        if draw := _panel(kind, part, name, sources):
            yield name, draw


def _is_drawn_apart(kind: str, ranking: Ranking) -> bool:
    if not 1 < ranking.problems <= MAX_PROBLEMS_APART or kind in ("scores", "held_out", "profile"):
        return False
    if kind == "map":  # with fewer keys of their own, the problems are one of its axes
        return len(ranking.keys) - len(ranking.problem_keys) > 1
    return kind == "paths" or len(ranking.table) > ranking.problems


def _panel(kind: str, ranking: Ranking, problem: str, sources: Sources) -> Panel | None:
    if kind == "scores" and ranking.score:
        return partial(scores, ranking, problem)
    if kind == "held_out" and (name := held_out_curve(ranking)):
        return partial(held_out, ranking, sources, name)
    if kind == "profile" and not cost_ratios(ranking).empty:
        return partial(profile, ranking, problem)
    if kind == "curves" and (ranking.leaders["status"] != "failed").any():
        return partial(curves, ranking, sources, problem)
    if kind == "rates" and "optimizer.lr" in ranking.keys and ranking.table["rate"].nunique() > 1:
        return partial(rates, _in_units_written(ranking), problem)
    if kind == "map" and len(ranking.keys) > 1:
        return partial(setting_map, _in_units_written(ranking), problem)
    if kind == "paths" and len(runs := drawable_runs(ranking)) > (1 if problem else 0):
        surface = sources.surface(runs["run_id"].iloc[0])
        return partial(paths, ranking, sources, surface, problem) if surface else None
    return None


def _in_units_written(ranking: Ranking) -> Ranking:
    """Rates that were written as 1.9/L are drawn at 1.9, with theory's, so that those of all problems line up."""
    if not is_per_curvature(table := ranking.table):
        return ranking
    multiples = numbers_of(table["optimizer.lr"])
    curvatures = (multiples / table["rate"]).groupby(table["problem"]).transform("median")
    scaled = {name: table[name] * curvatures for name in ("rate", "stability_limit", "best_lr")}
    return replace(ranking, table=table.assign(**scaled | {"rate": multiples.fillna(scaled["rate"])}))
