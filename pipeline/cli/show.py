"""gdsweep show, and the same lines after a run on its own."""

from argparse import Namespace
from pathlib import Path

from rich import box
from rich.table import Table
from rich.text import Text

from pipeline.api.runs import Record, open_run
from pipeline.cli.terminal import STATUS_STYLES, save, say, text
from pipeline.support.baselines import score_lines, warnings_on
from pipeline.support.progress import watching
from pipeline.support.words import as_text

MAX_THETA_ROWS = 40
_FACTS = ("iterations", "best_step", "final_loss", "final_gap", "lr", "delta")
_THEORY = ("condition_number", "stability_limit", "best_lr", "predicted_steps")


def show(options: Namespace) -> int:
    with open_run(options.run_id, options.uri, options.allow, options.config_dir) as opened, watching() as observer:
        record = opened.record
        if record.data and record.data.summary:
            say(record.data.summary)
        print_run(record)
        say("\n" + " ".join(f"{key}={as_text(value):.200}" for key, value in record.settings.items()), "dim")
        for name, label in opened.labels.items():
            say(f"{name}: {label}")
        figures, sources = opened.figures(observer), opened.sources(observer)
    folder = Path(options.out or Path("runs", "plots", record.run.label))
    for name, figure in figures.items():
        save(figure.png(), folder / f"{name}.png")
    if figures:
        say(f"\nPlots in {folder}: {', '.join(f'{name}.png' for name in figures)}", wrap=False)
    for name, source in sources.items():
        save(source, folder / name)
        say(f"Kept source of a plug-in: {folder / name}", wrap=False)
    return 0


def print_run(record: Record, note: str = "") -> None:
    run, result = record.run, record.result
    say(f"Run {run.label}{note}: {run.uncut_name}", "bold")
    if run.deleted:
        say(f"It is deleted, so no comparison counts it. To undo that: mlflow runs restore --run-id {run.id}", "yellow")
    say(Text.assemble(text(result.status, STATUS_STYLES[result.status]), text(f": {result.reason}")), wrap=False)
    if not result.theta:
        return
    table = Table("", box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for header in ["theta", "optimum"] if result.optimum else ["theta"]:
        table.add_column(header, justify="right", no_wrap=True)
    table.columns[0].overflow = "fold"
    columns = [result.theta.values(), *([result.optimum] if result.optimum else [])]
    for name, *values in list(zip(result.theta, *columns, strict=True))[:MAX_THETA_ROWS]:
        table.add_row(text(name), *("-" if value is None else f"{value:.10g}" for value in values))
    say()
    say(table)
    if len(result.theta) > MAX_THETA_ROWS:
        say(f"... and {len(result.theta) - MAX_THETA_ROWS:,} more, all in the run's result.json.", "dim")
    say()
    for names in (_FACTS, _THEORY):
        if facts := [f"{name}={result.metrics[name]:.7g}" for name in names if name in result.metrics]:
            say("  ".join(facts))
    if scores := score_lines(result.metrics):
        say("\n".join(["", *scores]))
    for warning in warnings_on(result.metrics, result.history.arrays()):
        say(warning, "yellow")
