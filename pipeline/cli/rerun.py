"""gdsweep rerun."""

from argparse import Namespace
from collections import Counter

from rich.text import Text

from pipeline.cli.outcome import print_outcome
from pipeline.cli.terminal import say, text, watching
from pipeline.record.inputs import Inputs
from pipeline.reruns import chosen_runs, vary, verify
from pipeline.tracking.address import Address

STYLES = {"identical": "green", "within tolerance": "yellow", "different": "red"}
MAX_LISTED = 20  # of those that pass


def rerun(options: Namespace) -> int:
    overrides = [word for word in options.words if "=" in word]
    run_ids = [word for word in options.words if "=" not in word]
    address = Address.of(options.uri)
    with address.open() as store:
        runs, inputs = (
            chosen_runs(store, address, run_ids, options.experiment),
            Inputs(store, options.allow, options.config_dir),
        )
        with watching() as observer:
            result = (
                vary(store, address, runs, overrides, inputs, observer, options.config_dir)
                if overrides
                else verify(store, runs, inputs, observer)
            )
    if not isinstance(result, list):
        return print_outcome(result)
    told = set()
    for check in result:
        if len(result) <= MAX_LISTED or check.verdict == "different" or (check.detail and check.detail not in told):
            told.add(check.detail)
            rest = f" {check.run_id[:8]} {check.name}" + f": {check.detail}" * bool(check.detail)
            say(Text.assemble(text(check.verdict, STYLES[check.verdict]), text(rest)), wrap=False)
    counts = Counter(check.verdict for check in result)
    if len(result) > 1:
        say(", ".join(f"{counts[verdict]:,} {verdict}" for verdict in STYLES if counts[verdict]), "bold")
    return int(bool(counts["different"]))
