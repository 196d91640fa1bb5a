"""gdsweep compare, and the same table after a sweep."""

from argparse import Namespace

from rich import box
from rich.console import Console
from rich.table import Table

from pipeline.api.study import Cells, Study, load
from pipeline.cli.terminal import STATUS_STYLES, save, say, text
from pipeline.support.errors import GdsweepError
from pipeline.support.words import counted

SETTING_WIDTH = 18


def compare(options: Namespace) -> int:
    if options.top < 1:
        raise GdsweepError("--top must be 1 or more.")
    study = load(options.experiment, uri=options.uri).where(options.where or "")
    if options.csv:
        save(study.csv(), options.csv)
    if options.csv != "-":
        print_study(study, options.top)
        if options.csv:
            say(f"\nWrote {len(study.runs):,} runs to {options.csv}", wrap=False)
    return 0


def print_study(study: Study, most: int = 20, note: str = "") -> None:
    content = study.cells(most)
    if _width(content.result_headers, [row.results for row in content.rows]) + SETTING_WIDTH > Console().width:
        content = study.cells(most, brief=True)
    say(f"{study.name}: {counted(len(study.stored), 'run')}{note}: {study.tally}\n", "bold")
    say(_table(content))
    if content.omitted:
        say(f"... and {content.omitted} See --top and --csv of gdsweep compare.", "dim")
    say(content.legend, "dim")
    say(f"\n{study.winner}", "bold")
    if reasons := study.troubles(4):
        grid = Table.grid(padding=(0, 1))
        grid.add_column(no_wrap=True)
        grid.add_column(overflow="fold")
        for label, status, reason in reasons:
            grid.add_row(text(status, STATUS_STYLES[status]), text(f"{label[:200]}: {reason}"))
        say()
        say(grid)


def _table(content: Cells) -> Table:
    """Each setting has a column where they fit, and else they share one."""
    rows = [[*row.settings, *row.results] for row in content.rows]
    headers = [*content.setting_headers, *content.result_headers]
    apart = _width(headers, rows) <= Console().width
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    table.add_column("#", justify="right", no_wrap=True)
    for header in content.setting_headers if apart else ["setting"]:
        table.add_column(text(header), overflow="fold", min_width=None if apart else SETTING_WIDTH - 2)
    for header in content.result_headers:
        table.add_column(header, no_wrap=True, justify="left" if header in ("status", "run") else "right")
    for row in content.rows:
        if row.opens_problem:
            table.add_section()
        settings = map(text, row.settings if apart else [row.label[:200]])
        table.add_row(row.rank, *settings, text(row.results[0], STATUS_STYLES[row.status]), *row.results[1:])
    return table


def _width(headers: list[str], rows: list[list[str]]) -> int:
    return 3 + sum(2 + max(map(len, column)) for column in zip(headers, *rows, strict=True))
