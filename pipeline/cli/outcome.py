"""What is printed after a sweep."""

import shlex

from pipeline.cli.show import print_run
from pipeline.cli.terminal import say
from pipeline.record import MAX_THETA_METRICS
from pipeline.record.reading import read_records
from pipeline.sweep import Outcome
from pipeline.words import counted

BYTES_A_POINT, BYTES_A_RUN = 290, 35_000  # in a SQLite store, with its indexes and files


def print_outcome(outcome: Outcome) -> int:
    if outcome.dry_run:
        return _print_dry_run(outcome)
    runs, store = outcome.runs, outcome.address.as_option()
    earlier = len(runs) - len(outcome.computed)
    reused = f" ({earlier:,} already stored)" if earlier else ""
    if len(runs) == 1:
        with outcome.address.open() as opened:
            print_run(next(read_records(opened, runs)), f" in {outcome.experiment}{reused}")
        say(f"\nPlots: gdsweep show {runs[0].id[:8]}{store}", wrap=False)
    else:
        from pipeline.api import Study
        from pipeline.cli.compare import print_study

        print_study(Study(outcome.experiment, outcome.address, runs), note=reused)
        _print_failures(outcome)
        name = shlex.quote(outcome.experiment)
        say(f"\nNext: gdsweep report {name}{store}\n      gdsweep ui {name}{store}", wrap=False)
    return int(any(run.status == "failed" for run in runs))


def _print_failures(outcome: Outcome) -> None:
    names: dict[str, list[str]] = {}
    for run in outcome.runs:
        if run.status == "failed":
            names.setdefault(run.tags["status_reason"], []).append(run.name)
    for reason, failed in names.items():
        say(f"\n{len(failed):,} failed: {reason}", "red", aside=True, wrap=False)
        say("\n".join(f"  {name}" for name in failed), aside=True)


def _print_dry_run(outcome: Outcome) -> int:
    lines = [f"stored  {run.name}" for run in outcome.runs] + [f"new     {task.name}" for task in outcome.computed]
    say("\n".join(lines), wrap=False)
    points = size = 0
    for task in outcome.computed:
        steps, parameters = task.settings["stop.max_iter"] + 1, task.shape.parameters
        points += steps * sum(min(parameters, MAX_THETA_METRICS) if name == "theta" else 1 for name in outcome.series)
        size += BYTES_A_RUN + 24 * steps + 16 * min(steps * parameters, 2**18)
    exact = all(task.settings["stop"] == "iterations" for task in outcome.computed)
    megabytes = (size + BYTES_A_POINT * points) / 1e6
    say(
        f"\n{outcome.experiment}: {counted(len(lines), 'job')}, {len(outcome.runs):,} already stored, "
        f"{len(outcome.computed):,} to run. {'About' if exact else 'At most about'} {points:,} metric points and "
        f"{megabytes:,.1f} MB. Nothing was written."
    )
    return 0
