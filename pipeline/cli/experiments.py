"""gdsweep list."""

from argparse import Namespace

from rich import box
from rich.table import Table

from pipeline.api.housekeeping import list_experiments
from pipeline.cli.terminal import say, text
from pipeline.support.progress import watching
from pipeline.support.words import in_bytes

MAX_WINNER = 100


def experiments(options: Namespace) -> int:
    with watching(aside=True) as observer:
        rows = list_experiments(options.uri, observer)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    table.add_column("experiment", overflow="fold")
    table.add_column("runs", justify="right", no_wrap=True)
    table.add_column("winner", overflow="fold")
    table.add_column("size", justify="right", no_wrap=True)
    table.add_column("last launch", no_wrap=True)
    for row in rows:
        others = {"unfinished": row.unfinished, "deleted": row.deleted}
        runs = "\n".join([f"{row.runs:,}", *(f"+{count:,} {kind}" for kind, count in others.items() if count)])
        cells = (
            row.experiment,
            runs,
            row.winner[:MAX_WINNER] or "-",
            in_bytes(row.bytes),
            f"{row.last_launch:%Y-%m-%d %H:%M}",
        )
        table.add_row(*map(text, cells))
    say(table)
    say("Sizes are estimates. To free space: gdsweep delete EXPERIMENT [--where FILTER]", "dim")
    return 0
