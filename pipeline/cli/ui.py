"""gdsweep ui."""

import re
import webbrowser
from argparse import Namespace
from contextlib import suppress

from pipeline.cli.terminal import say
from pipeline.errors import GdsweepError
from pipeline.lookup import experiment_runs, find_experiment
from pipeline.tracking.address import Address
from pipeline.tracking.server import HOST, serving
from pipeline.tracking.store import Experiment
from pipeline.tracking.view import ALL_RUNS_VIEW, link, view_tags


def ui(options: Namespace) -> int:
    address = Address.of(options.uri)
    with address.open() as store:
        experiment = find_experiment(store, address, options.experiment)
        tags = view_tags(experiment_runs(store, experiment))
        with suppress(GdsweepError):  # a read-only store still has the view of its last sweep
            store.tag_experiment(experiment, tags)
    if address.uri.startswith("http"):  # the team's server is the UI
        _open(re.sub(r"(?<=://).*@|\?.*", "", address.uri), experiment, options)
        return 0
    with suppress(KeyboardInterrupt), serving(address, options.port) as server:
        _open(f"http://{HOST}:{options.port}", experiment, options)
        say("Ctrl-C stops the server.", "dim")
        raise GdsweepError(f"MLflow's server ended with code {server.wait()}.")
    return 0


def _open(base: str, experiment: Experiment, options: Namespace) -> None:
    say(f"Comparison: {link(base, experiment)}", wrap=False)
    say(f"All runs:   {link(base, experiment, ALL_RUNS_VIEW, 'TABLE')}", wrap=False)
    if not options.no_browser:
        webbrowser.open(link(base, experiment))
