"""What is printed after a sweep."""

import shlex

from pipeline.api.runs import Outcome
from pipeline.cli.show import print_run
from pipeline.cli.terminal import say
from pipeline.support.words import counted


def print_outcome(outcome: Outcome) -> int:
    if outcome.dry_run:
        return _print_dry_run(outcome)
    runs, store = outcome.runs, outcome.address.as_option()
    earlier = len(runs) - len(outcome.computed)
    reused = f" ({earlier:,} already stored)" if earlier else ""
    if len(runs) == 1:
        print_run(outcome.only_record(), f" in {outcome.experiment}{reused}")
        say(f"\nPlots: gdsweep show {runs[0].label}{store}", wrap=False)
    else:
        from pipeline.api.study import launched
        from pipeline.cli.compare import print_study

        print_study(study := launched(outcome), note=reused)
        _print_failures(outcome)
        name = shlex.quote(outcome.experiment)
        say(f"\nNext: gdsweep report {name}{store}\n      gdsweep ui {name}{store}", wrap=False)
        if len(study.refits) == 1:
            refit = study.refit
            say(f"      gdsweep predict {refit[:8]} FILE{store}\n      gdsweep export {refit[:8]}{store}", wrap=False)
    return int(any(run.status == "failed" for run in runs))


def _print_failures(outcome: Outcome) -> None:
    names: dict[str, list[str]] = {}
    for run in outcome.runs:
        if run.status == "failed":
            names.setdefault(run.summary.reason, []).append(run.uncut_name)
    for reason, failed in names.items():
        say(f"\n{len(failed):,} failed: {reason}", "red", aside=True, wrap=False)
        say("\n".join(f"  {name}" for name in failed), aside=True)


def _print_dry_run(outcome: Outcome) -> int:
    lines = [f"stored  {run.uncut_name}" for run in outcome.runs] + [f"new     {job.name}" for job in outcome.computed]
    say("\n".join(lines), wrap=False)
    points, size, exact = outcome.expected_size()
    say(
        f"\n{outcome.experiment}: {counted(len(lines), 'job')}, {len(outcome.runs):,} already stored, "
        f"{len(outcome.computed):,} to run. {'About' if exact else 'At most about'} {points:,} metric points and "
        f"{size / 1e6:,.1f} MB. Nothing was written."
    )
    return 0
