"""gdsweep export."""

import shlex
from argparse import Namespace

from pipeline.api.exporting import export_run
from pipeline.cli.terminal import say
from pipeline.support.progress import watching


def export(options: Namespace) -> int:
    with watching(aside=True) as observer:
        done = export_run(options.run_id, options.out, options.register, options.uri, observer)
    say(f"Run {done.run_id[:8]} is the model {done.model_uri}", wrap=False)
    if done.registered_uri:
        say(f"Registered as {done.registered_uri}", wrap=False)
    if done.folder:
        say(f"Wrote {done.folder}", wrap=False)
    store = "" if done.folder else f"MLFLOW_TRACKING_URI={shlex.quote(done.tracking_uri)} "
    model = shlex.quote(str(done.folder or done.registered_uri or done.model_uri))
    say(f"Next: {store}mlflow models serve -m {model} --env-manager local --port 5001", wrap=False)
    return 0
