"""gdsweep copy."""

import shlex
from argparse import Namespace

from pipeline.api.housekeeping import copy_runs
from pipeline.cli.terminal import say
from pipeline.support.progress import watching
from pipeline.support.words import counted


def copy(options: Namespace) -> int:
    with watching(aside=True) as observer:
        done = copy_runs(options.experiment, options.where, options.to, options.uri, options.artifacts, observer)
    others = {"already there": done.already_there, "damaged and left behind": done.damaged}
    rest = "".join(f"; {count:,} {fate}" for fate, count in others.items() if count)
    say(f"Copied {counted(done.copied, 'run')} of {done.experiment} to {done.to}{rest}.", wrap=False)
    say(f"Next: gdsweep rerun --experiment {shlex.quote(done.experiment)}{done.to.as_option()}", wrap=False)
    return int(bool(done.damaged))
