"""MLflow's UI, opened on an experiment's comparison."""

import re
from collections.abc import Callable
from contextlib import suppress

from pipeline.engine.lookup import experiment_runs, find_experiment
from pipeline.report.view import ALL_RUNS_VIEW, link, view_tags
from pipeline.support.errors import GdsweepError
from pipeline.support.observer import Observer
from pipeline.tracking.address import Address, Uri
from pipeline.tracking.database import checked_uri
from pipeline.tracking.opening import open_store
from pipeline.tracking.server import HOST, serving


def serve_ui(name: str | None, uri: Uri, port: int, show: Callable[[str, str, bool], None]) -> None:
    """Calls `show` with the links to the comparison and to all runs, and whether the server is ours to stop."""
    address = Address.of(uri)
    with open_store(address) as store:
        checked_uri(address)  # before anything is written to a store that MLflow may not open
        experiment = find_experiment(store, address, name)
        tags = view_tags(experiment_runs(store, experiment, Observer()))
        with suppress(GdsweepError):  # a read-only store still has the view of its last sweep
            store.tag_experiment(experiment, tags)

    def show_at(base: str, ours: bool) -> None:
        show(link(base, experiment), link(base, experiment, ALL_RUNS_VIEW, "TABLE"), ours)

    if address.uri.startswith("http"):  # the team's server is the UI
        show_at(re.sub(r"(?<=://).*@|\?.*", "", address.uri), ours=False)
        return
    with suppress(KeyboardInterrupt), serving(address, port) as server:
        show_at(f"http://{HOST}:{port}", ours=True)
        raise GdsweepError(f"MLflow's server ended with code {server.wait()}.")
