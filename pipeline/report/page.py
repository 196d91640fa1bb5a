"""A sweep as one HTML page that needs nothing else."""

import base64
from importlib.resources import files

import jinja2

from pipeline.report.ranking import Ranking, rank
from pipeline.report.settings import SEEDS, label, setting_keys, value_text
from pipeline.report.style import STATUS_COLOURS, Picture
from pipeline.report.sweep_plots import Curves, draw_sweep
from pipeline.report.wording import cells, tally, troubles, winner

MAX_ROWS, MAX_TROUBLES, MAX_PROBLEMS_APART = 200, 100, 4
CAPTIONS = {
    "curves": "How fast each setting closes in on the optimum.",
    "rates": "Steps taken at each learning rate.",
    "map": "The commonest status for each pair of values. A pale cell has mixed results.",
    "scores": "The score on held-out rows, for the best setting of each problem.",
}


def sweep_figures(ranking: Ranking, curves: Curves) -> dict[str, Picture]:
    """A few problems get figures of their own, named after them."""
    if not 1 < ranking.problems <= MAX_PROBLEMS_APART or len(ranking.table) == ranking.problems:
        return draw_sweep(ranking, curves)
    figures = draw_sweep(ranking, curves, only=("map", "scores"))
    for _, best in ranking.table[ranking.table["rank"] == 1].iterrows():
        part, name = (
            rank(ranking.runs[ranking.runs["problem"] == best["problem"]]),
            label(best.to_dict(), ranking.problem_keys),
        )
        figures |= {f"{kind}: {name}": figure for kind, figure in draw_sweep(part, curves, ("curves", "rates")).items()}
    return figures


def page(experiment: str, ranking: Ranking, curves: Curves, rerun_options: str) -> str:
    runs = ranking.runs
    fixed = [key for key in setting_keys(runs) if runs[key].nunique(dropna=False) == 1]
    seeds = {key: runs[key].nunique() for key in SEEDS if key in runs and runs[key].nunique() > 1}
    figures = [
        (base64.b64encode(figure.png()).decode(), name.partition(": ")[2], CAPTIONS[name.partition(": ")[0]])
        for name, figure in sweep_figures(ranking, curves).items()
    ]
    leaders = ranking.table[(ranking.table["rank"] == 1) & (ranking.table["penalty"] < 3)].head(
        1 if ranking.score else 4
    )
    template = jinja2.Template(files(__package__).joinpath("page.html").read_text(encoding="utf-8"), autoescape=True)
    return template.render(
        experiment=experiment,
        count=len(runs),
        tally=tally(list(runs["status"])),
        winner=winner(ranking),
        table=cells(ranking, MAX_ROWS),
        figures=figures,
        troubles=troubles(ranking, MAX_TROUBLES),
        untold=max(int((ranking.table["worst"] != "converged").sum()) - MAX_TROUBLES, 0),
        command=f"gdsweep rerun {' '.join(leaders['run_id'].str[:12])}{rerun_options}" if len(leaders) else "",
        fixed={key: value_text(runs[key].iloc[0]) for key in fixed}
        | {key: f"{count} values" for key, count in seeds.items()},
        colours=STATUS_COLOURS,
    )
