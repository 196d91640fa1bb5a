"""gdsweep report."""

from argparse import Namespace
from pathlib import Path

from pipeline.cli.compare import chosen_study, file_stem
from pipeline.cli.terminal import save, say
from pipeline.support.errors import GdsweepError
from pipeline.support.progress import watching


def report(options: Namespace) -> int:
    if Path(options.out or "").suffix.lower() not in ("", ".html", ".htm"):
        raise GdsweepError(
            f"The report is an HTML page, and {options.out} would not be what its name says. End it in .html. "
            "For a figure as PDF, SVG or PNG, use gdsweep plot; for a table, gdsweep compare --latex or --csv."
        )
    study = chosen_study(options)
    file = options.out or Path("runs", "reports", f"{file_stem(study)}.html")
    with watching(aside=file == "-") as observer:
        page = study.report(options.allow, observer)
    save(page, file)
    if file != "-":
        say(f"Wrote {file}", wrap=False)
    return 0
