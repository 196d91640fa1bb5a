"""gdsweep rerun."""

from argparse import Namespace
from collections import Counter
from collections.abc import Sequence

from rich.text import Text

from pipeline.api.runs import Check, check_runs, vary_runs
from pipeline.cli.outcome import print_outcome
from pipeline.cli.terminal import say, text
from pipeline.support.progress import watching

STYLES = {"identical": "green", "within tolerance": "yellow", "different": "red"}
MAX_LISTED = 20  # of those that pass


def rerun(options: Namespace) -> int:
    overrides = [word for word in options.words if "=" in word]
    run_ids = [word for word in options.words if "=" not in word]
    access = options.uri, options.allow, options.config_dir
    if overrides:
        with watching() as observer:
            outcome = vary_runs(run_ids, options.experiment, overrides, observer, *access)
        return print_outcome(outcome)
    with watching() as observer:
        checks = check_runs(run_ids, options.experiment, observer, *access)
    return _print_checks(checks)


def _print_checks(checks: Sequence[Check]) -> int:
    told = set()
    for check in checks:
        if len(checks) <= MAX_LISTED or check.verdict == "different" or (check.detail and check.detail not in told):
            told.add(check.detail)
            rest = f" {check.run_id[:8]} {check.name}" + (f": {check.detail}" if check.detail else "")
            say(Text.assemble(text(check.verdict, STYLES[check.verdict]), text(rest)), wrap=False)
    counts = Counter(check.verdict for check in checks)
    if len(checks) > 1:
        say(", ".join(f"{counts[verdict]:,} {verdict}" for verdict in STYLES if counts[verdict]), "bold")
    return int(bool(counts["different"]))
