"""gdsweep delete."""

from argparse import Namespace
from functools import partial

from pipeline.api.housekeeping import delete_runs
from pipeline.cli.terminal import say
from pipeline.support.asking import agrees
from pipeline.support.progress import watching
from pipeline.support.words import counted


def delete(options: Namespace) -> int:
    ask = None if options.yes else partial(agrees, way_around="--yes")
    with watching() as observer:
        done = delete_runs(options.experiment, options.where, options.unfinished, options.uri, ask, observer)
    if not done:
        say("Nothing was deleted.")
        return 1
    kept = f", and {counted(done.kept_files, 'kept file')} of data or plug-ins" if done.kept_files else ""
    say(f"Deleted {counted(done.runs, 'run')} of {done.experiment}{kept}.")
    return 0
