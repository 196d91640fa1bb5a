"""gdsweep report."""

import hashlib
import re
from argparse import Namespace
from pathlib import Path

from pipeline.api.study import load
from pipeline.cli.terminal import save, say


def report(options: Namespace) -> int:
    study = load(options.experiment, uri=options.uri).where(options.where or "")
    stem = re.sub(r"[^\w+-]", "_", study.name)[:60]
    if stem != study.name:  # so that two experiments never share a file
        stem += "-" + hashlib.sha256(study.name.encode()).hexdigest()[:6]
    file = options.out or Path("runs", "reports", f"{stem}.html")
    save(study.report(), file)
    if file != "-":
        say(f"Wrote {file}", wrap=False)
    return 0
