"""gdsweep plot."""

from argparse import Namespace
from pathlib import Path

from pipeline.cli.compare import chosen_study, file_stem
from pipeline.cli.terminal import save, say
from pipeline.support.errors import GdsweepError


def plot(options: Namespace) -> int:
    form = Path(options.out).suffix.lower().removeprefix(".") if options.out else "pdf"
    if form not in ("pdf", "svg", "png"):
        raise GdsweepError(f"--out must end in .pdf, .svg or .png; got {options.out}.")
    study = chosen_study(options)
    figure = study.plot(options.kind, options.allow)
    file = options.out or Path("runs", "plots", f"{file_stem(study)}-{options.kind}.pdf")
    save(figure.as_bytes(form), file)
    say(f"Wrote {file}", wrap=False)
    return 0
