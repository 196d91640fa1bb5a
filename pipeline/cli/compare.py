"""gdsweep compare, and the same tables after a sweep."""

import hashlib
import re
import shlex
from argparse import Namespace

from rich import box
from rich.console import Console, JustifyMethod
from rich.table import Table
from rich.text import Text

from pipeline.api.study import ReportSheet, Study, load
from pipeline.cli.terminal import STATUS_STYLES, save, say, text
from pipeline.support.errors import GdsweepError
from pipeline.support.words import counted

SETTING_WIDTH, MAX_LABEL, MAX_STEM, MAX_TROUBLES = 18, 200, 60, 4


def compare(options: Namespace) -> int:
    if options.top < 1:
        raise GdsweepError("--top must be 1 or more.")
    if options.csv and options.csv == options.latex:
        raise GdsweepError("--csv and --latex need a file each.")
    study, written = chosen_study(options), []
    if options.latex:
        save(study.latex(options.top), options.latex)
        written.append(f"Wrote the table to {options.latex}")
    if options.csv:
        save(study.csv(), options.csv)
        written.append(f"Wrote {len(study.runs):,} runs to {options.csv}")
    if "-" not in (options.csv, options.latex):
        print_study(study, options.top)
        if written:
            say("\n".join(["", *written]), wrap=False)
    return 0


def chosen_study(options: Namespace) -> Study:
    return load(options.experiment, uri=options.uri).where(options.where).by(options.by).best_per(options.best_per)


def file_stem(study: Study) -> str:
    """Two experiments never share one, and nor do the whole of an experiment and a part or another order of it."""
    choices = {"where": study.condition, "by": study.metric, "best-per": study.key}
    words = [study.name, *(f"{option} {value}" for option, value in choices.items() if value)]
    stem = re.sub(r"[^\w+-]+", "_", "-".join(words))[:MAX_STEM]
    return stem if stem == study.name and len(words) == 1 else f"{stem}-{_digest(words)}"


def print_study(study: Study, most: int = 20, note: str = "") -> None:
    sheets = study.sheets(most)
    if max(_width(sheet, settings=False) for sheet in sheets) + SETTING_WIDTH > Console().width:
        sheets = study.sheets(most, brief=True)
    say(f"{study.name}: {counted(len(study.stored), 'run')}{note}: {study.tally}", "bold")
    if study.scope:
        say(study.scope)
    for place, sheet in enumerate(sheets):
        say(f"\n{sheet.title}" if len(sheets) > 1 or study.key else "", "bold")
        say(_table(sheet))
        if sheet.omitted:
            say(f"... and {sheet.omitted} See --top and --csv of gdsweep compare.", "dim")
        if all(later.legend != sheet.legend for later in sheets[place + 1 :]):
            say(sheet.legend, "dim")
    say(f"\n{study.winner}", "bold")
    for edge in study.edges:
        say(edge)
    if troubles := study.troubles(MAX_TROUBLES):
        say()
    for trouble in troubles:
        reason, remedy = trouble.split()
        status = text(trouble.status, STATUS_STYLES[trouble.status])
        say(Text.assemble(status, text(f" {trouble.label[:MAX_LABEL]}: {reason}")))
        if remedy:  # with no --allow: the record may be someone else's, so rerun must ask whether it is trusted
            say(f"    gdsweep rerun {trouble.run_id[:8]} {shlex.join(remedy)}{study.address.as_option()}", wrap=False)


def _table(sheet: ReportSheet) -> Table:
    """Each setting has a column where they fit, and else they share one."""
    apart = _width(sheet, settings=True) <= Console().width
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    shown = {place: column for place, column in enumerate(sheet.columns) if apart or column.kind != "setting"}
    for column in shown.values():
        justify: JustifyMethod = "right" if column.aligns_right else "left"
        table.add_column(text(column.header), justify=justify, no_wrap=column.kind != "setting", overflow="fold")
        if column.kind == "rank" and not apart:
            table.add_column("setting", overflow="fold", min_width=SETTING_WIDTH - 2)
    for row in sheet.rows:
        if row.opens_group:
            table.add_section()
        rank, *rest = (
            text(row.cells[place], STATUS_STYLES[row.status] if column.kind == "status" else "")
            for place, column in shown.items()
        )
        table.add_row(rank, *([] if apart else [text(row.label[:MAX_LABEL])]), *rest)
    return table


def _width(sheet: ReportSheet, settings: bool) -> int:
    return sum(
        2 + max(len(column.header), *(len(row.cells[place]) for row in sheet.rows))
        for place, column in enumerate(sheet.columns)
        if settings or column.kind != "setting"
    )


def _digest(words: list[str]) -> str:
    return hashlib.sha256("\n".join(words).encode()).hexdigest()[:6]
